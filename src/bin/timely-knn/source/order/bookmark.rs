//! What a checkpoint holds of an input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::Witness;
use crate::clock::{Lane, StampKind, Time};
use crate::table::{Conventions, Cursor};

/// A place between two records, with all that is needed to read on from there.
///
/// It does not hold the records that were waiting for their turn. So it serves a checkpoint only once those have taken
/// effect, and a resumed run reads again the few that came after it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    /// All that came before it has taken effect by this tick.
    pub needs: Time,
    /// The records before it: good, bad or skipped.
    pub seen: u64,
    pub accepted: u64,
    pub rejected: u64,
    pub kind: Option<StampKind>,
    pub lanes: Vec<Lane>,
    /// For each lane, the line or offset after its last record.
    pub next: Vec<Option<u64>>,
    /// No record to come is passed on at a tick before this.
    pub frontier: Time,
    /// The job has moved on to this tick without waiting for the input.
    pub floor: Time,
    #[serde(rename = "habits")]
    pub conventions: Conventions,
    /// In a file whose format can go straight there.
    pub cursor: Option<Cursor>,
    /// In the input's journal, if it has one.
    pub journal_offset: u64,
    /// The columns of the labels there, once the journal has named them.
    #[serde(default)]
    pub kept: Option<Vec<String>>,
    /// The latest of each partition.
    #[serde(default)]
    pub witnesses: BTreeMap<u32, Witness>,
}

impl Default for Bookmark {
    fn default() -> Self {
        Self {
            needs: Time::MIN,
            seen: 0,
            accepted: 0,
            rejected: 0,
            kind: None,
            lanes: vec![Lane::default()],
            next: vec![None],
            frontier: Time::MIN,
            floor: Time::MIN,
            conventions: Conventions::default(),
            cursor: None,
            journal_offset: 0,
            kept: None,
            witnesses: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedInput {
    pub bookmark: Bookmark,
    /// The records that had been seen. A later one is late if its tick is in the checkpoint.
    pub seen: u64,
    /// The input ended after those, and they have all taken effect.
    pub ended: bool,
    /// How many of its bad records are in the rejects file.
    pub rejected: u64,
}
