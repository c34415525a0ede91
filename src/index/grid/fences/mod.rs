//! The index for queries that are shapes. It keeps the grid's cells and point tree, over x and y as they are written.
//!
//! A *fence* is a query's shape with its guard. Pushes find fences through the [tiles](tiles) that cover them, or
//! through an [atlas](atlas) while they stand still. Pulls walk the point tree. All these only filter: the shape has the
//! last word on each pair.

mod atlas;
mod fence;
mod places;
mod pull;
mod push;
mod spares;
mod tiles;

use crate::Counts;
use crate::batch::Rows;
use crate::index::{Changed, EVERYTHING, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::kernel::Isa;
use crate::metric::shapes::{Shape, Surface, place_in};
use crate::slots::{NONE, grown};
use atlas::Atlas;
use fence::{Fence, Fences};
use places::Places;
use spares::Spares;
use tiles::Tiles;

pub(crate) struct FenceIndex {
    surface: Surface,
    isa: Isa,
    places: Places,
    fences: Fences,
    tiles: Tiles,
    atlas: Atlas,
    spares: Spares,
    /// Counts fences.
    inserted: u64,
    /// Counts pushes. Should it wrap, a query is at worst searched for once too often.
    round: u32,
}

impl FenceIndex {
    pub fn new(surface: Surface, isa: Isa) -> Self {
        let (places, fences, atlas, spares) = Default::default();
        Self { surface, isa, places, fences, tiles: Tiles::new(surface), atlas, spares, inserted: 0, round: 0 }
    }

    /// Drops all that was built on a fence's guard.
    fn uncover(&mut self, slot: u32) {
        self.atlas.forget();
        self.tiles.uncover(slot);
    }
}

impl Matcher for FenceIndex {
    fn remove_points(&mut self, slots: &[u32]) {
        self.places.remove(slots);
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        for ((&slot, &group), row) in slots.iter().zip(groups).zip(rows.iter()) {
            if slot != NONE {
                self.places.insert(slot, place_in(row), group);
            }
        }
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        let shape = self.spares.take(row).unwrap_or_else(|| Shape::new(self.surface, row));
        self.inserted += 1;
        let fence = Fence { shape, serial: self.inserted, guard: -1.0, group, want: EVERYTHING, hits: 0, round: 0 };
        *grown(&mut self.fences.0, slot) = Some(fence);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        let fence = &mut self.fences[slot];
        if std::mem::replace(&mut fence.guard, guard.unwrap_or(-1.0)) != fence.guard {
            self.uncover(slot);
            self.tiles.cover(slot, &self.fences[slot]);
        }
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
        self.spares.keep(self.fences.0[slot as usize].take().expect("the slot is in use").shape);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        self.spares.age();
        self.push_changes(changed, keys, pushed, counts);
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        self.answer_pulls(pulls, keys, reply, counts);
    }
}
