//! Gives out a window's live records: all of them for a snapshot, or a few by their keys.

use super::Register;
use crate::Key;
use crate::batch::{Rows, Saved};

impl<T: Clone + Ord + 'static, K: Key, G: Key> Register<T, K, G> {
    /// The next batch, with its time.
    pub fn save(&mut self) -> Option<(T, Saved<T, K, G>)> {
        let mut copying = self.copying.take()?;
        let mut saved = Saved { live: self.slots.in_use(), stays: copying.stays, ..Saved::default() };
        if copying.finds.is_empty() {
            copying.next_slot = copying.next_slot.and_then(|first| self.copy_from(first, &mut saved));
        }
        while let Some(find) = copying.finds.pop_if(|_| !saved.batch.is_full()) {
            find.and_then(|key| self.slot_of(&key)).inspect(|&slot| _ = self.copy(slot, &mut saved));
        }
        let time = copying.time.clone();
        self.copying = Some(copying).filter(|rest| rest.next_slot.is_some() || !rest.finds.is_empty());
        Some((time, saved))
    }

    fn slot_of(&self, key: &K) -> Option<u32> {
        match &self.keys {
            Some(keys) => keys.slot(key),
            None => {
                self.archive.as_ref()?.iter_from(0).map(|(entry, ..)| entry).find(|it| it.key == *key).map(|it| it.slot)
            }
        }
    }

    /// Fills the batch, and gives the first slot that it had no room for.
    fn copy_from(&self, mut slot: u32, saved: &mut Saved<T, K, G>) -> Option<u32> {
        let mut words = 0;
        while !saved.batch.is_full() && words < Rows::FULL {
            let (copied, length) = self.copy(slot, saved)?;
            (slot, words) = (copied + 1, words + length);
        }
        Some(slot)
    }

    /// Copies the first live record from this slot on. Gives its slot, and the length of its row.
    fn copy(&self, first: u32, saved: &mut Saved<T, K, G>) -> Option<(u32, usize)> {
        let archive = self.archive.as_ref().expect("a window that gives out records has an archive");
        let (entry, row, limit) = archive.iter_from(first).next()?;
        let slot = entry.slot;
        saved.expiries.push(self.expiries.of(slot));
        match archive.shared_row(slot) {
            Some(shared) => saved.batch.push_shared(entry, shared, limit),
            None => saved.batch.push(entry, row, limit),
        }
        Some((slot, row.len()))
    }
}
