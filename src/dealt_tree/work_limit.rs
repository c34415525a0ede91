//! The limit V on the distances that a worker computes in one superstep.
//!
//! The limit stretches real supersteps, so they cannot say what it should be. Work is counted instead by virtual
//! superstep, the one in which it would have been done with no limit, and V is a worker's mean share of those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one worker tells all of them at the end of a period.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Statistics {
    /// Distances computed since its last report, by virtual superstep.
    distances: BTreeMap<u32, u64>,
    /// Its virtual superstep counter: the earliest for which it holds work or has just sent some.
    counter: Option<u32>,
}

/// Every worker hears the same statistics in the same superstep, and so arrives at the same V.
pub(super) struct WorkLimit {
    period: u32,
    workers: u64,
    pub limit: Option<u64>,
    unreported: BTreeMap<u32, u64>,
    /// All workers' distances for the virtual supersteps from `finished` on.
    heard: BTreeMap<u32, u64>,
    /// No work is left anywhere for earlier virtual supersteps.
    finished: u32,
}

impl WorkLimit {
    pub fn new(period: u32, workers: usize) -> Self {
        let (unreported, heard) = Default::default();
        Self { period, workers: workers as u64, limit: None, unreported, heard, finished: 0 }
    }

    /// Work for later virtual supersteps waits, or the queue of the busiest worker would grow without bound.
    pub fn horizon(&self) -> u32 {
        self.finished.saturating_add(self.period.saturating_add(4).saturating_mul(4))
    }

    pub fn count(&mut self, virtual_step: u32, distances: u64) {
        *self.unreported.entry(virtual_step).or_default() += distances;
    }

    /// A worker with nothing to say is silent, which lets the loop end.
    pub fn report(&mut self, step: u32, counter: Option<u32>) -> Option<Statistics> {
        let due = (step + 1).is_multiple_of(self.period) && (counter.is_some() || !self.unreported.is_empty());
        due.then(|| Statistics { distances: std::mem::take(&mut self.unreported), counter })
    }

    pub fn hear(&mut self, reports: &[Statistics]) {
        for (&virtual_step, distances) in reports.iter().flat_map(|report| &report.distances) {
            *self.heard.entry(virtual_step).or_default() += distances;
        }
        let Some(slowest) = reports.iter().filter_map(|report| report.counter).min() else { return };
        let unfinished = self.heard.split_off(&slowest);
        let total: u64 = std::mem::replace(&mut self.heard, unfinished).into_values().sum();
        let steps = u64::from(slowest - std::mem::replace(&mut self.finished, slowest));
        let mean = total.checked_div(steps * self.workers).or(self.limit).unwrap_or(0);
        // A heavy virtual superstep after light ones must raise V before it has finished.
        let under_way = self.heard.get(&slowest).map_or(0, |distances| distances / self.workers);
        self.limit = Some(mean.max(under_way).max(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(distances: &[(u32, u64)], counter: u32) -> Statistics {
        Statistics { distances: distances.iter().copied().collect(), counter: Some(counter) }
    }

    #[test]
    fn the_limit_is_the_mean_of_the_finished_virtual_supersteps() {
        let mut work_limit = WorkLimit::new(2, 2);
        work_limit.hear(&[report(&[(0, 100), (1, 300), (2, 40)], 3), report(&[(0, 200), (1, 200)], 2)]);
        assert_eq!(work_limit.limit, Some(200));
        work_limit.hear(&[report(&[], 3), report(&[(2, 60)], 3)]);
        assert_eq!(work_limit.limit, Some(50));
    }

    #[test]
    fn a_virtual_superstep_that_does_not_finish_raises_the_limit() {
        let mut work_limit = WorkLimit::new(4, 1);
        work_limit.hear(&[report(&[(0, 10)], 1)]);
        work_limit.hear(&[report(&[(1, 40)], 1)]);
        work_limit.hear(&[report(&[(1, 160)], 1)]);
        assert_eq!(work_limit.limit, Some(200));
    }
}
