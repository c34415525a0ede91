//! The queries of a sweep on a device.

use std::ops::Range;

use crate::index::scan::vectors::Vectors;
use crate::index::scan::vectors::searches::Searches;
use crate::index::{Best, PointFacts};

/// Queries that one thread verifies together.
pub(super) const BATCH: usize = 256;

/// Every batch but the last is full. Queries are named by their place among them all.
pub(super) struct Queries<'a, S>(pub &'a mut [S]);

impl<S: Searches> Queries<'_, S> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * BATCH + last.len())
    }

    /// The slot and the bound of each.
    #[inline]
    pub fn bounds(&self, places: Range<usize>) -> impl ExactSizeIterator<Item = (u32, f64)> {
        places.map(|place| (&self.0[place / BATCH], place % BATCH)).map(|(batch, at)| (batch.slot(at), batch.bound(at)))
    }

    /// Lends these queries to the CPU's own sweep. Gives the number of distances.
    pub fn on_cpu(&mut self, places: Range<usize>, vectors: &Vectors, points: &[u32], keys: &dyn PointFacts) -> u64 {
        let lend = |place: usize| {
            let best = self.0[place / BATCH].best(place % BATCH);
            std::mem::replace(best, best.restarted())
        };
        let mut lent: Vec<Best> = places.clone().map(lend).collect();
        let distances = vectors.sweep_on_cpu(points, &mut lent, keys);
        places.zip(lent).for_each(|(place, best)| *self.0[place / BATCH].best(place % BATCH) = best);
        distances
    }
}
