//! Learns where the points and queries lie. Every worker sees the same samples, and so draws the same cells.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{CellMap, Place};
use crate::batch::Delta;
use crate::metric::Space;

/// Recent places kept of the points, and as many of the queries. It balances the workers to about 2%.
const PLACES_PER_WORKER: usize = 2048;
/// Once a survey is full, at most one arrival in this many is broadcast.
const LEAST_STRIDE: usize = 64;
/// The cells are redrawn when the busiest worker has this many times its share.
const IMBALANCE: f64 = 1.15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub source: usize,
    pub of_queries: bool,
    pub places: Vec<Place>,
}

/// Picks arrivals at a rate that fills a survey about once for each turnover of the window.
#[derive(Default)]
pub(crate) struct Sampler {
    live: usize,
    taken: usize,
    skip: usize,
}

impl Sampler {
    pub fn sample<K, G>(&mut self, delta: &Delta<K, G>, space: &Space, workers: usize) -> Vec<Place> {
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

#[derive(Default)]
pub(crate) struct Survey {
    recent: [VecDeque<Place>; 2],
    /// Places still to come before the balance is looked at again. This bounds the cost of migration for each arrival.
    until_review: usize,
}

impl Survey {
    /// Takes all the samples of one time, and gives new cells if they are due.
    pub fn update(&mut self, mut samples: Vec<Sample>, cells: Option<&CellMap>, workers: usize) -> Option<CellMap> {
        let size = PLACES_PER_WORKER * workers;
        samples.sort_by_key(|sample| sample.source);
        for (of_queries, recent) in [false, true].into_iter().zip(&mut self.recent) {
            let places =
                || samples.iter().filter(|sample| sample.of_queries == of_queries).flat_map(|sample| &sample.places);
            let before = recent.len();
            recent.extend(places().step_by((places().count() / size).max(1)));
            self.until_review = self.until_review.saturating_sub(recent.len() - before);
            recent.drain(..recent.len().saturating_sub(size));
        }
        if self.until_review > 0 || samples.is_empty() {
            return None;
        }
        let mut places: Vec<_> = self.recent.iter().flatten().copied().collect();
        self.until_review = places.len().min(size) / 2;
        let fresh = CellMap::over(&mut places, workers);
        let busiest = |cells: &CellMap| {
            let mut loads = vec![0u32; workers];
            places.iter().for_each(|place| loads[cells.worker_at(place)] += 1);
            f64::from(loads.into_iter().max().unwrap_or(0))
        };
        cells.is_none_or(|cells| busiest(cells) > IMBALANCE * busiest(&fresh)).then_some(fresh)
    }
}
