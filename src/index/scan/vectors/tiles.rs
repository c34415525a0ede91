//! A sweep on the CPU. The shorter side is packed into panels, and the other streams past them from where it is stored.

use std::sync::atomic::Ordering::Relaxed;

use super::Vectors;
use super::parts::Part;
use super::patches::Disc;
use super::rounds::rounds;
use super::searches::{OnDemand, Searches};
use super::shortlist::Shortlist;
use super::store::Stage;
use crate::index::scan::Guarded;
use crate::index::{Best, PointFacts};
use crate::kernel::int8::{Panels, RowTile, Survivor, TILE_ROWS, Terms};
use crate::kernel::{bits, prefetch};

/// With fewer vectors on either side, most of a panel would be padding.
const FEWEST_TO_PACK: usize = 3;
/// Queries that meet all the points before the next ones start. Each block reuses the last one's lists.
const BLOCK: usize = 64 * TILE_ROWS;
/// A query's first guess comes from at most this many points.
pub(super) const FIRST_ROUND: usize = 8 * TILE_ROWS;
/// A thread gets at least this many pairs.
const FEWEST_TO_SHARE: usize = 100_000;

/// A query as the parts meet it.
struct Row<'a> {
    slot: u32,
    /// In the first stage.
    codes: &'a [u32],
    terms: Terms,
    disc: Disc,
    full_terms: Terms,
    /// Its codes have been requested.
    is_fetched: bool,
}

/// One thread's share of a sweep.
pub(super) struct Sweeper<'a> {
    vectors: &'a Vectors,
    keys: &'a dyn PointFacts,
    /// What the tiles multiply.
    stage: &'a Stage,
    may_guess: bool,
    /// By place in the block, as far as the last query that has had a survivor.
    lists: Vec<Shortlist>,
    /// The queries whose lists are open.
    open: Vec<usize>,
    passed: u64,
    pub distances: u64,
}

impl Vectors {
    /// Gives the number of distances computed, as the other sweeps do.
    pub(super) fn sweep_on_cpu(&self, points: &[u32], best: &mut [Best], keys: &dyn PointFacts) -> u64 {
        self.sweep_started(points, best, keys, true)
    }

    fn sweep_started(&self, points: &[u32], best: &mut [Best], keys: &dyn PointFacts, may_guess: bool) -> u64 {
        if points.len() < best.len() {
            let mut blocks: Vec<_> = best.chunks_mut(self.block_size(points, best.len())).collect();
            return self.stream_queries(points, &mut blocks, keys, may_guess);
        }
        let rounds = if best.len() < FEWEST_TO_PACK { Vec::new() } else { rounds(points, FIRST_ROUND) };
        self.pool.sum(best, (FEWEST_TO_SHARE / points.len()).max(16), |best| {
            let mut sweeper = Sweeper::new(self, keys, may_guess);
            for mut block in best.chunks_mut(self.part_size(best.len())) {
                match block.len() {
                    ..FEWEST_TO_PACK => sweeper.pair_by_pair(points, &mut block),
                    _ => sweeper.stream_rounds(&rounds, &mut block),
                }
                sweeper.finish(points, &mut block);
            }
            sweeper.distances
        })
    }

    /// Gives the searches that may have found something, and the number of distances. The queries that no point comes
    /// near cost only their rows in the kernel.
    pub(super) fn push_on_cpu(&self, points: &[u32], guarded: &Guarded<'_>, keys: &dyn PointFacts) -> (Vec<Best>, u64) {
        if points.len() >= guarded.slots.len() {
            let mut best = guarded.start_all();
            let distances = self.sweep_on_cpu(points, &mut best, keys);
            return (best, distances);
        }
        let blocks = guarded.slots.chunks(self.block_size(points, guarded.slots.len()));
        let mut blocks: Vec<_> = blocks.map(|slots| OnDemand::new(guarded, slots)).collect();
        let distances = self.stream_queries(points, &mut blocks, keys, true);
        (blocks.into_iter().flat_map(|block| block.started).collect(), distances)
    }

