//! What a checkpoint holds, in each version of the format.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::{Id, Keys};

use super::asked;
use super::contents::Contents;
use super::shares::{Shares, random_name};
use crate::clock::Time;
use crate::flags::Flags;
use crate::mark::Mark;
use crate::source::SavedInput;
use crate::table::{Axes, Label, Schema};

pub const VERSION: u32 = 3;

/// The run's own state after a tick. Any change to these fields needs a new version of the format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub asked: Flags,
    /// `Time::MIN` in the one that a job with journals starts with, which has no part from the engine.
    pub tick: Time,
    pub keys: Keys,
    /// The points, then the queries if there are any.
    pub inputs: Vec<Mark>,
    pub output: Mark,
    pub rejects: Mark,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
    #[serde(with = "as_json")]
    pub reading: Reading,
    #[serde(with = "serde_bytes")]
    pub service: Vec<u8>,
    /// The format's version that it was read from.
    #[serde(skip)]
    pub version: u32,
}

/// How far an earlier run got, whose state is not used.
#[derive(Clone, Copy)]
pub struct Redo {
    pub tick: Time,
    pub output_bytes: u64,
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
    /// The topic that they go to, or an empty text. Version 2 does not tell.
    pub output_topic: Option<String>,
    /// If the output is a folder: by process, for all that any run has had.
    pub parts: Vec<Mark>,
    /// If the output is a topic. Without any, it has the one stripe that `Checkpoint::output` marks.
    pub stripes: Vec<Mark>,
    /// If other processes have saved their own points.
    pub shares: Option<Shares>,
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

/// The start of a checkpoint of version 1. Its points and queries follow, and are not used: that release read some
/// inputs wrongly, so a resumed run reads them all again, and checks that it comes to the same output.
#[derive(Deserialize)]
struct Version1 {
    asked: Flags,
    tick: Time,
    inputs: Vec<Mark>,
    output: Mark,
    rejects: Mark,
}

impl Checkpoint {
    /// From before the first tick of a job that is new, or that goes on from `earlier`.
    pub fn new(flags: &Flags, keys: Keys, earlier: Option<&Reading>) -> Result<Self> {
        let job = match earlier.filter(|earlier| !earlier.job.is_empty()) {
            Some(earlier) => earlier.job.clone(),
            None => format!("{:016x}", random_name()?),
        };
        Ok(Self { reading: Reading { job, ..Reading::default() }, ..Self::blank(asked::stored(flags), keys) })
    }

    fn blank(asked: Flags, keys: Keys) -> Self {
        let (inputs, output, rejects, point_labels, query_labels, reading, service) = Default::default();
        let (tick, version) = (Time::MIN, VERSION);
        Self { asked, tick, keys, inputs, output, rejects, point_labels, query_labels, reading, service, version }
    }

    /// Reads what follows the version's number.
    pub fn read(version: u32, mut body: BufReader<File>) -> Result<(Self, Contents)> {
        let checkpoint: Self = match version {
            2 | VERSION => bincode::deserialize_from(&mut body)?,
            1 => {
                let Version1 { asked, tick, inputs, output, rejects } = bincode::deserialize_from(&mut body)?;
                Self { tick, inputs, output, rejects, ..Self::blank(asked, Keys::Numbers) }
            }
            _ => bail!("it has format version {version}, and this release reads up to {VERSION}"),
        };
        let contents = Contents { file: body, keys: checkpoint.keys, shares: Vec::new() };
        Ok((Self { version, ..checkpoint }, contents))
    }

    /// Whether it is a server's of version 2, and its `--queries` were this file as it is now.
    pub fn has_read_queries_of(&self, path: &Path) -> bool {
        let had_file = self.asked.get("an input of queries") == Some("given") && self.reading.headers[1].is_none();
        self.version == 2 && had_file && self.inputs.get(1).is_none_or(|mark| mark.holds_for(path).unwrap_or(false))
    }

    /// Whether it is of version 2, whose release may have read the job's files in another way, and they can all be read
    /// again.
    fn is_outdated(&self, has_new_reading: bool) -> bool {
        let has = |flag| self.asked.get(flag).is_some();
        let has_new_rules = ["--where", "--skip", "--query-where", "--group"].into_iter().any(has)
            || has("--coords") && !has("--metric");
        let is_live = self.reading.headers.iter().any(Option::is_some)
            || has("--clock")
            || self.asked.get("the command") == Some("serve");
        self.version == 2 && self.tick > Time::MIN && (has_new_reading || has_new_rules) && !is_live
    }

    /// Makes one whose state may rest on a wrong reading a checkpoint from before the first tick, and gives what the run
    /// has to come to again.
    pub fn start_over(&mut self, has_new_reading: bool) -> Option<Redo> {
        let is_redone = self.version == 1 || self.is_outdated(has_new_reading);
        let redo = is_redone.then_some(Redo { tick: self.tick, output_bytes: self.output.bytes })?;
        let reading = Reading { job: self.reading.job.clone(), ..Reading::default() };
        *self = Self { reading, ..Self::blank(self.asked.clone(), self.keys) };
        Some(redo)
    }
}
