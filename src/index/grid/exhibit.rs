//! The query index on its own, for the benchmark of its costs and for the picture of its cells.

use super::balls::{Ball, Balls, Sizes};
use super::cells::{Cell, Outline};
use super::kdb::Region;
use super::probe::{PROBES, candidates};
use crate::kernel::Isa;

/// Balls in the plane, in grid cells with KDB-trees.
pub struct QueryIndex {
    balls: Balls<2>,
    root: Cell<2>,
}

impl QueryIndex {
    /// Takes the most balls in a cell and in a leaf, or uses the sizes that the operators do.
    pub fn new(sizes: Option<(usize, usize)>) -> Self {
        let sizes = sizes.map_or(Sizes::CHOSEN, |(cell, leaf)| Sizes { cell, leaf });
        Self { balls: Balls { by_slot: Vec::new(), sizes }, root: Cell::default() }
    }

    /// Moves a ball, or adds it if `slot` is the next one.
    pub fn set(&mut self, slot: u32, at: [f64; 2], radius: f64) {
        if (slot as usize) < self.balls.by_slot.len() {
            self.root.remove(slot, &self.balls);
        }
        crate::slots::put(&mut self.balls.by_slot, slot, Ball { radius, ..Ball::new(at, 0) });
        self.root.insert(slot, &self.balls);
    }

    /// Gives the balls tested, and the pairs in which the ball holds the point.
    pub fn probe(&self, points: &[[f64; 2]]) -> (u64, usize) {
        let (isa, mut pairs, mut tested, mut hits) = (Isa::best(), Vec::new(), 0, 0);
        for chunk in points.chunks(PROBES) {
            tested += candidates(isa, chunk.iter().zip(0..).map(|(&at, point)| (&self.root, at, point)), &mut pairs);
            let holds = |&(slot, point): &(u32, u32)| {
                crate::kernel::exact::euclidean(&self.balls[slot].at, &chunk[point as usize]) <= self.balls[slot].radius
            };
            hits += pairs.drain(..).filter(holds).count();
        }
        (tested, hits)
    }

    /// The size of the cells, pages and leaves.
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }

    /// The cells within `view`.
    pub fn outlines(&self, view: Region<2>) -> Vec<Outline> {
        let mut outlines = Vec::new();
        self.root.outline(view, &mut outlines);
        outlines
    }
}
