//! Finds the changed points that lie within the guards of fences.

use smallvec::SmallVec;

use super::places::Told;
use super::{Fence, FenceIndex};
use crate::Counts;
use crate::index::grid::probe::{self, PROBES};
use crate::index::grid::pull::FLOOD;
use crate::index::{Changed, EVERYTHING, PointFacts, Pushed, Scored};
use crate::kernel::prefetch_entry;

/// A test of a shape costs as much as about this many of a strip.
const STRIPS_PER_TEST: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Arrived,
    Leaving,
    Stacks,
}

/// A point that may be within a fence's guard.
#[derive(Clone, Copy)]
struct Pair {
    query: u32,
    point: u32,
    /// The shape is known to hold the point.
    inside: bool,
    /// The sheet that the pair was found in, unless it was found by its box.
    sheet: Option<u32>,
}

/// The state of one push.
struct Push<'a> {
    keys: &'a dyn PointFacts,
    /// A pair is a hit only if `keys` admits it.
    screened: bool,
    round: u32,
    counts: &'a mut Counts,
    /// `(box, point)`, where the box's ball may hold the point.
    caught: Vec<(u32, u32)>,
    pairs: Vec<Pair>,
    flooded: Vec<u32>,
}

impl Push<'_> {
    /// Says whether a point within the guard is to be reported, and withdraws a guard that has had too many.
    #[inline]
    fn takes(&mut self, list: List, query: u32, fence: &mut Fence, Scored { distance, point }: Scored) -> bool {
        if fence.want == EVERYTHING {
            return true;
        }
        // All the points in a polygon tie, and most of them lose on their keys.
        if distance == fence.guard && list != List::Stacks && !self.keys.wins_tie(query, point) {
            return false;
        }
        fence.hits = 1 + fence.hits * u32::from(std::mem::replace(&mut fence.round, self.round) == self.round);
        if fence.hits > fence.want.saturating_mul(FLOOD) {
            fence.guard = -1.0;
            self.flooded.push(query);
        }
        true
    }
}

impl FenceIndex {
    pub(super) fn push_changes(
        &mut self,
        changed: &Changed,
        keys: &dyn PointFacts,
        pushed: &mut Pushed,
        counts: &mut Counts,
    ) {
        let Pushed { arrived, left, stacks, cuts } = pushed;
        self.round = self.round.wrapping_add(1);
        let (screened, round) = (changed.screened, self.round);
        let push =
            &mut Push { keys, screened, round, counts, caught: Vec::new(), pairs: Vec::new(), flooded: Vec::new() };
        // Arrivals go first, as a point may also leave.
        self.probe(List::Arrived, &changed.arrived, arrived, push);
        let others = self.recall(&changed.leaving, left, push);
        self.probe(List::Leaving, &others, left, push);
        self.probe(List::Stacks, &changed.stacks, stacks, push);
        if !push.flooded.is_empty() {
            for hits in [arrived, left, stacks] {
                hits.retain(|&(query, _)| self.fences[query].guard >= 0.0);
            }
        }
        for &query in &push.flooded {
            self.cover(query);
            cuts.push((query, None));
        }
    }

    /// Reports the leaving points that one query was told of, and gives those that several were.
    fn recall(&mut self, leaving: &[u32], hits: &mut Vec<(u32, Scored)>, push: &mut Push<'_>) -> Vec<u32> {
        let mut others = Vec::new();
        for (index, &point) in leaving.iter().enumerate() {
            leaving.get(index + 16).inspect(|&&ahead| self.places.prefetch(ahead));
            match self.places.get(point).told {
                Told::None => {}
                Told::Several => others.push(point),
                Told::One { query, serial, distance } => {
                    if let Some(fence) = &mut self.fences.0[query as usize]
                        && fence.serial == serial
                        && distance <= fence.guard
                        && push.takes(List::Leaving, query, fence, Scored { distance, point })
                    {
                        hits.push((query, Scored { distance, point }));
                    }
                }
            }
        }
        others
    }

    fn probe(&mut self, list: List, points: &[u32], hits: &mut Vec<(u32, Scored)>, push: &mut Push<'_>) {
        for (index, chunk) in points.chunks(PROBES).enumerate() {
            points.iter().skip((index + 1) * PROBES).take(PROBES).for_each(|&point| self.places.prefetch(point));
            if self.atlas.is_outdated(&self.fences) {
                self.start_atlas();
            }
            self.atlas.settle(self.surface, &self.fences);
            self.boxes.settle();
            let crowded = self.find_sheets(chunk, push);
            self.find_boxes(crowded.as_deref().unwrap_or(chunk), true, push);
            self.find_boxes(chunk, false, push);
            self.prefetch_shapes(&push.pairs);
            self.test_pairs(list, hits, push);
        }
    }

