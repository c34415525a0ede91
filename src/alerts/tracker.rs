//! The state of every pair of one worker's queries.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::records::{Alert, AlertKind, CrossingSide, SavedAlert};
use crate::{Cause, Key, Neighbor};

/// When a point that enters at some time is due its dwell alert, if ever. It is told the query's own dwell time.
pub(crate) type Dwell<T> = Rc<dyn Fn(&T, Option<i128>) -> Option<T>>;

/// What holds for one query.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OwnRules {
    /// Without a radius, as under a `k`, whatever is in the answer is inside, and does not dwell.
    pub radius: Option<f64>,
    pub dwell: Option<i128>,
}

pub(crate) struct Rules<T> {
    pub dwell: Dwell<T>,
    /// No dwell alert fires after this time. Those that are later stay in snapshots.
    pub until: Option<T>,
    /// Of every query, if they are the points and so have none of their own.
    pub radius: Option<f64>,
}

/// Something that happens to a query at a time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input<T, Q, K> {
    /// The query was added, replaced or moved. Without new rules, it keeps those that it has.
    Placed(Q, Option<OwnRules>),
    /// A point's path came within its radius.
    Passed(Neighbor<Q, K>, Option<CrossingSide>),
    /// A point left its answer (-1), or joined it (1).
    Changed(Neighbor<Q, K>, isize),
    Restored(SavedAlert<T, Q, K>),
    Removed(Q),
}

impl<T, Q, K> Input<T, Q, K> {
    pub fn query(&self) -> &Q {
        match self {
            Self::Placed(query, _) | Self::Removed(query) => query,
            Self::Changed(pair, _) | Self::Passed(pair, _) => &pair.query,
            Self::Restored(saved) => &saved.query,
        }
    }

    /// Puts a query's own change first, and each pair's inputs together.
    fn order(&self) -> (&Q, Option<&K>, isize) {
        match self {
            Self::Placed(query, _) | Self::Removed(query) => (query, None, 0),
            Self::Changed(pair, diff) => (&pair.query, Some(&pair.point), *diff),
            Self::Restored(saved) => (&saved.query, Some(&saved.point), 2),
            Self::Passed(pair, _) => (&pair.query, Some(&pair.point), 3),
        }
    }
}

struct Pair<T> {
    /// Several only where an append-only window holds a key twice. The least counts.
    distances: SmallVec<[f64; 1]>,
    inside: bool,
    dwells_at: Option<T>,
}

impl<T> Pair<T> {
    fn distance(&self) -> Option<f64> {
        self.distances.iter().copied().reduce(f64::min)
    }
}

struct Fence<T, K> {
    rules: OwnRules,
    /// The points in its answer.
    pairs: HashMap<K, Pair<T>>,
}

pub(crate) struct Tracker<T, Q, K> {
    fences: HashMap<Q, Fence<T, K>>,
    schedule: Schedule<T, Q, K>,
    until: Option<T>,
    /// What a query starts with.
    rules: OwnRules,
}

/// The dwell alerts that are to come.
struct Schedule<T, Q, K> {
    dwell: Dwell<T>,
    due: BTreeSet<(T, Q, K)>,
}

impl<T: Clone + Ord, Q: Key, K: Key> Schedule<T, Q, K> {
    fn dwells_at(&self, time: &T, rules: OwnRules) -> Option<T> {
        rules.radius.and_then(|_| (self.dwell)(time, rules.dwell))
    }

    fn enter(&mut self, (query, point): (&Q, &K), pair: &mut Pair<T>, dwells_at: Option<T>) {
        self.due.extend(dwells_at.clone().map(|time| (time, query.clone(), point.clone())));
        (pair.inside, pair.dwells_at) = (true, dwells_at);
    }
}

impl<T: Clone + Ord, Q: Key, K: Key> Tracker<T, Q, K> {
    pub fn new(Rules { dwell, until, radius }: Rules<T>) -> Self {
        let rules = OwnRules { radius: radius.or(Some(f64::NEG_INFINITY)), dwell: None };
        Self { fences: HashMap::default(), schedule: Schedule { dwell, due: BTreeSet::new() }, until, rules }
    }

    /// The time of the next dwell alert, which needs no input.
    pub fn next_time(&self) -> Option<&T> {
        self.schedule
            .due
            .first()
            .map(|(time, ..)| time)
            .filter(|&time| self.until.as_ref().is_none_or(|until| time <= until))
    }

