//! Reads, parses and checks the partitions that it is told to, and never gets far ahead of the merger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::messages::MessageReader;
use crate::fault::Fault;
use crate::kafka::{Consumer, PartitionQueue, Topic};
use crate::source::order::checker::Checker;
use crate::source::order::entry::{Entry, Origin, Witness};
use crate::source::order::settings::ReaderSettings;
use crate::table::{Conventions, Op, Record, Schema};

const POLL: Duration = Duration::from_millis(50);
/// How many parcels of a partition may be on their way to the sorter.
const CREDIT: u32 = 4;
const PARCEL_MESSAGES: usize = 512;
const PARCEL_BYTES: usize = 1 << 18;
/// Each partition has its own queue, and the client stops fetching for one that is full.
const TUNING: [(&str, &str); 4] = [
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "50"),
];

#[derive(Serialize, Deserialize)]
pub enum Order {
    Read {
        lane: u32,
        from: u64,
        until: Option<u64>,
        /// A message before `from` that the partition still has to have.
        witness: Option<Witness>,
    },
    /// A parcel of this lane has been dealt with.
    More(u32),
    /// There may be new messages.
    Look,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Parcel(Parcel),
    /// The topic has this many.
    Partitions(u32),
    /// A broker is out of reach, so that silence means nothing.
    Outage,
    Failed(String),
    Alive,
}

#[derive(Serialize, Deserialize)]
pub struct Parcel {
    pub lane: u32,
    pub entries: Vec<Entry>,
    pub conventions: Conventions,
    /// The offset to go on from. It passes what holds no record, such as the end of a transaction.
    pub next: u64,
    /// Under `--until-end`, nothing follows.
    pub is_last: bool,
}

struct Partition {
    queue: PartitionQueue,
    next: u64,
    until: Option<u64>,
    credit: u32,
    witness: Option<Witness>,
    /// The queue starts at the witness, which is to be checked before any new message counts.
    is_in_doubt: bool,
}

pub struct Fetcher {
    topic: Arc<Topic>,
    consumer: Arc<Consumer>,
    settings: Arc<ReaderSettings>,
    reader: MessageReader,
    checker: Checker,
    record: Record,
}

impl Fetcher {
    pub fn new(
        topic: &Arc<Topic>,
        settings: &Arc<ReaderSettings>,
        reader: MessageReader,
        schema: &Schema,
    ) -> Result<Self> {
        Ok(Self {
            topic: Arc::clone(topic),
            consumer: Arc::new(topic.consumer("reader", &TUNING)?),
            settings: Arc::clone(settings),
            reader,
            checker: Checker::new(settings, schema),
            record: Record::default(),
        })
    }

    /// `bell` sends to `orders`. `report` is called at least every 50 ms or so.
    pub fn run(mut self, orders: &Receiver<Order>, bell: &Sender<Order>, report: &mut dyn FnMut(Report) -> Result<()>) {
        if let Err(error) = self.obey(orders, bell, report) {
            drop(report(Report::Failed(self.topic.redact(&format!("{error:#}")))));
        }
    }

