//! Finds the points whose embeddings are nearest to a place.

use super::point_tree::{LANES, Node, PointTree};
use crate::kernel::{Isa, bits};
use crate::slots::NONE;

/// The state of one search. Reusing it saves its allocations.
#[derive(Default)]
pub(super) struct Nearest {
    squared: Vec<f64>,
    slots: Vec<u32>,
    /// Subtrees still to visit, with their squared gaps.
    stack: Vec<(f64, u32)>,
    /// Every point visited so far with at most this squared distance has been kept.
    bound: f64,
    want: usize,
    tighten_at: usize,
    /// Points looked at, over all searches.
    pub tested: u64,
}

impl Nearest {
    /// Finds every admitted point within a squared distance, and gives that distance: `bound`, or a smaller one that
    /// holds at least `want` of them. It works up from the `home` leaf, so that the bound falls early.
    pub fn search<const D: usize>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        (at, home): (&[f64; D], u32),
        want: usize,
        bound: f64,
        admits: Option<&dyn Fn(u32) -> bool>,
    ) -> f64 {
        self.squared.clear();
        self.slots.clear();
        (self.bound, self.want, self.tighten_at) = (bound, want, want);
        if home == NONE {
            return bound;
        }
        isa.run(
            #[inline(always)]
            || {
                let mut child = home;
                self.visit(isa, tree, at, home, admits);
                while let Some(parent) = tree.nodes[child as usize].parent() {
                    let children = tree.nodes[parent as usize].children().expect("a parent has children");
                    let sibling = children[0] ^ children[1] ^ child;
                    if tree.bounds[sibling as usize].squared_gap(at) <= self.bound {
                        self.visit(isa, tree, at, sibling, admits);
                    }
                    child = parent;
                }
                if self.squared.len() > want.saturating_add(2) {
                    self.tighten();
                }
            },
        );
        self.bound
    }

    /// Squared distances and slots, in no order.
    pub fn found(&self) -> impl Iterator<Item = (f64, u32)> {
        self.squared.iter().copied().zip(self.slots.iter().copied())
    }

    #[inline(always)]
    fn visit<const D: usize>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        at: &[f64; D],
        top: u32,
        admits: Option<&dyn Fn(u32) -> bool>,
    ) {
        let mut next = Some((0.0, top));
        while let Some((gap, node)) = next.take().or_else(|| self.stack.pop()) {
            if gap > self.bound {
                continue;
            }
            let node = &tree.nodes[node as usize];
            let Some([left, right]) = node.children() else {
                self.scan(isa, tree, at, node, admits);
                continue;
            };
            let [left, right] = [left, right].map(|child| (tree.bounds[child as usize].squared_gap(at), child));
            let (near, far) = std::hint::select_unpredictable(left.0 <= right.0, (left, right), (right, left));
            if far.0 <= self.bound {
                self.stack.push(far);
            }
            next = Some(near);
        }
    }

    #[inline(always)]
    fn scan<const D: usize>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        at: &[f64; D],
        leaf: &Node,
        admits: Option<&dyn Fn(u32) -> bool>,
    ) {
        let (bucket, mut squared) = (tree.bucket(leaf), [0.0; LANES]);
        for (coordinates, x) in bucket.coordinates.iter().zip(at) {
            for lane in 0..LANES {
                squared[lane] += (x - coordinates[lane]) * (x - coordinates[lane]);
            }
        }
        self.tested += u64::from(leaf.lanes().count_ones());
        let mut near = isa.at_most(&squared, self.bound) & u64::from(leaf.lanes());
        if let Some(admits) = admits {
            near = bits(near).filter(|&lane| admits(bucket.slots[lane])).fold(0, |near, lane| near | 1 << lane);
        }
        for lane in bits(near) {
            self.squared.push(squared[lane % LANES]);
            self.slots.push(bucket.slots[lane % LANES]);
        }
        if self.squared.len() >= self.tighten_at {
            self.tighten();
        }
    }

    /// Lowers the bound until little more than `want` points are within it. Counting vectorises and never
    /// mispredicts, so a few guesses cost less than selecting.
    #[inline(always)]
    fn tighten(&mut self) {
        let enough = self.want + self.want / 8 + 1;
        let farthest = self.squared.iter().fold(0.0, |most, &squared| if squared > most { squared } else { most });
        let (mut low, mut high) = ((0.0, 0), (farthest, self.squared.len()));
        for _ in 0..4 {
            if high.1 <= enough {
                break;
            }
            let guess = low.0 + (high.0 - low.0) * (self.want + 1 - low.1) as f64 / (high.1 - low.1) as f64;
            let within = self.squared.iter().filter(|&&squared| squared <= guess).count();
            *if within >= self.want { &mut high } else { &mut low } = (guess, within);
        }
        if high.1 > enough + enough / 2 {
            high.0 = *self.squared.clone().select_nth_unstable_by(self.want - 1, f64::total_cmp).1;
        }
        // The padding spares most callers a second search for rounding's sake.
        self.bound = self.bound.min(high.0 * (1.0 + 1e-8) + 1e-299);
        let mut kept = 0;
        for index in 0..self.squared.len() {
            (self.squared[kept], self.slots[kept]) = (self.squared[index], self.slots[index]);
            kept += usize::from(self.squared[index] <= self.bound);
        }
        self.squared.truncate(kept);
        self.slots.truncate(kept);
        self.tighten_at = kept + kept / 2;
    }
}
