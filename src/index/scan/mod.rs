//! The index for spaces where balls cannot be sorted into cells: changed points meet every query of their group.
//!
//! A [`Sieve`] makes that cheap in its own way. Removals skip it: each point has a ledger of the queries that were told
//! of it.

mod axes;
mod guarded;
mod ledgers;
mod pairs;
mod quantizer;
mod reserve;
mod sketches;
mod tracks;
mod vectors;

use std::sync::Arc;

pub(crate) use guarded::Guarded;
pub(super) use pairs::Pairs;
pub(super) use sketches::SketchSieve;
pub(super) use tracks::TrackSieve;
pub(super) use vectors::Vectors;

use super::roster::Roster;
use super::{Best, Changed, Found, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::Counts;
use crate::batch::Rows;
use crate::slots::{NONE, grown};
use ledgers::Ledgers;
use reserve::Reserves;

/// Holds positions, and offers queries the points that may be within their bounds.
pub(crate) trait Sieve: Send {
    fn insert_point(&mut self, slot: u32, group: u32, row: Arc<[u64]>);
    fn remove_point(&mut self, slot: u32, group: u32);
    fn insert_query(&mut self, slot: u32, row: &[u64]);
    fn remove_query(&mut self, slot: u32, group: u32);

    /// For a sieve that keeps an index of the guards.
    fn set_guard(&mut self, _slot: u32, _group: u32, _guard: Option<f64>) {}

    /// Offers each of `best` every admitted point within its bound, once, at the canonical distance.
    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts);

    /// Sweeps arrivals past guarded queries. It may leave out the searches that found nothing.
    fn push(&mut self, sweep: &Sweep<'_>, guarded: &Guarded<'_>, counts: &mut Counts) -> Vec<Best> {
        guarded.sweep_all(self, sweep, counts)
    }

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
    pub keys: &'a dyn PointFacts,
}

#[derive(Default)]
struct Watcher {
    group: u32,
    want: u32,
    /// How many ties of a push its reserve has room for. It is 0 without one.
    most_ties: u32,
}

pub(super) struct ScanIndex<S> {
    sieve: S,
    points: Roster,
    guarded: Roster,
    queries: Vec<Watcher>,
    ledgers: Ledgers,
    reserves: Reserves,
}

impl<S: Sieve> ScanIndex<S> {
    pub fn new(sieve: S) -> Self {
        let (points, guarded, queries, ledgers, reserves) = Default::default();
        Self { sieve, points, guarded, queries, ledgers, reserves }
    }

    /// Reports the arrivals that a guarded query's search has found.
    fn report(&mut self, best: &Best, keys: &dyn PointFacts, pushed: &mut Pushed) {
        let (query, Found { steady, extras, .. }) = (best.query, best.found());
        let want = self.queries[query as usize].want as usize;
        if steady.len() + extras.len() >= want {
            let lasting = extras.iter().filter(|(_, presence)| presence.weight > 0 && !presence.is_stack);
            let mut lasting: Vec<_> = lasting.map(|&(scored, _)| scored).chain(steady.iter().copied()).collect();
            if lasting.len() >= want {
                let cut = *lasting.select_nth_unstable_by(want - 1, |a, b| a.rank(b, keys)).1;
                pushed.cuts.push((query, Some(cut)));
                // The search has dropped some arrivals beyond the cut, and a pull in this span may want more than it did.
                self.reserves.narrow(query, Some(cut.distance));
            }
        }
        for &scored in steady.iter().chain(extras.iter().map(|(scored, _)| scored)) {
            self.ledgers.note(query, scored);
            pushed.arrived.push((query, scored));
        }
        if !self.reserves.add_arrivals(best, self.queries.len(), keys) {
            self.queries[query as usize].most_ties = 0;
        }
    }

    /// The owner hears of no ties that a reserve has, since it would keep them spare.
    fn answer(&mut self, (index, pull): (usize, &Pull), best: &Best, has_reserve: bool, reply: &mut Reply<'_>) {
        let found = best.found();
        self.queries[pull.query as usize].want = pull.want;
        if pull.guarding {
            // The span's push has told of those that leave in it.
            let staying = found.extras.iter().filter(|(_, presence)| presence.weight > 0 || presence.is_stack);
            let points = found.steady.iter().chain(staying.map(|(scored, _)| scored));
            points.for_each(|&scored| self.ledgers.note(pull.query, scored));
        }
        reply(index, Found { ties: if has_reserve { 0 } else { found.ties }, ..found });
    }

