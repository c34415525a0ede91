//! For each point, the queries that were told of it, so that its removal costs no distances and no look at the others.
//!
//! A line goes out of date when its query's guard falls below it or is taken away. It is then skipped, and swept out
//! when its ledger is next full.

use smallvec::SmallVec;

use crate::index::Scored;
use crate::kernel::prefetch_entry;
use crate::slots::grown;

/// A new point takes over the room of its slot's last, if that was well used and has at most this many lines.
const MOST_KEPT: usize = 32;

#[derive(Clone, Copy)]
struct Line {
    distance: f64,
    query: u32,
    epoch: u32,
}

#[derive(Clone, Copy, Default)]
struct Watch {
    guard: Option<f64>,
    /// How often the guard was taken away. A line would have to sit through 2^32 of those to be mistaken.
    epoch: u32,
}

#[derive(Default)]
pub(super) struct Ledgers {
    by_point: Vec<SmallVec<[Line; 1]>>,
    by_query: Vec<Watch>,
}

impl Line {
    /// Between a pull and its guard, all that the pull found is current.
    #[inline]
    fn is_current(&self, by_query: &[Watch]) -> bool {
        let Watch { guard, epoch } = by_query[self.query as usize];
        epoch == self.epoch && guard.is_none_or(|guard| self.distance <= guard)
    }
}

impl Ledgers {
    /// Gives a new point an empty ledger.
    pub fn open(&mut self, point: u32) {
        let ledger = grown(&mut self.by_point, point);
        if ledger.capacity() > MOST_KEPT.min(4 * ledger.len()) {
            *ledger = SmallVec::new();
        }
        ledger.clear();
    }

    #[inline]
    pub fn guard(&self, query: u32) -> Option<f64> {
        self.by_query[query as usize].guard
    }

    /// Gives the guard that the query had.
    pub fn set_guard(&mut self, query: u32, guard: Option<f64>) -> Option<f64> {
        let watch = grown(&mut self.by_query, query);
        watch.epoch = watch.epoch.wrapping_add(guard.is_none().into());
        std::mem::replace(&mut watch.guard, guard)
    }

    #[inline]
    pub fn note(&mut self, query: u32, Scored { distance, point }: Scored) {
        let ledger = &mut self.by_point[point as usize];
        if ledger.len() == ledger.capacity() {
            ledger.retain(|line| line.is_current(&self.by_query));
            // With room to spare, the next sweep is far enough off to cost a constant for each line.
            ledger.reserve(ledger.len() / 2);
        }
        ledger.push(Line { distance, query, epoch: self.by_query[query as usize].epoch });
    }

    /// Appends the queries that know of each of these points.
    pub fn read(&self, points: &[u32], hits: &mut Vec<(u32, Scored)>) {
        for (index, &point) in points.iter().enumerate() {
            points.get(index + 8).inspect(|&&ahead| prefetch_entry(&self.by_point, ahead));
            let current = self.by_point[point as usize].iter().filter(|line| line.is_current(&self.by_query));
            hits.extend(current.map(|line| (line.query, Scored { distance: line.distance, point })));
        }
    }
}
