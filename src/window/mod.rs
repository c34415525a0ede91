//! Turns updates by key into additions and removals by slot, and expires records.

mod expiries;
mod keys;
mod order;
mod ranks;

pub(crate) use expiries::Lifetime;
pub(crate) use ranks::{Ranker, Ranks};

use crate::Key;
use crate::batch::{Archive, Delta, Removal, Saved, Updates};
use crate::slots::{NONE, Slots};
use expiries::Expiries;
use keys::{Claim, Keys};
use order::{DELETE, in_order};

/// Everything that reaches one worker's window at one time.
pub(crate) struct Arrivals<T, K, G> {
    pub updates: Updates<K, G>,
    /// Only an empty window is restored.
    pub restored: Vec<Saved<T, K, G>>,
    /// For a count window on several workers.
    pub ranks: Option<Ranks>,
}

impl<T, K, G> Default for Arrivals<T, K, G> {
    fn default() -> Self {
        Self { updates: Updates::default(), restored: Vec::new(), ranks: None }
    }
}

/// One worker's share of the live points or queries.
pub(crate) struct Register<T, K, G> {
    slots: Slots,
    /// Absent when keys never repeat.
    keys: Option<Keys<K>>,
    expiries: Expiries<T>,
    archive: Option<Archive<K, G>>,
}

impl<T: Clone + Ord, K: Key, G: Key> Register<T, K, G> {
    pub fn new(lifetime: Lifetime<T>, keyed: bool, snapshots: bool) -> Self {
        let keys = keyed.then(|| Keys::new(lifetime.ends()));
        Self {
            slots: Slots::default(),
            keys,
            expiries: Expiries::new(lifetime),
            archive: snapshots.then(Archive::default),
        }
    }

    /// The next time at which records may expire with no input.
    pub fn next_expiry(&self) -> Option<&T> {
        self.expiries.next()
    }

    /// Applies a complete time. Updates come before expiry, so a point that is deleted as it expires counts as deleted.
    /// Expiry goes by `clock`, which may have stopped earlier.
    pub fn apply(&mut self, time: &T, clock: &T, arrivals: Arrivals<T, K, G>) -> Delta<K, G> {
        let Arrivals { mut updates, mut restored, ranks } = arrivals;
        let (mut removed, mut order) = (Vec::new(), in_order(&updates));
        let upserts = order.len() - updates.deletes.len();
        let ordinals = self.expiries.number(upserts, ranks);
        if let Some(keys) = &mut self.keys {
            keys.start_round();
        }
        // Backwards, so that the first update met for a key is the one that decides.
        let mut rank = upserts;
        for &(batch, index) in order.iter().rev() {
            if batch == DELETE {
                self.delete(&updates.deletes[index as usize].1, Removal::Deleted, &mut removed);
                continue;
            }
            rank -= 1;
            let entry = &mut updates.upserts[batch as usize].entries[index as usize];
            if self.expiries.has_passed(ordinals.of(rank)) {
                self.delete(&entry.key, Removal::Expired, &mut removed);
            } else {
                entry.slot = self.claim(&entry.key, &mut removed);
            }
        }
        let mut returning = Vec::new();
        for Saved { batch, expiries } in &mut restored {
            for (entry, expiry) in batch.entries.iter_mut().zip(expiries.drain(..)) {
                (entry.slot, entry.fresh) = (self.claim(&entry.key, &mut removed), false);
                returning.extend((entry.slot != NONE).then_some((expiry, entry.slot)));
            }
        }
        order.retain(|&(batch, _)| batch != DELETE);
        let slots = order.iter().map(|&(batch, index)| updates.upserts[batch as usize].entries[index as usize].slot);
        let arrived = slots.enumerate().filter(|&(_, slot)| slot != NONE).map(|(rank, slot)| (ordinals.of(rank), slot));
        self.expiries.schedule(time, returning, arrived);

        let mut added = updates.upserts;
        added.extend(restored.into_iter().map(|saved| saved.batch));
        added.iter_mut().for_each(|batch| batch.retain(|entry| entry.slot != NONE));
        added.retain(|batch| !batch.entries.is_empty());
        self.finish(clock, Delta { removed, added })
    }

    fn finish(&mut self, time: &T, mut delta: Delta<K, G>) -> Delta<K, G> {
        if self.expiries.is_instant() {
            *self = Self::new(Lifetime::Instant, self.keys.is_some(), false);
            return delta;
        }
        self.expiries.expire(time, |slot| {
            delta.removed.push((slot, Removal::Expired));
            if let Some(keys) = &mut self.keys {
                keys.expire(slot);
            }
        });
        let gone = delta.removed.iter().filter(|(_, why)| *why != Removal::Replaced);
        // Reversed, so that the next arrivals take the slots in the order that they were freed.
        gone.rev().for_each(|&(slot, _)| self.slots.release(slot));
        self.expiries.compact(self.slots.in_use());
        if let Some(archive) = &mut self.archive {
            archive.apply(&delta);
        }
        delta
    }

    /// The slot for an upsert, or `NONE` if a later update to its key has decided.
    #[inline]
    fn claim(&mut self, key: &K, removed: &mut Vec<(u32, Removal)>) -> u32 {
        let Some(keys) = &mut self.keys else { return self.slots.take() };
        match keys.upsert(key, &mut self.slots) {
            Claim::Superseded => NONE,
            Claim::New(slot) => slot,
            Claim::Replaces(slot) => {
                removed.push((slot, Removal::Replaced));
                slot
            }
        }
    }

    fn delete(&mut self, key: &K, why: Removal, removed: &mut Vec<(u32, Removal)>) {
        if let Some(slot) = self.keys.as_mut().and_then(|keys| keys.delete(key)) {
            self.expiries.cancel(slot);
            removed.push((slot, why));
        }
    }

    /// The live records, in batches.
    pub fn snapshot(&self, mut emit: impl FnMut(Saved<T, K, G>)) {
        let mut saved = Saved::default();
        for (entry, row, limit) in self.archive.iter().flat_map(Archive::iter) {
            saved.batch.push(entry.clone(), row, limit);
            saved.expiries.push(self.expiries.of(entry.slot));
            if saved.batch.is_full() {
                emit(std::mem::take(&mut saved));
            }
        }
        emit(saved);
    }
}
