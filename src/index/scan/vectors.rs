//! The sieve for many dimensions: an int8 filter, then an `f32` one, then the canonical distance.
//!
//! Data that defeats the quantiser lets most pairs through the first filter, and then runs at the speed of the second.

#[cfg(feature = "vulkan")]
mod offload;

use std::sync::Arc;

use super::quantizer::{Quantizer, Shape};
use super::{Sieve, Sweep};
use crate::Counts;
use crate::index::{Best, PointFacts};
use crate::kernel::int8::{self, Panels, RowTile, TILE_ROWS, Terms};
use crate::kernel::{Pool, gpu::Gpu, prefetch, prefetch_entry};
use crate::metric::Dense;
use crate::slots::grown;

/// Packed panels of this size stay in the second-level cache while the rows stream past.
const PANEL_BYTES: usize = 400 << 10;
/// With fewer vectors on either side, most of a panel would be padding.
const FEWEST_TO_PACK: usize = 3;
const SAMPLE: usize = 128;

/// Points or queries, by slot. A free slot has an empty row.
#[derive(Default)]
struct Store {
    rows: Vec<Arc<[u64]>>,
    codes: Vec<u32>,
    shapes: Vec<Shape>,
    /// Slots whose codes are out of date, each once.
    stale: Vec<u32>,
    is_stale: Vec<bool>,
    live: usize,
}

impl Store {
    fn insert(&mut self, slot: u32, row: Arc<[u64]>) {
        *grown(&mut self.rows, slot) = row;
        self.live += 1;
        self.outdate(slot);
    }

    fn outdate(&mut self, slot: u32) {
        if !std::mem::replace(grown(&mut self.is_stale, slot), true) {
            self.stale.push(slot);
        }
    }

    fn remove(&mut self, slot: u32) {
        self.rows[slot as usize] = Arc::default();
        self.live -= 1;
    }

    fn sample(&self) -> impl Iterator<Item = &[u64]> {
        self.rows.iter().filter(|row| !row.is_empty()).step_by(self.live / SAMPLE + 1).map(|row| &**row)
    }

    fn encode(&mut self, quantizer: &Quantizer) {
        let (steps, mut scratch) = (quantizer.steps(), Vec::new());
        self.codes.resize(self.rows.len() * steps, 0);
        self.shapes.resize(self.rows.len(), Shape::default());
        for slot in self.stale.drain(..).map(|slot| slot as usize) {
            self.is_stale[slot] = false;
            if !self.rows[slot].is_empty() {
                self.shapes[slot] =
                    quantizer.encode(&self.rows[slot], &mut self.codes[slot * steps..][..steps], &mut scratch);
            }
        }
    }

    #[inline]
    fn codes(&self, slot: u32, steps: usize) -> &[u32] {
        &self.codes[slot as usize * steps..][..steps]
    }
}

pub(crate) struct Vectors {
    dense: Dense,
    pool: Pool,
    quantizer: Quantizer,
    points: Store,
    queries: Store,
    /// Insertions left until the frame is looked at again.
    until_refit: usize,
    #[cfg(feature = "vulkan")]
    offload: Option<offload::Offload>,
}

impl Vectors {
    pub fn new(dense: Dense, pool: Pool, gpu: Option<Gpu>) -> Self {
        #[cfg(not(feature = "vulkan"))]
        let None = gpu;
        let quantizer = Quantizer::new(dense);
        let (points, queries) = Default::default();
        Self {
            #[cfg(feature = "vulkan")]
            offload: gpu.map(|gpu| offload::Offload::new(gpu, &quantizer)),
            dense,
            pool,
            quantizer,
            points,
            queries,
            until_refit: 0,
        }
    }

    fn encode(&mut self) {
        if self.until_refit == 0 {
            // Waiting for half as many insertions as there are vectors keeps the cost of recoding constant for each.
            self.until_refit = (self.points.live + self.queries.live) / 2 + SAMPLE;
            if self.quantizer.refit(&self.points.sample().collect::<Vec<_>>()) {
                for store in [&mut self.points, &mut self.queries] {
                    (0..store.rows.len()).for_each(|slot| store.outdate(slot as u32));
                }
            }
        }
        #[cfg(feature = "vulkan")]
        if let Some(offload) = &mut self.offload {
            offload.outdate(&self.points.stale, &self.queries.stale);
        }
        self.points.encode(&self.quantizer);
        self.queries.encode(&self.quantizer);
    }

    fn point_terms(&self, point: u32) -> Terms {
        self.quantizer.point_terms(&self.points.shapes[point as usize])
    }

    fn query_terms(&self, best: &Best) -> Terms {
        self.quantizer.query_terms(&self.queries.shapes[best.query as usize], best.bound)
    }

    /// Requests both ends of a pair's rows: the hardware follows on from the start, and a norm is stored last.
    #[inline]
    fn prefetch(&self, best: &Best, point: u32) {
        for row in [&self.queries.rows[best.query as usize], &self.points.rows[point as usize]] {
            prefetch(&row[..row.len().min(32)]);
            prefetch(&row[row.len() - 1..]);
        }
    }

    /// Offers a pair that survived the int8 test, and says whether the query's bound fell.
    #[inline]
    fn verify(&self, best: &mut Best, point: u32, keys: &dyn PointFacts) -> bool {
        best.admits(point, keys) && self.offer(best, point, keys)
    }

