//! One query's candidates, as hits change them.

use super::Outbox;
use super::cancel::Canceller;
use crate::Key;
use crate::batch::{Candidate, Hit, Step};
use crate::index::EVERYTHING;
use crate::kernel::prefetch_entry;

/// From this `k` on, hits are applied in [runs](super::long). Unit tests take a lower one.
const LONG: usize = if cfg!(test) { 6 } else { 256 };
/// How many hits ahead their memory is requested.
const AHEAD: usize = 24;
const STRETCH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Free,
    Guarded,
    /// The candidates are the answer as last reported.
    Asking,
    /// As `Asking`, but that answer is current until any point changes.
    Polling,
}

/// The part of a query that every hit touches.
#[derive(Clone)]
pub(super) struct Held<Q, K> {
    pub key: Q,
    /// Nearest first, except for a guarded range query: it only appends, and lists what left in `losses`.
    pub candidates: Vec<Candidate<K>>,
    /// The guard, unless that is the radius. If a key repeats, only some of the points equal to this may be held.
    pub cut: Option<Candidate<K>>,
    pub k: u32,
    /// With more candidates than this, the guard is narrowed.
    pub most: u32,
    /// Its place among the queries that have hits, while those are being applied.
    pub place: u32,
    /// The step at which it is removed or replaced, if that is in this span.
    pub end: Step,
    pub state: State,
}

/// Buffers that one query hands on to the next.
pub(super) struct Scratch<K> {
    /// The hits of one step, and room to merge them.
    pub arrived: Vec<Candidate<K>>,
    pub left: Vec<Candidate<K>>,
    pub merged: Vec<Candidate<K>>,
    pub canceller: Canceller,
}

impl<K: Key> Scratch<K> {
    pub fn new() -> Self {
        let (arrived, left, merged, canceller) = Default::default();
        Self { arrived, left, merged, canceller }
    }
}

impl<Q: Key, K: Key> Held<Q, K> {
    /// Applies the hits that `order` lists, which is in order of step. If the answer would no longer be known
    /// at some step, this stops before that step and gives it.
    #[inline]
    pub(super) fn replay<T: Clone>(
        &mut self,
        hits: &[Hit<K>],
        mut order: &[u32],
        scratch: &mut Scratch<K>,
        losses: &mut Vec<Candidate<K>>,
        out: &mut Outbox<'_, T, Q, K>,
    ) -> Result<(), Step> {
        while let Some(first) = order.first().map(|&index| &hits[index as usize]) {
            if (LONG..EVERYTHING as usize).contains(&(self.k as usize))
                && let Some(len) = self.run_length(hits, order)
            {
                self.apply_run(hits, &order[..len], scratch, out)?;
                order = &order[len..];
                continue;
            }
            let Scratch { arrived, left, merged, canceller } = scratch;
            let is_in_step = |index: &u32| hits[*index as usize].step == first.step;
            let len = if is_in_step(&order[order.len() - 1]) { order.len() } else { order.partition_point(is_in_step) };
            let run;
            (run, order) = order.split_at(len);
            if run.len() == 1 && self.k != EVERYTHING {
                self.apply_one(first, out)?;
                continue;
            }
            arrived.clear();
            left.clear();
            for (place, hit) in run.iter().map(|&index| &hits[index as usize]).enumerate() {
                run.get(place + AHEAD).inspect(|&&ahead| prefetch_entry(hits, ahead));
                if hit.arrived { &mut *arrived } else { &mut *left }.push(hit.point.clone());
            }
            out.at(first.step);
            if self.k == EVERYTHING {
                self.apply_to_range([arrived, left], losses, canceller, out);
            } else if self.candidates.len() + arrived.len() < self.k as usize + left.len() && self.cut.is_some() {
                return Err(first.step);
            } else {
                self.apply_many(arrived, left, merged, out);
            }
        }
        Ok(())
    }

