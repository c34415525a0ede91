//! Refills without a scan, for queries whose guards fall among ties.
//!
//! Ties go by key, and keys often follow age. The candidates of such a query are then the next points to expire, and it
//! runs short again and again. So it keeps a reserve: every point within its guard's distance, ties included. Many ties
//! lie in *runs*, in the order that they came, and a refill passes over a run whose best point it has no use for.

use crate::index::{Best, Found, PointFacts, Pull, Scored};
use crate::kernel::{prefetch, prefetch_entry};
use crate::slots::grown;

/// A reserve is given up when arrivals find it with more live points than this for each one that was wanted at its start,
/// and more than its query's share of the second number. A point takes 8 bytes.
const MOST_POINTS: (u32, u32) = (40, 1 << 22);
/// The points of a full run, and of a reserve that needs no runs.
const RUN: usize = 512;

#[derive(Clone, Copy)]
struct Kept {
    point: u32,
    /// That of the point's slot, when it was kept.
    generation: u32,
}

/// Points at one distance. It is never empty, and has no stacks.
struct Run {
    distance: f64,
    points: Vec<Kept>,
    /// Once this has left, its key is unknown, and the run has to be swept.
    best: Kept,
}

/// The points that have left are swept out now and then.
struct Reserve {
    /// Those that are in no run, with their distances.
    loose: Vec<(f64, Kept)>,
    runs: Vec<Run>,
    /// It has every point up to this distance.
    within: f64,
    len: usize,
    sweep_at: usize,
    want: u32,
}

#[derive(Default)]
pub(super) struct Reserves {
    /// As far as the last query that has had one.
    by_query: Vec<Option<Reserve>>,
    /// How often each point slot has been freed.
    generations: Vec<u32>,
}

/// How many points a reserve may have, if the index has so many queries.
pub(super) fn room(want: u32, queries: usize) -> u32 {
    want.saturating_mul(MOST_POINTS.0).max(MOST_POINTS.1 / queries as u32)
}

impl Kept {
    #[inline]
    fn new(point: u32, generations: &mut Vec<u32>) -> Self {
        Self { point, generation: *grown(generations, point) }
    }

    #[inline]
    fn is_live(self, generations: &[u32]) -> bool {
        generations[self.point as usize] == self.generation
    }
}

impl Run {
    /// Says whether any point is left.
    fn sweep(&mut self, generations: &[u32], keys: &dyn PointFacts) -> bool {
        self.points.retain(|kept| kept.is_live(generations));
        self.points.shrink_to(4 * self.points.len());
        if !self.best.is_live(generations) {
            self.best = self.points.iter().copied().min_by(|a, b| keys.order(a.point, b.point)).unwrap_or(self.best);
        }
        !self.points.is_empty()
    }
}

impl Reserve {
    fn extend(&mut self, best: &Best, ties: &[u32], generations: &mut Vec<u32>, keys: &dyn PointFacts) {
        let Found { steady, extras, bound, .. } = best.found();
        self.len += steady.len() + extras.len() + ties.len();
        self.within = self.within.min(bound);
        let found = steady.iter().chain(extras.iter().map(|(scored, _)| scored));
        self.loose.extend(found.map(|scored| (scored.distance, Kept::new(scored.point, generations))));
        if self.len <= RUN {
            return self.loose.extend(ties.iter().map(|&tie| (bound, Kept::new(tie, generations))));
        }
        for &tie in ties {
            let kept = Kept::new(tie, generations);
            let has_room =
                |run: &&mut Run| run.points.len() < RUN && run.distance == bound && run.best.is_live(generations);
            match self.runs.last_mut().filter(has_room) {
                Some(run) => {
                    run.best = if keys.order(tie, run.best.point).is_lt() { kept } else { run.best };
                    run.points.push(kept);
                }
                None => self.runs.push(Run { distance: bound, points: vec![kept], best: kept }),
            }
        }
    }

    fn sweep(&mut self, generations: &[u32], keys: &dyn PointFacts) {
        self.loose.retain(|(distance, kept)| kept.is_live(generations) && *distance <= self.within);
        self.runs.retain_mut(|run| run.distance <= self.within && run.sweep(generations, keys));
        self.count();
        self.sweep_at = 2 * self.len;
    }

    fn count(&mut self) {
        self.len = self.loose.len() + self.runs.iter().map(|run| run.points.len()).sum::<usize>();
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
            prefetch(&reserve.loose[reserve.loose.len().saturating_sub(1)..]);
        }
    }

    /// Starts a reserve from a finished scan, if that met more points at its bound than it could use, and says so.
    pub fn start(&mut self, best: &Best, keys: &dyn PointFacts) -> bool {
        let has_stack = best.found().extras.iter().any(|(_, presence)| presence.is_stack);
        let Some(ties) = best.ties().filter(|ties| has_stack || !ties.is_empty()) else { return false };
        let (loose, runs, want) = (Vec::new(), Vec::new(), best.want() as u32);
        let mut reserve = Reserve { loose, runs, within: f64::INFINITY, len: 0, sweep_at: 0, want };
        reserve.extend(best, ties, &mut self.generations, keys);
        *grown(&mut self.by_query, best.query) = Some(reserve);
        true
    }

    /// Takes in a finished push, in an index with so many queries. Says whether the query still has a reserve.
    pub fn add_arrivals(&mut self, best: &Best, queries: usize, keys: &dyn PointFacts) -> bool {
        let Some(Some(reserve)) = self.by_query.get_mut(best.query as usize) else { return false };
        reserve.extend(best, best.ties().unwrap_or_default(), &mut self.generations, keys);
        if reserve.len > reserve.sweep_at {
            reserve.sweep(&self.generations, keys);
        }
        let is_kept = best.ties().is_some() && reserve.sweep_at / 2 <= room(reserve.want, queries) as usize;
        if !is_kept {
            self.by_query[best.query as usize] = None;
        }
        is_kept
    }

    /// Gives the finished search if the query's reserve has enough, and otherwise gives the reserve up.
    pub fn search(&mut self, pull: &Pull, keys: &dyn PointFacts) -> Option<Best> {
        let (kept, generations) = (self.by_query.get_mut(pull.query as usize)?, &self.generations);
        let reserve = kept.as_mut()?;
        let mut best = Best::new(pull.query, pull.want, pull.within.min(reserve.within), pull.filtered).keeping_ties(0);
        reserve.loose.retain(|(_, kept)| kept.is_live(generations));
        reserve.loose.iter().for_each(|&(distance, kept)| _ = best.offer(distance, kept.point, keys));
        reserve.runs.retain_mut(|run| {
            let first = Scored { distance: run.distance, point: run.best.point };
            if run.distance > best.bound || run.best.is_live(generations) && best.loses_tie(first, keys) {
                return true;
            }
            let has_points = run.sweep(generations, keys);
            run.points.iter().for_each(|kept| _ = best.offer(run.distance, kept.point, keys));
            has_points
        });
        reserve.count();
        best.finish(keys);
        if !best.is_full() {
            *kept = None;
        }
        best.is_full().then_some(best)
    }
}