    fn obey(
        &mut self,
        orders: &Receiver<Order>,
        bell: &Sender<Order>,
        report: &mut dyn FnMut(Report) -> Result<()>,
    ) -> Result<()> {
        let (mut partitions, mut is_busy) = (BTreeMap::new(), false);
        loop {
            let first = if is_busy { None } else { orders.recv_timeout(POLL).ok() };
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    Order::Read { lane, from, until, witness } => {
                        let queue = self.assign(lane, witness.map_or(from, |witness| witness.offset), bell.clone())?;
                        let (credit, is_in_doubt) = (CREDIT, witness.is_some());
                        partitions.insert(lane, Partition { queue, next: from, until, credit, witness, is_in_doubt });
                    }
                    Order::More(lane) => {
                        partitions.get_mut(&lane).into_iter().for_each(|partition| partition.credit += 1)
                    }
                    Order::Look => {}
                    Order::Stop => return Ok(()),
                }
            }
            let (mut news, mut ended) = (Vec::new(), Vec::new());
            match self.consumer.poll(Duration::ZERO).map(|event| event.map(drop)) {
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => bail!(error),
                Some(Err(error)) => news.push(self.outage(&error)),
                Some(Ok(())) => bail!("internal error: a message has missed its partition's queue"),
                None => {}
            }
            for (&lane, partition) in partitions.iter_mut().filter(|(_, partition)| partition.credit > 0) {
                let place = |partition: &Partition| Origin { lane, line: partition.next };
                let parcel =
                    self.fill(lane, partition, &mut news).with_context(|| self.settings.place(place(partition)))?;
                if let Some(parcel) = parcel {
                    partition.credit -= 1;
                    ended.extend(parcel.is_last.then_some(lane));
                    report(Report::Parcel(parcel))?;
                    news.push(Report::Alive);
                }
            }
            ended.iter().for_each(|lane| _ = partitions.remove(lane));
            is_busy = !news.is_empty();
            report(news.into_iter().find(|news| matches!(news, Report::Outage)).unwrap_or(Report::Alive))?;
        }
    }

    /// The queue is split off first, so that no message goes to the client's own.
    fn assign(&self, lane: u32, from: u64, bell: Sender<Order>) -> Result<PartitionQueue> {
        let (name, mut list) = (&self.topic.name, TopicPartitionList::new());
        let mut queue = self.consumer.split_partition_queue(name, lane as i32).context("the partition is unknown")?;
        queue.set_nonempty_callback(move || drop(bell.send(Order::Look)));
        list.add_partition_offset(name, lane as i32, Offset::Offset(from as i64))?;
        self.consumer.incremental_assign(&list)?;
        Ok(queue)
    }

    fn outage(&self, error: &KafkaError) -> Report {
        self.topic.note_outage(&self.consumer.context().describe(error));
        Report::Outage
    }

    /// Takes what the partition has ready, if that is anything.
    fn fill(&mut self, lane: u32, partition: &mut Partition, news: &mut Vec<Report>) -> Result<Option<Parcel>> {
        let Partition { queue, next, until, witness, is_in_doubt, .. } = partition;
        let (mut entries, mut bytes, from, end) = (Vec::new(), 0, *next, until.unwrap_or(u64::MAX));
        while entries.len() < PARCEL_MESSAGES && bytes < PARCEL_BYTES && (*next < end || *is_in_doubt) {
            let polled = queue.poll(Duration::ZERO);
            // Compaction may have removed the witness, and the first message is then a later one.
            *is_in_doubt &= !matches!(polled, Some(Ok(_) | Err(KafkaError::PartitionEOF(_))));
            match polled {
                None => break,
                Some(Ok(message)) if (message.offset() as u64) < *next => {
                    let is_other =
                        |earlier: Witness| earlier.offset == message.offset() as u64 && earlier != witness_of(&message);
                    ensure!(!witness.is_some_and(is_other), MADE_ANEW);
                }
                Some(Ok(message)) if message.offset() as u64 >= end => *next = end,
                Some(Ok(message)) => {
                    entries.push(self.entry(Origin { lane, line: message.offset() as u64 }, &message)?);
                    if bytes == 0 {
                        entries.push(Entry::Witnessed(lane, *witness.insert(witness_of(&message))));
                    }
                    (*next, bytes) = (message.offset() as u64 + 1, bytes + 1 + message.payload_len());
                }
                Some(Err(KafkaError::PartitionEOF(_))) => *next = until.unwrap_or(self.position(lane)?.max(*next)),
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => bail!(LOST),
                    // A broker that is starting may not know its partitions yet.
                    Some(Code::UnknownTopicOrPartition | Code::UnknownPartition | Code::UnknownTopic) => {
                        news.push(self.outage(&error));
                        // Or the topic has been deleted, and another may come in its place.
                        if let Some(Witness { offset, .. }) = witness.filter(|_| !*is_in_doubt) {
                            let back = Offset::Offset(offset as i64);
                            *is_in_doubt = self.consumer.seek(&self.topic.name, lane as i32, back, POLL).is_ok();
                        }
                    }
                    _ => bail!("{error}: {}", self.consumer.context().describe(&error)),
                },
            }
        }
        let (conventions, is_last) = (self.reader.records.conventions(), *next >= end && !*is_in_doubt);
        Ok((*next > from || is_last).then_some(Parcel { lane, entries, conventions, next: *next, is_last }))
    }

    fn position(&self, lane: u32) -> Result<u64> {
        let positions = self.consumer.position()?;
        Ok(match positions.find_partition(&self.topic.name, lane as i32).map(|found| found.offset()) {
            Some(Offset::Offset(offset)) => offset as u64,
            _ => 0,
        })
    }

    fn entry(&mut self, origin: Origin, message: &BorrowedMessage) -> Result<Entry> {
        let text = || {
            // A later run may add --rejects, and find the record in the journal.
            let is_wanted = self.settings.keeps_rejects || self.settings.checkpointed;
            let value = message.payload().filter(|_| is_wanted).unwrap_or_default();
            String::from_utf8_lossy(value).into_owned()
        };
        let checked = match self.reader.read(message, &mut self.record) {
            Ok(()) if self.record.op == Op::Skip => return Ok(Entry::Skipped(origin)),
            read => read.and_then(|()| self.checker.check(&mut self.record)),
        };
        match checked {
            Ok(record) => Ok(Entry::Record { origin, record, text: text() }),
            Err(Fault::Bad(reason)) => Ok(Entry::Bad { origin, reason, text: text() }),
            Err(Fault::Fatal(error)) => Err(error),
        }
    }
}

fn witness_of(message: &BorrowedMessage) -> Witness {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&message.timestamp().to_millis().unwrap_or_default().to_le_bytes());
    [message.key(), message.payload()].into_iter().flatten().for_each(|bytes| hasher.update(bytes));
    Witness { offset: message.offset() as u64, crc: hasher.finalize() }
}

const MADE_ANEW: &str = "the topic was deleted and made again, since it has other messages where some were read before. \
                         To start from what it has now, give --checkpoint another directory";
pub const LOST: &str = "the broker no longer has this offset: retention has deleted records that were not read yet, or \
                        the topic was made anew. To start from what it has now, give --checkpoint another directory";
