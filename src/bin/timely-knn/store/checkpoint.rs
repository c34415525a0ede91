//! What a checkpoint holds.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::clock::Time;
use crate::flags::Flags;
use crate::id::Id;
use crate::mark::Mark;
use crate::table::Label;

/// The flags that may change between runs. Files are known by their contents, so they may move.
#[rustfmt::skip]
const FREE_FLAGS: &[&str] = &[
    "--points", "--queries", "--output", "--rejects", "--checkpoint", "--checkpoint-every", "--stats", "--backend",
    "--index", "--routing", "--threads", "--workers", "--processes", "--process", "--hostfile", "--peer-timeout",
];

/// The state after a tick. Any change to these fields needs a new version of the format.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub asked: Flags,
    pub tick: Time,
    /// The points, then the queries if there are any.
    pub inputs: Vec<Mark>,
    pub output: Mark,
    pub rejects: Mark,
    /// Lists of the library's `SavedPoint` and `Query`, each in bincode.
    pub points: Vec<ByteBuf>,
    pub queries: Vec<ByteBuf>,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
}

impl Checkpoint {
    pub fn new(flags: &Flags, tick: Time, inputs: Vec<Mark>, rejects: Mark) -> Self {
        Self { asked: flags.without(FREE_FLAGS), tick, inputs, rejects, ..Self::default() }
    }

    /// How a run with these flags asks something else, if it does.
    pub fn difference(&self, flags: &Flags) -> Option<String> {
        flags.without(FREE_FLAGS).difference(&self.asked)
    }
}
