//! Copies of the live records by slot, for the operators that may have to send them again.

use std::sync::Arc;

use super::{Delta, Entry, Rows};
use crate::Limit;
use crate::slots::{grown, put};

/// An entry with its position, and its limit if it is a query.
type Record<'a, K, G> = (Entry<K, G>, &'a [u64], Option<Limit>);

/// Slots in a page. One set of columns would be copied whole as it grew, and so need twice its size. Tests
/// have small pages, so that they cross many.
const PAGE: u32 = if cfg!(debug_assertions) { 16 } else { 1 << 14 };

pub(crate) struct Archive<K, G> {
    pages: Vec<Page<K, G>>,
}

/// Columns by slot, since a struct's padding would be a large part of a point in the plane.
struct Page<K, G> {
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
        Self { pages: Vec::new() }
    }
}

impl<K, G> Default for Page<K, G> {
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
        let (page, slot) = (&mut self.pages[(slot / PAGE) as usize], (slot % PAGE) as usize);
        page.live[slot] = false;
        page.apart.get_mut(slot).map(Option::take);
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
        let (page, slot) = (grown(&mut self.pages, entry.slot / PAGE), entry.slot % PAGE);
        *grown(&mut page.live, slot) = true;
        put(&mut page.names, slot, (entry.key.clone(), entry.group.clone()));
        put(&mut page.sequences, slot, entry.turn.sequence);
        limit.inspect(|&limit| put(&mut page.limits, slot, limit));
        if row.len() < Rows::LONG && *page.width.get_or_insert(row.len()) == row.len() {
            let start = slot as usize * row.len();
            page.words.resize(page.words.len().max(start + row.len()), 0);
            page.words[start..start + row.len()].copy_from_slice(row);
        } else {
            *grown(&mut page.apart, slot) = Some(shared());
        }
    }

    /// A live record's row, if it has an allocation of its own.
    pub fn shared_row(&self, slot: u32) -> Option<&Arc<[u64]>> {
        self.pages[(slot / PAGE) as usize].apart.get((slot % PAGE) as usize)?.as_ref()
    }

    /// The live records from this slot on.
    pub fn iter_from(&self, first: u32) -> impl Iterator<Item = Record<'_, K, G>> {
        (first..self.pages.len() as u32 * PAGE).filter_map(|slot| {
            let (page, index) = (&self.pages[(slot / PAGE) as usize], (slot % PAGE) as usize);
            page.live.get(index).filter(|live| **live)?;
            let ((key, group), width) = (page.names[index].clone(), page.width.unwrap_or(0));
            let entry =
                Entry { slot, fresh: false, ..Entry::new(key, group, super::Turn::unordered(page.sequences[index])) };
            let apart = page.apart.get(index).and_then(Option::as_deref);
            let row = apart.unwrap_or_else(|| &page.words[index * width..][..width]);
            Some((entry, row, page.limits.get(index).copied()))
        })
    }
}
