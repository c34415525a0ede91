//! Commits a topic's rows in transactions, and gives way to a later run of the job.
//!
//! A new producer fences the one before it, and after an outage a run needs a new one. So that it does not fence its own
//! successor, each run first signs its name at the broker, and makes a producer only while that name is the last.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer as _};
use rdkafka::{Offset, TopicPartitionList};
use serde::Deserialize;

use crate::kafka::{Producer, Survey, Topic};
use crate::mark::Mark;

/// Rows gather until this long after the start of the transaction before theirs.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
/// A transaction's size starts at the first of these. It doubles while transactions are quick, as far as the second,
/// and falls while they are slow, as they are under a quota.
const TRANSACTION_BYTES: (usize, usize) = (64 << 10, 4 << 20);
const QUICK: Duration = Duration::from_secs(1);
/// After so long without progress, a step of a transaction is given up, and all of it is tried again.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The client's own default. A topic may allow less, and the client does not split a batch that is refused.
const BATCH_BYTES: usize = 1_000_000;
const REPLACED: &str = "a later run of this job has taken the topic over";

pub enum Request {
    /// Whole rows, and the mark before them.
    Rows(Vec<u8>, Mark),
    /// Answered once all before it is committed.
    Confirm(Sender<()>),
}

/// Commits rows on a thread of its own, through any outage.
pub struct Courier {
    topic: Arc<Topic>,
    job: String,
    survey: Survey,
    /// Its group's offset holds the name of the job's latest run.
    signatures: Survey,
    run: String,
    partitions: u32,
    producer: Arc<Producer>,
    batch_bytes: usize,
    transaction_bytes: usize,
}

fn producer(topic: &Topic, job: &str, batch_bytes: usize) -> Result<Arc<Producer>> {
    // Keys go to the partitions that Java's clients would choose.
    topic.producer(job, &[("partitioner", "murmur2_random"), ("batch.size", &batch_bytes.to_string())]).map(Arc::new)
}

/// What a group has committed for the topic's first partition: a number, and a text beside it.
fn committed(survey: &Survey, timeout: Duration) -> KafkaResult<Option<(u64, String)>> {
    let offsets = survey.consumer.committed_offsets(survey.list(1, Offset::Invalid)?, timeout)?;
    let Some(found) = offsets.elements().pop() else { return Ok(None) };
    found.error()?;
    Ok(if let Offset::Offset(number) = found.offset() { Some((number as u64, found.metadata().into())) } else { None })
}

