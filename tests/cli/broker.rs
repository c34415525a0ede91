//! Topics on the broker that `tests/kafka/broker` runs.

use std::process::Command;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::harness::wait_until;

const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a command of the broker's script, and gives what it prints.
pub fn broker(command: &str) -> String {
    let ran = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/broker")).arg(command).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap().trim().to_owned()
}

fn finish<V>(future: impl Future<Output = V>) -> V {
    let (mut future, mut outcome) = (std::pin::pin!(future), None);
    wait_until(|| {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            outcome = Some(value);
        }
        outcome.is_some()
    });
    outcome.unwrap()
}

pub struct Topic {
    pub name: String,
    pub url: String,
    partitions: i32,
    config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
    producer: BaseProducer,
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::create(format!("test-{:x}", fastrand::u64(..)), partitions, "1000000")
    }

    pub fn with_small_batches() -> Self {
        Self::create(format!("test-{:x}", fastrand::u64(..)), 1, "4096")
    }

    /// Deletes it, and makes an empty one of its name.
    pub fn made_anew(self) -> Self {
        finish(self.admin.delete_topics(&[&self.name], &AdminOptions::new())).unwrap().remove(0).unwrap();
        Self::create(self.name, self.partitions, "1000000")
    }

    fn create(name: String, partitions: i32, batch_bytes: &str) -> Self {
        let (address, mut config) = (broker("start"), ClientConfig::new());
        config.set("bootstrap.servers", &address).set("reconnect.backoff.max.ms", "200");
        let admin: AdminClient<_> = config.create().unwrap();
        let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1)).set("retention.ms", "-1");
        let topic = topic.set("max.message.bytes", batch_bytes);
        wait_until(|| finish(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).is_ok());
        let mut writing = config.clone();
        writing.set("transactional.id", &name).set("compression.type", "zstd");
        // Or else it could bring back a topic that a test has just deleted.
        writing.set("allow.auto.create.topics", "false");
        let producer: BaseProducer = writing.set("topic.metadata.refresh.interval.ms", "200").create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        let topic = Self { url: format!("kafka://{address}/{name}"), name, partitions, config, admin, producer };
        topic.ends("read_committed");
        topic
    }

    /// Takes partitions, keys, values and the broker's stamps. An empty key or value is left out.
    pub fn transact<'a>(&self, messages: impl IntoIterator<Item = (i32, &'a str, &'a str, i64)>, commits: bool) {
        self.producer.begin_transaction().unwrap();
        for (partition, key, value, stamp) in messages {
            let (key, payload) =
                (Some(key).filter(|key| !key.is_empty()), Some(value).filter(|value| !value.is_empty()));
            let message = BaseRecord::to(&self.name).partition(partition).timestamp(stamp);
            self.producer.send(BaseRecord { key, payload, ..message }).map_err(|(error, _)| error).unwrap();
        }
        wait_until(|| {
            self.producer.poll(Duration::ZERO);
            self.producer.in_flight_count() == 0
        });
        match commits {
            true => self.producer.commit_transaction(PATIENCE).unwrap(),
            false => self.producer.abort_transaction(PATIENCE).unwrap(),
        }
        // Readers see the end of a transaction a moment later.
        wait_until(|| self.ends("read_committed") == self.ends("read_uncommitted"));
    }

    pub fn publish<'a>(&self, messages: impl IntoIterator<Item = (i32, &'a str, &'a str)>) {
        self.transact(messages.into_iter().map(|(partition, key, value)| (partition, key, value, 1)), true);
    }

    fn all(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        (0..self.partitions).for_each(|partition| list.add_partition_offset(&self.name, partition, offset).unwrap());
        list
    }

    /// It waits for leaders, which new partitions lack for a moment.
    fn ends(&self, isolation: &str) -> Vec<Offset> {
        let consumer: BaseConsumer = self.config.clone().set("isolation.level", isolation).create().unwrap();
        let mut ends = Vec::new();
        wait_until(|| {
            let found = consumer.offsets_for_times(self.all(Offset::End), Duration::from_secs(5)).unwrap_or_default();
            ends = found.elements().iter().filter(|end| end.error().is_ok()).map(|end| end.offset()).collect();
            ends.len() == self.partitions as usize
        });
        ends
    }

    pub fn add_partition(&mut self) {
        self.partitions += 1;
        let more = NewPartitions::new(&self.name, self.partitions as usize);
        finish(self.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until(|| {
            let found = self.producer.client().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
            found.topics()[0].partitions().len() == self.partitions as usize
        });
        self.ends("read_committed");
    }

    /// As retention would.
    pub fn delete_records(&self) {
        finish(self.admin.delete_records(&self.all(Offset::End), &AdminOptions::new())).unwrap();
    }

    /// The keys and values that are committed, partition by partition.
    pub fn read(&self) -> Vec<(String, String)> {
        let mut config = self.config.clone();
        config.set("group.id", "tests").set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
        consumer.assign(&self.all(Offset::Beginning)).unwrap();
        let (mut found, mut at_end) = (Vec::new(), vec![false; self.partitions as usize]);
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or_default().to_vec()).unwrap();
        while at_end.contains(&false) {
            match consumer.poll(PATIENCE).expect("a message or an end") {
                Ok(message) => found.push((message.partition(), text(message.key()), text(message.payload()))),
                Err(KafkaError::PartitionEOF(partition)) => at_end[partition as usize] = true,
                Err(error) => panic!("{error}"),
            }
        }
        found.sort_by_key(|(partition, ..)| *partition);
        found.into_iter().map(|(_, key, value)| (key, value)).collect()
    }
}
