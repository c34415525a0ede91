//! Commits a process's rows in transactions, and gives way to a [later run](super::takeover) of the job.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::claim::Claim;
use super::stripes::{self, Message, Stripes};
use super::takeover::{self, notes, to_commit};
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
    /// Whole rows.
    Rows(Vec<u8>),
    /// Answered once all before it is committed, with how far that is in each stripe.
    Confirm(Sender<Vec<Mark>>),
}

/// Commits rows on a thread of its own, through any outage.
pub struct Courier {
    topic: Arc<Topic>,
    claim: Arc<Claim>,
    survey: Survey,
    signatures: Survey,
    producer: Arc<Producer>,
    batch_bytes: usize,
    transaction_bytes: usize,
}

fn producer(topic: &Topic, claim: &Claim, batch_bytes: usize) -> Result<Arc<Producer>> {
    // Keys go to the partitions that Java's clients would choose.
    let tuning = [("partitioner", "murmur2_random"), ("batch.size", &*batch_bytes.to_string())];
    takeover::producer(topic, &claim.transactional_id, claim.process, &tuning).map(Arc::new)
}

impl Courier {
    /// Also gives how far earlier runs have committed each of this process's stripes, where the broker knows.
    pub fn new(topic: &Arc<Topic>, claim: &Arc<Claim>) -> Result<(Self, Vec<Option<Mark>>)> {
        let mut courier = Self {
            topic: Arc::clone(topic),
            claim: Arc::clone(claim),
            survey: Survey::new(topic, &claim.group, &[])?,
            signatures: takeover::signatures(topic, &claim.group)?,
            producer: producer(topic, claim, BATCH_BYTES)?,
            batch_bytes: BATCH_BYTES,
            transaction_bytes: TRANSACTION_BYTES.0,
        };
        // Process 0 has started by now, and stops the others in good order.
        courier.survey.heeds_signals = claim.process == 0;
        let marks = courier.survey.insist(|_| courier.fence_if_latest(topic.settings.timeout))?;
        Ok((courier, marks.context(REPLACED)?))
    }

    pub fn run(mut self, mut stripes: Stripes, requests: &Receiver<Request>) -> Result<()> {
        let mut due = Instant::now();
        while let Ok(first) = requests.recv() {
            let (mut rows, mut next) = (Vec::new(), Some(first));
            while let Some(Request::Rows(more)) = &next {
                rows.extend_from_slice(more);
                let wait = || requests.recv_timeout(due.saturating_duration_since(Instant::now())).ok();
                next = (rows.len() < self.transaction_bytes).then(wait).flatten();
            }
            due = Instant::now() + TRANSACTION_INTERVAL;
            self.deliver(&rows, &mut stripes)?;
            if let Some(Request::Confirm(confirm)) = next {
                _ = confirm.send(stripes.reached.clone());
            }
        }
        Ok(())
    }

    fn deliver(&mut self, mut rows: &[u8], stripes: &mut Stripes) -> Result<()> {
        while !rows.is_empty() {
            let least = (self.transaction_bytes - 1).min(rows.len() - 1);
            let (part, rest) =
                rows.split_at(memchr::memchr(b'\n', &rows[least..]).map_or(rows.len(), |end| least + end + 1));
            let (mut after, start) = (stripes.clone(), Instant::now());
            let messages = after.pass(part)?;
            if messages.is_empty() {
                (rows, *stripes) = (rest, after);
                continue;
            }
            let outcome = self.transact(&messages, &after);
            self.transaction_bytes = match start.elapsed() {
                took if took > 4 * QUICK => (part.len() / 4).max(1),
                took if took < QUICK && outcome.is_ok() => {
                    self.transaction_bytes.max(2 * part.len()).min(TRANSACTION_BYTES.1)
                }
                _ => self.transaction_bytes,
            };
            if outcome.map(|()| true).or_else(|error| self.recover(error, &after))? {
                (rows, *stripes) = (rest, after);
            }
        }
        Ok(())
    }

    /// After a failure, only the broker knows whether the transaction that ends `after` took effect. A new producer
    /// asks it.
    fn recover(&mut self, mut error: KafkaError, after: &Stripes) -> Result<bool> {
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
            self.producer = producer(&self.topic, &self.claim, self.batch_bytes)?;
            match self.fence_if_latest(STEP_TIMEOUT) {
                Ok(committed) => {
                    let committed = committed.context(REPLACED)?;
                    return Ok(after.to_commit().all(|(stripe, mark)| committed[stripe as usize] == Some(mark)));
                }
                Err(again) => error = again,
            }
        }
    }

    /// Ends any open transaction of this process's number, and gives the marks that were committed. It gives `None`
    /// if the run has been replaced.
    fn fence_if_latest(&self, timeout: Duration) -> KafkaResult<Option<Vec<Option<Mark>>>> {
        // The broker forgets a name after a week or so, and a successor's would be newer than ours.
        let is_latest =
            || KafkaResult::Ok(notes(&self.signatures, [0], timeout)?.iter().all(|(.., run)| *run == self.claim.run));
        if !is_latest()? {
            return Ok(None);
        }
        self.producer.init_transactions(timeout)?;
        let mut marks = vec![None; self.claim.stripes.len()];
        for (stripe, bytes, crc) in notes(&self.survey, stripes::own(&self.claim), timeout)? {
            marks[stripe as usize] = crc.parse().ok().map(|crc| Mark { bytes, crc, ended: false });
        }
        // A successor may come between the first look and the fence. It then finds its own name, and fences back.
        Ok(is_latest()?.then_some(marks))
    }

    fn transact(&self, messages: &[Message], after: &Stripes) -> KafkaResult<()> {
        let producer = &self.producer;
        producer.begin_transaction()?;
        for Message { key, partition, row } in messages {
            let (key, partition) = (key.as_deref(), partition.map(|partition| partition as i32));
            self.send(BaseRecord { key, partition, ..BaseRecord::to(&self.topic.name).payload(*row) })?;
        }
        let marks = after.to_commit().map(|(stripe, mark)| (stripe, mark.bytes, mark.crc.to_string()));
        let added = self.add_offsets(to_commit(&self.topic, marks)?);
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
