//! Rows as the messages of a Kafka topic, each exactly once.
//!
//! Every transaction also commits how much of the job's output it completes, as an offset of the job's own group. A
//! resumed run comes to the same bytes, and leaves out that many.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer as _};
use rdkafka::{Offset, TopicPartitionList};
use serde::Deserialize;

use super::text::Destination;
use crate::kafka::{Producer, Survey, Topic};
use crate::mark::Mark;

/// Rows gather until this long after the start of the transaction before theirs.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
const TRANSACTION_BYTES: usize = 4 << 20;
/// The job waits while so many writes, of at most about 64 KiB, are not in a transaction yet.
const QUEUED_WRITES: usize = 512;
/// After so long, a step of a transaction is given up, and all of it is tried again.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Keys go to the partitions that Java's clients would choose.
const TUNING: [(&str, &str); 1] = [("partitioner", "murmur2_random")];

enum Request {
    /// Whole rows, and the mark after them.
    Rows(Vec<u8>, Mark),
    /// Answered once all before it is committed.
    Confirm(Sender<()>),
}

pub struct TopicWriter {
    mark: Mark,
    /// How far earlier runs got.
    committed: Mark,
    requests: SyncSender<Request>,
    thread: Option<JoinHandle<Result<()>>>,
    name: String,
}

impl TopicWriter {
    /// Goes on from `kept`. Opening it stops any earlier run of the `job` from writing.
    pub fn open(topic: &Arc<Topic>, kept: Mark, job: &str) -> Result<Self> {
        let survey = Survey::new(topic, job, &[("allow.auto.create.topics", "true")])?;
        let (partitions, producer) = (survey.insist(Survey::partitions)?, Arc::new(topic.producer(job, &TUNING)?));
        let courier = Courier { topic: Arc::clone(topic), job: job.to_owned(), survey, partitions, producer };
        let committed = courier.survey.insist(|_| courier.take_over(topic.settings.timeout))?;
        if committed.is_none() && kept.bytes > 0 {
            let name = &topic.name;
            let warning =
                format!("the broker has no note of how far {name} was written: rows since the checkpoint may repeat");
            topic.settings.host.warn(&warning);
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
            "an earlier run has written other rows to the topic {}: to start again, delete the checkpoint",
            self.name
        );
        self.mark.extend(new);
        if !new.is_empty() && self.requests.send(Request::Rows(new.to_vec(), self.mark)).is_err() {
            return Err(self.failure());
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let (confirm, confirmed) = mpsc::channel();
        drop(self.requests.send(Request::Confirm(confirm)));
        confirmed.recv().map_err(|_| self.failure())
    }

    fn finish(&mut self) -> Result<()> {
        self.sync()
    }
}

/// Commits rows on a thread of its own, through any outage.
struct Courier {
    topic: Arc<Topic>,
    job: String,
    survey: Survey,
    partitions: u32,
    producer: Arc<Producer>,
}

/// What decides where a row goes.
#[derive(Deserialize)]
struct Routing<'a> {
    #[serde(borrow)]
    query: Option<Cow<'a, str>>,
    #[serde(default)]
    tick: bool,
}

impl Courier {
    fn run(mut self, requests: &Receiver<Request>) -> Result<()> {
        let mut due = Instant::now();
        while let Ok(first) = requests.recv() {
            let (mut rows, mut mark, mut next) = (Vec::new(), Mark::default(), Some(first));
            while let Some(Request::Rows(more, after)) = &next {
                rows.extend_from_slice(more);
                mark = *after;
                let wait = || requests.recv_timeout(due.saturating_duration_since(Instant::now())).ok();
                next = (rows.len() < TRANSACTION_BYTES).then(wait).flatten();
            }
            due = Instant::now() + TRANSACTION_INTERVAL;
            if !rows.is_empty() {
                self.deliver(&rows, mark)?;
            }
            if let Some(Request::Confirm(confirm)) = next {
                _ = confirm.send(());
            }
        }
        Ok(())
    }

