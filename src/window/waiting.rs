//! Updates that wait for their time to be complete. A long time may replace each key again and again, so the updates
//! that can no longer decide anything are dropped as they pile up.

use foldhash::HashSet;

use super::expiries::Lifetime;
use super::order::{Chunks, InChunk, in_order};
use crate::Key;
use crate::batch::{Backlog, Due, Records, Updates};

/// The chunks that have updates at one time.
pub(super) type DueChunks<T, K, G> = Vec<Box<Due<T, Records<K, G>>>>;

/// Fewer updates than this are left as they are. Unit tests thin sooner, to thin often.
const FEWEST_TO_THIN: usize = if cfg!(test) { 8 } else { 1 << 16 };

pub(super) struct Waiting<T, K, G> {
    backlog: Backlog<T, Records<K, G>>,
    len: usize,
    /// It grows with what is kept, so that thinning costs a constant for each update.
    thin_at: usize,
}

impl<T: Clone + Ord, K: Key, G: Key> Waiting<T, K, G> {
    pub fn new() -> Self {
        Self { backlog: Backlog::default(), len: 0, thin_at: FEWEST_TO_THIN }
    }

    pub fn push(&mut self, updates: Updates<T, K, G>) {
        self.len += updates.len();
        self.backlog.push(updates);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn next_time(&self) -> Option<&T> {
        self.backlog.next_time()
    }

    /// Takes the chunks that have updates at `time`, and lists those in order.
    #[inline]
    pub fn take(&mut self, time: &T, chunks: &mut DueChunks<T, K, G>, order: &mut Vec<InChunk>) {
        chunks.extend(std::iter::from_fn(|| self.backlog.take(time)));
        // The heap scrambles them, and their own order usually spares the sort any work.
        chunks.sort_by_key(|due| due.data.upserts.entries.get(due.upserts().start).map(|entry| entry.turn));
        in_order(chunks, order);
        self.len -= order.len();
        self.thin_at = self.thin_at.min(4 * self.len).max(FEWEST_TO_THIN);
    }

    #[inline]
    pub fn put_back_rest(&mut self, due: Box<Due<T, Records<K, G>>>) {
        self.backlog.put_back_rest(due);
    }

    /// Keeps, of the earliest time, the last update to each key, and the upserts that a count window still counts.
    /// A time may well replace each of the `live` keys once.
    pub fn thin(&mut self, lifetime: &Lifetime<T>, live: usize) {
        let Some(time) = self.next_time().filter(|_| self.len >= self.thin_at.max(2 * live)).cloned() else { return };
        let (mut chunks, mut order, before) = (Vec::new(), Vec::new(), self.len);
        self.take(&time, &mut chunks, &mut order);
        let (mut seen, mut counted) = (HashSet::default(), if let &Lifetime::Last(size) = lifetime { size } else { 0 });
        let mut kept: Vec<InChunk> = Vec::new();
        for &place in order.iter().rev() {
            let counts = !place.is_delete && counted > 0;
            counted -= u64::from(counts);
            if seen.insert(place.turn_and_key(&chunks).1) || counts {
                kept.push(place);
            }
        }
        drop(seen);
        if 4 * kept.len() > 3 * order.len() {
            chunks.into_iter().for_each(|due| self.backlog.put_back(due));
            (self.len, self.thin_at) = (before, 4 * before);
        } else {
            self.push_copies(&time, &chunks, kept.into_iter().rev());
            chunks.into_iter().for_each(|due| self.backlog.put_back_rest(due));
            self.thin_at = FEWEST_TO_THIN.max(2 * self.len);
        }
    }

    fn push_copies(&mut self, time: &T, chunks: &Chunks<T, K, G>, places: impl Iterator<Item = InChunk>) {
        let mut copies = Updates::default();
        for InChunk { chunk, index, is_delete } in places {
            if !copies.takes(time) {
                self.push(std::mem::take(&mut copies));
            }
            let records = &chunks[chunk as usize].data;
            match is_delete {
                true => copies.data.deletes.push(records.deletes[usize::from(index)].clone()),
                false => copies.data.upserts.push_from(&records.upserts, index.into()),
            }
            copies.stamp(time);
        }
        self.push(copies);
    }
}
