//! Points or queries in parallel columns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rows::room_like;
use super::{Rows, Step};
use crate::Limit;
use crate::records::Expiry;
use crate::slots::NONE;

/// An update's place among those of its time. Updates with equal turns go by key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub sequence: u64,
    /// Rises with the worker that was fed the update, and then with the order in which it was. 0 if it came in no order.
    pub arrival: u64,
}

impl Turn {
    pub fn unordered(sequence: u64) -> Self {
        Self { sequence, arrival: 0 }
    }
}

/// Everything about a point or query but its position and limit. The window sets all but the first three fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry<K, G> {
    pub key: K,
    pub group: G,
    pub turn: Turn,
    /// The sender's name for it, which a later removal repeats.
    pub slot: u32,
    /// When it is added.
    pub step: Step,
    /// It arrived at that step, rather than being restored or sent again.
    pub fresh: bool,
    /// Its key had another record until that step, here or on another worker.
    pub continues: bool,
}

impl<K, G> Entry<K, G> {
    pub fn new(key: K, group: G, turn: Turn) -> Self {
        Self { key, group, turn, slot: NONE, step: 0, fresh: true, continues: false }
    }
}

/// Points, or queries if it has limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch<K, G> {
    pub entries: Vec<Entry<K, G>>,
    pub rows: Rows,
    pub limits: Vec<Limit>,
}

impl<K, G> Default for Batch<K, G> {
    fn default() -> Self {
        Self { entries: Vec::new(), rows: Rows::default(), limits: Vec::new() }
    }
}

impl<K, G> Batch<K, G> {
    pub(super) fn empty_like(&self) -> Self {
        Self { entries: room_like(&self.entries), rows: self.rows.empty_like(), limits: room_like(&self.limits) }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= 1 << 14 || self.rows.is_full()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<K, G>, row: &[u64], limit: Option<Limit>) {
        self.entries.push(entry);
        self.rows.push(row);
        self.limits.extend(limit);
    }

    /// As [`push`](Self::push), without copying the row.
    pub fn push_shared(&mut self, entry: Entry<K, G>, row: &Arc<[u64]>, limit: Option<Limit>) {
        self.entries.push(entry);
        self.rows.push_shared(row);
        self.limits.extend(limit);
    }

    /// Takes the batch apart, one record at a time.
    #[inline]
    pub fn for_each(self, mut take: impl FnMut(Entry<K, G>, &[u64], Option<Limit>)) {
        for (index, entry) in self.entries.into_iter().enumerate() {
            take(entry, self.rows.get(index), self.limits.get(index).copied());
        }
    }

    /// Drops the records that the window gave no slot.
    pub fn retain_slotted(&mut self) {
        if self.entries.iter().any(|entry| entry.slot == NONE) {
            std::mem::take(self).for_each(|entry, row, limit| {
                if entry.slot != NONE {
                    self.push(entry, row, limit);
                }
            });
        }
    }
}

impl<K: Clone, G: Clone> Batch<K, G> {
    /// Appends a copy of one of `other`'s records.
    #[inline]
    pub fn push_from(&mut self, other: &Self, index: usize) {
        self.entries.push(other.entries[index].clone());
        self.rows.push_from(&other.rows, index);
        self.limits.extend(other.limits.get(index));
    }
}

/// The last of `batches`, after starting a new one if that is full.
#[inline]
pub(crate) fn push_chunked<K, G>(batches: &mut Vec<Batch<K, G>>) -> &mut Batch<K, G> {
    if batches.last().is_none_or(Batch::is_full) {
        batches.push(Batch::default());
    }
    batches.last_mut().expect("one was just pushed")
}

/// Live records on their way into a snapshot or out of one, each with its expiry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved<T, K, G> {
    pub batch: Batch<K, G>,
    pub expiries: Vec<Expiry<T>>,
    /// How many records the window that gave these holds in all.
    pub live: usize,
    /// The records are saved by the process that has them.
    pub stays: bool,
}

impl<T, K, G> Default for Saved<T, K, G> {
    fn default() -> Self {
        Self { batch: Batch::default(), expiries: Vec::new(), live: 0, stays: false }
    }
}
