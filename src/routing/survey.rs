//! Learns where the points and queries lie. One worker gets all the samples, and draws the cells.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CellMap, Projected};
use crate::batch::Delta;
use crate::metric::Space;

/// Recent places kept of the points, and as many of the queries. It balances the workers to about 2%.
const PLACES_PER_WORKER: usize = 2048;
/// Once a survey is full, at most one arrival in this many is sampled.
const LEAST_STRIDE: usize = 64;
/// The cells are redrawn when the busiest worker has this many times its share.
const IMBALANCE: f64 = 1.15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub of_queries: bool,
    pub places: Vec<Projected>,
}

/// Picks arrivals at a rate that fills a survey about once for each turnover of the window.
#[derive(Default)]
pub(crate) struct Sampler {
    live: usize,
    taken: usize,
    skip: usize,
}

impl Sampler {
    pub fn sample<K, G>(&mut self, delta: &Delta<K, G>, space: &Space, workers: usize) -> Vec<Projected> {
        let size = PLACES_PER_WORKER * workers;
        self.live = self.live + delta.additions() - delta.removed.len();
        let stride = (self.live / size).max(if self.taken < size { 1 } else { LEAST_STRIDE });
        let mut places = Vec::new();
        for batch in &delta.added {
            while self.skip < batch.rows.len() {
                places.push(space.embed(batch.rows.get(self.skip)));
                // An even stride could keep step with a cycle in the input.
                self.taken += 1;
                self.skip += stride / 2 + 1 + super::worker_of(&self.taken, stride);
            }
            self.skip -= batch.rows.len();
        }
        places
    }
}

pub(super) struct Survey {
    workers: usize,
    recent: [VecDeque<Projected>; 2],
    /// Places still to come before the balance is looked at again. This bounds the cost of migration for each arrival.
    until_review: usize,
    cells: Option<Arc<CellMap>>,
}

impl Survey {
    pub fn new(workers: usize) -> Self {
        Self { workers, recent: Default::default(), until_review: 1, cells: None }
    }

    pub fn add(&mut self, Sample { of_queries, places }: Sample) {
        // A worker's burst takes only its share of the room, so that the other workers' places stay.
        let (size, recent) = (PLACES_PER_WORKER * self.workers, &mut self.recent[usize::from(of_queries)]);
        let (before, stride) = (recent.len(), (places.len() / PLACES_PER_WORKER).max(1));
        recent.extend(places.into_iter().step_by(stride));
        self.until_review = self.until_review.saturating_sub(recent.len() - before);
        recent.drain(..recent.len().saturating_sub(size));
    }

    /// Gives new cells if they are due.
    pub fn review(&mut self) -> Option<Arc<CellMap>> {
        if self.until_review > 0 {
            return None;
        }
        let mut places: Vec<_> = self.recent.iter().flatten().copied().collect();
        self.until_review = places.len().min(PLACES_PER_WORKER * self.workers).div_ceil(2);
        let busiest = |cells: &CellMap, places: &[Projected]| {
            let mut loads = vec![0u32; self.workers];
            places.iter().for_each(|place| loads[cells.worker_at(place)] += 1);
            f64::from(loads.into_iter().max().unwrap_or(0))
        };
        let now = self.cells.as_ref().map_or(f64::INFINITY, |cells| busiest(cells, &places));
        // No cells beat an even share, and drawing them is most of a review's cost.
        if now <= IMBALANCE * (places.len() / self.workers) as f64 {
            return None;
        }
        let fresh = CellMap::over(&mut places, self.workers);
        (now > IMBALANCE * busiest(&fresh, &places)).then(|| Arc::clone(self.cells.insert(Arc::new(fresh))))
    }
}