    #[inline]
    fn offer(&self, best: &mut Best, point: u32, keys: &dyn PointFacts) -> bool {
        let (query, row) = (&self.queries.rows[best.query as usize], &self.points.rows[point as usize]);
        self.dense.distance_within(query, row, best.bound).is_some_and(|distance| best.offer(distance, point, keys))
    }

    /// Gives the number of survivors, as the other sweeps do.
    fn sweep_on_cpu(&self, points: &[u32], best: &mut [Best], keys: &dyn PointFacts) -> u64 {
        self.pool.sum(best, (100_000 / points.len()).max(16), |best| {
            if points.len().min(best.len()) < FEWEST_TO_PACK {
                self.sweep_thin(points, best, keys)
            } else {
                self.sweep_tiled(points, best, keys)
            }
        })
    }

    fn sweep_thin(&self, points: &[u32], best: &mut [Best], keys: &dyn PointFacts) -> u64 {
        let (steps, mut survivors) = (self.quantizer.steps(), 0);
        for best in best {
            let (codes, mut terms) = (self.queries.codes(best.query, steps), self.query_terms(best));
            for (place, &point) in points.iter().enumerate() {
                points.get(place + 8).inspect(|&&ahead| {
                    prefetch(self.points.codes(ahead, steps));
                    prefetch_entry(&self.points.shapes, ahead);
                });
                let product = self.dense.isa.run(
                    #[inline(always)]
                    || int8::product(self.quantizer.range, codes, self.points.codes(point, steps)),
                );
                if terms.passes(&self.point_terms(point), product) {
                    survivors += 1;
                    if self.verify(best, point, keys) {
                        terms = self.query_terms(best);
                    }
                }
            }
        }
        survivors
    }

    /// Packs the shorter side into panels, and streams the other past them from where it is stored.
    fn sweep_tiled(&self, points: &[u32], best: &mut [Best], keys: &dyn PointFacts) -> u64 {
        let steps = self.quantizer.steps();
        let pack_points = points.len() < best.len();
        let (packed, streamed) = if pack_points { (points.len(), best.len()) } else { (best.len(), points.len()) };
        let codes = |is_point: bool, index: usize, best: &[Best]| match is_point {
            true => self.points.codes(points[index], steps),
            false => self.queries.codes(best[index].query, steps),
        };
        let terms = |is_point: bool, index: usize, best: &[Best]| match is_point {
            true => self.point_terms(points[index]),
            false => self.query_terms(&best[index]),
        };
        let parts = (packed * steps * 4).div_ceil(PANEL_BYTES);
        let part = packed.div_ceil(parts).next_multiple_of(64);
        let (mut survivors, mut total) = (Vec::new(), 0);
        for first in (0..packed).step_by(part) {
            let items = first..packed.min(first + part);
            let mut panels =
                Panels::pack(self.quantizer.range, steps, items.clone().map(|i| codes(pack_points, i, best)));
            items.for_each(|i| panels.set_terms(i - first, terms(pack_points, i, best)));
            for top in (0..streamed).step_by(TILE_ROWS) {
                let tile = RowTile {
                    codes: std::array::from_fn(|row| codes(!pack_points, (top + row).min(streamed - 1), best)),
                    terms: std::array::from_fn(|row| {
                        if top + row < streamed { terms(!pack_points, top + row, best) } else { Terms::NEVER }
                    }),
                };
                (top + TILE_ROWS..streamed).take(TILE_ROWS).for_each(|next| prefetch(codes(!pack_points, next, best)));
                self.dense.isa.int8_survivors(&tile, &panels, &mut survivors);
                total += survivors.len() as u64;
                let pair = |&(row, item): &(u32, u32)| {
                    let (row, item) = (top + row as usize, first + item as usize);
                    if pack_points { (row, points[item]) } else { (item, points[row]) }
                };
                // Before their rows are fetched, as a condition may refuse most of them.
                survivors.retain(|survivor| {
                    let (query, point) = pair(survivor);
                    best[query].admits(point, keys)
                });
                let pairs = survivors.iter().map(pair);
                let mut ahead = pairs.clone();
                ahead.by_ref().take(4).for_each(|(query, point)| self.prefetch(&best[query], point));
                for (query, point) in pairs {
                    ahead.next().inspect(|&(query, point)| self.prefetch(&best[query], point));
                    if self.offer(&mut best[query], point, keys) && !pack_points {
                        panels.set_terms(query - first, self.query_terms(&best[query]));
                    }
                }
                survivors.clear();
            }
        }
        total
    }
}

impl Sieve for Vectors {
    fn insert_point(&mut self, slot: u32, _: u32, row: Arc<[u64]>) {
        self.points.insert(slot, row);
        self.until_refit = self.until_refit.saturating_sub(1);
    }

    fn remove_point(&mut self, slot: u32, _: u32) {
        self.points.remove(slot);
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        self.queries.insert(slot, row.into());
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.queries.remove(slot);
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        self.encode();
        counts.pairs += (sweep.points.len() * best.len()) as u64;
        #[cfg(feature = "vulkan")]
        if let Some(mut offload) = self.offload.take() {
            counts.distances += offload.sweep(self, sweep, best);
            self.offload = Some(offload);
            return;
        }
        counts.distances += self.sweep_on_cpu(sweep.points, best, sweep.keys);
    }

    #[cfg(feature = "vulkan")]
    fn take_failure(&mut self) -> Option<String> {
        self.offload.as_mut()?.take_failure()
    }
}