fn to_commit(topic: &Topic, number: u64, text: &str) -> KafkaResult<TopicPartitionList> {
    let mut offsets = TopicPartitionList::new();
    let mut offset = offsets.add_partition(&topic.name, 0);
    offset.set_offset(Offset::Offset(number as i64))?;
    offset.set_metadata(text);
    Ok(offsets)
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
    /// Stops any earlier run of the job from writing, and gives the mark of the rows that those have committed.
    pub fn take_over(topic: &Arc<Topic>, job: &str) -> Result<(Self, Option<Mark>)> {
        let survey = Survey::new(topic, job, &[("allow.auto.create.topics", "true")])?;
        let courier = Self {
            topic: Arc::clone(topic),
            job: job.to_owned(),
            partitions: survey.insist(Survey::partitions)?,
            survey,
            signatures: Survey::new(topic, &format!("{job}-run"), &[])?,
            run: format!("{:016x}", fastrand::u64(..)),
            producer: producer(topic, job, BATCH_BYTES)?,
            batch_bytes: BATCH_BYTES,
            transaction_bytes: TRANSACTION_BYTES.0,
        };
        let signature = to_commit(topic, 0, &courier.run)?;
        courier.signatures.insist(|survey| survey.consumer.commit(&signature, CommitMode::Sync))?;
        let mark = courier.survey.insist(|_| courier.fence(topic.settings.timeout))?;
        Ok((courier, mark))
    }

    pub fn run(mut self, requests: &Receiver<Request>) -> Result<()> {
        let mut due = Instant::now();
        while let Ok(first) = requests.recv() {
            let (mut rows, mut mark, mut next) = (Vec::new(), None, Some(first));
            while let Some(Request::Rows(more, before)) = &next {
                rows.extend_from_slice(more);
                mark.get_or_insert(*before);
                let wait = || requests.recv_timeout(due.saturating_duration_since(Instant::now())).ok();
                next = (rows.len() < self.transaction_bytes).then(wait).flatten();
            }
            due = Instant::now() + TRANSACTION_INTERVAL;
            mark.map_or(Ok(()), |mark| self.deliver(&rows, mark))?;
            if let Some(Request::Confirm(confirm)) = next {
                _ = confirm.send(());
            }
        }
        Ok(())
    }

    /// `mark` covers what comes before the rows.
    fn deliver(&mut self, mut rows: &[u8], mut mark: Mark) -> Result<()> {
        while !rows.is_empty() {
            let least = (self.transaction_bytes - 1).min(rows.len() - 1);
            let (part, rest) =
                rows.split_at(memchr::memchr(b'\n', &rows[least..]).map_or(rows.len(), |end| least + end + 1));
            let (mut after, start) = (mark, Instant::now());
            after.extend(part);
            let outcome = self.transact(part, after);
            self.transaction_bytes = match start.elapsed() {
                took if took > 4 * QUICK => (part.len() / 4).max(1),
                took if took < QUICK && outcome.is_ok() => {
                    self.transaction_bytes.max(2 * part.len()).min(TRANSACTION_BYTES.1)
                }
                _ => self.transaction_bytes,
            };
            if outcome.map(|()| true).or_else(|error| self.recover(error, after))? {
                (rows, mark) = (rest, after);
            }
        }
        Ok(())
    }

    /// After a failure, only the broker knows whether the transaction that ends at `mark` took effect. A new producer
    /// asks it.
    fn recover(&mut self, mut error: KafkaError, mark: Mark) -> Result<bool> {
        loop {
            match code(&error) {
                // A batch of one byte holds one row, so the row itself is then too large.
                Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) if self.batch_bytes > 1 => {
                    self.batch_bytes = if self.batch_bytes > 1024 { self.batch_bytes / 4 } else { 1 };
                }
                code if code.is_some_and(is_permanent) => bail!(self.topic.redact(&error.to_string())),
                _ => {
                    self.topic.note_outage(&error.to_string());
                    self.survey.listen(RETRY_PAUSE);
                }
            }
            let next = producer(&self.topic, &self.job, self.batch_bytes)?;
            // A successor may come between the first look and the fence. It then finds its own name, and fences back.
            let outcome = self.is_latest().and_then(|is_latest| {
                self.producer = next;
                let committed = is_latest.then(|| self.fence(STEP_TIMEOUT)).transpose()?;
                Ok((is_latest && self.is_latest()?, committed.flatten()))
            });
            match outcome {
                Ok((is_latest, committed)) => {
                    ensure!(is_latest, REPLACED);
                    return Ok(committed.is_some_and(|committed| committed.bytes >= mark.bytes));
                }
                Err(again) => error = again,
            }
        }
    }

    /// The broker forgets a name after a week or so, and a successor's would be newer than ours.
    fn is_latest(&self) -> KafkaResult<bool> {
        Ok(committed(&self.signatures, STEP_TIMEOUT)?.is_none_or(|(_, run)| run == self.run))
    }

    /// Ends any open transaction of the job, and gives the mark of the last that was committed.
    fn fence(&self, timeout: Duration) -> KafkaResult<Option<Mark>> {
        self.producer.init_transactions(timeout)?;
        let mark = |(bytes, crc): (u64, String)| Some(Mark { bytes, crc: crc.parse().ok()?, ended: false });
        Ok(committed(&self.survey, timeout)?.and_then(mark))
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
        let added = self.add_offsets(to_commit(&self.topic, mark.bytes, &mark.crc.to_string())?);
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
        let (mut since, mut fewest) = (Instant::now(), i32::MAX);
        while let left @ 1.. = self.producer.in_flight_count() {
            if left < fewest {
                (since, fewest) = (Instant::now(), left);
            } else if since.elapsed() > STEP_TIMEOUT {
                return Err(KafkaError::Flush(Code::MessageTimedOut));
            }
            self.producer.poll(Duration::from_millis(2));
        }
        Ok(())
    }
}

fn code(error: &KafkaError) -> Option<Code> {
    if let KafkaError::Transaction(error) = error { Some(error.code()) } else { error.rdkafka_error_code() }
}

/// Whether trying again cannot help.
fn is_permanent(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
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
}
