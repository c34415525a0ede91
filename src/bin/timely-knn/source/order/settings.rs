//! What the parts that order one input's records have to know.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::bookmark::SavedInput;
use super::entry::Origin;
use crate::clock::{StampKind, Time, Timing};
use crate::console::Console;
use crate::source::bytes::backlog::Backlog;
use crate::source::bytes::meter::Meter;
use crate::table::{Checks, ConditionChoice, KeptColumns, PositionType, Side};

/// How far a reader gets ahead of the job, in bytes of batches.
pub(in crate::source) const BACKLOG_BYTES: usize = 2 << 20;

pub struct ReaderSettings {
    pub name: String,
    /// The names of its files, if it has many.
    pub files: Vec<String>,
    pub side: Side,
    /// It may pause, and cannot be read again.
    pub live: bool,
    pub is_topic: bool,
    /// Other threads hand it its records.
    pub is_inlet: bool,
    /// Clients read the answers, so a restart has to reach all the ticks that an earlier run completed.
    pub journals_ticks: bool,
    /// Its records take effect as they come, whatever their stamps.
    pub arrival: bool,
    pub timing: Arc<Timing>,
    pub checks: Checks,
    /// `None` if these records carry no attributes.
    pub conditions: Option<ConditionChoice>,
    /// The job looks ahead, and these are its points.
    pub keeps_stamps: bool,
    pub position_type: PositionType,
    /// The job's positions start with the latitude, so a geometry's coordinates are swapped.
    pub latitude_first: bool,
    /// The job's positions are geometries, so a point's are swapped back once they have been checked.
    pub shapes: bool,
    /// A bad record goes to the rejects, and does not stop the run.
    pub keeps_rejects: bool,
    pub merge_ticks: bool,
    pub checkpointed: bool,
    /// The directory of its journal, if reading it again would not give the same.
    pub journal: Option<PathBuf>,
    /// A checkpoint has dealt with the records up to this tick.
    pub resumed_at: Option<Time>,
    /// A server has written the rows of the ticks before this, though no checkpoint may hold them.
    pub written_before: Time,
    pub kept: KeptColumns,
    pub saved: Option<SavedInput>,
    /// The checkpoint does not hold this input's records, so they are all passed on again.
    pub replay: bool,
    pub meter: Meter,
    pub backlog: Backlog,
    pub console: Arc<dyn Console>,
}

impl ReaderSettings {
    /// Whether the job may use the sorter while the input is being read.
    pub(in crate::source) fn is_shared(&self) -> bool {
        self.live || self.arrival
    }

    /// The first tick that earlier runs have not completed.
    pub(in crate::source) fn first_open_tick(&self) -> Time {
        let first = self.resumed_at.map_or(Time::MIN, |tick| tick + 1).max(self.written_before);
        if first == Time::MIN { first } else { self.timing.tick_of(first) }
    }

    pub(in crate::source) fn settle(&self, kind: StampKind) -> Result<()> {
        self.timing.settle(kind, &format!("{} has {}", self.name, kind.plural()))
    }

    /// The name of the record's file, or else the input's, and its line or offset there.
    pub(in crate::source) fn locate(&self, origin: Origin) -> (&str, u64) {
        let (file, line) = origin.file_and_line();
        self.files.get(file).map_or((&self.name, origin.line), |name| (name, line))
    }

    /// For a message.
    pub(in crate::source) fn place(&self, origin: Origin) -> String {
        match self.locate(origin) {
            (name, offset) if self.is_topic => format!("{name}, partition {}, offset {offset}", origin.lane),
            (name, line) => format!("{name}, line {line}"),
        }
    }
}
