//! Packs the points of a sweep, in parts that stay in the cache while the queries stream past.

use super::Vectors;
use super::patches::{Disc, PATCH_POINTS, Patch, arrange};
use super::searches::Searches;
use super::store::Codes;
use crate::kernel::int8::{Panels, Terms};
use crate::metric::Form;

/// Codes of this size stay in the second-level cache.
const PART_BYTES: usize = 400 << 10;
/// The queries that try whether patches are worth having, and the share of the pairs that they must skip.
const PROBES: usize = 32;
const LEAST_SKIPPED: f64 = 0.25;

/// Some points, ready for the kernel.
pub(super) struct Part {
    pub points: Vec<u32>,
    pub panels: Panels,
    /// For the full codes.
    pub terms: Vec<Terms>,
    /// Without one, every query meets the points.
    pub patch: Option<Patch>,
}

impl Vectors {
    /// Cuts a side evenly into parts whose full codes fit the cache.
    pub(super) fn part_size(&self, vectors: usize) -> usize {
        let parts = (vectors * self.full.points.steps * 4).div_ceil(PART_BYTES).max(1);
        vectors.div_ceil(parts).next_multiple_of(64).max(64)
    }

    pub(super) fn pack(&self, codes: &Codes, slots: impl ExactSizeIterator<Item = u32>) -> Panels {
        Panels::pack(self.quantizer.range, codes.steps, slots.map(|slot| codes.words(slot)))
    }

    /// `queries` are some of those that will meet the points.
    pub(super) fn parts(&self, points: &[u32], queries: &impl Searches) -> Vec<Part> {
        self.patches(points, queries).unwrap_or_else(|| {
            points.chunks(self.part_size(points.len())).map(|points| self.part(points.to_vec(), None)).collect()
        })
    }

    /// A part for each patch, if the queries can skip enough of them.
    fn patches(&self, points: &[u32], queries: &impl Searches) -> Option<Vec<Part>> {
        let head = self.head.as_ref().filter(|_| self.dense.form != Form::Dot && points.len() > PATCH_POINTS)?;
        let point_disc = |&point: &u32| {
            let shape = &head.stage.points.shapes[point as usize];
            (point, Disc::new(shape, &self.quantizer.point_terms(shape)))
        };
        let query_disc = |index: usize| {
            let shape = &head.stage.queries.shapes[queries.slot(index) as usize];
            Disc::new(shape, &self.quantizer.query_terms(shape, queries.bound(index)))
        };
        let mut points: Vec<_> = points.iter().map(point_disc).collect();
        arrange(&mut points);
        let patches: Vec<_> = points.chunks(PATCH_POINTS).map(Patch::around).collect();
        let probes: Vec<_> = (0..queries.len()).step_by(queries.len().div_ceil(PROBES)).map(query_disc).collect();
        let skipped = patches.iter().flat_map(|patch| probes.iter().filter(|probe| !patch.is_near(probe))).count();
        let part = |(points, patch): (&[(u32, Disc)], _)| {
            self.part(points.iter().map(|&(point, _)| point).collect(), Some(patch))
        };
        (skipped as f64 >= LEAST_SKIPPED * (patches.len() * probes.len()) as f64)
            .then(|| points.chunks(PATCH_POINTS).zip(patches).map(part).collect())
    }

    fn part(&self, points: Vec<u32>, patch: Option<Patch>) -> Part {
        let codes = &self.first_stage().points;
        let mut panels = self.pack(codes, points.iter().copied());
        for (item, &point) in points.iter().enumerate() {
            panels.set_terms(item, self.quantizer.point_terms(&codes.shapes[point as usize]));
        }
        Part { terms: points.iter().map(|&point| self.point_terms(point)).collect(), points, panels, patch }
    }
}
