//! The order in which one time's updates apply.

use std::cmp::Ordering;

use crate::Key;
use crate::batch::Updates;

/// Stands in for the batch of a delete.
pub(super) const DELETE: u32 = u32::MAX;

/// The batch and index of each update, by `(sequence, key)`. Among ties, deletes come first and upserts go by content.
pub(super) fn in_order<K: Key, G: Key>(updates: &Updates<K, G>) -> Vec<(u32, u32)> {
    let mut order: Vec<_> = (0..updates.deletes.len() as u32).map(|index| (DELETE, index)).collect();
    for (number, batch) in (0..).zip(&updates.upserts) {
        order.extend((0..batch.entries.len() as u32).map(|index| (number, index)));
    }
    if updates.deletes.is_empty() && updates.tickets().is_sorted_by(|a, b| a < b) {
        return order;
    }
    let ticket = |&(batch, index): &(u32, u32)| match updates.upserts.get(batch as usize) {
        Some(batch) => (batch.entries[index as usize].sequence, &batch.entries[index as usize].key),
        None => (updates.deletes[index as usize].0, &updates.deletes[index as usize].1),
    };
    let content = |&(batch, index): &(u32, u32)| {
        let (batch, index) = (updates.upserts.get(batch as usize)?, index as usize);
        let limit = batch.limits.get(index).map(|limit| (limit.k, limit.radius.map(f64::to_bits)));
        Some((batch.rows.get(index), &batch.entries[index].group, limit))
    };
    // The stable sort merges runs that are in order already.
    order.sort_by(|a, b| match ticket(a).cmp(&ticket(b)) {
        Ordering::Equal => content(a).cmp(&content(b)),
        unequal => unequal,
    });
    order
}
