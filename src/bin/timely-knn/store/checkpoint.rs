//! What a checkpoint holds, in each version of the format.

use std::fs::File;
use std::io::{self, BufReader, Read};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::clock::Time;
use crate::drill::Step;
use crate::flags::Flags;
use crate::id::{Id, KeyType};
use crate::mark::Mark;
use crate::table::Label;

pub const VERSION: u32 = 2;

/// The flags that may change between runs. Files are known by their contents, so they may move.
#[rustfmt::skip]
const FREE_FLAGS: &[&str] = &[
    "--points", "--queries", "--output", "--rejects", "--checkpoint", "--checkpoint-every", "--stats", "--backend",
    "--index", "--routing", "--threads", "--workers", "--processes", "--process", "--hostfile", "--peer-timeout",
    "--device",
];

/// The run's own state after a tick. Any change to these fields needs a new version of the format.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub asked: Flags,
    pub tick: Time,
    pub keys: KeyType,
    /// The points, then the queries if there are any.
    pub inputs: Vec<Mark>,
    pub output: Mark,
    pub rejects: Mark,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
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
    /// It says nothing yet of what was written.
    pub fn new(flags: &Flags, tick: Time, keys: KeyType, inputs: Vec<Mark>) -> Self {
        let (output, rejects, point_labels, query_labels) = Default::default();
        Self { asked: flags.without(FREE_FLAGS), tick, keys, inputs, output, rejects, point_labels, query_labels }
    }

    /// Reads what follows the version's number.
    pub fn read(version: u32, mut body: BufReader<File>) -> Result<(Self, Contents)> {
        match version {
            VERSION => Ok((bincode::deserialize_from(&mut body)?, Contents::Snapshot(SnapshotReader(body)))),
            1 => {
                let Version1 { asked, tick, inputs, output, rejects, points, queries, point_labels, query_labels } =
                    bincode::deserialize_from(body)?;
                // That version stored record numbers as ids too.
                let keys = KeyType::Ids;
                let checkpoint = Self { asked, tick, keys, inputs, output, rejects, point_labels, query_labels };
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
