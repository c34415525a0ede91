//! Decides which worker holds a point or owns a query, and which times the workers go through together.

mod cells;
mod router;
mod spans;
mod survey;

use std::hash::{BuildHasher, Hash};

use serde::{Deserialize, Serialize};

pub(crate) use cells::{CellMap, Place, Workers};
pub(crate) use router::Router;
pub(crate) use spans::{Census, Sequencer, Span};
pub(crate) use survey::{Sample, Sampler};

use crate::batch::Delta;

/// The same in every process that runs this build.
#[inline]
pub(crate) fn worker_of(key: &impl Hash, workers: usize) -> usize {
    let hash = foldhash::quality::FixedState::with_seed(0).hash_one(key);
    ((u128::from(hash) * workers as u128) >> 64) as usize
}

/// What one worker's window sends to one worker in one span.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parcel<K, G> {
    pub source: usize,
    pub delta: Delta<K, G>,
}
