//! Finds the balls that may hold each of some points.
//!
//! Each step down the index is a cache miss. So the points go down together, one level at a time, and each asks for
//! its next node while the others take their turns.

use smallvec::SmallVec;

use super::cells::Cell;
use super::kdb::Page;
use crate::kernel::{Isa, prefetch};

/// Points that go down together.
pub(super) const PROBES: usize = 64;

/// Nodes, each with the index of the point that has reached it.
type Wave<'a, Node> = SmallVec<[(&'a Node, usize); PROBES]>;

/// Takes each point's outermost cell, position and slot. Appends `(query, point)` pairs, and gives the balls tested.
pub(super) fn candidates<'a, const D: usize>(
    isa: Isa,
    points: impl Iterator<Item = (&'a Cell<D>, [f64; D], u32)>,
    pairs: &mut Vec<(u32, u32)>,
) -> u64 {
    let (mut cells, mut pages, mut leaves) = (Wave::new(), Wave::new(), Wave::new());
    let mut places = SmallVec::<[_; PROBES]>::new();
    for (cell, at, slot) in points {
        cells.push((cell, places.len()));
        places.push((at, slot));
    }
    descend(&mut cells, |cell, point| match cell {
        Cell::Whole { tree, len, .. } => {
            pages.extend((*len > 0).then_some((tree, point)));
            None
        }
        Cell::Split(split) => {
            if let Some(wide) = split.wide() {
                leaves.push((wide, point));
            }
            Some(split.cell_at(&places[point].0))
        }
    });
    descend(&mut pages, |page, point| match page {
        Page::Balls(leaf) => {
            prefetch(leaf.blocks());
            leaves.push((leaf, point));
            None
        }
        Page::Regions(regions) => Some(regions.page_at(&places[point].0)),
    });
    let scan = |&(leaf, point): &(&super::leaf::Leaf<D>, usize)| {
        leaf.scan(isa, &places[point].0, places[point].1, pairs);
        leaf.len() as u64
    };
    leaves.iter().map(scan).sum()
}

#[inline(always)]
fn descend<'a, Node>(wave: &mut [(&'a Node, usize)], mut step: impl FnMut(&'a Node, usize) -> Option<&'a Node>) {
    let mut walking = wave.len();
    while walking > 0 {
        for index in 0..std::mem::take(&mut walking) {
            let (node, point) = wave[index];
            if let Some(next) = step(node, point) {
                prefetch(std::slice::from_ref(next));
                wave[walking] = (next, point);
                walking += 1;
            }
        }
    }
}
