//! Splits a window's deltas among the workers, and remembers where each record went.

use crate::batch::{Archive, Delta, Entry, Removal, push_chunked};
use crate::slots::{NONE, Slots, put};
use crate::{Key, Limit};

/// A worker, and a slot that is dense among this router's records there.
type Address = (u32, u32);
const NOWHERE: Address = (NONE, NONE);

pub(crate) struct Router<K, G> {
    /// By the window's slot.
    addresses: Vec<Address>,
    slots: Vec<Slots>,
    /// A record may have to move without an update of its own. One-shot queries never do, and have none.
    archive: Option<Archive<K, G>>,

    one_shot: bool,
    outbox: Vec<Delta<K, G>>,
}

impl<K: Key, G: Key> Router<K, G> {
    pub fn new(workers: usize, one_shot: bool) -> Self {
        Self {
            addresses: Vec::new(),
            slots: (0..workers).map(|_| Slots::default()).collect(),
            archive: (!one_shot).then(Archive::default),
            one_shot,
            outbox: vec![Delta::default(); workers],
        }
    }

    pub fn route(&mut self, delta: Delta<K, G>, worker_at: impl Fn(&[u64]) -> usize) {
        if let Some(archive) = &mut self.archive {
            archive.apply(&delta);
        }
        for (slot, why) in delta.removed {
            if why != Removal::Replaced {
                self.remove(slot, why);
            }
        }
        for batch in delta.added {
            batch.for_each(|entry, row, limit| self.add(worker_at(row), entry, row, limit));
        }
    }

    /// Moves the records that now belong elsewhere.
    pub fn reroute(&mut self, worker_at: impl Fn(&[u64]) -> usize) {
        let archive = self.archive.take();
        for (entry, row, limit) in archive.iter().flat_map(Archive::iter) {
            let worker = worker_at(row);
            if worker != self.addresses[entry.slot as usize].0 as usize {
                self.add(worker, entry.clone(), row, limit);
            }
        }
        self.archive = archive;
    }

    /// What was routed since the last call, by worker.
    pub fn deltas(&mut self) -> impl Iterator<Item = (usize, Delta<K, G>)> {
        self.outbox.iter_mut().map(std::mem::take).enumerate()
    }

    #[inline]
    fn remove(&mut self, slot: u32, why: Removal) {
        let (worker, theirs) = std::mem::replace(&mut self.addresses[slot as usize], NOWHERE);
        self.outbox[worker as usize].removed.push((theirs, why));
        self.slots[worker as usize].release(theirs);
    }

    #[inline]
    fn add(&mut self, worker: usize, mut entry: Entry<K, G>, row: &[u64], limit: Option<Limit>) {
        if !self.one_shot {
            if self.addresses.len() <= entry.slot as usize {
                self.addresses.resize(entry.slot as usize + 1, NOWHERE);
            }
            let (was_at, mut theirs) = self.addresses[entry.slot as usize];
            if was_at as usize == worker {
                self.outbox[worker].removed.push((theirs, Removal::Replaced));
            } else {
                entry.migrated = was_at != NONE;
                if entry.migrated {
                    self.remove(entry.slot, Removal::Migrated);
                }
                theirs = self.slots[worker].take();
            }
            put(&mut self.addresses, std::mem::replace(&mut entry.slot, theirs), (worker as u32, theirs));
        }
        push_chunked(&mut self.outbox[worker].added).push(entry, row, limit);
    }
}
