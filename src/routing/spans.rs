//! Chooses the spans: the runs of complete times that all workers go through together, in one pass.
//!
//! Within a span, a point that will arrive or has left still sits in the index, and every search steps over it. So a
//! span replaces only a small part of the window. A time with more changes than that is a span by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::CellMap;
use super::survey::{Sample, Survey};
use crate::batch::TimedDelta;

/// A span may add and remove one point for every this many that are live, which is a tenth of a turnover.
const LIVE_PER_CHANGE: usize = 5;
/// Even in a small window it may have this many changes, to spread the cost of tracking progress.
const FEWEST_CHANGES: usize = 128;
/// With this many changes for each worker that cost is negligible, and a longer span would only hold more in memory.
const MOST_CHANGES: usize = 2048;
const MOST_STEPS: usize = 1 << 15;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span<T> {
    /// Ascending. A [`Step`](crate::batch::Step) is a place in this list.
    pub times: Vec<T>,
    /// New cells, if they are redrawn at the first step.
    pub cells: Option<Arc<CellMap>>,
}

/// How much happens at one time.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Load {
    points_added: u32,
    points_removed: u32,
    queries: u32,
}

/// What one window tells the worker that chooses the spans.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Census<T> {
    loads: Vec<(T, Load)>,
    sample: Sample,
}

impl<T: Clone> Census<T> {
    pub fn last_time(&self) -> Option<&T> {
        self.loads.last().map(|(time, _)| time)
    }

    pub fn of<K, G>(TimedDelta { times, delta }: &TimedDelta<T, K, G>, sample: Sample) -> Self {
        let mut counts = vec![[0; 2]; times.len()];
        if let [only] = &mut counts[..] {
            *only = [delta.additions() as u32, delta.removed.len() as u32];
        } else {
            delta.added.iter().flat_map(|batch| &batch.entries).for_each(|entry| counts[entry.step as usize][0] += 1);
            delta.removed.iter().for_each(|removed| counts[removed.step as usize][1] += 1);
        }
        let load = |[added, removed]: [u32; 2]| match sample.of_queries {
            true => Load { queries: added + removed, ..Load::default() },
            false => Load { points_added: added, points_removed: removed, queries: 0 },
        };
        Self { loads: times.iter().cloned().zip(counts.into_iter().map(load)).collect(), sample }
    }
}

pub(crate) struct Sequencer<T> {
    workers: usize,
    waiting: BTreeMap<T, Load>,
    /// Points live after the last span, or `None` before the first.
    live: Option<usize>,
    survey: Survey,
}

impl<T: Ord> Sequencer<T> {
    pub fn new(workers: usize) -> Self {
        Self { workers, waiting: BTreeMap::new(), live: None, survey: Survey::new(workers) }
    }

    pub fn receive(&mut self, Census { loads, sample }: Census<T>) {
        for (time, load) in loads {
            let sum = self.waiting.entry(time).or_default();
            sum.points_added += load.points_added;
            sum.points_removed += load.points_removed;
            sum.queries += load.queries;
        }
        self.survey.add(sample);
    }

    pub fn next_time(&self) -> Option<&T> {
        self.waiting.keys().next()
    }

    /// The next span, if a time is complete. The job's first time is a span by itself, since a resumed job may have to
    /// keep silent about it.
    pub fn next_span(&mut self, is_complete: impl Fn(&T) -> bool) -> Option<Span<T>> {
        let most = self.live.map_or(0, |_| (MOST_CHANGES * self.workers).min(MOST_STEPS));
        let most_points = (self.live.unwrap_or(0) / LIVE_PER_CHANGE).max(FEWEST_CHANGES);
        let (mut times, mut points, mut queries) = (Vec::new(), 0, 0);
        while let Some(next) = self.waiting.first_entry().filter(|next| is_complete(next.key())) {
            let load = *next.get();
            points += load.points_added as usize + load.points_removed as usize;
            queries += load.queries as usize;
            if !times.is_empty() && (points > most_points || points + queries > most) {
                break;
            }
            times.push(next.remove_entry().0);
            self.live = Some(self.live.unwrap_or(0) + load.points_added as usize - load.points_removed as usize);
        }
        (!times.is_empty()).then(|| Span { times, cells: self.survey.review() })
    }
}
