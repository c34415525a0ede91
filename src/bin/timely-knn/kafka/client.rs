//! Makes a topic's clients, asks how the topic stands, and reports trouble without any secret.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::topic::Topic;
use crate::console::Interrupted;

/// A signal is noticed between requests.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A topic that has just been made is unknown for a moment.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(2);
const NOTE_INTERVAL: Duration = Duration::from_secs(30);
/// An option is a secret if its key has one of these.
const SECRET_WORDS: [&str; 5] = ["password", "secret", "passphrase", "pem", "config"];

pub type Consumer = BaseConsumer<Troubles>;
pub type PartitionQueue = rdkafka::consumer::base_consumer::PartitionQueue<Troubles>;
pub type Producer = BaseProducer<Troubles>;

/// What a client has reported between our calls.
#[derive(Default)]
pub struct Troubles {
    latest: Mutex<String>,
    undelivered: Mutex<Option<KafkaError>>,
}

impl Troubles {
    /// The client's own words, which say more than an error's code.
    pub fn describe(&self, error: &KafkaError) -> String {
        let latest = self.latest.lock().expect("a panic ends the process");
        if latest.is_empty() { error.to_string() } else { latest.clone() }
    }

    /// Fails if a message could not be delivered.
    pub fn check_deliveries(&self) -> KafkaResult<()> {
        self.undelivered.lock().expect("a panic ends the process").take().map_or(Ok(()), Err)
    }
}

impl ClientContext for Troubles {
    fn error(&self, error: KafkaError, reason: &str) {
        // The first only sums up an error that came before it, and the second is no trouble.
        if !matches!(error.rdkafka_error_code(), Some(Code::AllBrokersDown | Code::PartitionEOF)) {
            reason.clone_into(&mut self.latest.lock().expect("a panic ends the process"));
        }
    }
}

impl ConsumerContext for Troubles {}

impl ProducerContext for Troubles {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().expect("a panic ends the process").get_or_insert_with(|| error.clone());
        }
    }
}

impl Topic {
    /// The user's options win over `tuning`. The consumer joins no group, and `group` only names its offsets.
    pub fn consumer(&self, group: &str, tuning: &[(&str, &str)]) -> Result<Consumer> {
        let own = [
            ("group.id", group),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
        ];
        self.client(tuning, &own)
    }

    pub fn producer(&self, id: &str, tuning: &[(&str, &str)]) -> Result<Producer> {
        self.client(tuning, &[("transactional.id", id)])
    }

    /// Whether the user has chosen how keys go to partitions.
    pub fn has_own_partitioner(&self) -> bool {
        self.settings.options.iter().any(|(key, _)| key.ends_with("partitioner"))
    }

    /// The group of a client that commits nothing.
    pub fn readers(&self) -> String {
        self.prefixed("group.id", "reader")
    }

    /// Access rules often go by how a name starts, so the user may choose that, as the option `key`.
    pub fn prefixed(&self, key: &str, name: &str) -> String {
        let given = self.settings.options.iter().rfind(|(given, _)| given == key);
        format!("{}-{name}", given.map_or("timely-knn", |(_, prefix)| prefix))
    }

    fn client<C: FromClientConfigAndContext<Troubles>>(
        &self,
        tuning: &[(&str, &str)],
        own: &[(&str, &str)],
    ) -> Result<C> {
        let usual =
            [("bootstrap.servers", &*self.brokers), ("client.id", "timely-knn"), ("reconnect.backoff.max.ms", "1000")];
        let given = self.settings.options.iter().map(|(key, value)| (&**key, &**value));
        // This start keeps OpenSSL from freeing its state at the exit, when a client's thread may still be using it.
        openssl_sys::init();
        let mut config = ClientConfig::new();
        for (key, value) in usual.into_iter().chain(tuning.iter().copied()).chain(given).chain(own.iter().copied()) {
            config.set(key, value);
        }
        config.create_with_context(Troubles::default()).map_err(|error| match error {
            KafkaError::ClientConfig(_, reason, key, _) => {
                anyhow!("bad --kafka-option {key}: {}", self.redact(&reason))
            }
            error => anyhow!("cannot make a Kafka client (see --kafka-option): {}", self.redact(&error.to_string())),
        })
    }

