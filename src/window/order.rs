//! The order in which one time's updates apply.

use std::cmp::Ordering;

use crate::Key;
use crate::batch::{Due, Records, Turn};

/// The chunks that have a run at one time.
pub(super) type Chunks<T, K, G> = [Box<Due<T, Records<K, G>>>];

/// Where an update lies among [`Chunks`].
#[derive(Clone, Copy)]
pub(super) struct InChunk {
    pub chunk: u32,
    /// A chunk is cut long before 65,536 records.
    pub index: u16,
    pub is_delete: bool,
}

impl InChunk {
    #[inline]
    pub fn turn_and_key<T, K, G>(self, chunks: &Chunks<T, K, G>) -> (Turn, &K) {
        let (records, index) = (&chunks[self.chunk as usize].data, usize::from(self.index));
        match self.is_delete {
            true => (records.deletes[index].0, &records.deletes[index].1),
            false => (records.upserts.entries[index].turn, &records.upserts.entries[index].key),
        }
    }
}

/// Lists the updates by `(turn, key)`. Among ties, deletes come first and upserts go by content.
#[inline]
pub(super) fn in_order<T, K: Key, G: Key>(chunks: &Chunks<T, K, G>, order: &mut Vec<InChunk>) {
    order.clear();
    for (chunk, due) in (0..).zip(chunks) {
        order.extend(due.deletes().map(|index| InChunk { chunk, index: index as u16, is_delete: true }));
        order.extend(due.upserts().map(|index| InChunk { chunk, index: index as u16, is_delete: false }));
    }
    let content = |place: &InChunk| {
        let (batch, index) = (&chunks[place.chunk as usize].data.upserts, usize::from(place.index));
        let limit = batch.limits.get(index).map(|limit| (limit.k, limit.radius.map(f64::to_bits)));
        (!place.is_delete).then(|| (batch.rows.get(index), &batch.entries[index].group, limit))
    };
    // One sender's updates are in order already, and a plain loop sees that sooner than the sort does.
    if order.iter().map(|place| place.turn_and_key(chunks).0).is_sorted_by(|a, b| a < b) {
        return;
    }
    // The stable sort merges runs that are in order already.
    order.sort_by(|a, b| match a.turn_and_key(chunks).cmp(&b.turn_and_key(chunks)) {
        Ordering::Equal => content(a).cmp(&content(b)),
        unequal => unequal,
    });
}
