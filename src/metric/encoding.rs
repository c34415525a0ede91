//! Positions into rows of words, and back. These types are public only to appear in a hidden method of
//! [`Metric`](super::Metric): no other crate can name them.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::{Condition, Sketched, Space};
use crate::Reason;
use crate::batch::append_words;
use crate::kernel::Isa;

pub struct Sealed(pub(crate) Isa);

pub struct Encoding<P> {
    pub(crate) space: Space,
    pub(crate) codec: Arc<dyn Codec<P>>,
}

/// Whose position it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Point,
    Query,
}

/// Turns positions into the rows that a [`Space`] works on, and back.
pub trait Codec<P>: Send + Sync {
    fn check(&self, position: &P) -> Result<(), Reason>;

    /// Also refuses what only the other side may have.
    fn check_as(&self, position: &P, _side: Side) -> Result<(), Reason> {
        self.check(position)
    }

    /// Appends a position that passed `check`.
    fn encode(&self, position: &P, words: &mut Vec<u64>);

    /// `check_as` and then `encode`, in one dynamic call.
    fn encode_if_good(&self, position: &P, side: Side, words: &mut Vec<u64>) -> Result<(), Reason> {
        self.check_as(position, side).map(|()| self.encode(position, words))
    }

    fn decode(&self, row: &[u64]) -> P;

    /// What is folded out of texts, if anything. Snapshots store it.
    fn folding(&self) -> Option<&'static str> {
        None
    }

    fn condition(&self) -> Option<Arc<dyn Condition>> {
        None
    }

    fn has_payloads(&self) -> bool {
        false
    }
}

impl<P> Encoding<P> {
    pub(super) fn sketched(metric: impl Sketched + Codec<P> + 'static) -> Self {
        let metric = Arc::new(metric);
        Self { space: Space::Sketched(metric.clone()), codec: metric }
    }
}

/// The row of a position that passed `check`.
pub(crate) fn row_of<P>(codec: &(impl Codec<P> + ?Sized), position: &P) -> Vec<u64> {
    let mut row = Vec::new();
    codec.encode(position, &mut row);
    row
}

/// Some serde attributes encode but do not decode in bincode. That must be a reject here, not a panic later.
pub(super) fn check_round_trip<V: Serialize + DeserializeOwned>(value: &V, what: &str) -> Result<(), Reason> {
    let round_trip = bincode::serialize(value).and_then(|bytes| bincode::deserialize::<V>(&bytes));
    round_trip.map(drop).map_err(|error| Reason::Custom(format!("bincode cannot carry the {what}: {error}")))
}

/// The canonical distance between two positions that are not yet rows.
pub(super) fn sketched_distance<P>(metric: &(impl Sketched + Codec<P>), a: &P, b: &P) -> f64 {
    let [a, b] = [a, b].map(|position| row_of(metric, position));
    metric.measure_from(&a)(&b, f64::INFINITY)
}

/// Appends `values` to `words`, with zeros up to the next whole word.
#[inline]
pub(super) fn append_padded<V: bytemuck::Pod>(words: &mut Vec<u64>, values: &[V]) {
    if let Ok(whole) = bytemuck::try_cast_slice(values) {
        return append_words(words, whole);
    }
    let start = words.len();
    words.resize(start + size_of_val(values).div_ceil(8), 0);
    bytemuck::cast_slice_mut(&mut words[start..])[..values.len()].copy_from_slice(values);
}
