//! A tree of boxes over a shape's edges, for the search of those that are near something.

use std::ops::Range;

use smallvec::SmallVec;

use super::bounds::Bounds;
use super::outline::Outline;

/// A leaf has at most this many edges, which follow one another.
const LEAF: usize = 4;

pub(super) struct EdgeTree {
    /// The root is first, and a node's first child follows it.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    bounds: Bounds,
    /// A leaf's first edge, or another node's second child.
    first: u32,
    /// None, unless it is a leaf.
    edges: u32,
}

impl EdgeTree {
    pub fn new(outline: &Outline<'_>) -> Self {
        let mut leaves = Vec::new();
        for (path, _) in outline.edges() {
            leaves.extend(path.clone().step_by(LEAF).map(|first| {
                let edges = first..path.end.min(first + LEAF);
                let boxes = edges.clone().map(|edge| Bounds::around(&outline.ends(edge)));
                let bounds = boxes.fold(Bounds::EMPTY, |all, one| all.join(&one));
                Node { bounds, first: first as u32, edges: edges.len() as u32 }
            }));
        }
        let mut tree = Self { nodes: Vec::with_capacity(2 * leaves.len() - 1) };
        tree.build(&mut leaves);
        tree
    }

    fn build(&mut self, leaves: &mut [Node]) {
        if let [leaf] = leaves {
            return self.nodes.push(*leaf);
        }
        let bounds = leaves.iter().fold(Bounds::EMPTY, |all, leaf| all.join(&leaf.bounds));
        let (node, axis, half) = (self.nodes.len(), bounds.longer_axis(), leaves.len() / 2);
        leaves.select_nth_unstable_by(half, |a, b| a.bounds.centre()[axis].total_cmp(&b.bounds.centre()[axis]));
        self.nodes.push(Node { bounds, first: 0, edges: 0 });
        self.build(&mut leaves[..half]);
        self.nodes[node].first = self.nodes.len() as u32;
        self.build(&mut leaves[half..]);
    }

    /// Visits the leaves whose floor is at most the limit, low floors first. `visit` gives the limit from then on.
    #[inline]
    pub fn search(&self, floor: impl Fn(&Bounds) -> f64, mut limit: f64, mut visit: impl FnMut(Range<usize>) -> f64) {
        let (mut stack, mut next) = (SmallVec::<[(f64, usize); 32]>::new(), Some((0.0, 0)));
        while let Some((size, index)) = next.take().or_else(|| stack.pop()) {
            let Node { first, edges, .. } = self.nodes[index];
            if size > limit {
                continue;
            }
            if edges > 0 {
                limit = visit(first as usize..(first + edges) as usize);
                continue;
            }
            let [one, other] = [index + 1, first as usize].map(|child| (floor(&self.nodes[child].bounds), child));
            let (near, far) = std::hint::select_unpredictable(one.0 <= other.0, (one, other), (other, one));
            if far.0 <= limit {
                stack.push(far);
            }
            next = Some(near);
        }
    }
}