    /// Small enough that each thread gets some.
    fn block_size(&self, points: &[u32], queries: usize) -> usize {
        self.pool.part(queries, FEWEST_TO_SHARE / points.len()).next_multiple_of(TILE_ROWS).min(BLOCK)
    }

    fn stream_queries(&self, points: &[u32], blocks: &mut [impl Searches], keys: &dyn PointFacts, guess: bool) -> u64 {
        let parts = if points.len() < FEWEST_TO_PACK { Vec::new() } else { self.parts(points, &blocks[0]) };
        self.pool.sum(blocks, 1, |blocks| {
            let mut sweeper = Sweeper::new(self, keys, guess);
            for block in blocks {
                match parts.len() {
                    0 => sweeper.pair_by_pair(points, block),
                    _ => sweeper.stream_block(&parts, block),
                }
                sweeper.finish(points, block);
            }
            sweeper.distances
        })
    }
}

impl<'a> Sweeper<'a> {
    pub fn new(vectors: &'a Vectors, keys: &'a dyn PointFacts, may_guess: bool) -> Self {
        let (stage, lists, open) = (vectors.first_stage(), Vec::new(), Vec::new());
        Self { vectors, keys, stage, may_guess, lists, open, passed: 0, distances: 0 }
    }

    /// The query's terms in a stage, under its bound and any guess.
    #[inline]
    fn query_terms(&self, stage: &Stage, block: &impl Searches, index: usize) -> Terms {
        let guess = self.lists.get(index).filter(|list| list.is_open()).map_or(f64::INFINITY, Shortlist::guess);
        let shape = &stage.queries.shapes[block.slot(index) as usize];
        self.vectors.quantizer.query_terms(shape, block.bound(index).min(guess))
    }

    /// Takes a pair with the product of its full codes, and says whether the query's terms may have changed.
    #[inline(always)]
    pub fn meet(
        &mut self,
        block: &mut impl Searches,
        index: usize,
        (point, terms): (u32, &Terms),
        product: i32,
    ) -> bool {
        self.list(block, index, (point, terms), product);
        self.make_room(block, index)
    }

    #[inline(always)]
    fn list(&mut self, block: &impl Searches, index: usize, (point, terms): (u32, &Terms), product: i32) {
        if !self.lists.get(index).is_some_and(Shortlist::is_open) {
            self.open_list(block, index);
        }
        self.lists[index].add(point, terms, product, || block.role(index, point, self.keys));
    }

    /// Narrows the query's list if it is full, and says so.
    #[inline(always)]
    fn make_room(&mut self, block: &mut impl Searches, index: usize) -> bool {
        let Some(list) = self.lists.get_mut(index).filter(|list| list.is_full()) else { return false };
        self.distances += list.narrow(self.vectors, block.best(index), self.keys);
        true
    }

    fn open_list(&mut self, block: &impl Searches, index: usize) {
        self.lists.resize_with(self.lists.len().max(index + 1), Shortlist::new);
        self.lists[index].open(self.vectors, block.slot(index), block.bound(index), self.may_guess);
        self.open.push(index);
    }

    /// Runs the kernel. Behind a first stage, the survivors then get the products of their full codes.
    #[inline(always)]
    fn run_tile(
        &mut self,
        (tile, panels): (&RowTile<'_>, &Panels),
        survivors: &mut Vec<Survivor>,
        query_and_point: impl Fn(&Survivor) -> (u32, u32),
    ) {
        let Vectors { dense, full, head, .. } = self.vectors;
        survivors.clear();
        dense.isa.int8_survivors(tile, panels, survivors);
        if head.is_some() {
            self.passed += survivors.len() as u64;
            dense.isa.run(
                #[inline(always)]
                || {
                    for survivor in survivors {
                        let (query, point) = query_and_point(survivor);
                        let (codes, shape) = full.queries.get(query);
                        survivor.product = dense.isa.int8_product(full.points.words(point), codes, shape.sum);
                    }
                },
            );
        }
    }

    #[inline]
    fn row(&self, block: &impl Searches, index: usize) -> Row<'a> {
        let (slot, terms) = (block.slot(index), self.query_terms(self.stage, block, index));
        let (codes, shape) = self.stage.queries.get(slot);
        let has_head = self.vectors.head.is_some();
        let full_terms = if has_head { self.query_terms(&self.vectors.full, block, index) } else { terms };
        Row { slot, codes, terms, disc: Disc::new(shape, &terms), full_terms, is_fetched: false }
    }

