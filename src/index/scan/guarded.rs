//! The guarded queries of one group, as a push sees them.

use super::ledgers::Ledgers;
use super::{Sieve, Sweep, Watcher};
use crate::Counts;
use crate::index::{Best, PointFacts, Role};

pub(crate) struct Guarded<'a> {
    /// Never empty.
    pub slots: &'a [u32],
    pub(super) ledgers: &'a Ledgers,
    pub(super) watchers: &'a [Watcher],
    /// Some arrivals may not be [`Role::Steady`].
    pub(super) filtered: bool,
}

impl Guarded<'_> {
    #[inline]
    pub fn guard(&self, slot: u32) -> f64 {
        self.ledgers.guard(slot).expect("the roster lists guarded queries")
    }

    /// As [`Best::role`], for a query that has no search yet.
    #[inline]
    pub fn role(&self, slot: u32, point: u32, keys: &dyn PointFacts) -> Role {
        if self.filtered { keys.role(slot, point) } else { Role::Steady }
    }

    /// A search within the query's guard.
    pub fn start(&self, slot: u32) -> Best {
        let Watcher { want, most_ties, .. } = self.watchers[slot as usize];
        Best::new(slot, want, self.guard(slot), self.filtered).guarded().keeping_ties(most_ties)
    }

    pub fn start_all(&self) -> Vec<Best> {
        self.slots.iter().map(|&slot| self.start(slot)).collect()
    }

    /// A push as a plain sweep of every query.
    pub fn sweep_all(&self, sieve: &mut (impl Sieve + ?Sized), sweep: &Sweep<'_>, counts: &mut Counts) -> Vec<Best> {
        let mut best = self.start_all();
        sieve.sweep(sweep, &mut best, counts);
        best
    }
}
