//! What an owner has to tell the user.

use serde::{Deserialize, Serialize};

use crate::batch::Candidate;
use crate::{Answer, Key, Neighbor};

const CHUNK: usize = 1024;
const SHORT: usize = 16;

pub(crate) type Change<T, Q, K> = (Neighbor<Q, K>, T, isize);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Outcome<T, Q, K> {
    Changes(Vec<Change<T, Q, K>>),
    /// Half of the change to a query that moved to another owner: its whole old answer or its whole new one.
    Migrating(Vec<Change<T, Q, K>>),
    Answers(Vec<Answer<Q, K>>),
}

/// Collects the outcomes of one time.
pub(crate) struct Outbox<T, Q, K> {
    time: T,
    full: Vec<Outcome<T, Q, K>>,
    changes: Vec<Change<T, Q, K>>,
    migrating: Vec<Change<T, Q, K>>,
    answers: Vec<Answer<Q, K>>,
}

#[inline(always)]
fn record<T: Clone, Q: Key, K: Key>(query: &Q, point: &Candidate<K>, time: &T, diff: isize) -> Change<T, Q, K> {
    (Neighbor { query: query.clone(), point: point.key.clone(), distance: point.distance }, time.clone(), diff)
}

/// True of most short answers before and after their query moves. Comparing all pairs at once is faster than merging.
#[inline(always)]
fn share_no_distance<K>(old: &[Candidate<K>], new: &[Candidate<K>]) -> bool {
    let mut rounded = [f32::NAN; SHORT];
    if old.len().max(new.len()) > SHORT || old.first().map(|was| was.distance) == new.first().map(|is| is.distance) {
        return false;
    }
    rounded.iter_mut().zip(old).for_each(|(rounded, was)| *rounded = was.distance as f32);
    let mut shared = [0u32; SHORT];
    for is in new {
        shared.iter_mut().zip(rounded).for_each(|(shared, was)| *shared |= u32::from(was == is.distance as f32));
    }
    shared == [0; SHORT]
}

impl<T: Clone, Q: Key, K: Key> Outbox<T, Q, K> {
    pub fn new(time: T) -> Self {
        Self { time, full: Vec::new(), changes: Vec::new(), migrating: Vec::new(), answers: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn change(&mut self, query: &Q, point: &Candidate<K>, diff: isize) {
        if self.changes.len() == CHUNK {
            self.start_chunk();
        }
        self.changes.push(record(query, point, &self.time, diff));
    }

    #[inline(always)]
    fn change_all(&mut self, query: &Q, points: &[Candidate<K>], diff: isize) {
        if self.changes.len() + points.len() > CHUNK {
            self.start_chunk();
        }
        self.changes.extend(points.iter().map(|point| record(query, point, &self.time, diff)));
    }

    #[cold]
    fn start_chunk(&mut self) {
        self.full.push(Outcome::Changes(std::mem::replace(&mut self.changes, Vec::with_capacity(CHUNK))));
    }

    pub(super) fn migrate(&mut self, query: &Q, answer: &[Candidate<K>], diff: isize) {
        for point in answer {
            self.migrating.push(record(query, point, &self.time, diff));
        }
    }

    pub(super) fn answer(&mut self, query: &Q, answer: &[Candidate<K>]) {
        let neighbors = answer.iter().map(|point| (point.key.clone(), point.distance)).collect();
        self.answers.push(Answer { query: query.clone(), neighbors });
    }

    /// Reports the difference between two sorted answers, and gives the number of points that joined.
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
        self.full.extend((!self.migrating.is_empty()).then_some(Outcome::Migrating(self.migrating)));
        self.full.extend((!self.answers.is_empty()).then_some(Outcome::Answers(self.answers)));
        self.full
    }
}
