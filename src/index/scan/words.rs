//! The sieve for edit distance: lengths and letter signatures rule out most pairs.
//!
//! A signature has two bits for each of 32 classes of characters: the class occurs, and it occurs twice. One edit sets
//! at most one bit and clears at most one, so the bits that either string has alone never outnumber the edits.
//! The insertions that make up a difference in length clear none, which leaves the shorter string that many fewer.

use std::ops::Range;
use std::sync::Arc;

use super::{Sieve, Sweep};
use crate::Counts;
use crate::batch::Row;
use crate::index::{Best, PointFacts};
use crate::kernel::{Isa, Pool, prefetch, prefetch_entry};
use crate::metric::{Pattern, characters};
use crate::slots::grown;

/// Longer strings share the last length class.
const LONGEST: usize = 255;
/// Fewer queries than this do not repay sorting the points by length.
const FEWEST_TO_SORT: usize = 8;
/// Signatures tested between looks at a falling bound.
const BLOCK: usize = 4096;

#[derive(Default)]
struct Word {
    row: Row,
    signature: u64,
}

impl Word {
    fn new(row: &[u64]) -> Self {
        let signature = characters(row).iter().fold(0u64, |signature, character| {
            let once = 1 << (character % 32);
            signature | once | (signature & once) << 32
        });
        Self { row: row.into(), signature }
    }

    fn length_class(&self) -> usize {
        characters(&self.row).len().min(LONGEST)
    }

    fn fewest_edits(&self, signature: u64) -> usize {
        (self.signature & !signature).count_ones().max((signature & !self.signature).count_ones()) as usize
    }

    /// A tighter bound, for a word whose length class is known too.
    #[inline]
    fn fewest_edits_at(&self, own_class: usize, (signature, class): (u64, usize)) -> usize {
        let (ours, theirs) =
            ((self.signature & !signature).count_ones() as usize, (signature & !self.signature).count_ones() as usize);
        (ours + class.saturating_sub(own_class)).max(theirs + own_class.saturating_sub(class))
    }
}

/// The points of one sweep in parallel columns, sorted by length if `starts` is not empty.
struct Shelf {
    slots: Vec<u32>,
    signatures: Vec<u64>,
    classes: Vec<u8>,
    starts: Vec<usize>,
}

impl Shelf {
    fn new(words: &[Word], points: &[u32], sort: bool) -> Self {
        let (mut slots, mut starts) = (points.to_vec(), Vec::new());
        if sort {
            let class = |slot: u32| words[slot as usize].length_class();
            slots.sort_by_cached_key(|&slot| class(slot));
            starts.extend((0..=LONGEST + 1).map(|length| slots.partition_point(|&slot| class(slot) < length)));
        }
        let (signatures, classes) = slots
            .iter()
            .map(|&slot| &words[slot as usize])
            .map(|word| (word.signature, word.length_class() as u8))
            .unzip();
        Self { slots, signatures, classes, starts }
    }

    fn near_length(&self, class: usize, edits: usize) -> Range<usize> {
        if self.starts.is_empty() {
            return 0..self.slots.len();
        }
        self.starts[class.saturating_sub(edits)]..self.starts[class.saturating_add(edits).min(LONGEST) + 1]
    }
}

pub(crate) struct Words {
    isa: Isa,
    pool: Pool,
    points: Vec<Word>,
    queries: Vec<Word>,
}

impl Words {
    pub fn new(isa: Isa, pool: Pool) -> Self {
        Self { isa, pool, points: Vec::new(), queries: Vec::new() }
    }

    /// Gives the number of distances computed.
    fn search(&self, shelf: &Shelf, best: &mut Best, keys: &dyn PointFacts, near: &mut Vec<u32>) -> u64 {
        let (query, mut pattern, mut computed) = (&self.queries[best.query as usize], None, 0);
        // Under a wide bound the filter is weak, so the likeliest words go first, to bring it down.
        let rounds: &[usize] = if best.bound <= 3.0 { &[usize::MAX] } else { &[2, 3, usize::MAX] };
        let mut done: Option<(usize, Range<usize>)> = None;
        for &round in rounds {
            let places = shelf.near_length(query.length_class(), round.min(best.bound as usize));
            for start in places.clone().step_by(BLOCK) {
                let (block, edits) = (start..places.end.min(start + BLOCK), round.min(best.bound as usize).min(64));
                self.isa.near_signatures(&shelf.signatures[block], query.signature, edits as u32, near);
                let (class, bound) = (query.length_class(), best.bound as usize);
                let shape = |place: usize| (shelf.signatures[place], shelf.classes[place].into());
                near.retain(|&index| query.fewest_edits_at(class, shape(start + index as usize)) <= bound);
                let slots = || near.iter().map(|&index| shelf.slots[start + index as usize]);
                slots().for_each(|slot| prefetch_entry(&self.points, slot));
                slots().for_each(|slot| prefetch(&self.points[slot as usize].row));
                for place in near.drain(..).map(|index| start + index as usize) {
                    let seen = |(edits, places): &(usize, Range<usize>)| {
                        places.contains(&place) && query.fewest_edits(shelf.signatures[place]) <= *edits
                    };
                    let point = shelf.slots[place];
                    if !done.as_ref().is_some_and(seen) && best.admits(point, keys) {
                        let pattern = pattern.get_or_insert_with(|| Pattern::new(characters(&query.row)));
                        let text = characters(&self.points[point as usize].row);
                        best.offer(pattern.distance(text, best.bound as usize) as f64, point, keys);
                        computed += 1;
                    }
                }
            }
            best.settle(keys);
            if best.bound as usize <= round {
                break;
            }
            done = Some((round, places));
        }
        computed
    }
}

impl Sieve for Words {
    fn insert_point(&mut self, slot: u32, _: u32, row: Arc<[u64]>) {
        *grown(&mut self.points, slot) = Word::new(&row);
    }

    fn remove_point(&mut self, slot: u32, _: u32) {
        self.points[slot as usize] = Word::default();
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        *grown(&mut self.queries, slot) = Word::new(row);
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.queries[slot as usize] = Word::default();
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        let shelf = Shelf::new(&self.points, sweep.points, best.len() >= FEWEST_TO_SORT && sweep.points.len() > 256);
        counts.pairs += (sweep.points.len() * best.len()) as u64;
        counts.distances += self.pool.sum(best, 100_000 / sweep.points.len(), |best| {
            let mut near = Vec::new();
            best.iter_mut().map(|best| self.search(&shelf, best, sweep.keys, &mut near)).sum()
        });
    }
}
