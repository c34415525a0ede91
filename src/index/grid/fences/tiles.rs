//! Covers each guarded fence with *tiles*: boxes that share no place, and have every place within its guard.
//!
//! The grid's cells hold a ball around each tile. A fence starts with one tile, or two across the antimeridian. That
//! suits a small fence, and is far too wide for a long route or a country. So a tile that keeps catching points in vain
//! is cut into quarters. Those beyond the guard are dropped, and those inside the shape take points without a test.
//! Covers thus become fine only where the points are, and a fence that soon changes never pays for one.

use smallvec::SmallVec;

use super::fence::{Fence, Fences};
use crate::index::grid::cells::Cell;
use crate::index::grid::guards::Guards;
use crate::metric::Space;
use crate::metric::shapes::{Bounds, Relation, Surface};
use crate::slots::{Slots, grown, put};

/// A tile is reviewed after this much waste, which pays for cutting it. Unit tests review sooner, to cut often.
const WASTE: u32 = if cfg!(test) { 2 } else { 128 };
/// It is cut only if it wastes a test on one in this many of the points that look for tiles.
const RARE: u32 = 4096;
/// The most tiles of one fence.
const MOST_TILES: usize = 4096;
/// Cutting stops when the tiles outnumber the fences by this many, which take about 60 MB.
const MOST_EXTRA_TILES: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub bounds: Bounds,
    pub query: u32,
    /// The shape holds all of it.
    pub inside: bool,
    /// Since the last review: the points that its ball caught, and those of them that were in vain or dear to test.
    caught: u32,
    wasted: u32,
    /// `Tiles::probes` at that review.
    reviewed: u64,
}

pub(super) struct Tiles {
    surface: Surface,
    pub by_slot: Vec<Tile>,
    slots: Slots,
    by_query: Vec<SmallVec<[u32; 4]>>,
    balls: Guards<2>,
    /// Counts the points that have looked for tiles.
    pub probes: u64,
    /// Tiles to review. They may have been removed since.
    due: Vec<u32>,
}

impl Tiles {
    pub fn new(surface: Surface) -> Self {
        let (by_slot, slots, by_query, due) = Default::default();
        Self { surface, by_slot, slots, by_query, balls: Guards::new(), probes: 0, due }
    }

    /// A group's outermost cell, as of the last [`settle`](Self::settle).
    #[inline]
    pub fn cell(&self, group: u32) -> Option<&Cell<2>> {
        self.balls.cells.get(group as usize)
    }

    pub fn cover(&mut self, query: u32, fence: &Fence) {
        for bounds in fence.surroundings(self.surface) {
            self.add(query, fence.group, bounds, false);
        }
    }

    pub fn uncover(&mut self, query: u32) {
        std::mem::take(grown(&mut self.by_query, query)).into_iter().for_each(|slot| self.remove(slot));
    }

    fn add(&mut self, query: u32, group: u32, bounds: Bounds, inside: bool) {
        let (slot, centre) = (self.slots.take(), bounds.centre());
        let [x, y] = [0, 1].map(|axis| (bounds.high[axis] - centre[axis]).max(centre[axis] - bounds.low[axis]));
        put(&mut self.by_slot, slot, Tile { bounds, query, inside, wasted: 0, caught: 0, reviewed: self.probes });
        grown(&mut self.by_query, query).push(slot);
        self.balls.insert(slot, centre, group);
        self.balls.set(slot, Some((x * x + y * y).sqrt()));
    }

    fn remove(&mut self, slot: u32) {
        self.by_slot[slot as usize].wasted = 0;
        self.balls.set(slot, None);
        self.slots.release(slot);
    }

    /// Notes that the tile's ball caught a point, which may lie outside its box.
    #[inline]
    pub fn note_catch(&mut self, slot: u32, wasted: bool) {
        let tile = &mut self.by_slot[slot as usize];
        tile.caught = tile.caught.saturating_add(1);
        self.note_test(slot, wasted);
    }

    /// Notes whether a point that was caught has cost more than a finer cover would.
    #[inline]
    pub fn note_test(&mut self, slot: u32, wasted: bool) {
        let tile = &mut self.by_slot[slot as usize];
        tile.wasted += u32::from(wasted);
        if wasted & (tile.wasted == WASTE) {
            self.due.push(slot);
        }
    }

    /// Cuts the wasteful tiles, and brings the cells up to date.
    pub fn settle(&mut self, fences: &Fences) {
        for slot in std::mem::take(&mut self.due) {
            let tile = &mut self.by_slot[slot as usize];
            let Tile { query, wasted, caught, reviewed, .. } = *tile;
            (tile.wasted, tile.caught, tile.reviewed) = (0, 0, self.probes);
            // A ball around a square wastes a third of its catch, so cutting helps only one that does far worse.
            if wasted >= WASTE
                && wasted >= caught - caught / 3
                && u64::from(wasted) * u64::from(RARE) >= self.probes - reviewed
                && self.by_query[query as usize].len() + 3 <= MOST_TILES
                && self.slots.in_use() < self.by_query.len() + MOST_EXTRA_TILES
            {
                self.cut(slot, &fences[query]);
            }
        }
        self.balls.place(&Space::Shapes(self.surface));
    }

    fn cut(&mut self, slot: u32, fence: &Fence) {
        let Tile { bounds, query, .. } = self.by_slot[slot as usize];
        let Some([Some(low), Some(high)]) = bounds.halves().map(|halves| halves.map(|half| half.halves())) else {
            return;
        };
        self.by_query[query as usize].retain(|own| *own != slot);
        self.remove(slot);
        for quarter in low.into_iter().chain(high) {
            match fence.shape.relation(&quarter, fence.guard) {
                Relation::Beyond => {}
                relation => self.add(query, fence.group, quarter, relation == Relation::Inside),
            }
        }
    }
}
