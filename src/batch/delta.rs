//! Updates on their way into a window, and the additions and removals that come out.

use serde::{Deserialize, Serialize};

use super::Rows;
use crate::Limit;
use crate::records::Expiry;
use crate::slots::NONE;

/// Everything about a point or query but its position and limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry<K, G> {
    pub key: K,
    pub group: G,
    pub sequence: u64,
    /// The sender's name for it, which a later removal repeats. The window sets it.
    pub slot: u32,
    /// It arrived at this time, rather than being restored or sent again.
    pub fresh: bool,
    /// Another worker had it until this time.
    pub migrated: bool,
}

impl<K, G> Entry<K, G> {
    pub fn new(key: K, group: G, sequence: u64) -> Self {
        Self { key, group, sequence, slot: NONE, fresh: true, migrated: false }
    }
}

/// Points, or queries if it has limits, in parallel columns.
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
    pub fn is_full(&self) -> bool {
        self.entries.len() >= 1 << 14 || self.rows.is_full()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<K, G>, row: &[u64], limit: Option<Limit>) {
        self.entries.push(entry);
        self.rows.push(row);
        self.limits.extend(limit);
    }

    /// Takes the batch apart, one record at a time.
    #[inline]
    pub fn for_each(self, mut take: impl FnMut(Entry<K, G>, &[u64], Option<Limit>)) {
        for (index, entry) in self.entries.into_iter().enumerate() {
            take(entry, self.rows.get(index), self.limits.get(index).copied());
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Entry<K, G>) -> bool) {
        if !self.entries.iter().all(&keep) {
            std::mem::take(self).for_each(|entry, row, limit| {
                if keep(&entry) {
                    self.push(entry, row, limit);
                }
            });
        }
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

/// Checked updates, in no order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Updates<K, G> {
    pub upserts: Vec<Batch<K, G>>,
    /// Sequence and key.
    pub deletes: Vec<(u64, K)>,
}

impl<K, G> Default for Updates<K, G> {
    fn default() -> Self {
        Self { upserts: Vec::new(), deletes: Vec::new() }
    }
}

impl<K, G> Updates<K, G> {
    pub fn is_empty(&self) -> bool {
        self.upserts.is_empty() && self.deletes.is_empty()
    }

    /// The sequence and key of each upsert.
    pub fn tickets(&self) -> impl Iterator<Item = (u64, &K)> {
        self.upserts.iter().flat_map(|batch| &batch.entries).map(|entry| (entry.sequence, &entry.key))
    }

    pub fn extend(&mut self, other: Self) {
        self.upserts.extend(other.upserts);
        self.deletes.extend(other.deletes);
    }
}

/// Live records on their way into a snapshot or out of one, each with its expiry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved<T, K, G> {
    pub batch: Batch<K, G>,
    pub expiries: Vec<Expiry<T>>,
}

impl<T, K, G> Default for Saved<T, K, G> {
    fn default() -> Self {
        Self { batch: Batch::default(), expiries: Vec::new() }
    }
}

/// Why a slot's record goes. Only events and a query's owner tell these apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Removal {
    /// The same delta adds the key's new record in the same slot.
    Replaced,
    Deleted,
    Expired,
    /// Another worker adds it at this time.
    Migrated,
}

/// The net change to the live records at one time. Removals apply first, so an addition may reuse their slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delta<K, G> {
    pub removed: Vec<(u32, Removal)>,
    pub added: Vec<Batch<K, G>>,
}

impl<K, G> Default for Delta<K, G> {
    fn default() -> Self {
        Self { removed: Vec::new(), added: Vec::new() }
    }
}

impl<K, G> Delta<K, G> {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub fn additions(&self) -> usize {
        self.added.iter().map(|batch| batch.entries.len()).sum()
    }
}
