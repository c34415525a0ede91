//! Decides which worker holds a point or owns a query, and which times the workers go through together.

mod cells;
mod census;
mod router;
mod spans;
mod survey;

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

pub(crate) use cells::{CellMap, Projected, Workers};
pub(crate) use census::{Census, CensusTaker, Subject};
pub(crate) use router::Router;
pub(crate) use spans::{Sequencer, Span};
pub(crate) use survey::Sampler;

use crate::batch::Delta;

/// By a hash whose algorithm is fixed, so that processes agree even if they were built apart.
#[inline]
pub(crate) fn worker_of(key: &impl Hash, workers: usize) -> usize {
    if workers == 1 {
        return 0;
    }
    let mut hasher = xxhash_rust::xxh64::Xxh64::new(0);
    key.hash(&mut hasher);
    ((u128::from(hasher.finish()) * workers as u128) >> 64) as usize
}

/// What one worker's window sends to one worker in one span.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parcel<K, G> {
    pub source: usize,
    pub delta: Delta<K, G>,
}
