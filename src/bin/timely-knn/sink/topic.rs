//! Rows as the messages of a Kafka topic, each exactly once.
//!
//! Every transaction also commits how much of the job's output it completes, as an offset of the job's own group. A
//! resumed run comes to the same bytes, and leaves out that many.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::courier::{Courier, Request};
use super::opening::Opening;
use super::text::Destination;
use crate::kafka::Topic;
use crate::mark::Mark;

/// The job waits while so many writes, most of them of 64 KiB to 1 MiB, are not in a transaction yet.
const QUEUED_WRITES: usize = 128;

pub struct TopicWriter {
    mark: Mark,
    /// How far earlier runs got.
    committed: Mark,
    requests: SyncSender<Request>,
    thread: Option<JoinHandle<Result<()>>>,
    name: String,
}

impl TopicWriter {
    /// Opening it stops any earlier run of the job from writing.
    pub fn open(topic: &Arc<Topic>, opening: &Opening) -> Result<Self> {
        let ((courier, committed), kept) = (Courier::take_over(topic, &opening.job)?, opening.kept.unwrap_or_default());
        ensure!(
            !opening.must_be_level || committed.unwrap_or_default().bytes == kept.bytes,
            "the topic {} lacks rows of the last run, or has some that its state does not: start once with that run's \
             flags, and stop it by a signal",
            topic.name
        );
        if committed.is_none() && kept.bytes > 0 {
            let name = &topic.name;
            let warning =
                format!("the broker has no note of how far {name} was written: rows since the checkpoint may repeat");
            topic.settings.console.warn(&warning);
        }
        let (requests, received) = mpsc::sync_channel(QUEUED_WRITES);
        let thread = thread::Builder::new().name("courier".into()).spawn(move || courier.run(&received));
        let (thread, name) = (Some(thread.context("cannot start a thread")?), topic.name.clone());
        Ok(Self { mark: kept, committed: committed.unwrap_or_default(), requests, thread, name })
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

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            return Err(self.failure());
        }
        let left = self.committed.bytes.saturating_sub(self.mark.bytes);
        let (sent, new) = bytes.split_at(left.min(bytes.len() as u64) as usize);
        self.mark.extend(sent);
        ensure!(
            self.mark.bytes != self.committed.bytes || self.mark.crc == self.committed.crc,
            "an earlier run has written other rows to the topic {}: to start afresh, give --checkpoint another directory",
            self.name
        );
        if !new.is_empty() && self.requests.send(Request::Rows(new.to_vec(), self.mark)).is_err() {
            return Err(self.failure());
        }
        self.mark.extend(new);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let (confirm, confirmed) = mpsc::channel();
        drop(self.requests.send(Request::Confirm(confirm)));
        confirmed.recv().map_err(|_| self.failure())
    }

    /// The thread ends before the process does. Its clients would otherwise free OpenSSL's state as the exit does too.
    fn finish(&mut self) -> Result<()> {
        self.sync()?;
        self.requests = mpsc::sync_channel(0).0;
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("a panic ends the process"))
    }
}
