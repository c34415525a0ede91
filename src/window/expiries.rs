//! When each record leaves the window.
//!
//! Records get ascending ordinals and leave in that order. A replaced or deleted record stays in the queue, and is
//! recognised there by its slot having another ordinal.

use std::collections::VecDeque;
use std::rc::Rc;

use super::agenda::Resize;
use crate::records::Expiry;
use crate::slots::put;

const CANCELLED: u64 = u64::MAX;
/// New records count from here, which leaves room below for restored ones.
const FIRST_ORDINAL: u64 = 1 << 62;

/// Gives the expiry of a record from its arrival, unless that overflows.
type ExpiryOf<T> = dyn Fn(&T) -> Option<T>;

#[derive(Clone)]
pub(crate) enum Lifetime<T> {
    Time(Rc<ExpiryOf<T>>),
    Last(u64),
    Forever,
    /// Records are added and never removed, and their slots mean nothing: one-shot queries.
    Instant,
}

/// How a time window changes its width.
#[derive(Clone)]
pub(crate) struct Stretch<T> {
    pub width: i128,
    /// Adds to a time, unless that overflows.
    pub shift: fn(&T, i128) -> Option<T>,
}

impl<T> Lifetime<T> {
    pub fn ends(&self) -> bool {
        matches!(self, Self::Time(_) | Self::Last(_))
    }
}

/// The ordinals of one time's upserts, by their place in its order.
pub(super) struct Ordinals<'a> {
    first: u64,
    ranks: Option<&'a [u64]>,
}

impl Ordinals<'_> {
    #[inline]
    pub fn of(&self, place: usize) -> u64 {
        self.ranks.map_or(self.first + place as u64, |ranks| FIRST_ORDINAL + ranks[place])
    }
}

/// The ordinal of a saved record in a window of the last `size` upserts.
fn counted_ordinal<T>(size: u64, saved: &Expiry<T>) -> u64 {
    let age = if let Expiry::AfterUpserts(left) = saved { size.saturating_sub(*left) } else { 0 };
    (FIRST_ORDINAL - 1).saturating_sub(age)
}

pub(super) struct Expiries<T> {
    lifetime: Lifetime<T>,
    stretch: Option<Stretch<T>>,
    next_ordinal: u64,
    /// Records with lower ordinals have expired.
    horizon: u64,
    queue: VecDeque<(u64, u32)>,
    by_slot: Vec<u64>,
    /// At each time, the horizon moves to this ordinal.
    marks: VecDeque<(T, u64)>,
}

