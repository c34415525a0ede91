//! One subscriber: a snapshot unless it resumes, and then each tick.

use std::sync::Arc;

use bytes::Bytes;
use hyper::HeaderMap;
use timely_knn::dynamic::Id;
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::reply::{self, Reply};
use crate::serve::client::Client;
use crate::serve::history::Cursor;
use crate::serve::limits;
use crate::serve::refusal::Refusal;
use crate::serve::shared::lock;
use crate::sink::Mode;

pub async fn subscribe(client: &Client, query: Option<Id>, headers: &HeaderMap) -> Result<Reply, Refusal> {
    if query.is_some() && client.shared.run.output.mode == Mode::Counts {
        return Err(Refusal::conflict("the rows of --emit counts belong to no query: subscribe to all"));
    }
    let full = || Refusal::unavailable(format!("the server has its limit of {} subscribers", limits::SUBSCRIBERS));
    let place = Arc::clone(&client.shared.subscribers).try_acquire_owned().map_err(|_| full())?;
    let resumed = headers.get("last-event-id").and_then(|id| client.shared.history.resume(id.to_str().ok()?));
    let (first, cursor) = match resumed {
        // Some clients count a stream as open only at its first bytes.
        Some(cursor) => (Bytes::from_static(b": resumed\n\n"), cursor),
        None => client.ask(move |view| view.snapshot(query)).await?,
    };
    let (client, published) = (client.clone(), client.shared.history.watch());
    Ok(reply::events(|sender| async move {
        if sender.send(first).await.is_ok() {
            follow(&client, published, query, cursor, &sender).await;
        }
        drop(place);
    }))
}

async fn follow(
    client: &Client,
    mut published: watch::Receiver<Cursor>,
    query: Option<Id>,
    mut cursor: Cursor,
    sender: &Sender<Bytes>,
) -> Option<()> {
    let history = &client.shared.history;
    let (mut told, mut told_at) = (cursor, Instant::now());
    loop {
        let (end, mut sent) = (history.end(), 0);
        while cursor < end {
            let Some((piece, is_last)) = history.piece(cursor, query, sent) else {
                lock(&client.shared.metrics).dropped_subscribers += 1;
                return None;
            };
            (cursor, sent) = if is_last { (cursor + 1, 0) } else { (cursor, sent + piece.len()) };
            if !piece.is_empty() {
                sender.send(piece).await.ok()?;
                (told, told_at) = (cursor, Instant::now());
            }
        }
        if told_at.elapsed() >= limits::KEEP_ALIVE {
            // A quiet query's subscriber needs a fresh id too, or else it could not resume.
            let event = if told < cursor { history.event("tick", cursor, []) } else { b":\n\n".to_vec() };
            sender.send(event.into()).await.ok()?;
            (told, told_at) = (cursor, Instant::now());
        }
        drop(timeout_at(told_at + limits::KEEP_ALIVE, published.wait_for(|&end| end > cursor)).await);
    }
}