    /// Lists the pairs that the atlas knows of, if there is one, and gives the points that it does not serve.
    fn find_sheets(&mut self, points: &[u32], push: &mut Push<'_>) -> Option<SmallVec<[u32; PROBES]>> {
        let places = points.iter().map(|&point| self.surface.wrap(self.places.get(point).given));
        let (sheets, mut crowded) = (self.atlas.locate(places)?, SmallVec::new());
        for (&point, sheet) in points.iter().zip(sheets) {
            let (place, mut beside) = (self.places.get(point), 0);
            let mut add = |(query, inside): (u32, bool)| {
                push.counts.pairs += 1;
                let Some(fence) = self.fences.mapped(query).filter(|fence| fence.group == place.group) else { return };
                match inside || fence.strip.holds(self.surface.wrap(place.given)) {
                    true => push.pairs.push(Pair { query, point, inside, sheet: Some(sheet) }),
                    false => beside += 1,
                }
            };
            if let Some(query) = self.atlas.sole_fence(sheet) {
                add((query, true));
            } else if let Some(fences) = self.atlas.fences_at(sheet, self.surface.wrap(place.given)) {
                fences.for_each(add);
            } else {
                crowded.push(point);
                self.atlas.note_waste(sheet);
            }
            (0..beside / STRIPS_PER_TEST).for_each(|_| self.atlas.note_waste(sheet));
        }
        Some(crowded)
    }

    /// Lists the boxes that hold each point. Each pass asks for the memory that the next one reads.
    fn find_boxes(&mut self, points: &[u32], are_mapped: bool, push: &mut Push<'_>) {
        let mut unspared = 0;
        let start = |&point: &u32| {
            let place = self.places.get(point);
            let cell = self.boxes.cell(place.group, are_mapped)?;
            unspared += usize::from(!are_mapped);
            Some((cell, self.surface.wrap(place.given), point))
        };
        push.counts.pairs += probe::candidates(self.isa, points.iter().filter_map(start), &mut push.caught);
        self.atlas.unspared += unspared + push.caught.len() * usize::from(!are_mapped);
        push.caught.iter().for_each(|&(slot, _)| prefetch_entry(&self.boxes.by_slot, slot));
        for (slot, point) in push.caught.drain(..) {
            let (bounds, query) = self.boxes.by_slot[slot as usize];
            let holds = bounds.holds(self.surface.wrap(self.places.get(point).given));
            prefetch_entry(&self.fences.0, query);
            if !holds && bounds.longer_side() > 4.0 * bounds.side(1 - bounds.longer_axis()) {
                self.fences[query].waste = self.fences[query].waste.saturating_add(1);
            }
            // Taking it back spares a branch that would often be mispredicted.
            push.pairs.push(Pair { query, point, inside: false, sheet: None });
            push.pairs.truncate(push.pairs.len() - usize::from(!holds));
        }
    }

    fn prefetch_shapes(&self, pairs: &[Pair]) {
        let mut indexed = SmallVec::<[_; 2 * PROBES]>::new();
        for pair in pairs.iter().filter(|pair| !pair.inside) {
            let shape = &self.fences[pair.query].shape;
            shape.prefetch();
            if shape.has_indexes() {
                indexed.push((shape, self.places.get(pair.point).given));
            }
        }
        for runs in [false, true] {
            indexed.iter().for_each(|&(shape, place)| shape.prefetch_near(place, runs));
        }
    }

    /// Records the pairs that are hits.
    fn test_pairs(&mut self, list: List, hits: &mut Vec<(u32, Scored)>, push: &mut Push<'_>) {
        for index in 0..push.pairs.len() {
            let Pair { query, point, inside, sheet } = push.pairs[index];
            let fence = &mut self.fences[query];
            if fence.guard < 0.0 || push.screened && !push.keys.admits(query, point) {
                continue;
            }
            let distance = if inside {
                Some(0.0)
            } else {
                push.counts.distances += 1;
                let distance = fence.shape.distance_within(self.places.get(point).given, fence.guard);
                // Were the cover inside the shape, that would have spared a walk through its indexes.
                let wasted = distance.is_none_or(|distance| distance == 0.0 && fence.shape.has_indexes());
                match sheet {
                    Some(sheet) if wasted => self.atlas.note_waste(sheet),
                    Some(_) => {}
                    None => fence.waste = fence.waste.saturating_add(if wasted { 1 } else { -2 }),
                }
                distance
            };
            if let Some(scored) = distance.map(|distance| Scored { distance, point })
                && push.takes(list, query, fence, scored)
            {
                self.places.tell(query, fence.serial, scored);
                hits.push((query, scored));
            }
        }
        push.pairs.clear();
    }
}
