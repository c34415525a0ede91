//! Copies of the live records by slot, for the operators that may have to send them again.

use std::sync::Arc;

use super::{Delta, Entry, Rows};
use crate::Limit;
use crate::slots::{grown, put};

/// An entry with its position, and its limit if it is a query.
type Record<'a, K, G> = (Entry<K, G>, &'a [u64], Option<Limit>);

/// Columns by slot, since a struct's padding would be a large part of a point in the plane.
pub(crate) struct Archive<K, G> {
    live: Vec<bool>,
    names: Vec<(K, G)>,
    sequences: Vec<u64>,
    /// Empty for points.
    limits: Vec<Limit>,
    /// Short rows of the usual width, end to end.
    words: Vec<u64>,
    width: Option<usize>,
    /// The other rows. An index may hold the same ones.
    apart: Vec<Option<Arc<[u64]>>>,
}

impl<K, G> Default for Archive<K, G> {
    fn default() -> Self {
        let (live, names, sequences, limits, words, apart) = Default::default();
        Self { live, names, sequences, limits, words, width: None, apart }
    }
}

impl<K: Clone, G: Clone> Archive<K, G> {
    pub fn apply(&mut self, delta: &Delta<K, G>) {
        let mut removed = delta.removed.iter().peekable();
        for batch in &delta.added {
            for (index, entry) in batch.entries.iter().enumerate() {
                while let Some(next) = removed.next_if(|next| next.step <= entry.step) {
                    self.remove(next.slot);
                }
                let limit = batch.limits.get(index).copied();
                self.insert(entry, batch.rows.get(index), limit, || batch.rows.shared(index));
            }
        }
        removed.for_each(|next| self.remove(next.slot));
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) {
        self.live[slot as usize] = false;
        self.apart.get_mut(slot as usize).map(Option::take);
    }

    /// `shared` gives the row as a handle, and is called only if it is stored apart.
    #[inline]
    pub fn insert(
        &mut self,
        entry: &Entry<K, G>,
        row: &[u64],
        limit: Option<Limit>,
        shared: impl FnOnce() -> Arc<[u64]>,
    ) {
        let slot = entry.slot;
        *grown(&mut self.live, slot) = true;
        put(&mut self.names, slot, (entry.key.clone(), entry.group.clone()));
        put(&mut self.sequences, slot, entry.sequence);
        limit.inspect(|&limit| put(&mut self.limits, slot, limit));
        if row.len() < Rows::LONG && *self.width.get_or_insert(row.len()) == row.len() {
            let start = slot as usize * row.len();
            self.words.resize(self.words.len().max(start + row.len()), 0);
            self.words[start..start + row.len()].copy_from_slice(row);
        } else {
            *grown(&mut self.apart, slot) = Some(shared());
        }
    }

    /// The live records from this slot on.
    pub fn iter_from(&self, first: u32) -> impl Iterator<Item = Record<'_, K, G>> {
        (first as usize..self.live.len()).filter(|&slot| self.live[slot]).map(|slot| {
            let ((key, group), width) = (self.names[slot].clone(), self.width.unwrap_or(0));
            let entry = Entry { slot: slot as u32, fresh: false, ..Entry::new(key, group, self.sequences[slot]) };
            let apart = self.apart.get(slot).and_then(Option::as_deref);
            (entry, apart.unwrap_or_else(|| &self.words[slot * width..][..width]), self.limits.get(slot).copied())
        })
    }
}
