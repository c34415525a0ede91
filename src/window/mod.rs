//! Turns updates by key into additions and removals by slot, and expires records.

mod adwin;
mod agenda;
mod copies;
mod expiries;
mod keys;
mod order;
mod ranks;
#[cfg(test)]
mod tests;
mod velocities;
mod waiting;

pub(crate) use adwin::{Adwin, PERIOD};
pub(crate) use agenda::{Order, Resize};
pub(crate) use expiries::{Lifetime, Stretch};
pub(crate) use ranks::{Ranker, Ranks, Tickets, tickets};
pub(crate) use velocities::Velocities;

use crate::Key;
use crate::batch::{
    Archive, Backlog, Delta, Due, Records, Removal, Removed, Runs, Saved, Step, TimedDelta, Updates, push_chunked,
};
use crate::slots::{NONE, Slots};
use agenda::{Agenda, Copying};
use expiries::Expiries;
use keys::{Claim, Keys};
use order::InChunk;
use waiting::{DueChunks, Waiting};

/// One call applies no more times once it has seen this many times and records, so that the worker stays responsive.
const FUEL: usize = 1 << 13;
/// A chunk of at least this many upserts at one time is passed on as it is, rather than copied.
const FEWEST_TO_MOVE: usize = 64;

/// This many keys are looked up ahead, once there are too many for the cache.
const FETCHED: usize = 128;
const MANY_KEYS: usize = 1 << 15;

/// Which records a window keeps, and for how long.
#[derive(Clone)]
pub(crate) struct Retention<T> {
    pub lifetime: Lifetime<T>,
    /// Keys may repeat, and be deleted.
    pub keyed: bool,
    /// Nothing expires after this time.
    pub until: Option<T>,
    /// For a time window whose width may change.
    pub stretch: Option<Stretch<T>>,
}

/// One worker's share of the live points or queries, and the input that has not been applied to them yet.
pub(crate) struct Register<T, K, G> {
    slots: Slots,
    /// Absent when keys never repeat.
    keys: Option<Keys<K>>,
    expiries: Expiries<T>,
    until: Option<T>,
    archive: Option<Archive<K, G>>,

    waiting: Waiting<T, K, G>,
    /// For a count window on several workers.
    ranks: Backlog<T, Ranks>,
    /// Only an empty window is restored, so all of these have one time.
    restored: Option<Restored<T, K, G>>,
    agenda: Agenda<T, K>,
    /// Orders may still come from this time on.
    pub orders_from: Option<T>,
    copying: Option<Copying<T, K>>,
    pub velocities: Option<Velocities>,
}

type Restored<T, K, G> = (T, Vec<Saved<T, K, G>>);

/// Buffers that one time hands on to the next.
struct Scratch<T, K, G> {
    chunks: DueChunks<T, K, G>,
    order: Vec<InChunk>,
}

