//! Decides which worker holds a point or owns a query.

mod cells;
mod router;
mod survey;

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use cells::{CellMap, Place, Workers};
pub(crate) use router::Router;
pub(crate) use survey::{Sample, Sampler, Survey};

use crate::batch::Delta;

/// The same in every process that runs this build.
#[inline]
pub(crate) fn worker_of(key: &impl Hash, workers: usize) -> usize {
    let hash = foldhash::quality::FixedState::with_seed(0).hash_one(key);
    ((u128::from(hash) * workers as u128) >> 64) as usize
}

/// What one worker's window sends to one worker at one time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parcel<K, G> {
    pub source: usize,
    pub delta: Delta<K, G>,
    /// The cells, from this time on. Each worker sends them only to itself.
    pub cells: Option<Arc<CellMap>>,
}
