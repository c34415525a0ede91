//! Vectors and their codes, by slot.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::index::scan::quantizer::Shape;
use crate::kernel::{Pool, prefetch, prefetch_entry};
use crate::slots::grown;

/// Fewer vectors than this are not worth a thread.
const FEWEST_TO_SHARE: usize = 256;
const LINE: usize = 16;

/// A vector that is being encoded.
pub(super) struct Entry<'a> {
    pub row: &'a [u64],
    pub codes: &'a mut [u32],
    pub shape: Shape,
}

/// A cache line of codes. Loads that straddle two take twice as long.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; LINE]);

/// One stage's codes. They are brought up to date before each sweep.
#[derive(Default)]
pub(super) struct Codes {
    /// Words in a vector.
    pub steps: usize,
    /// From one vector to the next. A long one starts a line.
    stride: usize,
    lines: Vec<Line>,
    pub shapes: Vec<Shape>,
    /// Slots whose codes are out of date, each once.
    pub stale: Vec<u32>,
    is_stale: Vec<bool>,
}

impl Codes {
    pub fn new(steps: usize) -> Self {
        Self { steps, stride: if steps > 4 * LINE { steps.next_multiple_of(LINE) } else { steps }, ..Self::default() }
    }

    pub fn outdate(&mut self, slot: u32) {
        if !std::mem::replace(grown(&mut self.is_stale, slot), true) {
            self.stale.push(slot);
        }
    }

    pub fn outdate_all(&mut self, store: &Store) {
        (0..store.rows.len()).for_each(|slot| self.outdate(slot as u32));
    }

    pub fn update(&mut self, rows: &[Arc<[u64]>], pool: &Pool, encode: impl Fn(&mut [Entry<'_>]) + Send + Sync) {
        if self.stale.is_empty() {
            return;
        }
        self.lines.resize((rows.len() * self.stride).div_ceil(LINE), Line::zeroed());
        self.shapes.resize(rows.len(), Shape::default());
        self.stale.iter().for_each(|&slot| self.is_stale[slot as usize] = false);
        self.stale.retain(|&slot| !rows[slot as usize].is_empty());
        self.stale.sort_unstable();
        let (mut by_slot, mut next) = (bytemuck::cast_slice_mut(&mut self.lines).chunks_exact_mut(self.stride), 0);
        let entry = |&slot: &u32| {
            let codes = by_slot.nth((slot - std::mem::replace(&mut next, slot + 1)) as usize);
            let codes = &mut codes.expect("each row has codes")[..self.steps];
            Entry { row: &rows[slot as usize], codes, shape: Shape::default() }
        };
        let mut entries: Vec<_> = self.stale.iter().map(entry).collect();
        pool.sum(&mut entries, FEWEST_TO_SHARE, |entries| {
            encode(entries);
            0
        });
        self.stale.drain(..).zip(entries).for_each(|(slot, entry)| self.shapes[slot as usize] = entry.shape);
    }

    #[inline]
    pub fn get(&self, slot: u32) -> (&[u32], &Shape) {
        (self.words(slot), &self.shapes[slot as usize])
    }

    #[inline]
    pub fn words(&self, slot: u32) -> &[u32] {
        &bytemuck::cast_slice(&self.lines)[slot as usize * self.stride..][..self.steps]
    }

    #[inline]
    pub fn prefetch(&self, slot: u32) {
        prefetch(self.words(slot));
        prefetch_entry(&self.shapes, slot);
    }
}

/// Points or queries. A free slot has an empty row.
#[derive(Default)]
pub(super) struct Store {
    pub rows: Vec<Arc<[u64]>>,
    pub live: usize,
}

impl Store {
    pub fn insert(&mut self, slot: u32, row: Arc<[u64]>) {
        *grown(&mut self.rows, slot) = row;
        self.live += 1;
    }

    pub fn remove(&mut self, slot: u32) {
        self.rows[slot as usize] = Arc::default();
        self.live -= 1;
    }

    /// Up to `size` rows, evenly spaced.
    pub fn sample(&self, size: usize) -> impl Iterator<Item = &[u64]> {
        self.rows.iter().filter(|row| !row.is_empty()).step_by(self.live.div_ceil(size).max(1)).map(|row| &**row)
    }

    /// Requests both ends of a row: the hardware follows on from the start, and a norm is stored last.
    #[inline]
    pub fn prefetch(&self, slot: u32) {
        let row = &self.rows[slot as usize];
        prefetch(row);
        prefetch(&row[row.len() - 1..]);
    }
}

/// The codes of both sides.
pub(super) struct Stage {
    pub points: Codes,
    pub queries: Codes,
}

impl Stage {
    pub fn new(steps: usize) -> Self {
        Self { points: Codes::new(steps), queries: Codes::new(steps) }
    }

    pub fn outdate_all(&mut self, points: &Store, queries: &Store) {
        self.points.outdate_all(points);
        self.queries.outdate_all(queries);
    }

    pub fn update(&mut self, stores: [&Store; 2], pool: &Pool, encode: impl Fn(&mut [Entry<'_>]) + Send + Sync) {
        self.points.update(&stores[0].rows, pool, &encode);
        self.queries.update(&stores[1].rows, pool, &encode);
    }
}
