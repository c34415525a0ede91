//! Copies of the live records by slot, for the operators that may have to send them again.

use super::{Batch, Delta, Entry, Row};
use crate::Limit;
use crate::slots::{grown, put};

/// An entry with its position, and its limit if it is a query.
type Record<'a, K, G> = (&'a Entry<K, G>, &'a [u64], Option<Limit>);

pub(crate) struct Archive<K, G> {
    records: Vec<Option<(Entry<K, G>, Row)>>,
    /// Empty for points.
    limits: Vec<Limit>,
}

impl<K, G> Default for Archive<K, G> {
    fn default() -> Self {
        Self { records: Vec::new(), limits: Vec::new() }
    }
}

impl<K: Clone, G: Clone> Archive<K, G> {
    pub fn apply(&mut self, delta: &Delta<K, G>) {
        delta.removed.iter().for_each(|&(slot, _)| self.records[slot as usize] = None);
        for Batch { entries, rows, limits } in &delta.added {
            for (entry, row) in entries.iter().zip(rows.iter()) {
                *grown(&mut self.records, entry.slot) =
                    Some((Entry { fresh: false, ..entry.clone() }, Row::from_slice(row)));
            }
            entries.iter().zip(limits).for_each(|(entry, &limit)| put(&mut self.limits, entry.slot, limit));
        }
    }

    pub fn get(&self, slot: u32) -> Option<Record<'_, K, G>> {
        let (entry, row) = self.records[slot as usize].as_ref()?;
        Some((entry, row, self.limits.get(slot as usize).copied()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_, K, G>> {
        (0..self.records.len() as u32).filter_map(|slot| self.get(slot))
    }
}
