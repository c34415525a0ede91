//! One subscriber: a snapshot unless it resumes, and then each tick.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::reply::{self, Reply, Writer};
use crate::serve::client::Client;
use crate::serve::events::{Boundary, Filter, Part};
use crate::serve::limits;
use crate::serve::locks::lock;
use crate::serve::refusal::Refusal;
use crate::sink::Mode;

/// Small ticks are gathered up to this size, for a subscriber who is behind.
const PIECE_BYTES: usize = 16 << 10;

pub async fn subscribe(client: &Client, filter: Filter, headers: &HeaderMap) -> Result<Reply, Refusal> {
    match client.shared.run.output.mode {
        Mode::Counts if filter != Filter::default() => {
            return Err(Refusal::conflict("the rows of --emit counts belong to no query: subscribe to all"));
        }
        Mode::Summaries if !filter.points.is_empty() => {
            return Err(Refusal::conflict("the rows of --emit scores belong to no point: subscribe to queries"));
        }
        _ => {}
    }
    let full = || Refusal::unavailable(format!("the server has its limit of {} subscribers", limits::SUBSCRIBERS));
    let seat = Arc::clone(&client.shared.subscribers).try_acquire_owned().map_err(|_| full())?;
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok()).map(|id| id.trim().to_owned());
    let subscriber = Subscriber { client: client.clone(), filter, last_id };
    // A browser gives up for good at any status but 200, and comes back if a stream ends.
    let start = match client.is_starting() {
        true => None,
        false => match subscriber.start().await {
            Err(refusal) if refusal.status != StatusCode::SERVICE_UNAVAILABLE => return Err(refusal),
            start => Some(start),
        },
    };
    Ok(reply::stream("text/event-stream", |writer| async move {
        subscriber.run(start, &writer).await;
        drop(seat);
    }))
}

struct Subscriber {
    client: Client,
    filter: Filter,
    last_id: Option<String>,
}

/// The first bytes of a stream, and the boundary that it goes on from.
type Start = Result<(Bytes, Boundary), Refusal>;

async fn send(writer: &Writer, bytes: impl Into<Bytes>) -> Option<()> {
    writer.send(Ok(bytes.into())).await.ok()
}

impl Subscriber {
    async fn start(&self) -> Start {
        if let Some(id) = self.last_id.clone()
            && let Some(place) = self.client.off_thread(move |shared| Ok(shared.history.resume(&id))).await?
        {
            // Some clients count a stream as open only at its first bytes.
            return Ok((Bytes::from_static(b": resumed\n\n"), place));
        }
        let filter = self.filter.clone();
        self.client.ask(move |view| view.snapshot(&filter)).await
    }

    async fn run(&self, start: Option<Start>, writer: &Writer) -> Option<()> {
        while start.is_none() && self.client.is_starting() {
            send(writer, ": the server is starting\n\n").await?;
            drop(self.client.started().await);
        }
        let start = match start {
            Some(start) => start,
            None => self.start().await,
        };
        match start {
            Ok((first, place)) => {
                send(writer, first).await?;
                self.follow(place, writer).await
            }
            Err(refusal) => send(writer, format!(": {}\n\n", refusal.message)).await,
        }
    }

    async fn follow(&self, from: Boundary, writer: &Writer) -> Option<()> {
        let mut published = self.client.shared.history.watch();
        let (mut offset, mut told, mut told_at, mut is_in_event) = (from.offset, from, Instant::now(), false);
        loop {
            let (end, mut piece) = (*published.borrow_and_update(), Vec::new());
            while offset < end.offset {
                let Some(part) = self.part_at(offset).await else {
                    lock(&self.client.shared.metrics).dropped_subscribers += 1;
                    return send(writer, piece).await;
                };
                for run in part.runs(&self.filter) {
                    match std::mem::replace(&mut is_in_event, true) {
                        true => piece.push(b','),
                        false => piece.extend_from_slice(part.after.event_head("tick").as_bytes()),
                    }
                    piece.extend_from_slice(run);
                }
                if part.ends_tick() && std::mem::take(&mut is_in_event) {
                    piece.extend_from_slice(Boundary::EVENT_END.as_bytes());
                    (told, told_at) = (part.after, Instant::now());
                }
                offset = part.offsets.end;
                drop(part);
                if piece.len() >= PIECE_BYTES || offset == end.offset && !piece.is_empty() {
                    send(writer, std::mem::take(&mut piece)).await?;
                }
            }
            if told_at.elapsed() >= limits::KEEP_ALIVE {
                // A quiet query's subscriber needs a fresh id too, or else it could not resume.
                let event = if told == end { ":\n\n".to_owned() } else { end.event_head("tick") + Boundary::EVENT_END };
                send(writer, event).await?;
                (told, told_at) = (end, Instant::now());
            }
            drop(timeout_at(told_at + limits::KEEP_ALIVE, published.changed()).await);
        }
    }

    async fn part_at(&self, offset: u64) -> Option<Arc<Part>> {
        if let Some(part) = self.client.shared.history.in_memory(offset) {
            return Some(part);
        }
        let read = self.client.off_thread(move |shared| Ok(shared.history.part_at(offset, &*shared.run.console)));
        read.await.ok()?.ok()?
    }
}
