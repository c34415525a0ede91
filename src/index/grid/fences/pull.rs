//! Searches the point tree for the points nearest to shapes.

use super::FenceIndex;
use crate::Counts;
use crate::index::{Best, PointFacts, Pull, Reply};
use crate::kernel::bits;
use crate::metric::shapes::{Bounds, Relation};

/// A subtree that is still to be searched.
#[derive(Clone, Copy)]
struct Visit {
    node: u32,
    /// Of the way from the subtree's box to the shape's.
    floor: f64,
    /// The shape holds all its points.
    inside: bool,
}

impl FenceIndex {
    pub(super) fn answer_pulls(
        &mut self,
        pulls: &[Pull],
        keys: &dyn PointFacts,
        reply: &mut Reply<'_>,
        counts: &mut Counts,
    ) {
        if pulls.is_empty() {
            return;
        }
        self.places.settle(self.surface);
        pulls.iter().for_each(|pull| self.fences[pull.query].want = pull.want);
        let start = |pull: &Pull| (self.fences[pull.query].shape.outline().anchor(), self.fences[pull.query].group);
        let (starts, mut order): (Vec<_>, _) = (pulls.iter().map(start).collect(), Vec::with_capacity(pulls.len()));
        let place = |index: usize| (&starts[index].0, starts[index].1);
        self.places.tree().descend(pulls.len(), place, |index, _, path| order.push((path, index)));
        // This keeps neighbouring searches in the cache.
        order.sort_unstable();
        let mut stack = Vec::new();
        for (_, index) in order {
            let Pull { query, want, within, filtered, guarding, .. } = pulls[index];
            let mut best = Best::new(query, want, within, filtered);
            self.search(&mut best, &mut stack, keys, counts);
            best.finish(keys);
            let found = best.found();
            if guarding {
                let points = found.steady.iter().chain(found.extras.iter().map(|(scored, _)| scored));
                points.for_each(|&scored| self.places.tell(query, self.fences[query].serial, scored));
            }
            reply(index, found);
        }
    }

    /// Offers `best` every point within its bound.
    fn search(&self, best: &mut Best, stack: &mut Vec<Visit>, keys: &dyn PointFacts, counts: &mut Counts) {
        let (surface, tree, fence) = (self.surface, self.places.tree(), &self.fences[best.query]);
        let (outline, mut limit) = (fence.shape.outline(), surface.limit(best.bound));
        let bounds_of = |node: u32| {
            let bounds = &tree.bounds[node as usize];
            Bounds { low: bounds.low, high: bounds.high }
        };
        stack.extend(tree.root(fence.group).map(|node| Visit { node, floor: 0.0, inside: false }));
        while let Some(Visit { node, floor, mut inside }) = stack.pop() {
            if floor > limit {
                continue;
            }
            // In a box larger than the shape's own, the edges would tell little more than that has.
            if !inside && bounds_of(node).longer_side() < outline.bounds.longer_side() / 2.0 {
                match fence.shape.relation(&bounds_of(node), best.bound) {
                    Relation::Beyond => continue,
                    relation => inside = relation == Relation::Inside,
                }
            }
            let node = &tree.nodes[node as usize];
            if let Some(children) = node.children() {
                let visit = |node| Visit { node, floor: surface.floor(&bounds_of(node), &outline.bounds), inside };
                let [one, other] = children.map(visit);
                // Much of a long shape's box is far from it. Starting at one of its corners makes the bound fall early.
                let to_anchor = |visit: Visit| surface.floor(&bounds_of(visit.node), &Bounds::at(outline.anchor()));
                let in_order =
                    one.floor < other.floor || one.floor == other.floor && to_anchor(one) <= to_anchor(other);
                stack.extend(if in_order { [other, one] } else { [one, other] });
                continue;
            }
            let bucket = tree.bucket(node);
            counts.pairs += u64::from(node.lanes().count_ones());
            for lane in bits(node.lanes().into()) {
                let (point, place) = (bucket.slots[lane], [0, 1].map(|axis| bucket.coordinates[axis][lane]));
                let distance = if inside {
                    Some(0.0)
                } else if surface.floor(&Bounds::at(place), &outline.bounds) <= limit && best.admits(point, keys) {
                    counts.distances += 1;
                    fence.shape.distance_within(self.places.get(point).given, best.bound)
                } else {
                    None
                };
                if distance.is_some_and(|distance| best.offer(distance, point, keys)) {
                    limit = surface.limit(best.bound);
                }
            }
        }
    }
}
