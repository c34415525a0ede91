//! Finds the changed points that lie within the guards of fences.

use super::FenceIndex;
use crate::Counts;
use crate::index::grid::probe::{self, PROBES};
use crate::index::grid::pull::FLOOD;
use crate::index::{Changed, EVERYTHING, PointFacts, Pushed, Scored};
use crate::kernel::prefetch_entry;

/// Tiles are cut after this many points, so that the rest of a large push gains by it.
const POINTS_PER_REVIEW: usize = if cfg!(test) { PROBES } else { 32 * PROBES };

/// The state of one push.
struct Push<'a> {
    keys: &'a dyn PointFacts,
    /// A pair is a hit only if `keys` admits it.
    screened: bool,
    counts: &'a mut Counts,
    /// `(tile, point)`.
    pairs: Vec<(u32, u32)>,
    flooded: Vec<u32>,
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
        let mut push = Push { keys, screened: changed.screened, counts, pairs: Vec::new(), flooded: Vec::new() };
        self.round = self.round.wrapping_add(1);
        let mut lists =
            [(&changed.leaving, left, false), (&changed.arrived, arrived, false), (&changed.stacks, stacks, true)];
        for (points, hits, are_stacks) in &mut lists {
            for (index, chunk) in points.chunks(PROBES).enumerate() {
                if (index * PROBES).is_multiple_of(POINTS_PER_REVIEW) {
                    self.tiles.settle(&self.fences);
                }
                points.iter().skip((index + 1) * PROBES).take(PROBES).for_each(|&point| self.places.prefetch(point));
                self.find_tiles(chunk, &mut push);
                self.test_pairs(*are_stacks, hits, &mut push);
            }
        }
        if !push.flooded.is_empty() {
            lists.iter_mut().for_each(|(_, hits, _)| hits.retain(|&(query, _)| self.fences[query].guard >= 0.0));
        }
        for query in push.flooded {
            self.tiles.uncover(query);
            cuts.push((query, None));
        }
    }

    /// Lists the tiles that hold each point. Each pass asks for the memory that the next one reads.
    fn find_tiles(&mut self, points: &[u32], push: &mut Push<'_>) {
        let start = |&point: &u32| {
            let place = self.places.get(point);
            Some((self.tiles.cell(place.group)?, self.surface.wrap(place.given), point))
        };
        push.counts.pairs += probe::candidates(self.isa, points.iter().filter_map(start), &mut push.pairs);
        self.tiles.probes += points.len() as u64;
        push.pairs.iter().for_each(|&(tile, _)| prefetch_entry(&self.tiles.by_slot, tile));
        let mut kept = 0;
        for index in 0..push.pairs.len() {
            let pair @ (slot, point) = push.pairs[index];
            let tile = &self.tiles.by_slot[slot as usize];
            let holds = tile.bounds.holds(self.surface.wrap(self.places.get(point).given));
            prefetch_entry(&self.fences.0, tile.query);
            self.tiles.note_catch(slot, !holds);
            push.pairs[kept] = pair;
            kept += usize::from(holds);
        }
        push.pairs.truncate(kept);
        for &(tile, _) in &push.pairs {
            self.fences[self.tiles.by_slot[tile as usize].query].shape.prefetch();
        }
    }

    /// Records the pairs that are hits, and withdraws the guards that have had too many.
    fn test_pairs(&mut self, are_stacks: bool, hits: &mut Vec<(u32, Scored)>, push: &mut Push<'_>) {
        for (slot, point) in push.pairs.drain(..) {
            let tile = &self.tiles.by_slot[slot as usize];
            let (query, fence) = (tile.query, &mut self.fences[tile.query]);
            if fence.guard < 0.0 || push.screened && !push.keys.admits(query, point) {
                continue;
            }
            let distance = if tile.inside {
                Some(0.0)
            } else {
                push.counts.distances += 1;
                let distance = fence.shape.distance_within(self.places.get(point).given, fence.guard);
                self.tiles.note_test(slot, distance.is_none() | fence.shape.is_intricate());
                distance
            };
            let Some(distance) = distance else { continue };
            if fence.want != EVERYTHING {
                // All the points in a polygon tie, and most of them lose on their keys.
                if distance == fence.guard && !are_stacks && !push.keys.wins_tie(query, point) {
                    continue;
                }
                fence.hits = 1 + fence.hits * u32::from(std::mem::replace(&mut fence.round, self.round) == self.round);
                if fence.hits > fence.want.saturating_mul(FLOOD) {
                    fence.guard = -1.0;
                    push.flooded.push(query);
                }
            }
            hits.push((query, Scored { distance, point }));
        }
    }
}
