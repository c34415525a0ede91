//! A window's output by key, for the stages that keep something for each point or query.

use std::sync::Arc;

use timely::dataflow::StreamVec;

use super::Time;
use super::plumbing::Stateless;
use super::window::Deltas;
use crate::batch::{Batch, Removal, Removed, Step, TimedDelta};
use crate::slots::put;
use crate::{Cause, Key, Limit};

/// What became of one key at one time.
pub(super) struct Revision<'a, K, G> {
    pub key: &'a K,
    /// A record that is restored has no cause.
    pub cause: Option<Cause>,
    /// `None` if the key is gone.
    pub record: Option<Record<'a, K, G>>,
}

pub(super) struct Record<'a, K, G>(&'a Batch<K, G>, usize);

impl<'a, K, G> Record<'a, K, G> {
    pub fn group(&self) -> &'a G {
        &self.0.entries[self.1].group
    }

    pub fn row(&self) -> &'a [u64] {
        self.0.rows.get(self.1)
    }

    /// A long row is shared with the window's copy, if that has one.
    pub fn kept_row(&self) -> Arc<[u64]> {
        self.0.rows.shared(self.1)
    }

    /// A point has no limit.
    pub fn limit(&self) -> Option<Limit> {
        self.0.limits.get(self.1).copied()
    }
}

/// The rows that `read` makes of each revision, with their times as a column. It sees the revisions in order of time.
pub(super) fn revisions<'s, T: Time, K: Key, G: Key, R: 'static, Rs: IntoIterator<Item = R>>(
    deltas: Deltas<'s, T, K, G>,
    mut read: impl FnMut(Revision<'_, K, G>) -> Rs + 'static,
) -> StreamVec<'s, T, (R, T)> {
    let mut keys = Vec::<K>::new();
    deltas.map_messages("Revisions", move |_, deltas| {
        let mut rows = Vec::new();
        for TimedDelta { times, delta } in deltas {
            let mut note = |key: &K, cause, record: Option<Record<'_, K, G>>, step: Step| {
                let made = read(Revision { key, cause, record }).into_iter();
                rows.extend(made.map(|row| (row, times[usize::from(step)].clone())));
            };
            let mut removed = delta.removed.iter().filter(|it| it.why != Removal::Replaced).peekable();
            let added = delta.added.iter().flat_map(|batch| (0..batch.entries.len()).map(move |at| (batch, at)));
            for next in added.map(Some).chain([None]) {
                let until = next.map_or(Step::MAX, |(batch, index)| batch.entries[index].step);
                while let Some(&Removed { slot, step, why }) = removed.next_if(|it| it.step <= until) {
                    let cause = if why == Removal::Deleted { Cause::Deleted } else { Cause::Expired };
                    note(&keys[slot as usize], Some(cause), None, step);
                }
                if let Some((batch, index)) = next {
                    let entry = &batch.entries[index];
                    let cause = entry.fresh.then_some(if entry.continues { Cause::Moved } else { Cause::New });
                    note(&entry.key, cause, Some(Record(batch, index)), entry.step);
                    put(&mut keys, entry.slot, entry.key.clone());
                }
            }
        }
        rows
    })
}
