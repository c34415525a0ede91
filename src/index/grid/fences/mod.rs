//! The index for queries that are shapes. It keeps the grid's cells and point tree, over x and y as they are written.
//!
//! A *fence* is a query's shape with its guard. Pushes find fences by their [boxes](boxes), or through an
//! [atlas](atlas) once they have stood still for a while. Pulls walk the point tree. All these only filter: the shape has the
//! last word on each pair.

mod atlas;
mod boxes;
mod fence;
mod places;
mod pull;
mod push;
mod retired;

use crate::Counts;
use crate::batch::Rows;
use crate::index::{Changed, EVERYTHING, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::kernel::Isa;
use crate::metric::shapes::{Shape, Strip, Surface, place_in};
use crate::slots::{NONE, grown};
use atlas::Atlas;
use boxes::Boxes;
use fence::{Fence, Fences};
use places::Places;
use retired::Retired;

const MUCH_WASTE: i32 = 64;

pub(crate) struct FenceIndex {
    surface: Surface,
    isa: Isa,
    places: Places,
    fences: Fences,
    boxes: Boxes,
    atlas: Atlas,
    retired: Retired,
    /// Counts fences.
    inserted: u64,
    /// Counts pushes. Should it wrap, a query is at worst searched for once too often.
    round: u32,
}

impl FenceIndex {
    pub fn new(surface: Surface, isa: Isa) -> Self {
        let (places, fences, atlas, retired) = Default::default();
        Self { surface, isa, places, fences, boxes: Boxes::new(surface), atlas, retired, inserted: 0, round: 0 }
    }

    /// Must follow every change to a guard.
    fn cover(&mut self, slot: u32) {
        let fence = &mut self.fences[slot];
        (fence.is_mapped, fence.waste, fence.strip) = (false, 0, Strip::EVERYWHERE);
        self.boxes.cover(slot, fence);
    }

    /// Starts an atlas of the fences that gain by it. Among many, those are the ones that their boxes fit badly.
    fn start_atlas(&mut self) {
        let (are_few, mut room) = (self.fences.0.len() < atlas::MOST_FENCES, atlas::MOST_FENCES);
        for (slot, fence) in (0..).zip(&mut self.fences.0).filter_map(|(slot, fence)| Some((slot, fence.as_mut()?))) {
            // A place with a `k` has a guard that soon changes.
            let is_steady =
                fence.guard >= 0.0 && (fence.want == EVERYTHING || fence.shape.outline().bounds.longer_side() > 0.0);
            let joins = room > 1 && is_steady && (are_few || fence.is_mapped || fence.waste > MUCH_WASTE);
            room -= usize::from(joins);
            if std::mem::replace(&mut fence.is_mapped, joins) != joins {
                fence.strip = Strip::around(self.surface, &fence.shape.outline(), fence.guard);
                self.boxes.cover(slot, fence);
            }
        }
        self.atlas.start(self.surface, &self.fences);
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
        let shape = self.retired.take(row).unwrap_or_else(|| Shape::new(self.surface, row));
        self.inserted += 1;
        let fence = Fence {
            shape,
            serial: self.inserted,
            guard: -1.0,
            strip: Strip::EVERYWHERE,
            is_mapped: false,
            waste: 0,
            group,
            want: EVERYTHING,
            hits: 0,
            round: 0,
        };
        *grown(&mut self.fences.0, slot) = Some(fence);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        let fence = &mut self.fences[slot];
        if std::mem::replace(&mut fence.guard, guard.unwrap_or(-1.0)) != fence.guard {
            self.cover(slot);
        }
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
        self.retired.keep(self.fences.0[slot as usize].take().expect("the slot is in use").shape);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        self.retired.age();
        self.push_changes(changed, keys, pushed, counts);
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        self.answer_pulls(pulls, keys, reply, counts);
    }
}
