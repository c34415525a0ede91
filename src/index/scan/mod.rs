//! The index for spaces where balls cannot be sorted into cells: changed points meet every query of their group.
//!
//! A [`Sieve`] makes that cheap in its own way. Removals skip it: each query has a ledger of the points reported for it.

mod pairs;
mod quantizer;
mod roster;
mod vectors;
mod words;

pub(super) use pairs::Pairs;
pub(super) use vectors::Vectors;
pub(super) use words::Words;

use super::{Best, Matcher, PointKeys, Pull, Pushed, Reply, Scored};
use crate::Counts;
use crate::batch::Rows;
use crate::kernel::prefetch;
use crate::slots::{grown, put};
use roster::Roster;

/// Holds positions, and offers queries the points that may be within their bounds.
pub(crate) trait Sieve: Send {
    fn insert_point(&mut self, slot: u32, group: u32, row: &[u64]);
    fn remove_point(&mut self, slot: u32, group: u32);
    fn insert_query(&mut self, slot: u32, row: &[u64]);
    fn remove_query(&mut self, slot: u32, group: u32);

    /// Offers each of `best` every admitted point within its bound, once, at the canonical distance.
    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts);

    fn take_failure(&mut self) -> Option<String> {
        None
    }
}

pub(crate) struct Sweep<'a> {
    pub group: u32,
    /// Never empty.
    pub points: &'a [u32],
    /// The points are the group's arrivals and the queries are all its guarded ones. Otherwise the points are all it has.
    pub arrivals: bool,
    pub keys: &'a dyn PointKeys,
}

#[derive(Default)]
struct Watcher {
    group: u32,
    want: u32,
    guard: Option<f64>,
    /// The live points that the owner has been told of, and may still hold.
    ledger: Vec<Scored>,
}

pub(super) struct ScanIndex<S> {
    sieve: S,
    points: Roster,
    guarded: Roster,
    queries: Vec<Watcher>,
    /// Group and slot of the points that changed since the last push.
    arrived: Vec<(u32, u32)>,
    left: Vec<(u32, u32)>,
    has_left: Vec<bool>,
}

impl<S: Sieve> ScanIndex<S> {
    pub fn new(sieve: S) -> Self {
        let (points, guarded) = Default::default();
        Self { sieve, points, guarded, queries: vec![], arrived: vec![], left: vec![], has_left: vec![] }
    }

    fn push_removals(&mut self, pushed: &mut Pushed) {
        self.left.sort_unstable();
        for run in self.left.chunk_by(|a, b| a.0 == b.0) {
            let guarded = self.guarded.members(run[0].0);
            for (place, &query) in guarded.iter().enumerate() {
                guarded.get(place + 8).inspect(|&&ahead| prefetch(&self.queries[ahead as usize].ledger));
                if !self.queries[query as usize]
                    .ledger
                    .iter()
                    .fold(false, |any, held| any | self.has_left[held.point as usize])
                {
                    continue;
                }
                let gone =
                    self.queries[query as usize].ledger.extract_if(.., |held| self.has_left[held.point as usize]);
                pushed.left.extend(gone.map(|held| (query, held)));
            }
        }
        self.left.drain(..).for_each(|(_, slot)| self.has_left[slot as usize] = false);
    }
}

impl<S: Sieve> Matcher for ScanIndex<S> {
    fn remove_points(&mut self, slots: &[u32]) {
        for &slot in slots {
            let group = self.points.remove(slot);
            self.sieve.remove_point(slot, group);
            self.has_left[slot as usize] = true;
            self.left.push((group, slot));
        }
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        for ((&slot, &group), row) in slots.iter().zip(groups).zip(rows.iter()) {
            self.points.insert(slot, group);
            self.sieve.insert_point(slot, group, row);
            put(&mut self.has_left, slot, false);
            self.arrived.push((group, slot));
        }
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        grown(&mut self.queries, slot).group = group;
        self.sieve.insert_query(slot, row);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        let query = &mut self.queries[slot as usize];
        match (std::mem::replace(&mut query.guard, guard), guard) {
            (None, Some(_)) => self.guarded.insert(slot, query.group),
            (Some(_), None) => _ = self.guarded.remove(slot),
            _ => {}
        }
        query.ledger.retain(|held| guard.is_some_and(|guard| held.distance <= guard));
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
        let query = std::mem::take(&mut self.queries[slot as usize]);
        self.sieve.remove_query(slot, query.group);
    }

    fn push(&mut self, keys: &dyn PointKeys, pushed: &mut Pushed, counts: &mut Counts) {
        self.push_removals(pushed);
        self.arrived.sort_unstable();
        for run in std::mem::take(&mut self.arrived).chunk_by(|a, b| a.0 == b.0) {
            let (group, points) = (run[0].0, &run.iter().map(|&(_, slot)| slot).collect::<Vec<_>>());
            let collector = |&slot: &u32| {
                let query = &self.queries[slot as usize];
                Best::new(slot, query.want, query.guard.expect("the roster lists guarded queries"), None)
            };
            let mut best: Vec<_> = self.guarded.members(group).iter().map(collector).collect();
            if !best.is_empty() {
                self.sieve.sweep(&Sweep { group, points, arrivals: true, keys }, &mut best, counts);
            }
            for best in best {
                let (slot, found) = (best.query, best.finish(keys));
                let query = &mut self.queries[slot as usize];
                if found.len() == query.want as usize {
                    pushed.cuts.push((slot, found.last().copied()));
                }
                pushed.arrived.extend(found.iter().map(|&point| (slot, point)));
                query.ledger.extend(found);
            }
        }
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointKeys, reply: &mut Reply<'_>, counts: &mut Counts) {
        let mut order: Vec<_> = pulls.iter().map(|pull| self.queries[pull.query as usize].group).zip(0..).collect();
        order.sort_unstable();
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            let collector = |&(_, index): &(u32, usize)| {
                let Pull { query, want, within, filtered, .. } = pulls[index];
                Best::new(query, want, within, filtered.then_some(index))
            };
            let mut best: Vec<_> = run.iter().map(collector).collect();
            let (group, points) = (run[0].0, self.points.members(run[0].0));
            if !points.is_empty() {
                self.sieve.sweep(&Sweep { group, points, arrivals: false, keys }, &mut best, counts);
            }
            for (best, &(_, index)) in best.into_iter().zip(run) {
                let query = &mut self.queries[best.query as usize];
                (query.want, query.ledger) = (pulls[index].want, best.finish(keys));
                reply(index, &query.ledger);
            }
        }
    }

    fn take_failure(&mut self) -> Option<String> {
        self.sieve.take_failure()
    }
}
