//! What an owner has to tell the user.

use serde::{Deserialize, Serialize};

use crate::batch::{Candidate, Step};
use crate::routing::{Span, worker_of};
use crate::{Answer, Key, Neighbor};

const CHUNK: usize = 1024;
const SHORT: usize = 16;

pub(crate) type Change<T, Q, K> = (Neighbor<Q, K>, T, isize);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Outcome<T, Q, K> {
    Changes(Vec<Change<T, Q, K>>),
    /// Halves of changes, for the worker that puts them together. Each is the whole old answer of a query whose key
    /// goes on in another slot, or the whole new one.
    Halves(usize, Vec<Change<T, Q, K>>),
    Answers(Vec<(Answer<Q, K>, T)>),
}

/// Collects outcomes within one span.
pub(crate) struct Outbox<'a, T, Q, K> {
    pub span: &'a Span<T>,
    time: T,
    full: Vec<Outcome<T, Q, K>>,
    changes: Vec<Change<T, Q, K>>,
    /// By worker. There is only one list if queries never change their worker.
    halves: Vec<Vec<Change<T, Q, K>>>,
    answers: Vec<(Answer<Q, K>, T)>,
}

#[inline(always)]
fn record<T: Clone, Q: Key, K: Key>(query: &Q, point: &Candidate<K>, time: &T, diff: isize) -> Change<T, Q, K> {
    (Neighbor { query: query.clone(), point: point.key.clone(), distance: point.distance }, time.clone(), diff)
}

/// True of most short answers before and after their query moves. Comparing all pairs at once is faster than merging.
#[inline(always)]
fn share_no_distance<K>(old: &[Candidate<K>], new: &[Candidate<K>]) -> bool {
    if old.len().max(new.len()) > SHORT || old.first().map(|was| was.distance) == new.first().map(|is| is.distance) {
        return false;
    }
    // Equal distances have equal digests, whatever the sign of a zero.
    let digest =
        |point: &Candidate<K>| ((point.distance.to_bits() << 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16;
    let (mut digests, mut shared) = ([1; SHORT], [0u16; SHORT]);
    digests.iter_mut().zip(old).for_each(|(own, was)| *own = digest(was));
    for is in new.iter().map(digest) {
        let digests = std::hint::black_box(&digests);
        (0..SHORT).for_each(|lane| shared[lane] |= u16::from(digests[lane] == is));
    }
    shared == [0; SHORT]
}

impl<'a, T: Clone, Q: Key, K: Key> Outbox<'a, T, Q, K> {
    /// `workers` is how many the halves of one change may come from.
    pub fn new(span: &'a Span<T>, workers: usize) -> Self {
        let (time, halves) = (span.times[0].clone(), vec![Vec::new(); workers]);
        Self { span, time, full: Vec::new(), changes: Vec::new(), halves, answers: Vec::new() }
    }

    /// What follows happens at this step.
    #[inline(always)]
    pub(super) fn at(&mut self, step: Step) {
        self.time.clone_from(&self.span.times[usize::from(step)]);
    }

    #[inline(always)]
    pub(super) fn change(&mut self, query: &Q, point: &Candidate<K>, diff: isize) {
        if self.changes.len() == CHUNK {
            self.start_chunk();
        }
        self.changes.push(record(query, point, &self.time, diff));
    }

    #[inline(always)]
    pub(super) fn change_all(&mut self, query: &Q, points: &[Candidate<K>], diff: isize) {
        if self.changes.len() + points.len() > CHUNK {
            self.start_chunk();
        }
        // Copies that the list cannot overlap stay in registers.
        let (query, time) = (query.clone(), self.time.clone());
        self.changes.extend(points.iter().map(move |point| record(&query, point, &time, diff)));
    }

    #[cold]
    fn start_chunk(&mut self) {
        self.full.push(Outcome::Changes(std::mem::replace(&mut self.changes, Vec::with_capacity(CHUNK))));
    }

    pub(super) fn half(&mut self, query: &Q, answer: &[Candidate<K>], diff: isize) {
        let worker = worker_of(query, self.halves.len());
        self.halves[worker].extend(answer.iter().map(|point| record(query, point, &self.time, diff)));
    }

    pub(super) fn answer(&mut self, query: &Q, answer: &[Candidate<K>]) {
        let neighbors = answer.iter().map(|point| (point.key.clone(), point.distance)).collect();
        self.answers.push((Answer { query: query.clone(), neighbors }, self.time.clone()));
    }

    /// Reports the difference between two answers, and gives the number of points that joined. They must be sorted.
    #[inline]
    pub(super) fn difference(&mut self, query: &Q, old: &[Candidate<K>], new: &[Candidate<K>]) -> usize {
        if share_no_distance(old, new) {
            self.change_all(query, old, -1);
            self.change_all(query, new, 1);
            return new.len();
        }
        let (mut i, mut j, mut kept) = (0, 0, 0);
        while let (Some(was), Some(is)) = (old.get(i), new.get(j)) {
            let left = match was.distance == is.distance {
                true if was.key == is.key => {
                    (i, j, kept) = (i + 1, j + 1, kept + 1);
                    continue;
                }
                true => was.key < is.key,
                false => was.distance < is.distance,
            };
            // When a query moves, either side is as likely to come next.
            self.change(query, std::hint::select_unpredictable(left, was, is), 1 - 2 * isize::from(left));
            (i, j) = (i + usize::from(left), j + usize::from(!left));
        }
        old[i..].iter().for_each(|was| self.change(query, was, -1));
        new[j..].iter().for_each(|is| self.change(query, is, 1));
        new.len() - kept
    }

    pub fn finish(mut self) -> Vec<Outcome<T, Q, K>> {
        self.full.extend((!self.changes.is_empty()).then_some(Outcome::Changes(self.changes)));
        let halves = self.halves.into_iter().enumerate().filter(|(_, halves)| !halves.is_empty());
        self.full.extend(halves.map(|(worker, halves)| Outcome::Halves(worker, halves)));
        self.full.extend((!self.answers.is_empty()).then_some(Outcome::Answers(self.answers)));
        self.full
    }
}
