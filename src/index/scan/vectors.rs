//! The sieve for many dimensions: an int8 filter, then an `f32` one, then the canonical distance. Where it pays, the int8
//! filter first runs on a few principal axes.
//!
//! Data that defeats the quantiser lets most pairs through the first filter, and then runs at the speed of the second.

mod head;
#[cfg(feature = "vulkan")]
mod offload;
mod parts;
mod patches;
mod rounds;
mod searches;
mod shortlist;
mod store;
#[cfg(test)]
mod tests;
mod tiles;
mod tuner;

use std::sync::Arc;

use super::quantizer::Quantizer;
use super::{Guarded, Sieve, Sweep};
use crate::Counts;
use crate::index::Best;
use crate::kernel::int8::Terms;
use crate::kernel::{Pool, gpu::Gpu};
use crate::metric::Dense;
use head::Head;
use store::{Stage, Store};
use tuner::Tuner;

/// The points that a frame is fitted to.
const SAMPLE: usize = 128;
/// Sweeping this many pairs takes a few times as long as trying whether a frame should damp some axes.
const PAIRS_PER_TRIAL: usize = 1 << 20;

pub(crate) struct Vectors {
    dense: Dense,
    pool: Pool,
    quantizer: Quantizer,
    points: Store,
    queries: Store,
    /// The codes of whole vectors.
    full: Stage,
    head: Option<Head>,
    tuner: Tuner,
    /// Insertions left until the frame is looked at again.
    until_refit: usize,
    /// Pairs left until damping may be tried, and whether the last fit had to do without.
    until_trial: usize,
    owes_trial: bool,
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
            full: Stage::new(quantizer.steps()),
            head: None,
            tuner: Tuner::new(dense.dims),
            quantizer,
            points,
            queries,
            until_refit: 0,
            until_trial: PAIRS_PER_TRIAL,
            owes_trial: false,
        }
    }

    fn first_stage(&self) -> &Stage {
        self.head.as_ref().map_or(&self.full, |head| &head.stage)
    }

    fn stages(&mut self) -> impl Iterator<Item = &mut Stage> {
        std::iter::once(&mut self.full).chain(self.head.as_mut().map(|head| &mut head.stage))
    }

    /// A device takes every sweep, and has no use for a head. One that may lose its place must beat the CPU at its best.
    fn is_bound_to_device(&self) -> bool {
        #[cfg(feature = "vulkan")]
        return self.offload.as_ref().is_some_and(offload::Offload::takes_everything);
        #[cfg(not(feature = "vulkan"))]
        false
    }

    /// Brings the codes up to date for a sweep of this many queries. `start` gives a fresh search for one of them.
    fn prepare(&mut self, sweep: &Sweep<'_>, queries: usize, start: &dyn Fn(usize) -> Best) {
        if self.tuner.judge(self.head.as_ref().map(|head| head.stage.points.steps)) {
            self.head = None;
        }
        self.refit(sweep.points.len() * queries);
        self.encode();
        let pairs = if self.is_bound_to_device() { 0 } else { sweep.points.len() * queries };
        if sweep.points.len().min(queries) >= tuner::PROBES / 4 && self.tuner.is_due(pairs) {
            self.review(sweep, (0..queries).step_by(queries.div_ceil(tuner::PROBES)).map(start).collect(), pairs);
        }
    }

    /// Looks at the frame if that is due before a sweep of this many pairs.
    fn refit(&mut self, pairs: usize) {
        self.until_trial = self.until_trial.saturating_sub(pairs);
        let tries_damping = self.until_trial == 0;
        if self.until_refit > 0 && !(self.owes_trial && tries_damping) {
            return;
        }
        // Waiting for half as many insertions as there are vectors keeps the cost of recoding constant for each.
        self.until_refit = (self.points.live + self.queries.live) / 2 + SAMPLE;
        self.owes_trial = !tries_damping;
        if tries_damping {
            self.until_trial = PAIRS_PER_TRIAL;
        }
        if self.quantizer.refit(&self.points.sample(SAMPLE).collect::<Vec<_>>(), tries_damping) {
            self.full.outdate_all(&self.points, &self.queries);
            self.head.iter_mut().for_each(|head| head.stage.outdate_all(&self.points, &self.queries));
        }
    }

    fn encode(&mut self) {
        #[cfg(feature = "vulkan")]
        if let Some(offload) = &mut self.offload {
            offload.outdate(&self.full.points.stale, &self.full.queries.stale);
        }
        let stores = [&self.points, &self.queries];
        self.full.update(stores, &self.pool, |entries| {
            let mut scratch = Vec::new();
            entries
                .iter_mut()
                .for_each(|entry| entry.shape = self.quantizer.encode(entry.row, entry.codes, &mut scratch));
        });
        if let Some(Head { projection, stage }) = &mut self.head {
            stage.update(stores, &self.pool, |entries| projection.encode(&self.quantizer, entries));
        }
    }

    /// Looks for a better first stage, by the bounds that a few of the sweep's queries end with.
    fn review(&mut self, sweep: &Sweep<'_>, mut searches: Vec<Best>, pairs: usize) {
        self.sweep_on_cpu(sweep.points, &mut searches, sweep.keys);
        searches.iter_mut().for_each(|best| _ = best.settle(sweep.keys));
        let probes: Vec<_> =
            searches.iter().map(|best| (&*self.queries.rows[best.query as usize], best.bound)).collect();
        let tried = sweep.points.iter().step_by(sweep.points.len().div_ceil(tuner::TRIED));
        let tried: Vec<_> = tried.map(|&point| &*self.points.rows[point as usize]).collect();
        // Axes suit the vectors that they were fitted to better than any others.
        let is_tried = |row: &&[u64]| tried.iter().any(|other| std::ptr::eq(*row, *other));
        let fitted = self.points.sample(tuner::FITTED * 3 / 4).filter(|row| !is_tried(row));
        let fitted: Vec<_> = fitted.chain(self.queries.sample(tuner::FITTED / 4)).collect();
        let live = self.points.live + self.queries.live;
        if let Some(projection) = self.tuner.review(&self.quantizer, [&fitted, &tried], &probes, (pairs, live)) {
            self.head.insert(Head::new(projection)).stage.outdate_all(&self.points, &self.queries);
            self.encode();
        }
    }

    #[inline]
    fn point_terms(&self, point: u32) -> Terms {
        self.quantizer.point_terms(&self.full.points.shapes[point as usize])
    }

    fn distance(&self, query: u32, point: u32) -> f64 {
        self.dense.distance(&self.queries.rows[query as usize], &self.points.rows[point as usize])
    }
}

