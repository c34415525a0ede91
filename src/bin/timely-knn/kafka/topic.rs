//! A topic's address, and the options of its clients.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::console::Console;

/// The rest of such a variable's name is a key, with `_` for each dot.
const VARIABLE: &str = "TIMELY_KNN_KAFKA_";

/// Exactness rests on our own values of these.
const RESERVED: [&str; 5] =
    ["bootstrap.servers", "metadata.broker.list", "auto.offset.reset", "enable.auto.commit", "enable.partition.eof"];

#[derive(Clone)]
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub struct KafkaSettings {
    /// These may hold secrets.
    pub(super) options: Vec<(String, String)>,
    /// How long a broker may take to answer at the start.
    pub timeout: Duration,
    /// How many this process has.
    pub workers: usize,
    pub until_end: bool,
    pub idle: Option<Duration>,
    pub console: Arc<dyn Console>,
}

#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub struct Topic {
    pub brokers: String,
    pub name: String,
    pub settings: KafkaSettings,
    /// When the user was last told of an outage.
    pub(super) last_note: Mutex<Option<Instant>>,
}

impl KafkaSettings {
    /// The file comes first, then the environment, then the flags, and the last value counts. No error shows one.
    pub fn new(
        (file, options): (Option<&Path>, &[String]),
        (timeout, workers): (Duration, usize),
        until_end: bool,
        idle: Option<Duration>,
        console: &Arc<dyn Console>,
    ) -> Result<Self> {
        let split = |option: String| {
            let (key, value) = option.split_once('=').context("--kafka-option and --kafka-config take KEY=VALUE")?;
            let (key, value) = (key.trim(), value.trim_start());
            ensure!(!RESERVED.contains(&key), "--kafka-option cannot change {key}, which the run sets itself");
            Ok((key.to_owned(), value.to_owned()))
        };
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let bytes = file.map(read).transpose()?.unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned);
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some(format!(
                "{}={}",
                name.to_str()?.strip_prefix(VARIABLE)?.to_lowercase().replace('_', "."),
                value.display()
            ))
        });
        let options = lines.chain(variables).chain(options.iter().cloned()).map(split).collect::<Result<_>>()?;
        Ok(Self { options, timeout, workers, until_end, idle, console: Arc::clone(console) })
    }
}

impl Topic {
    /// Gives `None` for the path of a file.
    pub fn parse(path: &Path, settings: &KafkaSettings) -> Result<Option<Arc<Self>>> {
        let Some(address) = path.to_str().and_then(|path| path.strip_prefix("kafka://")) else { return Ok(None) };
        ensure!(cfg!(feature = "kafka"), "Kafka topics need a build with the `kafka` feature");
        ensure!(!address.contains('@'), "a topic's address takes no user or password: give them with --kafka-option");
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let (brokers, name) = address
            .split_once('/')
            .filter(|(brokers, name)| !brokers.is_empty() && !name.is_empty() && is_name(name))
            .context(
                "a topic is given as kafka://HOST:PORT/TOPIC, and its name has letters, digits, '.', '_' and '-'",
            )?;
        let (brokers, name, settings) = (brokers.to_owned(), name.to_owned(), settings.clone());
        Ok(Some(Arc::new(Self { brokers, name, settings, last_note: Mutex::default() })))
    }
}
