//! Plays the operators' part in a random history, and checks all that an index says against brute force.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::batch::Rows;
use crate::index::{Changed, EVERYTHING, Found, Matcher, PointFacts, Pull, Pushed, Role, Scored};
use crate::metric::Side;
use crate::slots::{Slots, put};
use crate::{Counts, Metric, Plan};

/// How many points and queries are live at the peak, and over how many rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub points: usize,
    pub queries: usize,
    pub groups: u32,
    pub rounds: usize,
}

/// By slot, in an order unrelated to the slots'.
#[derive(Default)]
struct Keys(Vec<u64>);

impl PointFacts for Keys {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.0[a as usize].cmp(&self.0[b as usize])
    }

    fn role(&self, query: u32, point: u32) -> Role {
        if (self.0[point as usize] ^ u64::from(query)).is_multiple_of(3) { Role::Hidden } else { Role::Steady }
    }

    fn wins_tie(&self, _: u32, _: u32) -> bool {
        true
    }
}

struct Point<P> {
    slot: u32,
    group: u32,
    at: P,
}

struct Query<P> {
    group: u32,
    at: P,
    want: u32,
    guard: Option<f64>,
    /// The live points within the guard that the index has reported, with their distances.
    held: BTreeMap<u32, f64>,
}

struct History<'a, M: Metric> {
    metric: &'a M,
    plan: &'a Plan<M::Point>,
    index: &'a mut dyn Matcher,
    source: &'a dyn Fn(&mut Rng, f64) -> M::Point,
    size: Size,
    may_flood: bool,
    rng: Rng,
    progress: f64,
    keys: Keys,
    /// Oldest first.
    points: Vec<Point<M::Point>>,
    queries: BTreeMap<u32, Query<M::Point>>,
    point_slots: Slots,
    query_slots: Slots,
    counts: Counts,
    case: String,
}

/// `source` gives a position for a progress from 0 to 1. The counts' `hits` are the arrivals that were checked.
pub(crate) fn check<M: Metric>(
    subject: (&M, &Plan<M::Point>, &mut dyn Matcher),
    source: &dyn Fn(&mut Rng, f64) -> M::Point,
    size: Size,
    seed: u64,
    case: &str,
) -> Counts {
    play(subject, source, (size, false), seed, case)
}

/// As [`check`], for an index that may report any query as flooded.
pub(crate) fn check_with_floods<M: Metric>(
    subject: (&M, &Plan<M::Point>, &mut dyn Matcher),
    source: &dyn Fn(&mut Rng, f64) -> M::Point,
    size: Size,
    seed: u64,
    case: &str,
) -> Counts {
    play(subject, source, (size, true), seed, case)
}

fn play<M: Metric>(
    (metric, plan, index): (&M, &Plan<M::Point>, &mut dyn Matcher),
    source: &dyn Fn(&mut Rng, f64) -> M::Point,
    (size, may_flood): (Size, bool),
    seed: u64,
    case: &str,
) -> Counts {
    let (keys, points, queries, point_slots, query_slots, counts) = Default::default();
    let (rng, progress) = (Rng::with_seed(seed), 0.0);
    #[rustfmt::skip]
    let mut history = History {
        metric, plan, index, source, size, rng, progress, keys, points, queries, point_slots, query_slots, counts,
        may_flood, case: String::new(),
    };
    for round in 0..size.rounds {
        history.progress = round as f64 / size.rounds as f64;
        history.case = format!("{case}, {plan:?}, {size:?}, seed {seed}, round {round}");
        // Mostly a full window, with a nearly empty and an empty one now and then.
        let mut level = |peak: usize| [0, peak / 20, peak / 2].get(history.rng.usize(..14)).copied().unwrap_or(peak);
        let (points, queries) = (level(size.points), level(size.queries));
        history.change_points(points);
        history.change_queries(queries);
        history.pull();
    }
    history.counts
}