impl Sieve for Vectors {
    fn insert_point(&mut self, slot: u32, _: u32, row: Arc<[u64]>) {
        self.points.insert(slot, row);
        self.stages().for_each(|stage| stage.points.outdate(slot));
        self.tuner.insertions += 1;
        self.until_refit = self.until_refit.saturating_sub(1);
    }

    fn remove_point(&mut self, slot: u32, _: u32) {
        self.points.remove(slot);
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        self.queries.insert(slot, row.into());
        self.stages().for_each(|stage| stage.queries.outdate(slot));
        self.tuner.insertions += 1;
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.queries.remove(slot);
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        self.prepare(sweep, best.len(), &|index| best[index].restarted());
        counts.pairs += (sweep.points.len() * best.len()) as u64;
        #[cfg(feature = "vulkan")]
        if let Some(mut offload) = self.offload.take() {
            counts.distances += offload.sweep(self, sweep, best);
            self.offload = Some(offload);
            return;
        }
        counts.distances += self.sweep_on_cpu(sweep.points, best, sweep.keys);
    }

    fn push(&mut self, sweep: &Sweep<'_>, guarded: &Guarded<'_>, counts: &mut Counts) -> Vec<Best> {
        self.prepare(sweep, guarded.slots.len(), &|index| guarded.start(guarded.slots[index]));
        counts.pairs += (sweep.points.len() * guarded.slots.len()) as u64;
        #[cfg(feature = "vulkan")]
        if let Some(mut offload) = self.offload.take() {
            let (best, distances) = offload.push(self, sweep, guarded);
            (self.offload, counts.distances) = (Some(offload), counts.distances + distances);
            return best;
        }
        let (best, distances) = self.push_on_cpu(sweep.points, guarded, sweep.keys);
        counts.distances += distances;
        best
    }

    #[cfg(feature = "vulkan")]
    fn take_failure(&mut self) -> Option<String> {
        self.offload.as_mut()?.take_failure()
    }
}
