//! The queries of one block of a sweep.

use crate::index::scan::Guarded;
use crate::index::{Best, PointFacts, Role};
use crate::slots::NONE;

/// Queries are named by their place in the block.
pub(super) trait Searches: Send {
    fn len(&self) -> usize;
    fn slot(&self, index: usize) -> u32;
    fn bound(&self, index: usize) -> f64;
    fn role(&self, index: usize, point: u32, keys: &dyn PointFacts) -> Role;
    fn best(&mut self, index: usize) -> &mut Best;
}

impl Searches for &mut [Best] {
    fn len(&self) -> usize {
        <[Best]>::len(self)
    }

    #[inline]
    fn slot(&self, index: usize) -> u32 {
        self[index].query
    }

    #[inline]
    fn bound(&self, index: usize) -> f64 {
        self[index].bound
    }

    #[inline]
    fn role(&self, index: usize, point: u32, keys: &dyn PointFacts) -> Role {
        self[index].role(point, keys)
    }

    fn best(&mut self, index: usize) -> &mut Best {
        &mut self[index]
    }
}

/// Guarded queries, each of which starts a search only when a point may be within its guard.
pub(super) struct OnDemand<'a> {
    guarded: &'a Guarded<'a>,
    slots: &'a [u32],
    /// Each query's place in `started`, as far as the last that has one.
    places: Vec<u32>,
    pub started: Vec<Best>,
}

impl<'a> OnDemand<'a> {
    pub fn new(guarded: &'a Guarded<'a>, slots: &'a [u32]) -> Self {
        Self { guarded, slots, places: Vec::new(), started: Vec::new() }
    }
}

impl Searches for OnDemand<'_> {
    fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    fn slot(&self, index: usize) -> u32 {
        self.slots[index]
    }

    #[inline]
    fn bound(&self, index: usize) -> f64 {
        let started = self.places.get(index).and_then(|&place| self.started.get(place as usize));
        started.map_or_else(|| self.guarded.guard(self.slots[index]), |best| best.bound)
    }

    #[inline]
    fn role(&self, index: usize, point: u32, keys: &dyn PointFacts) -> Role {
        self.guarded.role(self.slots[index], point, keys)
    }

    fn best(&mut self, index: usize) -> &mut Best {
        self.places.resize(self.places.len().max(index + 1), NONE);
        if self.places[index] == NONE {
            self.places[index] = self.started.len() as u32;
            self.started.push(self.guarded.start(self.slots[index]));
        }
        &mut self.started[self.places[index] as usize]
    }
}
