//! The index for few dimensions: the queries' balls in grid cells with KDB-trees, and the points in a k-d tree.
//!
//! Both work on `D`-dimensional embeddings and only filter. A point that leaves probes the balls just as it did on
//! arrival, so nothing is remembered about pairs.

mod balls;
mod bulk;
mod cells;
#[cfg(feature = "internals")]
pub(crate) mod exhibit;
#[cfg(feature = "shapes")]
pub(super) mod fences;
mod guards;
mod kdb;
mod leaf;
mod nearest;
mod point_tree;
mod probe;
mod pull;
mod push;

use super::{Changed, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::Counts;
use crate::batch::Rows;
use crate::kernel::{Isa, exact};
use crate::metric::Space;
use crate::slots::NONE;
use guards::Guards;
use nearest::{Nearest, Search};
use point_tree::{PointTree, Site};

/// Whole positions by slot, for metrics whose distance the embedding does not give.
#[derive(Default)]
struct RowTable {
    words: Vec<u64>,
    width: usize,
}

impl RowTable {
    fn set(&mut self, slot: u32, row: &[u64]) {
        // Compact vectors are shorter than others, and do not mind the words that follow them.
        if row.len() > self.width {
            let padding = std::iter::repeat_n(&0, row.len() - self.width);
            let widened = self.words.chunks(self.width.max(1)).flat_map(|old| old.iter().chain(padding.clone()));
            *self = Self { words: widened.copied().collect(), width: row.len() };
        }
        let start = slot as usize * self.width;
        self.words.resize(self.words.len().max(start + self.width), 0);
        self.words[start..start + row.len()].copy_from_slice(row);
    }

    fn get(&self, slot: u32) -> &[u64] {
        &self.words[slot as usize * self.width..][..self.width]
    }
}

pub(super) struct GridIndex<const D: usize> {
    space: Space,
    isa: Isa,
    /// The points' and the queries' rows, where they are needed.
    rows: Option<(RowTable, RowTable)>,
    guards: Guards<D>,
    /// Counts pushes. Should it wrap, a query is at worst searched for once too often.
    round: u32,
    points: PointTree<D>,
    /// Some coordinate has been so near to zero that the square of a difference could underflow.
    tiny: bool,
    /// Points that have a site, and are not yet in the tree.
    unplaced: Vec<u32>,
    packets: bulk::Account,
}

impl<const D: usize> GridIndex<D> {
    pub fn new(space: Space, isa: Isa) -> Self {
        let rows = (!space.is_its_embedding(D)).then(Default::default);
        Self {
            space,
            isa,
            rows,
            guards: Guards::new(),
            round: 0,
            points: PointTree::default(),
            tiny: false,
            unplaced: Vec::new(),
            packets: bulk::Account::default(),
        }
    }

    #[inline]
    fn embed(&mut self, row: &[u64]) -> [f64; D] {
        let at: [f64; D] = self.space.embed(row);
        self.tiny |= at.iter().any(|&x| x != 0.0 && x.abs() < 1e-120);
        at
    }

    #[inline]
    fn distance(&self, query: u32, at: &[f64; D], point: u32) -> f64 {
        match &self.rows {
            None => exact::euclidean(at, &self.points.site(point).at),
            Some((points, queries)) => self.space.row_distance(queries.get(query), points.get(point)),
        }
    }

    /// The size, in a search of a point tree, that holds every point within this distance.
    #[inline]
    fn size(&self, distance: f64) -> f64 {
        let reach = self.space.reach(distance);
        if self.space.is_manhattan() { reach } else { reach * reach }
    }

    #[inline]
    fn search_tree(&self, tree: &PointTree<D>, search: &Search<'_, D>, near: &mut Nearest) -> f64 {
        match self.space.is_manhattan() {
            true => near.search::<D, true>(self.isa, tree, search),
            false => near.search::<D, false>(self.isa, tree, search),
        }
    }
}

impl<const D: usize> Matcher for GridIndex<D> {
    fn remove_points(&mut self, slots: &[u32]) {
        self.points.remove(slots);
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        for ((&slot, &group), row) in slots.iter().zip(groups).zip(rows.iter()).filter(|((slot, _), _)| **slot != NONE)
        {
            let at = self.embed(row);
            self.points.set_site(slot, Site::new(at, group));
            if let Some((points, _)) = &mut self.rows {
                points.set(slot, row);
            }
            self.unplaced.push(slot);
        }
    }

    fn settle(&mut self) {
        self.points.insert(&std::mem::take(&mut self.unplaced));
        self.guards.place(&self.space);
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        let at = self.embed(row);
        self.guards.insert(slot, at, group);
        if let Some((_, queries)) = &mut self.rows {
            queries.set(slot, row);
        }
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.guards.set(slot, guard);
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        self.push_changes(changed, changed.screened.then_some(keys), pushed, counts);
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        self.answer_pulls(pulls, keys, reply, counts);
    }
}
