//! The additions and removals that come out of a window.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Batch, Entry, Step, push_chunked};
use crate::Limit;

/// Why a slot's record goes. Only events and a query's owner tell these apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Removal {
    /// The key's new record is added in the same slot, at the same step.
    Replaced,
    Deleted,
    Expired,
    /// Another worker adds it at the same step.
    Migrated,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Removed {
    pub slot: u32,
    pub step: Step,
    pub why: Removal,
}

/// The net change to the live records at each of some steps. Both lists are in order of step. Within a step removals
/// apply first, so an addition may reuse their slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delta<K, G> {
    pub removed: Vec<Removed>,
    pub added: Vec<Batch<K, G>>,
}

/// One item of a [`Delta`].
pub(crate) enum Edit<'a, K, G> {
    Remove(Removed),
    Add(Entry<K, G>, &'a [u64], Option<Limit>),
}

impl<K, G> Default for Delta<K, G> {
    fn default() -> Self {
        Self { removed: Vec::new(), added: Vec::new() }
    }
}

impl<K, G> Delta<K, G> {
    pub fn additions(&self) -> usize {
        self.added.iter().map(|batch| batch.entries.len()).sum()
    }

    /// Takes the delta apart, in the order in which it applies.
    #[inline]
    pub fn for_each(self, mut apply: impl FnMut(Edit<'_, K, G>)) {
        let mut removed = self.removed.into_iter().peekable();
        for batch in self.added {
            batch.for_each(|entry, row, limit| {
                while let Some(next) = removed.next_if(|next| next.step <= entry.step) {
                    apply(Edit::Remove(next));
                }
                apply(Edit::Add(entry, row, limit));
            });
        }
        removed.for_each(|next| apply(Edit::Remove(next)));
    }
}

/// A delta with the times that its steps stand for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TimedDelta<T, K, G> {
    pub times: Vec<T>,
    pub delta: Delta<K, G>,
}

/// A [`TimedDelta`] of which a first part has been taken.
struct Remainder<T, K, G> {
    times: Vec<T>,
    removed: VecDeque<Removed>,
    added: VecDeque<Batch<K, G>>,
    steps_taken: usize,
    /// Of the first batch.
    entries_taken: usize,
}

/// One window's output, cut anew at other times than those at which the window cut it.
pub(crate) struct DeltaQueue<T, K, G> {
    waiting: VecDeque<Remainder<T, K, G>>,
}

impl<T, K, G> Default for DeltaQueue<T, K, G> {
    fn default() -> Self {
        Self { waiting: VecDeque::new() }
    }
}

impl<T: Ord, K: Clone, G: Clone> DeltaQueue<T, K, G> {
    /// Deltas come in order of time.
    pub fn push(&mut self, TimedDelta { times, delta }: TimedDelta<T, K, G>) {
        let (removed, added) = (delta.removed.into(), delta.added.into());
        self.waiting.push_back(Remainder { times, removed, added, steps_taken: 0, entries_taken: 0 });
    }

    /// Takes all that happens up to the last of `times`, which lists every time at which something does. The steps of
    /// the result are places in that list.
    pub fn take(&mut self, times: &[T]) -> Delta<K, G> {
        let (mut delta, mut place) = (Delta::default(), 0);
        while let Some(first) = self.waiting.front_mut() {
            let due = first.times[first.steps_taken..].iter().map_while(|time| {
                place += times[place..].iter().position(|listed| listed == time)?;
                Some(place as Step)
            });
            let steps: Vec<_> = due.collect();
            first.take(&steps, &mut delta);
            if first.steps_taken < first.times.len() {
                break;
            }
            self.waiting.pop_front();
        }
        delta
    }
}

impl<T, K: Clone, G: Clone> Remainder<T, K, G> {
    /// Moves the next steps to `delta`, under these new numbers.
    fn take(&mut self, steps: &[Step], delta: &mut Delta<K, G>) {
        let first = self.steps_taken;
        let renumbered = |step: Step| steps.get(step as usize - first).copied();
        self.steps_taken += steps.len();
        let due = self.removed.partition_point(|removed| renumbered(removed.step).is_some());
        let removed = self.removed.drain(..due);
        delta.removed.extend(removed.map(|removed| Removed { step: steps[removed.step as usize - first], ..removed }));
        while let Some(batch) = self.added.front_mut() {
            let rest = &mut batch.entries[self.entries_taken..];
            let due = rest.partition_point(|entry| renumbered(entry.step).is_some());
            if first > 0 || steps != [0] {
                rest[..due].iter_mut().for_each(|entry| entry.step = steps[entry.step as usize - first]);
            }
            if due == batch.entries.len() {
                delta.added.extend(self.added.pop_front());
                continue;
            }
            for index in self.entries_taken..self.entries_taken + due {
                push_chunked(&mut delta.added).push_from(batch, index);
            }
            self.entries_taken += due;
            if self.entries_taken < batch.entries.len() {
                break;
            }
            self.entries_taken = 0;
            self.added.pop_front();
        }
    }
}
