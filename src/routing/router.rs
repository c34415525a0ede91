//! Splits a window's deltas among the workers, and remembers where each record went.

use crate::batch::{Archive, Delta, Edit, Entry, Removal, Removed, push_chunked};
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

    /// If the cells were `redrawn`, the records that now belong elsewhere move at the first step.
    pub fn route(&mut self, delta: Delta<K, G>, mut redrawn: bool, worker_at: impl Fn(&[u64]) -> usize) {
        delta.for_each(|edit| {
            let (Edit::Remove(Removed { step, .. }) | Edit::Add(Entry { step, .. }, ..)) = edit;
            if step > 0 && std::mem::take(&mut redrawn) {
                self.reroute(&worker_at);
            }
            match edit {
                Edit::Remove(removed) => {
                    self.archive.iter_mut().for_each(|archive| archive.remove(removed.slot));
                    if removed.why != Removal::Replaced {
                        self.remove(removed);
                    }
                }
                Edit::Add(entry, row, limit) => {
                    self.archive.iter_mut().for_each(|archive| archive.insert(&entry, row, limit, || row.into()));
                    self.add(worker_at(row), entry, row, limit);
                }
            }
        });
        if redrawn {
            self.reroute(&worker_at);
        }
    }

    #[cold]
    fn reroute(&mut self, worker_at: &dyn Fn(&[u64]) -> usize) {
        let archive = self.archive.take();
        for (entry, row, limit) in archive.iter().flat_map(|archive| archive.iter_from(0)) {
            let worker = worker_at(row);
            if worker != self.addresses[entry.slot as usize].0 as usize {
                self.add(worker, entry, row, limit);
            }
        }
        self.archive = archive;
    }

    /// What was routed since the last call, by worker.
    pub fn deltas(&mut self) -> impl Iterator<Item = (usize, Delta<K, G>)> {
        self.outbox.iter_mut().map(std::mem::take).enumerate()
    }

    #[inline]
    fn remove(&mut self, removed: Removed) {
        let (worker, theirs) = std::mem::replace(&mut self.addresses[removed.slot as usize], NOWHERE);
        self.outbox[worker as usize].removed.push(Removed { slot: theirs, ..removed });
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
                self.outbox[worker].removed.push(Removed { slot: theirs, step: entry.step, why: Removal::Replaced });
            } else {
                entry.continues = was_at != NONE;
                if entry.continues {
                    self.remove(Removed { slot: entry.slot, step: entry.step, why: Removal::Migrated });
                }
                theirs = self.slots[worker].take();
            }
            put(&mut self.addresses, std::mem::replace(&mut entry.slot, theirs), (worker as u32, theirs));
        }
        push_chunked(&mut self.outbox[worker].added).push(entry, row, limit);
    }
}