    fn set_ledger_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.sieve.set_guard(slot, self.queries[slot as usize].group, guard);
        match (self.ledgers.set_guard(slot, guard), guard) {
            (None, Some(_)) => self.guarded.insert(slot, self.queries[slot as usize].group),
            (Some(_), None) => _ = self.guarded.remove(slot),
            _ => {}
        }
    }
}

impl<S: Sieve> Matcher for ScanIndex<S> {
    fn remove_points(&mut self, slots: &[u32]) {
        for &slot in slots {
            let group = self.points.remove(slot);
            self.sieve.remove_point(slot, group);
            self.reserves.remove_point(slot);
        }
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        for (index, (&slot, &group)) in slots.iter().zip(groups).enumerate().filter(|(_, (slot, _))| **slot != NONE) {
            self.points.insert(slot, group);
            self.sieve.insert_point(slot, group, rows.shared(index));
            self.ledgers.open(slot);
        }
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        grown(&mut self.queries, slot).group = group;
        self.sieve.insert_query(slot, row);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.set_ledger_guard(slot, guard);
        self.reserves.narrow(slot, guard);
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
        self.sieve.remove_query(slot, self.queries[slot as usize].group);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        let mut arrived: Vec<_> = changed.arrived.iter().map(|&slot| (self.points.group(slot), slot)).collect();
        // The stable sort keeps them in order of arrival, in which bounds fall soonest.
        arrived.sort_by_key(|&(group, _)| group);
        for run in arrived.chunk_by(|a, b| a.0 == b.0) {
            let (group, points) = (run[0].0, &run.iter().map(|&(_, slot)| slot).collect::<Vec<_>>());
            let (slots, filtered) = (self.guarded.members(group), changed.filtered);
            if slots.is_empty() {
                continue;
            }
            let guarded = Guarded { slots, ledgers: &self.ledgers, watchers: &self.queries, filtered };
            let mut best = self.sieve.push(&Sweep { group, points, arrivals: true, keys }, &guarded, counts);
            let found: Vec<_> = (0..best.len()).filter(|&index| !best[index].is_empty()).collect();
            for (place, &index) in found.iter().enumerate() {
                if let Some(&later) = found.get(place + 8) {
                    self.reserves.prefetch(best[found[place + 4]].query, best[later].query);
                }
                let best = &mut best[index];
                best.settle(keys);
                self.report(best, keys, pushed);
            }
        }
        self.ledgers.read(&changed.leaving, &mut pushed.left);
        self.ledgers.read(&changed.stacks, &mut pushed.stacks);
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        let mut order = Vec::with_capacity(pulls.len());
        for (index, pull) in pulls.iter().enumerate() {
            self.set_ledger_guard(pull.query, None);
            match self.reserves.search(pull, keys) {
                Some(best) => self.answer((index, pull), &best, true, reply),
                None => order.push((self.queries[pull.query as usize].group, index)),
            }
        }
        order.sort_unstable();
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            let collector = |&(_, index): &(u32, usize)| {
                let Pull { query, want, within, filtered, guarding, .. } = pulls[index];
                let most_ties = if guarding { reserve::room(want, self.queries.len()) } else { 0 };
                Best::new(query, want, within, filtered).keeping_ties(most_ties)
            };
            let mut best: Vec<_> = run.iter().map(collector).collect();
            let (group, points) = (run[0].0, self.points.members(run[0].0));
            if !points.is_empty() {
                self.sieve.sweep(&Sweep { group, points, arrivals: false, keys }, &mut best, counts);
            }
            for (mut best, &(_, index)) in best.into_iter().zip(run) {
                best.finish(keys);
                let (pull, queries) = (&pulls[index], self.queries.len());
                let has_reserve = pull.guarding && self.reserves.start(&best, keys);
                self.queries[pull.query as usize].most_ties =
                    if has_reserve { reserve::room(pull.want, queries) } else { 0 };
                self.answer((index, pull), &best, has_reserve, reply);
            }
        }
    }

    fn take_failure(&mut self) -> Option<String> {
        self.sieve.take_failure()
    }
}