    /// After a failure, only the broker knows whether the transaction took effect. So a new producer asks it.
    fn deliver(&mut self, rows: &[u8], mark: Mark) -> Result<()> {
        let mut outcome = self.transact(rows, mark);
        while let Err(error) = outcome {
            if is_permanent(&error) {
                bail!(self.topic.redact(&error.to_string()));
            }
            self.topic.note_outage(&error.to_string());
            self.survey.listen(RETRY_PAUSE);
            self.producer = Arc::new(self.topic.producer(&self.job, &TUNING)?);
            outcome = self.take_over(STEP_TIMEOUT).and_then(|committed| match committed {
                Some(committed) if committed.bytes >= mark.bytes => Ok(()),
                _ => self.transact(rows, mark),
            });
        }
        Ok(())
    }

    /// Ends any open transaction of the job, and gives the mark of the last that was committed.
    fn take_over(&self, timeout: Duration) -> KafkaResult<Option<Mark>> {
        self.producer.init_transactions(timeout)?;
        let offsets = self.survey.consumer.committed_offsets(self.survey.list(1, Offset::Invalid)?, timeout)?;
        let Some(found) = offsets.find_partition(&self.topic.name, 0) else { return Ok(None) };
        found.error()?;
        Ok(match (found.offset(), found.metadata().parse()) {
            (Offset::Offset(bytes), Ok(crc)) => Some(Mark { bytes: bytes as u64, crc, ended: false }),
            _ => None,
        })
    }

    fn transact(&self, rows: &[u8], mark: Mark) -> KafkaResult<()> {
        let (producer, name) = (&self.producer, &self.topic.name);
        producer.begin_transaction()?;
        for row in rows.split(|&byte| byte == b'\n').filter(|row| !row.is_empty()) {
            let message = || BaseRecord::to(name).payload(row);
            match serde_json::from_slice(row).expect("rows are JSON objects") {
                Routing { query: Some(query), .. } => self.send(message().key(&*query))?,
                // A mark tells a reader nothing about rows in other partitions, so each gets one.
                Routing { tick: true, .. } => {
                    (0..self.partitions as i32).try_for_each(|partition| self.send(message().partition(partition)))?;
                }
                Routing { .. } => self.send(message().partition(0))?,
            }
        }
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(name, 0);
        offset.set_offset(Offset::Offset(mark.bytes as i64))?;
        offset.set_metadata(mark.crc.to_string());
        let added = self.add_offsets(offsets);
        let committed = added.and_then(|()| self.drain()).and_then(|()| producer.commit_transaction(STEP_TIMEOUT));
        producer.poll(Duration::ZERO);
        producer.context().check_deliveries().and(committed)
    }

    /// The client can wait here for ever, despite its timeout, when the broker restarts under it. Such a call is left
    /// behind with its thread, and the next producer fences its transaction.
    fn add_offsets(&self, offsets: TopicPartitionList) -> KafkaResult<()> {
        let group = self.survey.consumer.group_metadata().expect("it has a group");
        let (producer, (done, outcome)) = (Arc::clone(&self.producer), mpsc::channel());
        thread::spawn(move || done.send(producer.send_offsets_to_transaction(&offsets, &group, STEP_TIMEOUT)));
        outcome.recv_timeout(STEP_TIMEOUT).unwrap_or(Err(KafkaError::OffsetFetch(Code::OperationTimedOut)))
    }

    fn send(&self, mut message: BaseRecord<str, [u8]>) -> KafkaResult<()> {
        loop {
            match self.producer.send(message) {
                Err((KafkaError::MessageProduction(Code::QueueFull), back)) => message = back,
                sent => return sent.map_err(|(error, _)| error),
            }
            self.drain()?;
        }
    }

    /// The client's own flush looks only every 100 ms.
    fn drain(&self) -> KafkaResult<()> {
        let start = Instant::now();
        while self.producer.in_flight_count() > 0 {
            if start.elapsed() > STEP_TIMEOUT {
                return Err(KafkaError::Flush(Code::MessageTimedOut));
            }
            self.producer.poll(Duration::from_millis(2));
        }
        Ok(())
    }
}

/// Whether trying again cannot help.
fn is_permanent(error: &KafkaError) -> bool {
    let code = if let KafkaError::Transaction(error) = error { Some(error.code()) } else { error.rdkafka_error_code() };
    use Code::*;
    matches!(
        code,
        Some(
            MessageSizeTooLarge
                | MessageBatchTooLarge
                | InvalidRecord
                | PolicyViolation
                | TopicAuthorizationFailed
                | GroupAuthorizationFailed
                | ClusterAuthorizationFailed
                | TransactionalIdAuthorizationFailed
                | UnsupportedFeature
        )
    )
}
