//! Which slot each live key has.

use foldhash::{HashMap, HashSet};

use crate::Key;
use crate::slots::{Slots, put};

pub(super) enum Claim {
    New(u32),
    Replaces(u32),
    Superseded,
}

/// Within a round, only the first update to a key counts.
pub(super) struct Keys<K> {
    /// The slot, and the round of the latest upsert.
    live: HashMap<K, (u32, u32)>,
    deleted_this_round: HashSet<K>,
    round: u32,
    /// Present if records expire.
    by_slot: Option<Vec<K>>,
}

impl<K: Key> Keys<K> {
    pub fn new(expiring: bool) -> Self {
        let (live, deleted_this_round) = Default::default();
        Self { live, deleted_this_round, round: 0, by_slot: expiring.then(Vec::new) }
    }

    pub fn slot(&self, key: &K) -> Option<u32> {
        self.live.get(key).map(|&(slot, _)| slot)
    }

    pub fn forget_all(&mut self) {
        self.live.clear();
    }

    #[inline]
    pub fn start_round(&mut self) {
        if !self.deleted_this_round.is_empty() {
            self.deleted_this_round = HashSet::default();
        }
        // A hash table doubles when it runs out of places that were never used, however few keys are live.
        let needed = self.live.len() + self.live.len() / 8 + 64;
        if self.live.capacity() > 2 * needed {
            self.live.shrink_to(needed);
        }
        self.round = self.round.checked_add(1).unwrap_or_else(|| {
            self.live.values_mut().for_each(|(_, round)| *round = 0);
            1
        });
    }

    /// Brings these keys' entries into the cache. Lookups overlap only in a loop that does nothing else.
    #[inline]
    pub fn fetch<'a>(&self, keys: impl Iterator<Item = &'a K>) {
        std::hint::black_box(keys.filter(|&key| self.live.contains_key(key)).count());
    }

    #[inline]
    pub fn upsert(&mut self, key: &K, slots: &mut Slots) -> Claim {
        match self.live.get_mut(key) {
            Some((_, round)) if *round == self.round => Claim::Superseded,
            Some((slot, round)) => {
                *round = self.round;
                Claim::Replaces(*slot)
            }
            None if self.deleted_this_round.contains(key) => Claim::Superseded,
            None => {
                let slot = slots.take();
                self.live.insert(key.clone(), (slot, self.round));
                if let Some(by_slot) = &mut self.by_slot {
                    put(by_slot, slot, key.clone());
                }
                Claim::New(slot)
            }
        }
    }

    /// Gives the slot that this frees, if any.
    pub fn delete(&mut self, key: &K) -> Option<u32> {
        if self.live.get(key).is_some_and(|&(_, round)| round == self.round) {
            return None;
        }
        self.deleted_this_round.insert(key.clone());
        self.live.remove(key).map(|(slot, _)| slot)
    }

    #[inline]
    pub fn expire(&mut self, slot: u32) {
        self.live.remove(&self.by_slot.as_ref().expect("only expiring records expire")[slot as usize]);
    }
}
