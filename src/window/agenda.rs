//! What a window can be told to do at a time, besides taking updates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Order<K> {
    Snapshot,
    /// As `Snapshot`, and the records stay in the worker's process.
    Share,
    /// Gives this key's record if it is live, as a snapshot would. With no key, it gives only the count of the live ones.
    Find(Option<K>),
    Resize(Resize),
}

/// It takes effect together with the updates of its time. What has expired stays gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Resize {
    /// The new count, or the new width. It is positive.
    To(i128),
    /// A count window forgets all but its last so many upserts, and keeps its size.
    Cut(u64),
}

/// The orders of the times that have not been applied.
pub(super) struct Agenda<T, K>(BTreeMap<T, DueOrders<K>>);

/// The orders of one time.
pub(super) struct DueOrders<K> {
    pub snapshot: bool,
    pub stays: bool,
    pub finds: Vec<Option<K>>,
    pub resizes: Vec<Resize>,
}

/// What is left to give of one time's records. The window stands still meanwhile.
pub(super) struct Copying<T, K> {
    pub time: T,
    pub finds: Vec<Option<K>>,
    /// Where a snapshot goes on.
    pub next_slot: Option<u32>,
    pub stays: bool,
}

impl<T: Clone + Ord, K> Agenda<T, K> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, time: T, order: Order<K>) {
        let orders = self.0.entry(time).or_insert(DueOrders {
            snapshot: false,
            stays: false,
            finds: Vec::new(),
            resizes: Vec::new(),
        });
        match order {
            Order::Snapshot => orders.snapshot = true,
            Order::Share => (orders.snapshot, orders.stays) = (true, true),
            Order::Find(key) => orders.finds.push(key),
            Order::Resize(resize) => orders.resizes.push(resize),
        }
    }

    #[inline]
    pub fn next_time(&self) -> Option<&T> {
        self.0.keys().next()
    }

    #[inline]
    pub fn take(&mut self, time: &T) -> Option<DueOrders<K>> {
        self.0.first_entry().filter(|first| first.key() == time).map(|first| first.remove())
    }
}
