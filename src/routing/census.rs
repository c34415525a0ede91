//! Counts what a window does at each time, for the worker that chooses the spans.

use serde::{Deserialize, Serialize};

use super::cells::Projected;
use super::survey::Sample;
use crate::batch::TimedDelta;
use crate::slots::NONE;

/// A record is *fleeting* if it is removed before about this many others have been added on its worker.
const RECENT: usize = 256;

/// What a window holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Subject {
    Points,
    StandingQueries,
    /// Queries that are asked once, and never removed.
    Searches,
}

/// The changes to one window at one time.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Changes {
    pub added: u32,
    pub removed: u32,
    /// Among the removed.
    pub fleeting: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Census<T> {
    pub(super) subject: Subject,
    pub(super) changes: Vec<(T, Changes)>,
    pub(super) sample: Sample,
}

impl<T> Census<T> {
    pub fn last_time(&self) -> Option<&T> {
        self.changes.last().map(|(time, _)| time)
    }
}

pub(crate) struct CensusTaker {
    subject: Subject,
    /// The slots of the latest additions, each in the place that its low bits give.
    recent: Box<[u32; RECENT]>,
}

impl CensusTaker {
    pub fn new(subject: Subject) -> Self {
        Self { subject, recent: Box::new([NONE; RECENT]) }
    }

    /// `places` says where some of the records lie, if they are routed by cell.
    pub fn take<T: Clone, K, G>(&mut self, timed: &TimedDelta<T, K, G>, places: Vec<Projected>) -> Census<T> {
        let TimedDelta { times, delta } = timed;
        let mut counts = vec![Changes::default(); times.len()];
        let mut added = delta.added.iter().flat_map(|batch| &batch.entries).peekable();
        let mut removed = delta.removed.iter().peekable();
        for (step, count) in counts.iter_mut().enumerate() {
            while let Some(gone) = removed.next_if(|gone| usize::from(gone.step) == step) {
                count.removed += 1;
                count.fleeting += u32::from(self.recent[gone.slot as usize % RECENT] == gone.slot);
            }
            while let Some(entry) = added.next_if(|entry| usize::from(entry.step) == step) {
                count.added += 1;
                self.recent[entry.slot as usize % RECENT] = entry.slot;
            }
        }
        let sample = Sample { of_queries: self.subject != Subject::Points, places };
        Census { subject: self.subject, changes: times.iter().cloned().zip(counts).collect(), sample }
    }
}
