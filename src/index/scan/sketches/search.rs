//! Takes queries along the shelves, and computes distances where the sketches are near enough.

use std::ops::Range;

use super::queries::{Queries, QuerySketch};
use super::shelves::Shelf;
use crate::index::{Best, PointFacts, Role, Scored};
use crate::kernel::sliced::differing_bits;
use crate::kernel::{Isa, bits, prefetch};
use crate::metric::{Measure, Sketched};

/// This many queries visit a stretch of a shelf while it is in the cache.
const TILE: usize = 64;
/// The words of sketch for each lane of a stretch, which makes 128 KiB.
const STRETCH_WORDS: usize = 32;
/// A query reads half of a block of hashes, so that had better stay in the nearest cache.
const STRETCH_WORDS_OF_HASHES: usize = 4;
/// Near points are gathered until there are this many, so that their rows are loaded together.
const BATCH: usize = 16;

pub(super) struct Search<'a> {
    pub metric: &'a dyn Sketched,
    pub isa: Isa,
    pub shelves: &'a [Shelf],
    pub queries: &'a Queries,
    pub keys: &'a dyn PointFacts,
    pub points: usize,
    pub trial_bounds: &'a [f64],
}

/// One query's progress. It searches in rounds, with a wider bound in each.
#[derive(Default)]
struct Seeker<'a> {
    /// All points whose sketches allow this distance have been offered.
    covered: Option<f64>,
    /// The bound of the current round, if the query takes part in it.
    trial: Option<f64>,
    measure: Option<Measure<'a>>,
}

impl<'a> Search<'a> {
    /// Gives the number of distances computed.
    pub fn run(&self, best: &mut [Best]) -> u64 {
        let (mut seekers, mut near, mut computed) = (Vec::new(), Vec::new(), 0);
        for tile in best.chunks_mut(TILE) {
            seekers.clear();
            seekers.resize_with(tile.len(), Seeker::default);
            for &trial in self.trial_bounds.iter().chain(&[f64::INFINITY]) {
                for (best, seeker) in tile.iter_mut().zip(&mut seekers) {
                    if let Some(covered) = seeker.trial.take() {
                        seeker.covered = Some(covered);
                        best.settle(self.keys);
                    }
                    // A trial is of use only if the bound can fall.
                    let helps = trial >= best.bound || best.want() < self.points;
                    seeker.trial = Some(trial).filter(|_| helps && seeker.covered < Some(best.bound));
                }
                if seekers.iter().any(|seeker| seeker.trial.is_some()) {
                    computed += self.isa.run(
                        #[inline(always)]
                        || self.round(tile, &mut seekers, &mut near),
                    );
                }
            }
        }
        computed
    }

    #[inline(always)]
    fn round(&self, tile: &mut [Best], seekers: &mut [Seeker<'a>], near: &mut Vec<u32>) -> u64 {
        let mut computed = 0;
        let stretch_words = if self.metric.sketch_is_exact() { STRETCH_WORDS_OF_HASHES } else { STRETCH_WORDS };
        for shelf in self.shelves {
            let sketches = self.queries.sketches(shelf.label.layout);
            let stretch = stretch_words.div_ceil(shelf.label.layout.words as usize);
            for first in (0..shelf.runs()).step_by(stretch) {
                let end = shelf.runs().min(first + stretch);
                for (index, seeker) in seekers.iter_mut().enumerate() {
                    let Some(mut range) = self.differing(shelf, &tile[index], seeker) else { continue };
                    tile.get(index + 2).inspect(|ahead| sketches.prefetch(ahead.query));
                    let best = &mut tile[index];
                    let sketch = sketches.get(best.query, &self.queries.by_slot[best.query as usize], self.metric);
                    for run in first..end {
                        self.find_near(shelf, run, sketch, range.clone(), near);
                        if near.len() < if run + 1 < end { BATCH } else { 1 } {
                            continue;
                        }
                        let bound = best.bound;
                        computed += self.offer(shelf, near, sketch, best, seeker);
                        near.clear();
                        if best.bound < bound {
                            let Some(narrower) = self.differing(shelf, best, seeker) else { break };
                            range = narrower;
                        }
                    }
                }
            }
        }
        computed
    }

    /// The numbers of differing bits that this round has to look at on this shelf, if there are any.
    #[inline(always)]
    fn differing(&self, shelf: &Shelf, best: &Best, seeker: &Seeker) -> Option<Range<usize>> {
        let (bound, layout) = (seeker.trial?.min(best.bound), shelf.label.layout);
        let size = self.queries.by_slot[best.query as usize].size;
        let end_at = |bound| {
            let most = self.metric.most_differing(layout, size, shelf.label.sizes(), bound);
            most.map_or(0, |most| most.min(64 * layout.words as usize) + 1)
        };
        Some(seeker.covered.map_or(0, end_at)..end_at(bound)).filter(|range| !range.is_empty())
    }

    #[inline(always)]
    fn offer(
        &self,
        shelf: &Shelf,
        near: &[u32],
        sketch: &QuerySketch,
        best: &mut Best,
        seeker: &mut Seeker<'a>,
    ) -> u64 {
        let places = near.iter().map(|&place| place as usize);
        if shelf.rows.is_empty() {
            for place in places {
                best.offer(differing_bits(shelf.sketch(place), &sketch.words) as f64, shelf.slots[place], self.keys);
            }
            return near.len() as u64;
        }
        places.clone().take(2 * BATCH).for_each(|place| prefetch(&shelf.rows[place][..1]));
        let (row, mut computed) = (&self.queries.by_slot[best.query as usize].row, 0);
        for place in places {
            let (point, role) = (shelf.slots[place], best.role(shelf.slots[place], self.keys));
            if role != Role::Hidden {
                let measure = seeker.measure.get_or_insert_with(|| self.metric.measure_from(row));
                let distance = measure(&shelf.rows[place], best.bound);
                if distance <= best.bound {
                    best.offer_as(role, Scored { distance, point }, self.keys);
                }
                computed += 1;
            }
        }
        computed
    }

    /// Appends the places in one run of a shelf whose sketches differ from the query's in so many bits.
    #[inline(always)]
    fn find_near(&self, shelf: &Shelf, run: usize, sketch: &QuerySketch, range: Range<usize>, near: &mut Vec<u32>) {
        match shelf.run(run) {
            (places, Some(block)) => {
                let lanes = block.differing_in(self.isa, &sketch.ones, range);
                let occupied = (0..8).fold(0, |occupied, word| occupied | u64::from(lanes[word] != 0) << word);
                for word in bits(occupied) {
                    for bit in bits(lanes[word]) {
                        near.push((places.start + 64 * word + bit) as u32);
                    }
                }
            }
            (places, None) => {
                for place in places {
                    if range.contains(&differing_bits(shelf.sketch(place), &sketch.words)) {
                        near.push(place as u32);
                    }
                }
            }
        }
    }
}
