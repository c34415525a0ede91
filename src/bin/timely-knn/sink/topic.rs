//! Rows as the messages of a Kafka topic, each exactly once.
//!
//! Every transaction also commits how much of each [stripe](super::claim) it completes, as an offset of the job's own
//! group. A resumed run comes to the same bytes, and leaves out that many.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::courier::{Courier, Request};
use super::opening::Opening;
use super::stripes::{self, Stripes};
use super::text::Destination;
use crate::kafka::Topic;
use crate::mark::Mark;

/// The job waits while so many writes, most of them of 64 KiB to 1 MiB, are not in a transaction yet.
const QUEUED_WRITES: usize = 128;

pub struct TopicWriter {
    mark: Mark,
    /// As the last sync left them.
    stripes: Vec<Mark>,
    requests: SyncSender<Request>,
    thread: Option<JoinHandle<Result<()>>>,
    name: String,
}

impl TopicWriter {
    pub fn open(topic: &Arc<Topic>, opening: &Opening) -> Result<Self> {
        let claim = Arc::new(opening.claim.clone().expect("the topic has been taken over"));
        let (courier, committed) = Courier::new(topic, &claim)?;
        let own = || stripes::own(&claim).map(|stripe| (claim.stripes[stripe as usize], committed[stripe as usize]));
        ensure!(
            !opening.must_be_level || own().all(|(kept, committed)| committed.unwrap_or_default().bytes == kept.bytes),
            "the topic {} lacks rows of the last run, or has some that its state does not: start once with that run's \
             flags, and stop it by a signal",
            topic.name
        );
        if own().any(|(kept, committed)| committed.is_none() && kept.bytes > 0) {
            let name = &topic.name;
            let warning =
                format!("the broker has no note of how far {name} was written: rows since the checkpoint may repeat");
            topic.settings.console.warn(&warning);
        }
        let (requests, received) = mpsc::sync_channel(QUEUED_WRITES);
        let stripes = Stripes::new(Arc::clone(&claim), committed.into_iter().map(Option::unwrap_or_default).collect())
            .with_context(|| format!("cannot write the topic {}", topic.name))?;
        let thread = thread::Builder::new().name("courier".into()).spawn(move || courier.run(stripes, &received));
        let (thread, name) = (Some(thread.context("cannot start a thread")?), topic.name.clone());
        Ok(Self { mark: opening.kept.unwrap_or_default(), stripes: claim.stripes.clone(), requests, thread, name })
    }

    /// For once the thread has ended.
    fn failure(&mut self) -> Error {
        let cause = self.thread.take().and_then(|thread| thread.join().ok()?.err());
        cause
            .unwrap_or_else(|| anyhow!("it has failed before"))
            .context(format!("cannot write the topic {}", self.name))
    }
}

impl Destination for TopicWriter {
    fn mark(&self) -> Mark {
        self.mark
    }

    fn stripes(&self) -> &[Mark] {
        &self.stripes
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let has_ended = self.thread.as_ref().is_none_or(JoinHandle::is_finished);
        if has_ended || !bytes.is_empty() && self.requests.send(Request::Rows(bytes.to_vec())).is_err() {
            return Err(self.failure());
        }
        self.mark.extend(bytes);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let (confirm, confirmed) = mpsc::channel();
        drop(self.requests.send(Request::Confirm(confirm)));
        self.stripes = confirmed.recv().map_err(|_| self.failure())?;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.sync()
    }
}