impl<T: Clone + Ord + 'static, K: Key, G: Key> Register<T, K, G> {
    pub fn new(Retention { lifetime, keyed, until, stretch }: Retention<T>, keeps_copies: bool) -> Self {
        Self {
            slots: Slots::default(),
            keys: keyed.then(|| Keys::new(lifetime.ends())),
            expiries: Expiries::new(lifetime, stretch),
            until,
            archive: keeps_copies.then(Archive::default),
            waiting: Waiting::new(),
            ranks: Backlog::default(),
            restored: None,
            agenda: Agenda::new(),
            orders_from: None,
            copying: None,
            velocities: None,
        }
    }

    pub fn receive(&mut self, updates: Updates<T, K, G>) {
        self.waiting.push(updates);
    }

    pub fn receive_ranks(&mut self, ranks: Runs<T, Ranks>) {
        self.ranks.push(ranks);
    }

    pub fn restore(&mut self, time: &T, saved: Saved<T, K, G>) {
        self.restored.get_or_insert_with(|| (time.clone(), Vec::new())).1.push(saved);
    }

    pub fn order(&mut self, time: T, order: Order<K>) {
        self.agenda.add(time, order);
    }

    /// The earliest time with something to do. An expiry needs no input.
    #[inline]
    pub fn next_time(&self) -> Option<&T> {
        let expiry = self.expiries.next().filter(|&next| self.until.as_ref().is_none_or(|until| next <= until));
        let restored = self.restored.as_ref().map(|(time, _)| time);
        let copying = self.copying.as_ref().map(|copying| &copying.time);
        [copying, self.waiting.next_time(), self.ranks.next_time(), expiry, restored, self.agenda.next_time()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Applies some of the complete times. It stops at a snapshot, until [`save`](Self::save) has given all of that.
    pub fn advance(&mut self, is_complete: impl Fn(&T) -> bool) -> TimedDelta<T, K, G> {
        let (mut times, mut delta, mut spent) = (Vec::new(), Delta::default(), 0);
        let mut scratch = Scratch { chunks: Vec::new(), order: Vec::new() };
        while self.copying.is_none()
            && spent + delta.removed.len() < FUEL
            && let Some(time) = self.next_time().filter(|time| is_complete(time)).cloned()
        {
            let removed = delta.removed.len();
            let mut orders = self.agenda.take(&time);
            let resizes = orders.as_mut().map_or(&mut [][..], |orders| &mut orders.resizes);
            let added = self.apply((&time, times.len() as Step), resizes, &mut scratch, &mut delta);
            spent += 1 + scratch.order.len();
            self.copying =
                (orders.filter(|orders| orders.snapshot || !orders.finds.is_empty())).map(|orders| Copying {
                    time: time.clone(),
                    finds: orders.finds,
                    next_slot: orders.snapshot.then_some(0),
                    stays: orders.stays,
                });
            times.extend((added || delta.removed.len() > removed).then_some(time));
        }
        // A count window that grows before a time keeps more of that time's upserts.
        let first_order = self.orders_from.iter().chain(self.agenda.next_time()).min();
        let can_thin = |time: &T| !is_complete(time) && first_order.is_none_or(|order| order >= time);
        if self.keys.is_some() && self.waiting.next_time().is_some_and(can_thin) {
            self.waiting.thin(self.expiries.lifetime(), self.slots.in_use());
        }
        self.velocities.iter_mut().for_each(|velocities| velocities.settle(&mut delta));
        if let Some(archive) = &mut self.archive {
            delta.added.iter_mut().for_each(|batch| batch.rows.share());
            archive.apply(&delta);
        }
        TimedDelta { times, delta }
    }

    /// Applies one time, and says whether it added anything. Updates come before expiry, so a point that is deleted as
    /// it expires counts as deleted.
    fn apply(
        &mut self,
        (time, step): (&T, Step),
        resizes: &mut [Resize],
        scratch: &mut Scratch<T, K, G>,
        delta: &mut Delta<K, G>,
    ) -> bool {
        let Scratch { chunks, order } = scratch;
        self.waiting.take(time, chunks, order);
        let (upserts, ranks) = (chunks.iter().map(|due| due.upserts().len()).sum(), self.ranks.take(time));
        let own_ranks = ranks.as_ref().map(|due| (&due.data.own[due.upserts()], due.data.totals[due.run]));
        let (ordinals, first_removed) = (self.expiries.number(upserts, own_ranks), delta.removed.len());
        if !resizes.is_empty() {
            self.expiries.resize(time, resizes);
        }
        if let Some(keys) = self.keys.as_mut().filter(|_| !order.is_empty() || self.restored.is_some()) {
            keys.start_round();
        }
        // Backwards, so that the first update met for a key is the one that decides.
        let mut rank = upserts;
        for (done, place) in order.iter().rev().enumerate() {
            if let Some(keys) = self.keys.as_ref().filter(|_| done % FETCHED == 0 && self.slots.in_use() > MANY_KEYS) {
                keys.fetch(order.iter().rev().skip(done).take(FETCHED).map(|place| place.turn_and_key(chunks).1));
            }
            let (records, index) = (&mut chunks[place.chunk as usize].data, usize::from(place.index));
            if place.is_delete {
                self.delete(&records.deletes[index].1, step, Removal::Deleted, delta);
                continue;
            }
            rank -= 1;
            let entry = &mut records.upserts.entries[index];
            if self.expiries.has_passed(ordinals.of(rank)) {
                self.delete(&entry.key, step, Removal::Expired, delta);
            } else {
                ((entry.slot, entry.continues), entry.step) = (self.claim(&entry.key, step, delta), step);
            }
        }
        let clock = self.until.as_ref().map_or(time, |until| until.min(time)).clone();
        let (mut returning, restored) = (Vec::new(), self.restored.take_if(|(start, _)| start == time));
        for Saved { mut batch, expiries, .. } in restored.into_iter().flat_map(|(_, saved)| saved) {
            for (entry, expiry) in batch.entries.iter_mut().zip(expiries) {
                if !self.expiries.has_outlived(&expiry, &clock) {
                    (entry.slot, entry.step, entry.fresh) = (self.claim(&entry.key, step, delta).0, step, false);
                    returning.extend((entry.slot != NONE).then_some((expiry, entry.slot)));
                }
            }
            batch.retain_slotted();
            delta.added.extend((!batch.entries.is_empty()).then_some(batch));
        }
        let slot = |place: &InChunk| chunks[place.chunk as usize].data.upserts.entries[usize::from(place.index)].slot;
        let slots = order.iter().filter(|place| !place.is_delete).map(slot).enumerate();
        let arrived = slots.filter(|&(_, slot)| slot != NONE).map(|(rank, slot)| (ordinals.of(rank), slot));
        self.expiries.schedule(time, returning, arrived);
        ranks.into_iter().for_each(|due| self.ranks.put_back_rest(due));

        chunks.drain(..).for_each(|due| self.pass_on(due, delta));
        self.expire(&clock, step, first_removed, delta);
        delta.added.last().and_then(|batch| batch.entries.last()).is_some_and(|entry| entry.step == step)
    }

    /// Adds the run's upserts that got a slot to the delta.
    #[inline]
    fn pass_on(&mut self, mut due: Box<Due<T, Records<K, G>>>, delta: &mut Delta<K, G>) {
        if due.is_whole() && due.upserts().len() >= FEWEST_TO_MOVE {
            due.data.upserts.retain_slotted();
            return delta.added.extend(Some(due.data.upserts).filter(|batch| !batch.entries.is_empty()));
        }
        for index in due.upserts().filter(|&index| due.data.upserts.entries[index].slot != NONE) {
            push_chunked(&mut delta.added).push_from(&due.data.upserts, index);
        }
        self.waiting.put_back_rest(due);
    }

    /// Ends a step, whose removals start at `first_removed`.
    #[inline]
    fn expire(&mut self, clock: &T, step: Step, first_removed: usize, delta: &mut Delta<K, G>) {
        if matches!(self.expiries.lifetime(), Lifetime::Instant) {
            self.slots = Slots::default();
            return self.keys.iter_mut().for_each(Keys::forget_all);
        }
        self.expiries.expire(clock, |slot| {
            delta.removed.push(Removed { slot, step, why: Removal::Expired });
            if let Some(keys) = &mut self.keys {
                keys.expire(slot);
            }
        });
        let gone = delta.removed[first_removed..].iter().filter(|removed| removed.why != Removal::Replaced);
        // Reversed, so that the next arrivals take the slots in the order that they were freed.
        gone.rev().for_each(|removed| self.slots.release(removed.slot));
        self.expiries.compact(self.slots.in_use());
    }

    /// The slot for an upsert, or `NONE` if a later update to its key has decided, and whether it replaces a record.
    #[inline]
    fn claim(&mut self, key: &K, step: Step, delta: &mut Delta<K, G>) -> (u32, bool) {
        let Some(keys) = &mut self.keys else { return (self.slots.take(), false) };
        match keys.upsert(key, &mut self.slots) {
            Claim::Superseded => (NONE, false),
            Claim::New(slot) => (slot, false),
            Claim::Replaces(slot) => {
                delta.removed.push(Removed { slot, step, why: Removal::Replaced });
                (slot, true)
            }
        }
    }

    fn delete(&mut self, key: &K, step: Step, why: Removal, delta: &mut Delta<K, G>) {
        if let Some(slot) = self.keys.as_mut().and_then(|keys| keys.delete(key)) {
            self.expiries.cancel(slot);
            delta.removed.push(Removed { slot, step, why });
        }
    }
}
