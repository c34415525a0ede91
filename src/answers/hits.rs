//! Applying the points that arrived or left within queries' guards.

use super::asking::Why;
use super::{Held, Outbox, Owner, State};
use crate::Key;
use crate::batch::{Candidate, Cut, Hit, Report};
use crate::index::EVERYTHING;
use crate::kernel::{prefetch, prefetch_entry};
use crate::slots::NONE;

/// How many hits or queries ahead their memory is requested.
const AHEAD: usize = 8;

/// The hits of one query, each list nearest first, and room to merge them.
struct Scratch<K> {
    arrived: Vec<Candidate<K>>,
    left: Vec<Candidate<K>>,
    merged: Vec<Candidate<K>>,
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    pub(super) fn apply_hits<T: Clone>(&mut self, reports: Vec<Report<K>>, out: &mut Outbox<T, Q, K>) {
        let (mut hits, mut cuts) = (Vec::new(), Vec::new());
        for report in reports {
            let Report::Pushed { hits: mut more, cuts: more_cuts } = report else {
                unreachable!("nothing was asked yet")
            };
            if more.len() > hits.len() {
                std::mem::swap(&mut hits, &mut more);
            }
            hits.append(&mut more);
            cuts.extend(more_cuts);
        }
        self.counts.answer_updates += hits.len() as u64;
        for &Cut { query, .. } in cuts.iter().filter(|cut| cut.last.is_none()) {
            if self.held[query as usize].state == State::Guarded {
                self.ask_again(query, Why::Refill);
            }
        }
        let (touched, earlier) = self.link(&hits);
        let mut scratch = Scratch { arrived: Vec::new(), left: Vec::new(), merged: Vec::new() };
        let mut crowded = Vec::new();
        for (index, &slot) in touched.iter().enumerate() {
            if let Some(&ahead) = touched.get(index + 2 * AHEAD) {
                prefetch_entry(&self.held, ahead);
                prefetch(&self.held[touched[index + AHEAD] as usize].candidates);
            }
            let held = &mut self.held[slot as usize];
            let last = std::mem::replace(&mut held.last_hit, NONE) as usize;
            let known = if earlier[last] == NONE && held.k != EVERYTHING {
                held.apply_one(&hits[last], out)
            } else {
                let chain =
                    std::iter::successors(Some(last), |&hit| (earlier[hit] != NONE).then_some(earlier[hit] as usize));
                scratch.gather(chain.map(|hit| &hits[hit]));
                held.apply_many(&mut scratch, &mut self.details[slot as usize].aside, out)
            };
            if !known {
                self.ask_again(slot, Why::Refill);
            } else if held.candidates.len() > held.most as usize {
                crowded.push(slot);
            }
        }
        self.lower_guards(cuts, crowded);
    }

    /// Chains each query's hits. Gives the queries that have any, and for each hit the one before it.
    fn link(&mut self, hits: &[Hit<K>]) -> (Vec<u32>, Vec<u32>) {
        let (mut touched, mut earlier) = (Vec::with_capacity(hits.len()), vec![NONE; hits.len()]);
        for (index, hit) in hits.iter().enumerate() {
            hits.get(index + 2 * AHEAD).inspect(|ahead| prefetch_entry(&self.held, ahead.query));
            let held = &mut self.held[hit.query as usize];
            if held.state == State::Guarded && held.cut.as_ref().is_none_or(|cut| hit.point.rank(cut).is_le()) {
                earlier[index] = std::mem::replace(&mut held.last_hit, index as u32);
                if earlier[index] == NONE {
                    touched.push(hit.query);
                }
            }
        }
        (touched, earlier)
    }