    fn stream_block(&mut self, parts: &[Part], block: &mut impl Searches) {
        let mut rows: Vec<_> = (0..block.len()).map(|index| self.row(block, index)).collect();
        let mut near = vec![0; rows.len()];
        for part in parts {
            // A branch would often be mispredicted.
            let mut count = 0;
            for (index, row) in rows.iter().enumerate() {
                near[count] = index;
                count += usize::from(part.patch.as_ref().is_none_or(|patch| patch.is_near(&row.disc)));
            }
            self.stream_rows(part, &mut rows, &near[..count], block);
        }
    }

    /// `near` has the rows that meet the part.
    fn stream_rows(&mut self, part: &Part, rows: &mut [Row<'a>], near: &[usize], block: &mut impl Searches) {
        let (vectors, mut survivors, mut tiles) = (self.vectors, Vec::new(), near.chunks(TILE_ROWS).peekable());
        while let Some(indexes) = tiles.next() {
            for &next in tiles.peek().copied().unwrap_or_default() {
                if !std::mem::replace(&mut rows[next].is_fetched, true) {
                    prefetch(rows[next].codes);
                    if vectors.head.is_some() && part.points.len() >= 64 {
                        vectors.full.queries.prefetch(rows[next].slot);
                    }
                }
            }
            let own: [_; TILE_ROWS] = std::array::from_fn(|row| &rows[indexes[row.min(indexes.len() - 1)]]);
            let terms = std::array::from_fn(|row| if row < indexes.len() { own[row].terms } else { Terms::NEVER });
            let pair = |pair: &Survivor| (own[pair.row as usize].slot, part.points[pair.item as usize]);
            self.run_tile((&RowTile { codes: own.map(|row| row.codes), terms }, &part.panels), &mut survivors, pair);
            let mut listed = 0;
            for &Survivor { row, item, product } in &survivors {
                let (row, terms) = (row as usize, &part.terms[item as usize]);
                // Behind a first stage most fail here, and their queries then need no shortlist.
                if own[row].full_terms.passes(terms, product) {
                    self.list(block, indexes[row], (part.points[item as usize], terms), product);
                    listed |= 1 << row;
                }
            }
            // The kernel has passed the whole part by now, so narrowing any sooner would have spared nothing.
            for index in bits(listed).map(|row| indexes[row]) {
                if self.make_room(block, index) {
                    rows[index] = self.row(block, index);
                }
            }
        }
    }

    /// Streams the points past the block, whose queries guess their bounds anew after each round.
    fn stream_rounds(&mut self, rounds: &[Vec<u32>], block: &mut impl Searches) {
        let mut panels = self.vectors.pack(&self.stage.queries, (0..block.len()).map(|index| block.slot(index)));
        let (total, mut seen) = (rounds.iter().map(Vec::len).sum::<usize>(), 0);
        for points in rounds {
            for &index in &self.open {
                let share = seen as f64 / total as f64;
                self.distances += self.lists[index].guess_from_sample(share, self.vectors, block.best(index));
            }
            (0..block.len()).for_each(|index| panels.set_terms(index, self.query_terms(self.stage, block, index)));
            self.stream_points(points, &mut panels, block);
            seen += points.len();
        }
    }

    fn stream_points(&mut self, points: &[u32], panels: &mut Panels, block: &mut impl Searches) {
        let (vectors, stage, mut survivors) = (self.vectors, self.stage, Vec::new());
        let mut tiles = points.chunks(TILE_ROWS).peekable();
        while let Some(points) = tiles.next() {
            let terms = |point: &u32| vectors.quantizer.point_terms(&stage.points.shapes[*point as usize]);
            let tile = RowTile {
                codes: std::array::from_fn(|row| stage.points.words(points[row.min(points.len() - 1)])),
                terms: std::array::from_fn(|row| points.get(row).map_or(Terms::NEVER, terms)),
            };
            tiles.peek().into_iter().copied().flatten().for_each(|&next| stage.points.prefetch(next));
            if vectors.head.is_some() && block.len() >= 32 {
                points.iter().for_each(|&point| vectors.full.points.prefetch(point));
            }
            let pair = |pair: &Survivor| (block.slot(pair.item as usize), points[pair.row as usize]);
            self.run_tile((&tile, panels), &mut survivors, pair);
            for &Survivor { row, item, product } in &survivors {
                let (point, index) = (points[row as usize], item as usize);
                let terms = if vectors.head.is_some() { vectors.point_terms(point) } else { tile.terms[row as usize] };
                if self.meet(block, index, (point, &terms), product) {
                    panels.set_terms(index, self.query_terms(stage, block, index));
                }
            }
        }
    }

    /// For a side that is too short to pack.
    fn pair_by_pair(&mut self, points: &[u32], block: &mut impl Searches) {
        let Vectors { dense, full, .. } = self.vectors;
        for index in 0..block.len() {
            if index + 8 < block.len() {
                full.queries.prefetch(block.slot(index + 8));
            }
            let ((codes, shape), mut own) = (full.queries.get(block.slot(index)), self.query_terms(full, block, index));
            for (place, &point) in points.iter().enumerate() {
                points.get(place + 8).inspect(|&&ahead| full.points.prefetch(ahead));
                let product = dense.isa.int8_product(full.points.words(point), codes, shape.sum);
                let terms = self.vectors.point_terms(point);
                if own.passes(&terms, product) && self.meet(block, index, (point, &terms), product) {
                    own = self.query_terms(full, block, index);
                }
            }
        }
    }

    /// Ends a block that has met all the points, and tells the tuner how the first stage did.
    fn finish(&mut self, points: &[u32], block: &mut impl Searches) {
        if points.len().min(block.len()) >= FEWEST_TO_PACK {
            let tally = &self.vectors.tuner.tally;
            tally.pairs.fetch_add((points.len() * block.len()) as u64, Relaxed);
            tally.passed.fetch_add(std::mem::take(&mut self.passed), Relaxed);
        }
        self.verify(points, block);
    }

    /// Verifies the block's lists, and searches again for the queries that guessed wrong.
    pub fn verify(&mut self, points: &[u32], block: &mut impl Searches) {
        let (vectors, mut wrong) = (self.vectors, Vec::new());
        self.open.sort_unstable();
        for (place, &index) in self.open.iter().enumerate() {
            if let Some(&next) = self.open.get(place + 1).filter(|&&next| !self.lists[next].is_empty()) {
                self.lists[next].prefetch(vectors, block.slot(next));
            }
            let list = &mut self.lists[index];
            if !list.is_empty() {
                self.distances += list.verify(vectors, block.best(index), self.keys);
            }
            let guess = list.close();
            if guess < block.bound(index) {
                block.best(index).settle(self.keys);
                wrong.extend((guess < block.bound(index)).then_some(index));
            }
        }
        self.open.clear();
        if !wrong.is_empty() {
            let mut again: Vec<_> = wrong.iter().map(|&index| block.best(index).restarted()).collect();
            self.distances += vectors.sweep_started(points, &mut again, self.keys, false);
            wrong.into_iter().zip(again).for_each(|(index, best)| *block.best(index) = best);
        }
    }
}