    /// Applies all the inputs of a time. No time that has inputs or is the [`next_time`](Self::next_time) is skipped.
    ///
    /// The causes are `Query` or `Others`, since what happened to the points is not known here. A restored pair gives
    /// an entry, as a restored answer gives changes.
    pub fn apply(&mut self, time: &T, inputs: &mut [Input<T, Q, K>], alerts: &mut Vec<(Alert<Q, K>, T)>) {
        inputs.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        let mut report = |query: &Q, point: &K, distance, kind, cause, side| {
            let neighbor = Neighbor::new(query.clone(), point.clone(), distance);
            alerts.push((Alert { neighbor, kind, cause, side }, time.clone()));
        };
        for inputs in inputs.chunk_by(|a, b| a.query() == b.query()) {
            self.apply_to_query(time, inputs, &mut report);
        }
        // After the exits, so that a point which leaves just as its time is up has not dwelt.
        while self.next_time().is_some_and(|due| due <= time) {
            let (_, query, point) = self.schedule.due.pop_first().expect("one is due");
            let pair = self.fences.get_mut(&query).and_then(|fence| fence.pairs.get_mut(&point));
            let pair = pair.expect("an exit cancels its dwell alert");
            pair.dwells_at = None;
            report(&query, &point, pair.distance().expect("it is in the answer"), AlertKind::Dwell, None, None);
        }
    }

    fn apply_to_query(
        &mut self,
        time: &T,
        inputs: &[Input<T, Q, K>],
        report: &mut impl FnMut(&Q, &K, f64, AlertKind, Option<Cause>, Option<CrossingSide>),
    ) {
        let (query, schedule) = (inputs[0].query(), &mut self.schedule);
        let (own, of_pairs) = inputs.split_at(inputs.partition_point(|input| input.order().1.is_none()));
        let new_fence = || Fence { rules: self.rules, pairs: HashMap::default() };
        let fence = self.fences.entry(query.clone()).or_insert_with(new_fence);
        let (old_rules, cause) = (fence.rules, Some(if own.is_empty() { Cause::Others } else { Cause::Query }));
        let new_rules = own.iter().find_map(|input| if let Input::Placed(_, rules) = input { *rules } else { None });
        fence.rules = new_rules.unwrap_or(old_rules);
        let [old_radius, radius] = [old_rules, fence.rules].map(|rules| rules.radius.unwrap_or(f64::INFINITY));
        for inputs in of_pairs.chunk_by(|a, b| a.order().1 == b.order().1) {
            let point = inputs[0].order().1.expect("these name a point");
            let new_pair = || Pair { distances: SmallVec::new(), inside: false, dwells_at: None };
            let pair = fence.pairs.entry(point.clone()).or_insert_with(new_pair);
            let (before, mut restored) = (pair.distance(), None);
            for input in inputs {
                match input {
                    Input::Changed(joined, 1..) => pair.distances.push(joined.distance),
                    Input::Changed(left, _) => {
                        let place = pair.distances.iter().position(|held| held.total_cmp(&left.distance).is_eq());
                        pair.distances.swap_remove(place.expect("only what is in an answer leaves it"));
                    }
                    Input::Restored(saved) => restored = Some(saved.dwells_at.clone()),
                    Input::Passed(path, side)
                        if !pair.inside && pair.distance().is_none_or(|distance| distance > radius) =>
                    {
                        report(query, point, path.distance, AlertKind::Cross, Some(Cause::Moved), *side);
                    }
                    Input::Passed(..) => {}
                    Input::Placed(..) | Input::Removed(_) => unreachable!("these name no point"),
                }
            }
            match pair.distance() {
                Some(distance) if !pair.inside && (distance <= radius || restored.is_some()) => {
                    schedule.enter(
                        (query, point),
                        pair,
                        restored.unwrap_or_else(|| schedule.dwells_at(time, fence.rules)),
                    );
                    report(query, point, distance, AlertKind::Enter, cause, None);
                }
                Some(_) => {}
                None => {
                    if let Some(due) = pair.dwells_at.take() {
                        schedule.due.remove(&(due, query.clone(), point.clone()));
                    }
                    if let Some(distance) = before.filter(|_| pair.inside) {
                        report(query, point, distance, AlertKind::Exit, cause, None);
                    }
                    fence.pairs.remove(point);
                }
            }
        }
        // A radius that grows takes in points whose distances have not changed.
        if radius > old_radius {
            for (point, pair) in fence.pairs.iter_mut().filter(|(_, pair)| !pair.inside) {
                if let Some(distance) = pair.distance().filter(|&distance| distance <= radius) {
                    schedule.enter((query, point), pair, schedule.dwells_at(time, fence.rules));
                    report(query, point, distance, AlertKind::Enter, cause, None);
                }
            }
        }
        if fence.pairs.is_empty() && own.iter().any(|input| matches!(input, Input::Removed(_))) {
            self.fences.remove(query);
        }
    }

    pub fn save(&self) -> impl Iterator<Item = SavedAlert<T, Q, K>> {
        self.fences.iter().flat_map(|(query, fence)| {
            fence.pairs.iter().filter(|(_, pair)| pair.inside).map(|(point, pair)| SavedAlert {
                query: query.clone(),
                point: point.clone(),
                dwells_at: pair.dwells_at.clone(),
            })
        })
    }
}