impl<T: Clone + Ord + 'static> Expiries<T> {
    pub fn new(lifetime: Lifetime<T>, stretch: Option<Stretch<T>>) -> Self {
        let (queue, by_slot, marks) = Default::default();
        Self { lifetime, stretch, next_ordinal: FIRST_ORDINAL, horizon: 0, queue, by_slot, marks }
    }

    pub fn lifetime(&self) -> &Lifetime<T> {
        &self.lifetime
    }

    pub fn next(&self) -> Option<&T> {
        self.marks.front().map(|(time, _)| time)
    }

    #[inline]
    pub fn has_passed(&self, ordinal: u64) -> bool {
        ordinal < self.horizon
    }

    /// `ranks` has the ranks of this worker's upserts and the count on all workers, if there are several.
    #[inline]
    pub fn number<'a>(&mut self, upserts: usize, ranks: Option<(&'a [u64], u64)>) -> Ordinals<'a> {
        let first = self.next_ordinal;
        self.next_ordinal = ranks.map_or(first + upserts as u64, |(_, total)| FIRST_ORDINAL + total);
        if let Lifetime::Last(size) = self.lifetime {
            self.horizon = self.horizon.max(self.next_ordinal.saturating_sub(size));
        }
        // Upserts that were dropped while they waited are among the earliest, and those have all expired.
        Ordinals { first, ranks: ranks.map(|(own, _)| &own[own.len() - upserts..]) }
    }

    /// Call it once the time's upserts have been numbered. Of several new sizes, the least counts.
    pub fn resize(&mut self, time: &T, resizes: &mut [Resize]) {
        resizes.sort_unstable();
        match (&mut self.lifetime, &mut self.stretch, resizes[0]) {
            (Lifetime::Last(size), _, Resize::To(new)) => *size = new as u64,
            (Lifetime::Time(expiry), Some(Stretch { width, shift }), Resize::To(new)) => {
                let (shift, more) = (*shift, new - std::mem::replace(width, new));
                *expiry = Rc::new(move |arrival| shift(arrival, new));
                let moved = |old: &T| shift(old, more).or((more < 0).then(|| time.clone()));
                self.marks = self.marks.iter().map_while(|(old, horizon)| Some((moved(old)?, *horizon))).collect();
            }
            _ => {}
        }
        if let Lifetime::Last(size) = self.lifetime {
            let cuts =
                resizes.iter().filter_map(|&resize| if let Resize::Cut(kept) = resize { Some(kept) } else { None });
            self.horizon = self.horizon.max(self.next_ordinal.saturating_sub(cuts.fold(size, u64::min)));
        }
    }

    /// Whether a saved record has expired by the time that it is restored.
    pub fn has_outlived(&self, saved: &Expiry<T>, clock: &T) -> bool {
        match (&self.lifetime, saved) {
            (&Lifetime::Last(size), _) => self.has_passed(counted_ordinal(size, saved)),
            (Lifetime::Time(_), Expiry::At(time)) => time <= clock,
            _ => false,
        }
    }

    /// A restored record keeps its expiry, unless it would leave sooner had it arrived now.
    pub fn schedule(
        &mut self,
        time: &T,
        mut restored: Vec<(Expiry<T>, u32)>,
        arrived: impl Iterator<Item = (u64, u32)>,
    ) {
        restored.sort_unstable();
        let expiry = match &self.lifetime {
            Lifetime::Time(expiry) => expiry(time),
            Lifetime::Last(_) => None,
            Lifetime::Forever | Lifetime::Instant => return,
        };
        let queued = self.queue.len();
        let mut ordinals: Vec<_> =
            (0..).zip(restored).map(|(place, (saved, slot))| (self.restore(place, saved, &expiry), slot)).collect();
        ordinals.sort_unstable();
        ordinals.into_iter().chain(arrived).for_each(|(ordinal, slot)| {
            put(&mut self.by_slot, slot, ordinal);
            self.queue.push_back((ordinal, slot));
        });
        if self.queue.len() > queued {
            self.marks.extend(expiry.map(|expiry| (expiry, self.next_ordinal)));
        }
    }

    /// Gives the ordinal of the restored record that has this place in order of expiry.
    fn restore(&mut self, place: u64, saved: Expiry<T>, latest: &Option<T>) -> u64 {
        match (&self.lifetime, saved) {
            (&Lifetime::Last(size), saved) => counted_ordinal(size, &saved),
            (_, Expiry::At(time)) if latest.as_ref().is_none_or(|latest| time < *latest) => {
                self.marks.pop_back_if(|(last, _)| *last == time);
                self.marks.push_back((time, place + 1));
                place
            }
            _ => place,
        }
    }

    pub fn cancel(&mut self, slot: u32) {
        if self.lifetime.ends() {
            self.by_slot[slot as usize] = CANCELLED;
        }
    }

    pub fn expire(&mut self, time: &T, mut expired: impl FnMut(u32)) {
        while let Some((_, horizon)) = self.marks.pop_front_if(|(expiry, _)| *expiry <= *time) {
            self.horizon = horizon;
        }
        while let Some((ordinal, slot)) = self.queue.pop_front_if(|(ordinal, _)| *ordinal < self.horizon) {
            if self.by_slot[slot as usize] == ordinal {
                self.by_slot[slot as usize] = CANCELLED;
                expired(slot);
            }
        }
    }

    /// Keeps the queue in proportion to the live records, however often they move within the window.
    pub fn compact(&mut self, live: usize) {
        if self.queue.len() > 2 * live + 64 {
            self.queue.retain(|&(ordinal, slot)| self.by_slot[slot as usize] == ordinal);
            let mut covered = 0;
            self.marks.retain(|&(_, horizon)| {
                let below = self.queue.partition_point(|&(ordinal, _)| ordinal < horizon);
                std::mem::replace(&mut covered, below) < below
            });
        }
    }

    pub fn of(&self, slot: u32) -> Expiry<T> {
        let ordinal = || self.by_slot[slot as usize];
        match self.lifetime {
            Lifetime::Last(size) => Expiry::AfterUpserts(size - (self.next_ordinal - 1 - ordinal())),
            Lifetime::Time(_) => {
                let mark = self.marks.get(self.marks.partition_point(|&(_, horizon)| horizon <= ordinal()));
                mark.map_or(Expiry::Never, |(time, _)| Expiry::At(time.clone()))
            }
            Lifetime::Forever | Lifetime::Instant => Expiry::Never,
        }
    }
}