    pub fn redact(&self, text: &str) -> String {
        let is_secret = |key: &str| SECRET_WORDS.iter().any(|word| key.contains(word));
        let secrets = self.settings.options.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "(secret)"))
    }

    pub fn note_outage(&self, reason: &str) {
        let mut last = self.last_note.lock().expect("a panic ends the process");
        if last.is_none_or(|last| last.elapsed() > NOTE_INTERVAL) {
            *last = Some(Instant::now());
            let Self { brokers, name, .. } = self;
            self.settings
                .console
                .note(&format!("waiting for the broker at {brokers}, for {name}: {}", self.redact(reason)));
        }
    }
}

/// A client for questions about a topic. On one that fetches, they would queue behind the fetches.
pub struct Survey {
    topic: Arc<Topic>,
    pub consumer: Consumer,
    /// Whether a signal ends [`insist`](Self::insist).
    pub heeds_signals: bool,
}

impl Survey {
    pub fn new(topic: &Arc<Topic>, group: &str, tuning: &[(&str, &str)]) -> Result<Self> {
        Ok(Self { topic: Arc::clone(topic), consumer: topic.consumer(group, tuning)?, heeds_signals: true })
    }

    pub fn partitions(&self) -> KafkaResult<u32> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic.name), self.request_timeout())?;
        match metadata.topics().first().map(|topic| (topic.error(), topic.partitions().len())) {
            Some((None, count @ 1..)) => Ok(count as u32),
            Some((Some(error), _)) => Err(KafkaError::MetadataFetch(error.into())),
            _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
        }
    }

    /// The offset of each partition's `Beginning` or `End`.
    pub fn offsets(&self, partitions: u32, which: Offset) -> KafkaResult<Vec<u64>> {
        let found = self.consumer.offsets_for_times(self.list(0..partitions, which)?, self.request_timeout())?;
        let mut offsets = vec![0; partitions as usize];
        for element in found.elements() {
            element.error()?;
            let Offset::Offset(offset) = element.offset() else { return Err(KafkaError::OffsetFetch(Code::NoOffset)) };
            offsets[element.partition() as usize] = offset as u64;
        }
        Ok(offsets)
    }

    /// These partitions, each with this offset.
    pub fn list(&self, partitions: impl IntoIterator<Item = u32>, offset: Offset) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition_offset(&self.topic.name, partition as i32, offset)?;
        }
        Ok(list)
    }

    fn request_timeout(&self) -> Duration {
        REQUEST_TIMEOUT.min(self.topic.settings.timeout)
    }

    /// Takes the client's events for about this long, and returns whether it was refused a login.
    pub fn listen(&self, time: Duration) -> bool {
        let (start, mut is_refused) = (Instant::now(), false);
        while let Some(left) = time.checked_sub(start.elapsed()) {
            let error = self.consumer.poll(left).and_then(Result::err);
            is_refused |= error.is_some_and(|error| error.rdkafka_error_code() == Some(Code::Authentication));
        }
        is_refused
    }

    /// For the start of a run: asks until the broker answers, or the time for that is over.
    pub fn insist<V>(&self, mut ask: impl FnMut(&Self) -> KafkaResult<V>) -> Result<V> {
        let (Topic { brokers, name, settings, .. }, start) = (&*self.topic, Instant::now());
        loop {
            let error = match ask(self) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let is_refused = self.listen(RETRY_PAUSE);
            let reason = self.topic.redact(&self.consumer.context().describe(&error));
            match error.rdkafka_error_code() {
                _ if self.heeds_signals && settings.console.interrupted() => return Err(Interrupted::error()),
                _ if is_refused => bail!("the broker at {brokers} refuses the login (see --kafka-option): {reason}"),
                Some(Code::TopicAuthorizationFailed) => bail!("the broker at {brokers} allows no access to {name}"),
                Some(Code::UnknownTopicOrPartition) if start.elapsed() > NEW_TOPIC_GRACE.min(settings.timeout) => {
                    bail!("the broker at {brokers} has no topic {name}")
                }
                _ if start.elapsed() > settings.timeout => {
                    let timeout = settings.timeout;
                    bail!("the broker at {brokers} has not answered within {timeout:?} (see --peer-timeout): {reason}")
                }
                _ => {}
            }
        }
    }
}
