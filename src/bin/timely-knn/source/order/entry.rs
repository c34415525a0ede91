//! All that decides what an input gives the job. The same entries always give the same records at the same ticks.

use serde::{Deserialize, Serialize};

use super::checked::Checked;
use crate::clock::Time;
use crate::table::Conventions;

/// Where a record was: a line in lane 0, or an offset in a partition.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    pub lane: u32,
    pub line: u64,
}

impl Origin {
    /// In an input of many files, the bits of a line above these say which file.
    const LINE_BITS: u32 = 40;

    pub fn line_in(file: usize, line: u64) -> u64 {
        (file as u64) << Self::LINE_BITS | line
    }

    pub fn file_and_line(self) -> (usize, u64) {
        ((self.line >> Self::LINE_BITS) as usize, self.line % (1 << Self::LINE_BITS))
    }
}

/// A message that a partition had. A topic that was deleted and made again has its name and offsets, and other messages.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    pub offset: u64,
    /// Of its stamp, key and value.
    pub crc: u32,
}

/// Journals store these, so any change needs a new version of the checkpoint's format.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are records")]
pub enum Entry {
    /// `text` is for the rejects file, and is empty unless the stamp is in doubt.
    Record {
        origin: Origin,
        record: Checked,
        text: String,
    },
    Bad {
        origin: Origin,
        reason: String,
        text: String,
    },
    Skipped(Origin),
    /// The input has this many lanes, and none is idle.
    Awake(u32),
    /// The lane holds nothing back until its next record.
    Idle(u32),
    /// The job has moved on to this tick without waiting for the input.
    Floor(Time),
    /// No record waits for a later one any more, though a later run may bring more.
    Ended,
    Learned(Conventions),
    /// The lane is idle no longer.
    Woken(u32),
    /// The lane has no record before this place that has not been entered.
    Reached(Origin),
    /// This run takes no more from the lane.
    LaneEnded(u32),
    /// The labels of the records that follow have these columns.
    Kept(Vec<String>),
    /// Of a record that has been entered, in this lane.
    Witnessed(u32, Witness),
}

impl crate::journal::Journalled for Entry {
    const VARIANTS: u32 = 13;
}
