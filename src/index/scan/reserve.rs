//! Refills without a scan, for queries whose guards fall among ties.
//!
//! Ties go by key, and keys often follow age. The candidates of such a query are then the next points to expire, and it
//! runs short again and again. So it keeps a reserve: every point within its guard's distance, ties included.

use crate::index::{Best, Found, PointFacts, Pull, Scored};
use crate::kernel::{prefetch, prefetch_entry};
use crate::slots::grown;

/// A reserve is given up when it has this many live points for each one wanted.
const MOST_PER_WANT: usize = 40;

struct Reserve {
    /// Each with its slot's generation. Those that have left are swept out now and then.
    points: Vec<(Scored, u32)>,
    /// It has every point up to this distance.
    within: f64,
    sweep_at: usize,
}

#[derive(Default)]
pub(super) struct Reserves {
    /// As far as the last query that has had one.
    by_query: Vec<Option<Reserve>>,
    /// How often each point slot has been freed.
    generations: Vec<u32>,
}

impl Reserve {
    fn extend(&mut self, best: &Best, ties: &[Scored], generations: &mut Vec<u32>) {
        let Found { steady, extras, bound, .. } = best.found();
        let points = steady.iter().chain(ties).chain(extras.iter().map(|(scored, _)| scored));
        self.points.extend(points.map(|&scored| (scored, *grown(generations, scored.point))));
        self.within = self.within.min(bound);
    }

    fn sweep(&mut self, generations: &[u32]) {
        self.points.retain(|&(scored, generation)| {
            generations[scored.point as usize] == generation && scored.distance <= self.within
        });
        self.sweep_at = 2 * self.points.len();
    }
}

impl Reserves {
    pub fn remove_point(&mut self, slot: u32) {
        if let Some(generation) = self.generations.get_mut(slot as usize) {
            *generation = generation.wrapping_add(1);
        }
    }

    /// Follows the query's guard.
    pub fn narrow(&mut self, query: u32, guard: Option<f64>) {
        match (self.by_query.get_mut(query as usize), guard) {
            (Some(Some(kept)), Some(guard)) => kept.within = kept.within.min(guard),
            (Some(kept), None) => *kept = None,
            _ => {}
        }
    }

    /// Requests the memory that arrivals will need, for a query that comes soon and one that comes later.
    #[inline]
    pub fn prefetch(&self, soon: u32, later: u32) {
        prefetch_entry(&self.by_query, later);
        if let Some(Some(reserve)) = self.by_query.get(soon as usize) {
            prefetch(&reserve.points[reserve.points.len().saturating_sub(1)..]);
        }
    }

    /// Starts a reserve from a finished pull, if that met more points at its bound than it could use.
    pub fn replace(&mut self, best: &Best) {
        let has_stack = best.found().extras.iter().any(|(_, presence)| presence.is_stack);
        if let Some(ties) = best.ties().filter(|ties| has_stack || !ties.is_empty()) {
            let mut reserve = Reserve { points: Vec::new(), within: f64::INFINITY, sweep_at: 0 };
            reserve.extend(best, ties, &mut self.generations);
            *grown(&mut self.by_query, best.query) = Some(reserve);
        }
    }

    /// Takes in a finished push.
    pub fn add_arrivals(&mut self, best: &Best, want: usize) {
        let Some(Some(reserve)) = self.by_query.get_mut(best.query as usize) else { return };
        reserve.extend(best, best.ties().unwrap_or_default(), &mut self.generations);
        if reserve.points.len() > reserve.sweep_at {
            reserve.sweep(&self.generations);
        }
        if best.ties().is_none() || reserve.sweep_at > 2 * MOST_PER_WANT * want {
            self.by_query[best.query as usize] = None;
        }
    }

    /// Uses up the query's reserve, and gives the finished search if that had enough.
    pub fn search(&mut self, pull: &Pull, keys: &dyn PointFacts) -> Option<Best> {
        let mut reserve = self.by_query.get_mut(pull.query as usize)?.take()?;
        reserve.sweep(&self.generations);
        let mut best = Best::new(pull.query, pull.want, pull.within.min(reserve.within), pull.filtered);
        reserve.points.into_iter().for_each(|(Scored { distance, point }, _)| _ = best.offer(distance, point, keys));
        best.finish(keys);
        best.is_full().then_some(best)
    }
}
