//! What process 0 and the others tell each other about reading and writing.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use timely_knn::ShareTicket;

use super::link::Message;
use crate::clock::{StampKind, Time};
use crate::mark::Mark;
use crate::sink::{Claim, SavedLabels};
use crate::source::{Briefing, FetchOrder, FetchReport, Parsed, Task};
use crate::store::Shares;
use crate::table::{CellType, LabelChange, Side};

#[derive(Serialize, Deserialize)]
pub enum Order {
    Read(ReadOrder),
    /// Send the workers some of the rows that are held under this number.
    Feed {
        held: u64,
        rows: Range<usize>,
        tick: Time,
        first: u64,
    },
    Release(u64),
    Open(Box<PartStart>),
    /// The ticks before this one have had all their records.
    Time(Time, Option<StampKind>),
    Labels(Time, Side, Vec<LabelChange>),
    /// Complete the tick at `time`, and write those before `end`.
    Flush {
        time: Time,
        end: Time,
    },
    /// The journals are on the disk, as the process has asked.
    Synced,
    /// Put the part on the disk, and answer.
    Save,
    /// Write the points of a checkpoint, and answer.
    SaveShare(Shares, ShareTicket),
    /// End the part, and answer.
    Finish,
}

/// These are carried out at once, while the other orders may wait for the engine.
#[derive(Serialize, Deserialize)]
pub enum ReadOrder {
    /// With the number that the answer will go by.
    Parse(u64, Box<Task>),
    StartFetcher(Box<Briefing>),
    Fetch(FetchOrder),
}

/// Where a process takes up its part of the output.
#[derive(Serialize, Deserialize)]
pub struct PartStart {
    pub kept: Option<Mark>,
    pub claim: Option<Claim>,
    pub labels: SavedLabels,
    pub types: Vec<CellType>,
}

/// `held` names the rows, if they have stayed in the process.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Parsed {
        number: u64,
        parsed: Parsed,
        held: Option<u64>,
    },
    Fetched {
        report: FetchReport,
        held: Option<u64>,
    },
    /// The process has rows, which may go out only once the journals are on the disk.
    AwaitsJournals,
    Written(PartEnd),
}

/// How far a process has written its part of the output.
#[derive(Default, Serialize, Deserialize)]
pub struct PartEnd {
    pub mark: Mark,
    pub stripes: Vec<Mark>,
    /// Those of this run.
    pub rows: u64,
}

impl Message for Order {
    fn replaces(&self, earlier: &Self) -> bool {
        matches!((earlier, self), (Self::Time(..), Self::Time(..)))
    }
}

impl Message for Report {}