impl<M: Metric> History<'_, M> {
    /// Some positions repeat a live point's.
    fn position(&mut self, side: Side, rows: &mut Rows) -> (M::Point, u32) {
        loop {
            let at = match self.points.get(self.rng.usize(..=self.points.len() * 10)) {
                Some(point) => point.at.clone(),
                None => (self.source)(&mut self.rng, self.progress),
            };
            if self.plan.encode(&at, side, rows).is_ok() {
                // Most are in the first group, so that the others are small and often empty.
                return (at, if self.rng.u32(..5) == 0 { self.rng.u32(..self.size.groups) } else { 0 });
            }
        }
    }

    fn within<'p>(&self, query: u32, points: impl Iterator<Item = &'p Point<M::Point>>, bound: f64) -> Vec<Scored> {
        let query = &self.queries[&query];
        let mut found: Vec<_> = points
            .filter(|point| point.group == query.group)
            .map(|point| Scored { distance: self.metric.distance(&query.at, &point.at), point: point.slot })
            .filter(|scored| scored.distance <= bound)
            .collect();
        self.sort(&mut found);
        found
    }

    fn sort(&self, found: &mut [Scored]) {
        let key = |scored: &Scored| self.keys.0[scored.point as usize];
        found.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance).then(key(a).cmp(&key(b))));
    }

    fn change_points(&mut self, target: usize) {
        let turnover = self.rng.usize(..=self.points.len()) >> self.rng.u32(..5);
        let leaving = turnover.max(self.points.len().saturating_sub(target));
        if self.rng.u32(..4) == 0 {
            self.rng.shuffle(&mut self.points);
        }
        let left: Vec<_> = self.points.drain(..leaving).collect();
        let mut changed = Changed { leaving: left.iter().map(|point| point.slot).collect(), ..Changed::default() };
        self.index.remove_points(&changed.leaving);
        let first = self.points.len();
        while self.points.len() < target {
            let (mut slots, mut groups, mut rows) = (Vec::new(), Vec::new(), Rows::default());
            for _ in 0..self.rng.usize(1..=target - self.points.len()) {
                let ((at, group), slot) = (self.position(Side::Point, &mut rows), self.point_slots.take());
                put(&mut self.keys.0, slot, self.rng.u64(..));
                self.points.push(Point { slot, group, at });
                slots.push(slot);
                groups.push(group);
            }
            self.index.insert_points(&slots, &groups, &rows);
            changed.arrived.extend(slots);
        }
        let mut pushed = Pushed::default();
        self.index.settle();
        self.index.push(&changed, &self.keys, &mut pushed, &mut self.counts);
        self.check_push(&pushed, &left, first);
        left.iter().for_each(|point| self.point_slots.release(point.slot));
    }

    fn check_push(&mut self, pushed: &Pushed, left: &[Point<M::Point>], first_arrival: usize) {
        let by_query = |hits: &[(u32, Scored)]| {
            let mut lists = BTreeMap::<u32, Vec<Scored>>::new();
            hits.iter().for_each(|&(query, hit)| lists.entry(query).or_default().push(hit));
            lists.values_mut().for_each(|list| self.sort(list));
            lists
        };
        let (mut arrivals, mut removals) = (by_query(&pushed.arrived), by_query(&pushed.left));
        let mut cuts: BTreeMap<_, _> = pushed.cuts.iter().copied().collect();
        assert_eq!(cuts.len(), pushed.cuts.len(), "{}: a query was cut twice", self.case);
        let gone: BTreeSet<_> = left.iter().map(|point| point.slot).collect();
        let guarded: Vec<_> = self.queries.iter().filter_map(|(&slot, query)| Some((slot, query.guard?))).collect();
        for (slot, guard) in guarded {
            let mut expected = self.within(slot, self.points[first_arrival..].iter(), guard);
            let (may_leave, cut) = (self.within(slot, left.iter(), guard), cuts.remove(&slot));
            let (query, case) = (self.queries.get_mut(&slot).unwrap(), &self.case);
            match cut {
                Some(None) => {
                    let is_needed = expected.len() + may_leave.len() > query.want as usize;
                    assert!(is_needed || self.may_flood, "{case}: a needless flood");
                    query.guard = None;
                    continue;
                }
                Some(Some(cut)) => {
                    expected.truncate(query.want as usize);
                    assert_eq!(expected.get(query.want as usize - 1), Some(&cut), "{case}: the cut of {slot}");
                }
                None => {}
            }
            assert_eq!(arrivals.remove(&slot).unwrap_or_default(), expected, "{case}: arrivals at {slot}");
            // An index may also report the removal of a point that it never reported.
            let reported = removals.remove(&slot).unwrap_or_default();
            let mut needed = may_leave;
            needed.retain(|hit| query.held.contains_key(&hit.point) || reported.contains(hit));
            assert_eq!(reported, needed, "{case}: removals at {slot}");
            query.held.retain(|point, _| !gone.contains(point));
            query.held.extend(expected.iter().map(|hit| (hit.point, hit.distance)));
            self.counts.hits += expected.len() as u64;
            if let Some(narrower) = expected.last().filter(|_| self.rng.u32(..4) == 0) {
                self.set_guard(slot, Some(narrower.distance));
            }
        }
        assert!(arrivals.is_empty() && removals.is_empty() && cuts.is_empty(), "{}: hits without a guard", self.case);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        let query = self.queries.get_mut(&slot).unwrap();
        query.guard = guard;
        query.held.retain(|_, distance| guard.is_some_and(|guard| *distance <= guard));
        self.index.set_guard(slot, guard);
    }

    fn change_queries(&mut self, target: usize) {
        let mut slots: Vec<_> = self.queries.keys().copied().collect();
        self.rng.shuffle(&mut slots);
        let turnover = self.rng.usize(..=slots.len()) >> self.rng.u32(..4);
        for &slot in &slots[..turnover.max(slots.len().saturating_sub(target))] {
            self.queries.remove(&slot);
            self.index.remove_query(slot);
            self.query_slots.release(slot);
        }
        while self.queries.len() < target {
            let mut rows = Rows::default();
            let ((at, group), slot) = (self.position(Side::Query, &mut rows), self.query_slots.take());
            self.index.insert_query(slot, group, rows.get(0));
            self.queries.insert(slot, Query { group, at, want: 0, guard: None, held: BTreeMap::new() });
        }
    }

    /// Searches for the queries without a guard and for a few with one, and then guards most of them.
    fn pull(&mut self) {
        let (mut pulls, mut expected) = (Vec::new(), Vec::new());
        for query in self.queries.keys().copied().collect::<Vec<_>>() {
            if self.queries[&query].guard.is_some() && self.rng.u32(..20) > 0 {
                continue;
            }
            self.set_guard(query, None);
            let want = self.rng.choice([1, 1, 2, 2, 3, 4, 4, 8, 40, EVERYTHING]).unwrap();
            // A radius that falls exactly on a point: the nearest of a sample, so that it is seldom wide.
            let stride = self.rng.usize(1..12);
            let sample = self.within(query, self.points.iter().step_by(stride), f64::INFINITY);
            let radius = sample.first().filter(|_| want == EVERYTHING || self.rng.u32(..4) == 0);
            let (within, filtered) = (radius.map_or(f64::INFINITY, |hit| hit.distance), self.rng.u32(..4) == 0);
            let admitted =
                self.points.iter().filter(|point| !filtered || self.keys.role(query, point.slot) == Role::Steady);
            let mut found = self.within(query, admitted, within);
            found.truncate(want as usize);
            expected.push(found);
            let likely =
                if self.rng.bool() { f64::INFINITY } else { self.rng.f64() * 2f64.powi(self.rng.i32(-12..12)) };
            pulls.push(Pull {
                query,
                want,
                within,
                likely: likely as f32,
                filtered,
                guarding: true,
                asker: Default::default(),
            });
        }
        let mut replies = vec![None; pulls.len()];
        let mut reply =
            |index: usize, found: Found<'_>| assert!(replies[index].replace(found.steady.to_vec()).is_none());
        self.index.pull(&pulls, &self.keys, &mut reply, &mut self.counts);
        for ((pull, found), reply) in pulls.iter().zip(expected).zip(replies) {
            assert_eq!(reply.as_ref(), Some(&found), "{}: {pull:?}", self.case);
            let query = self.queries.get_mut(&pull.query).unwrap();
            (query.want, query.held) = (pull.want, found.iter().map(|hit| (hit.point, hit.distance)).collect());
            let reached = found.get(pull.want as usize - 1).map_or(pull.within, |last| last.distance);
            let guard = (self.rng.u32(..20) > 0).then_some(reached);
            self.set_guard(pull.query, guard);
        }
    }
}
