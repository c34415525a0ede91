//! What a checkpoint holds, in each version of the format.

use std::fs::File;
use std::io::{self, BufReader, Read};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::clock::Time;
use crate::drill::Step;
use crate::flags::Flags;
use crate::id::{Id, KeyType};
use crate::mark::Mark;
use crate::source::SavedInput;
use crate::table::{Axes, Label, Schema};

pub const VERSION: u32 = 2;

/// The flags that may change between runs. Files are known by their contents, so they may move.
#[rustfmt::skip]
const FREE_FLAGS: &[&str] = &[
    "--points", "--queries", "--output", "--rejects", "--checkpoint", "--checkpoint-every", "--stats", "--backend",
    "--index", "--routing", "--threads", "--workers", "--processes", "--process", "--hostfile", "--peer-timeout",
    "--device", "--listen", "--until-end", "--idle", "--tiles", "--tiles-credit",
];

/// The run's own state after a tick. Any change to these fields needs a new version of the format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub asked: Flags,
    /// `Time::MIN` in the one that a job with journals starts with, which has no part from the engine.
    pub tick: Time,
    pub keys: KeyType,
    /// The points, then the queries if there are any.
    pub inputs: Vec<Mark>,
    pub output: Mark,
    pub rejects: Mark,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
    #[serde(with = "as_json")]
    pub reading: Reading,
    #[serde(with = "serde_bytes")]
    pub guest: Vec<u8>,
}

/// How to go on with the inputs and the output. It is stored as JSON, so that fields can be added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// A random name that all the job's runs share.
    pub job: String,
    /// Of the points and of the queries, if they are live.
    pub headers: [Option<Header>; 2],
    /// In the order of `Checkpoint::inputs`.
    pub inputs: Vec<SavedInput>,
    /// Under `--mark-ticks` with `--slide`, once a tick has been marked.
    pub next_mark: Option<Time>,
    /// Rows go to a file or a topic, though none may have gone there yet.
    pub has_output: bool,
}

/// What the job was built on, of an input whose start will not be seen again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// `None` if it was built before the input had said anything.
    pub schema: Option<Schema>,
    /// The name of the topic that the offsets are in.
    pub topic: Option<String>,
}

impl Header {
    /// The input was empty.
    pub fn tells_nothing(&self) -> bool {
        self.schema.as_ref().is_some_and(|schema| schema.axes == Axes::Unknown)
    }
}

mod as_json {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use super::Reading;

    pub fn serialize<S: Serializer>(reading: &Reading, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(reading).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Reading, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// The engine's state after that tick.
pub enum Contents {
    /// What the engine saved, still on the disk.
    Snapshot(SnapshotReader),
    /// From version 1: lists of the library's `SavedPoint` and `Query`, each in bincode.
    Lists { points: Vec<ByteBuf>, queries: Vec<ByteBuf> },
}

pub struct SnapshotReader(BufReader<File>);

impl Read for SnapshotReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Step::Restoring.reach();
        self.0.read(buffer)
    }
}

#[derive(Deserialize)]
struct Version1 {
    asked: Flags,
    tick: Time,
    inputs: Vec<Mark>,
    output: Mark,
    rejects: Mark,
    points: Vec<ByteBuf>,
    queries: Vec<ByteBuf>,
    point_labels: Vec<(Id, Label)>,
    query_labels: Vec<(Id, Label)>,
}

impl Checkpoint {
    /// From before the first tick of a job that is new, or that goes on from `earlier`.
    pub fn new(flags: &Flags, keys: KeyType, earlier: Option<&Reading>) -> Result<Self> {
        let job = match earlier.filter(|earlier| !earlier.job.is_empty()) {
            Some(earlier) => earlier.job.clone(),
            None => format!("{:016x}", getrandom::u64().map_err(|error| anyhow!("no random numbers: {error}"))?),
        };
        let (inputs, output, rejects, point_labels, query_labels, guest) = Default::default();
        let (asked, reading) = (flags.without(FREE_FLAGS), Reading { job, ..Reading::default() });
        Ok(Self { asked, tick: Time::MIN, keys, inputs, output, rejects, point_labels, query_labels, reading, guest })
    }

    /// Reads what follows the version's number.
    pub fn read(version: u32, mut body: BufReader<File>) -> Result<(Self, Contents)> {
        match version {
            VERSION => Ok((bincode::deserialize_from(&mut body)?, Contents::Snapshot(SnapshotReader(body)))),
            1 => {
                let Version1 { asked, tick, inputs, output, rejects, points, queries, point_labels, query_labels } =
                    bincode::deserialize_from(body)?;
                // That version stored record numbers as ids too.
                let (keys, reading, guest) = (KeyType::Ids, Reading::default(), Vec::new());
                let checkpoint =
                    Self { asked, tick, keys, inputs, output, rejects, point_labels, query_labels, reading, guest };
                Ok((checkpoint, Contents::Lists { points, queries }))
            }
            _ => bail!("it has format version {version}, and this release reads up to {VERSION}"),
        }
    }

    /// How a run with these flags asks something else, if it does.
    pub fn difference(&self, flags: &Flags) -> Option<String> {
        flags.without(FREE_FLAGS).difference(&self.asked)
    }
}