    /// Follows the shards' cuts, and narrows the guards that hold far more than they need.
    fn lower_guards(&mut self, cuts: Vec<Cut<K>>, mut lowered: Vec<u32>) {
        for (query, last) in cuts.into_iter().filter_map(|cut| Some((cut.query, cut.last?))) {
            let held = &mut self.held[query as usize];
            if held.state == State::Guarded && held.cut.as_ref().is_none_or(|cut| last.rank(cut).is_lt()) {
                held.candidates.truncate(held.candidates.partition_point(|point| point.rank(&last).is_le()));
                lowered.push(query);
            }
        }
        lowered.sort_unstable();
        lowered.dedup();
        for slot in lowered {
            let (held, detail) = (&mut self.held[slot as usize], &self.details[slot as usize]);
            held.candidates.truncate(detail.want as usize);
            held.candidates.shrink_to(held.most as usize + 4);
            let cut = held.cut.insert(held.candidates.last().expect("a cut follows k points").clone()).distance;
            self.send_guard(slot, self.post.within(&detail.row, cut), cut);
        }
    }
}

impl<K: Key> Scratch<K> {
    #[inline]
    fn gather<'a>(&mut self, hits: impl Iterator<Item = &'a Hit<K>>) {
        self.arrived.clear();
        self.left.clear();
        hits.for_each(|hit| if hit.arrived { &mut self.arrived } else { &mut self.left }.push(hit.point.clone()));
        self.arrived.sort_unstable_by(Candidate::rank);
        self.left.sort_unstable_by(Candidate::rank);
    }
}

impl<Q: Key, K: Key> Held<Q, K> {
    /// Changes nothing and gives `false` if the answer would no longer be known.
    #[inline]
    fn apply_one<T: Clone>(&mut self, hit: &Hit<K>, out: &mut Outbox<T, Q, K>) -> bool {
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
        } else if candidates.len() > k || self.cut.is_none() {
            candidates.remove(place);
        } else {
            return false;
        }
        if place < k {
            let diff = if hit.arrived { 1 } else { -1 };
            out.change(&self.key, &hit.point, diff);
            if let Some(other) = candidates.get(k - usize::from(!hit.arrived)) {
                out.change(&self.key, other, -diff);
            }
        }
        true
    }

    /// As [`apply_one`](Self::apply_one).
    fn apply_many<T: Clone>(
        &mut self,
        scratch: &mut Scratch<K>,
        losses: &mut Vec<Candidate<K>>,
        out: &mut Outbox<T, Q, K>,
    ) -> bool {
        let (k, Scratch { arrived, left, merged }) = (self.k as usize, scratch);
        if self.k == EVERYTHING {
            out.difference(&self.key, left, arrived);
            self.candidates.append(arrived);
            losses.append(left);
            if 2 * losses.len() > self.candidates.len() {
                subtract(&mut self.candidates, losses);
            }
            return true;
        }
        if self.candidates.len() + arrived.len() - left.len() < k && self.cut.is_some() {
            return false;
        }
        let (mut arrivals, mut departures) = (arrived.drain(..).peekable(), left.iter().peekable());
        for point in &self.candidates {
            if departures.next_if(|gone| gone.rank(point).is_eq()).is_none() {
                while let Some(nearer) = arrivals.next_if(|new| new.rank(point).is_lt()) {
                    merged.push(nearer);
                }
                merged.push(point.clone());
            }
        }
        merged.extend(arrivals);
        out.difference(&self.key, &self.candidates[..k.min(self.candidates.len())], &merged[..k.min(merged.len())]);
        self.candidates.clear();
        if self.candidates.capacity() < merged.len() {
            self.candidates = Vec::with_capacity(merged.len() + 2 + merged.len() / 8);
        }
        self.candidates.append(merged);
        true
    }
}

/// Sorts `points`, and takes out one copy of each of `losses`, which it empties.
pub(super) fn subtract<K: Key>(points: &mut Vec<Candidate<K>>, losses: &mut Vec<Candidate<K>>) {
    points.sort_by(Candidate::rank);
    losses.sort_unstable_by(Candidate::rank);
    let mut losses = losses.drain(..).peekable();
    points.retain(|point| losses.next_if(|lost| lost.rank(point).is_eq()).is_none());
    points.shrink_to(2 * points.len());
}