    /// As [`replay`](Self::replay), for a query with a `k` and the only hit of its step.
    #[inline]
    pub(super) fn apply_one<T: Clone>(&mut self, hit: &Hit<K>, out: &mut Outbox<'_, T, Q, K>) -> Result<(), Step> {
        let (k, candidates) = (self.k as usize, &mut self.candidates);
        let mut place = candidates.partition_point(|point| point.distance < hit.point.distance);
        if candidates.get(place).is_some_and(|point| point.rank(&hit.point).is_lt()) {
            place += candidates[place..].partition_point(|point| point.rank(&hit.point).is_lt());
        }
        if hit.arrived {
            if candidates.len() == candidates.capacity() {
                candidates.reserve_exact(2 + candidates.len() / 4);
            }
            candidates.insert(place, hit.point.clone());
        } else if place == candidates.len() {
            // A copy of the cut that was not held.
            return Ok(());
        } else if candidates.len() > k || self.cut.is_none() {
            candidates.remove(place);
        } else {
            return Err(hit.step);
        }
        let other = candidates.get(k - usize::from(!hit.arrived));
        // Under a repeated key, a point may take the place of its own copy.
        if place < k && other.is_none_or(|other| other.rank(&hit.point).is_ne()) {
            let diff = if hit.arrived { 1 } else { -1 };
            out.at(hit.step);
            out.change(&self.key, &hit.point, diff);
            other.inspect(|other| out.change(&self.key, other, -diff));
        }
        Ok(())
    }

    fn apply_many<T: Clone>(
        &mut self,
        arrived: &mut Vec<Candidate<K>>,
        left: &mut [Candidate<K>],
        merged: &mut Vec<Candidate<K>>,
        out: &mut Outbox<'_, T, Q, K>,
    ) {
        merge(&self.candidates, arrived, left, merged);
        let k = self.k as usize;
        out.difference(&self.key, &self.candidates[..k.min(self.candidates.len())], &merged[..k.min(merged.len())]);
        self.take_candidates(merged);
    }

    pub(super) fn take_candidates(&mut self, merged: &mut Vec<Candidate<K>>) {
        self.candidates.clear();
        if self.candidates.capacity() < merged.len() {
            self.candidates = Vec::with_capacity(merged.len() + 2 + merged.len() / 8);
        }
        self.candidates.append(merged);
    }

    /// Every hit changes a range query's answer, except a point that leaves and arrives at one distance.
    fn apply_to_range<T: Clone>(
        &mut self,
        [arrived, left]: [&mut Vec<Candidate<K>>; 2],
        losses: &mut Vec<Candidate<K>>,
        canceller: &mut Canceller,
        out: &mut Outbox<'_, T, Q, K>,
    ) {
        canceller.cancel(arrived, left);
        out.change_all(&self.key, left, -1);
        out.change_all(&self.key, arrived, 1);
        self.candidates.append(arrived);
        losses.append(left);
        if 2 * losses.len() > self.candidates.len() {
            self.subtract(losses, canceller);
        }
    }

    /// Takes one copy of each of a range query's losses out of its candidates, and empties that list.
    pub(super) fn subtract(&mut self, losses: &mut Vec<Candidate<K>>, canceller: &mut Canceller) {
        canceller.subtract(&mut self.candidates, losses);
        self.candidates.shrink_to(4 * self.candidates.len());
    }
}

/// Appends to `merged` the sorted `points` with those that `arrived`, and without those that `left`.
pub(super) fn merge<K: Key>(
    mut points: &[Candidate<K>],
    arrived: &mut Vec<Candidate<K>>,
    left: &mut [Candidate<K>],
    merged: &mut Vec<Candidate<K>>,
) {
    arrived.sort_unstable_by(Candidate::rank);
    left.sort_unstable_by(Candidate::rank);
    let (mut arrivals, mut departures) = (arrived.drain(..).peekable(), left.iter().peekable());
    while let Some(point) = points.first() {
        // Stretches that no hit falls in are copied whole.
        if let Some(last) = points.get(STRETCH - 1)
            && [arrivals.peek(), departures.peek().copied()]
                .into_iter()
                .flatten()
                .all(|hit| hit.distance > last.distance)
        {
            merged.extend_from_slice(points.split_off(..STRETCH).expect("it has a last"));
            continue;
        }
        if departures.next_if(|gone| gone.rank(point).is_eq()).is_none() {
            while let Some(nearer) = arrivals.next_if(|new| new.rank(point).is_lt()) {
                merged.push(nearer);
            }
            merged.push(point.clone());
        }
        points = &points[1..];
    }
    merged.extend(arrivals);
}
