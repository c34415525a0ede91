//! Reads, parses and checks the partitions that it is told to, and never gets far ahead of the merger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::messages::MessageReader;
use crate::kafka::{Consumer, PartitionQueue, Topic};
use crate::source::fetching::{Delivery, FetchOrder, FetchReport};
use crate::source::order::checker::Checker;
use crate::source::order::entry::{Entry, Origin, Witness};
use crate::source::order::settings::ReaderSettings;
use crate::source::steps::{Step, StepKind};
use crate::table::{Record, Schema};

const POLL: Duration = Duration::from_millis(50);
/// How many deliveries of a partition may be on their way to the sorter.
const CREDIT: u32 = 4;
const DELIVERY_MESSAGES: usize = 4_096;
const DELIVERY_BYTES: usize = 1 << 18;
/// Each partition has its own queue, and the client stops fetching for one that is full.
const TUNING: [(&str, &str); 5] = [
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "50"),
    ("enable.auto.offset.store", "false"),
];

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
            consumer: Arc::new(topic.consumer(&topic.readers(), &TUNING)?),
            settings: Arc::clone(settings),
            reader,
            checker: Checker::new(settings, schema),
            record: Record::default(),
        })
    }

    /// Gives where its orders go, and its thread.
    pub fn start(
        mut self,
        report: impl Fn(FetchReport) + Send + 'static,
    ) -> Result<(Sender<FetchOrder>, JoinHandle<()>)> {
        let (sender, orders) = mpsc::channel();
        let bell = sender.clone();
        let run = move || {
            if let Err(error) = self.obey(&orders, &bell, &report) {
                report(FetchReport::Failed(self.topic.redact(&format!("{error:#}"))));
            }
        };
        Ok((sender, thread::Builder::new().name("fetcher".into()).spawn(run).context("cannot start a thread")?))
    }

    /// `bell` sends to `orders`.
    fn obey(
        &mut self,
        orders: &Receiver<FetchOrder>,
        bell: &Sender<FetchOrder>,
        report: &dyn Fn(FetchReport),
    ) -> Result<()> {
        let (mut partitions, mut is_busy) = (BTreeMap::new(), false);
        loop {
            let first = if is_busy { None } else { orders.recv_timeout(POLL).ok() };
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    FetchOrder::Read { lane, from, until, witness } => {
                        let queue = self.assign(lane, witness.map_or(from, |witness| witness.offset), bell.clone())?;
                        let (credit, is_in_doubt) = (CREDIT, witness.is_some());
                        partitions.insert(lane, Partition { queue, next: from, until, credit, witness, is_in_doubt });
                    }
                    FetchOrder::More(lane) => {
                        partitions.get_mut(&lane).into_iter().for_each(|partition| partition.credit += 1)
                    }
                    FetchOrder::Look => {}
                    FetchOrder::Stop => return Ok(()),
                }
            }
            let (event, mut ended) = (self.consumer.poll(Duration::ZERO).map(|event| event.map(drop)), Vec::new());
            is_busy = event.is_some();
            match event {
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => bail!(error),
                Some(Err(error)) => self.outage(&error, report),
                Some(Ok(())) => bail!("internal error: a message has missed its partition's queue"),
                None => {}
            }
            for (&lane, partition) in partitions.iter_mut().filter(|(_, partition)| partition.credit > 0) {
                let filled = self.fill(lane, partition, report);
                if let Some(delivery) =
                    filled.with_context(|| self.settings.place(Origin { lane, line: partition.next }))?
                {
                    (partition.credit, is_busy) = (partition.credit - 1, true);
                    ended.extend(delivery.is_last.then_some(lane));
                    report(FetchReport::Delivery(Box::new(delivery)));
                }
            }
            ended.iter().for_each(|lane| _ = partitions.remove(lane));
        }
    }

    /// The queue is split off first, so that no message goes to the client's own.
    fn assign(&self, lane: u32, from: u64, bell: Sender<FetchOrder>) -> Result<PartitionQueue> {
        let (name, mut list) = (&self.topic.name, TopicPartitionList::new());
        let mut queue = self.consumer.split_partition_queue(name, lane as i32).context("the partition is unknown")?;
        queue.set_nonempty_callback(move || _ = bell.send(FetchOrder::Look));
        list.add_partition_offset(name, lane as i32, Offset::Offset(from as i64))?;
        self.consumer.incremental_assign(&list)?;
        Ok(queue)
    }

    fn outage(&self, error: &KafkaError, report: &dyn Fn(FetchReport)) {
        self.topic.note_outage(&self.consumer.context().describe(error));
        report(FetchReport::Outage);
    }

    /// Takes what the partition has ready, if that is anything.
    fn fill(&mut self, lane: u32, partition: &mut Partition, report: &dyn Fn(FetchReport)) -> Result<Option<Delivery>> {
        let Partition { queue, next, until, witness, is_in_doubt, .. } = partition;
        let (mut delivery, from, end) = (Delivery { lane, ..Delivery::default() }, *next, until.unwrap_or(u64::MAX));
        let (mut count, mut bytes) = (0, 0);
        while count < DELIVERY_MESSAGES && bytes < DELIVERY_BYTES && (*next < end || *is_in_doubt) {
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
                    let line = message.offset() as u64;
                    self.add(&message, &mut delivery)?;
                    if count == 0 {
                        let entry = Box::new(Entry::Witnessed(lane, *witness.insert(witness_of(&message))));
                        delivery.steps.list.push_back(Step { stamp: None, line, kind: StepKind::Other(entry) });
                    }
                    (*next, count, bytes) = (line + 1, count + 1, bytes + message.payload_len());
                }
                Some(Err(KafkaError::PartitionEOF(_))) => *next = until.unwrap_or(self.position(lane)?.max(*next)),
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => bail!(LOST),
                    // A broker that is starting may not know its partitions yet.
                    Some(Code::UnknownTopicOrPartition | Code::UnknownPartition | Code::UnknownTopic) => {
                        self.outage(&error, report);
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
        Ok((*next > from || is_last).then_some(Delivery { conventions, next: *next, is_last, ..delivery }))
    }

    fn position(&self, lane: u32) -> Result<u64> {
        let positions = self.consumer.position()?;
        Ok(match positions.find_partition(&self.topic.name, lane as i32).map(|found| found.offset()) {
            Some(Offset::Offset(offset)) => offset as u64,
            _ => 0,
        })
    }

    fn add(&mut self, message: &BorrowedMessage, delivery: &mut Delivery) -> Result<()> {
        let (Self { reader, record, checker, settings, .. }, line) = (self, message.offset() as u64);
        // A later run may add --rejects, and find the record in the journal.
        let is_wanted = settings.keeps_rejects || settings.checkpointed;
        let text = || String::from_utf8_lossy(message.payload().filter(|_| is_wanted).unwrap_or_default());
        let (read, origin) = (reader.read(message, record), Origin { lane: delivery.lane, line });
        if delivery.steps.add((read, record), origin, checker, settings, |_| text().into_owned())? {
            if is_wanted {
                delivery.texts.push_str(&text());
            }
            delivery.places.push((line, delivery.texts.len()));
        }
        Ok(())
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
