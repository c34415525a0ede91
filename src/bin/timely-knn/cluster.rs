//! Joins the other processes, and says what they tell each other besides their workers' data.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use timely_knn::{Cluster, ClusterEvent, ClusterSetting, Connection, Peers};

use crate::flags::Flags;

const SECRET: &str = "TIMELY_KNN_SECRET";
const FIRST_PORT: usize = 2101;

pub struct ClusterSettings {
    /// In each process.
    pub workers: usize,
    pub processes: usize,
    pub process: usize,
    pub hostfile: Option<PathBuf>,
    pub peer_timeout: Duration,
}

/// What the top of the program has to act on, whatever the run is doing.
pub enum Alarm {
    Note(String),
    /// Another process has had Ctrl-C.
    Interrupt,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
enum Message {
    Interrupt,
    /// A value in JSON, for [`Mailbox::receive`].
    Value(String),
}

/// This process's line to the others.
pub struct Mailbox {
    pub peers: Peers,
    values: Receiver<String>,
    /// In process 0, one to each of the others. In those, one to process 0.
    pub links: Vec<Connection>,
}

pub fn connect(settings: &ClusterSettings, flags: &Flags, alarm: fn(Alarm)) -> Result<(Cluster, Mailbox)> {
    let (sender, values) = mpsc::channel();
    let listener = move |event| match event {
        ClusterEvent::Stranger(note) => alarm(Alarm::Note(note)),
        ClusterEvent::Failed(cause) => alarm(Alarm::Failed(cause)),
        ClusterEvent::Message(text) => match serde_json::from_str(&text) {
            Ok(Message::Interrupt) => alarm(Alarm::Interrupt),
            Ok(Message::Value(value)) => drop(sender.send(value)),
            Err(error) => alarm(Alarm::Failed(format!("another process sent a message that cannot be read: {error}"))),
        },
        _ => {}
    };
    let builder = Cluster::builder(addresses(settings)?, settings.process)
        .workers(settings.workers)
        .secret(std::env::var_os(SECRET).unwrap_or_default().into_encoded_bytes())
        .timeout(settings.peer_timeout)
        .side_connections()
        .setting_names(|setting| match setting {
            ClusterSetting::Secret => SECRET,
            ClusterSetting::Timeout => "--peer-timeout",
            ClusterSetting::Process => "-p",
            _ => "--hostfile",
        })
        .on_event(listener);
    let flags = flags.without(&["--process", "--hostfile"]);
    let agreed = flags.0.keys().filter_map(|name| Some((name, flags.meaning(name)?)));
    let mut cluster = agreed.fold(builder, |builder, (flag, value)| builder.agree_on(flag, value)).connect()?;
    let (peers, links) = (cluster.peers(), cluster.take_side_connections());
    Ok((cluster, Mailbox { peers, values, links }))
}

fn addresses(settings: &ClusterSettings) -> Result<Vec<String>> {
    let needed = settings.processes;
    let Some(path) = settings.hostfile.as_ref().filter(|_| needed > 1) else {
        return Ok((0..needed).map(|process| format!("127.0.0.1:{}", FIRST_PORT + process)).collect());
    };
    let text = fs::read_to_string(path).with_context(|| format!("cannot read --hostfile {}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let addresses: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).take(needed).map(str::to_owned).collect();
    let found = addresses.len();
    ensure!(found == needed, "--hostfile {} has {found} addresses, and -n is {needed}", path.display());
    Ok(addresses)
}

pub fn interrupt(peers: &Peers) {
    peers.send(&json(&Message::Interrupt));
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("messages are plain data")
}

impl Mailbox {
    /// Sends to every other process.
    pub fn send(&self, value: &impl Serialize) {
        self.peers.send(&json(&Message::Value(json(value))));
    }

    /// Waits for the next value. If the cluster fails first, its alarm ends the process.
    pub fn receive<V: DeserializeOwned>(&self) -> Result<V> {
        Ok(serde_json::from_str(&self.values.recv()?)?)
    }

    /// The values that have come and were not received yet.
    pub fn rest<V: DeserializeOwned>(&self) -> Result<Vec<V>> {
        self.values.try_iter().map(|value| Ok(serde_json::from_str(&value)?)).collect()
    }
}
