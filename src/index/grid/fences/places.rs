//! The points, and a tree of them that is brought up to date only for a pull.
//!
//! Fences that stand still never pull, so their points come and go without ever entering the tree.

use crate::index::Scored;
use crate::index::grid::point_tree::{PointTree, Site};
use crate::kernel::prefetch_entry;
use crate::metric::shapes::{Surface, Xy};
use crate::slots::grown;

/// The queries that were told of a point, and must hear when it leaves. Most points are in one fence or none, and so
/// leave without a search.
#[derive(Clone, Copy, Default)]
pub(super) enum Told {
    #[default]
    None,
    /// The query's slot may have gone to another fence since.
    One {
        query: u32,
        serial: u64,
        distance: f64,
    },
    Several,
}

#[derive(Clone, Copy, Default)]
pub(super) struct HeldPoint {
    /// Not wrapped, which could change the last bit of a distance.
    pub given: Xy,
    pub group: u32,
    pub told: Told,
    live: bool,
    /// The slot is in `waiting`. A live point is in the tree unless it is.
    waits: bool,
}

#[derive(Default)]
pub(super) struct Places {
    /// A removed point's place stays until its slot is reused.
    by_slot: Vec<HeldPoint>,
    waiting: Vec<u32>,
    tree: PointTree<2>,
}

impl Places {
    #[inline]
    pub fn get(&self, slot: u32) -> &HeldPoint {
        &self.by_slot[slot as usize]
    }

    #[inline]
    pub fn prefetch(&self, slot: u32) {
        prefetch_entry(&self.by_slot, slot);
    }

    #[inline]
    pub fn insert(&mut self, slot: u32, given: Xy, group: u32) {
        let place = HeldPoint { given, group, told: Told::None, live: true, waits: true };
        if !std::mem::replace(grown(&mut self.by_slot, slot), place).waits {
            self.waiting.push(slot);
        }
    }

    /// Notes that a query is told of the point.
    #[inline]
    pub fn tell(&mut self, query: u32, serial: u64, Scored { distance, point }: Scored) {
        let told = &mut self.by_slot[point as usize].told;
        *told = match *told {
            Told::One { query: other, .. } if other != query => Told::Several,
            Told::Several => Told::Several,
            _ => Told::One { query, serial, distance },
        };
    }

    pub fn remove(&mut self, slots: &[u32]) {
        let mut in_tree = Vec::new();
        for &slot in slots {
            let place = &mut self.by_slot[slot as usize];
            place.live = false;
            in_tree.extend((!place.waits).then_some(slot));
        }
        self.tree.remove(&in_tree);
    }

    /// Makes [`tree`](Self::tree) hold the live points, wrapped.
    pub fn settle(&mut self, surface: Surface) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|&slot| {
            let place = &mut self.by_slot[slot as usize];
            place.waits = false;
            self.tree.set_site(slot, Site::new(surface.wrap(place.given), place.group));
            place.live
        });
        self.tree.insert(&waiting);
    }

    pub fn tree(&self) -> &PointTree<2> {
        &self.tree
    }
}
