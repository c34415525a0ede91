//! Finds fences by the box around each one's guard, or the two boxes of one that crosses the antimeridian.
//!
//! The grid's cells hold a ball around each box. That is quick to change, and suits a small fence. The fences that are in
//! the [atlas](super::atlas) have cells of their own, which only the points that it does not serve look into.

use smallvec::SmallVec;

use super::fence::Fence;
use crate::index::grid::cells::Cell;
use crate::index::grid::guards::Guards;
use crate::metric::Space;
use crate::metric::shapes::{Bounds, Surface};
use crate::slots::{Slots, grown, put};

pub(super) struct Boxes {
    surface: Surface,
    /// Each with its query.
    pub by_slot: Vec<(Bounds, u32)>,
    slots: Slots,
    by_query: Vec<SmallVec<[u32; 2]>>,
    balls: Guards<2>,
}

impl Boxes {
    pub fn new(surface: Surface) -> Self {
        let (by_slot, slots, by_query) = Default::default();
        Self { surface, by_slot, slots, by_query, balls: Guards::new() }
    }

    /// The outermost cell of a group's fences that are in the atlas, or of its others, as of the last `settle`.
    #[inline]
    pub fn cell(&self, group: u32, is_mapped: bool) -> Option<&Cell<2>> {
        self.balls.cells.get(2 * group as usize + usize::from(is_mapped)).filter(|cell| cell.len() > 0)
    }

    /// Replaces the query's boxes.
    pub fn cover(&mut self, query: u32, fence: &Fence) {
        for slot in std::mem::take(grown(&mut self.by_query, query)) {
            self.balls.set(slot, None);
            self.slots.release(slot);
        }
        for bounds in fence.surroundings(self.surface) {
            let (slot, centre) = (self.slots.take(), bounds.centre());
            let [x, y] = [0, 1].map(|axis| (bounds.high[axis] - centre[axis]).max(centre[axis] - bounds.low[axis]));
            put(&mut self.by_slot, slot, (bounds, query));
            self.by_query[query as usize].push(slot);
            self.balls.insert(slot, centre, 2 * fence.group + u32::from(fence.is_mapped));
            self.balls.set(slot, Some((x * x + y * y).sqrt()));
        }
    }

    /// Brings the cells up to date.
    pub fn settle(&mut self) {
        self.balls.place(&Space::Shapes(self.surface));
    }
}
