//! Searches for neighbouring queries together, in a [`Packet`]. They then share one walk of the tree.
//!
//! That is several times faster where queries are about as dense as points, as when everything moves or a window fills.
//! It is only a try: a query that it cannot settle gets a search of its own.

use super::point_tree::{Bucket, PointTree, term};
use crate::index::Scored;
use crate::kernel::Isa;
use crate::kernel::packet::{DEEPEST, MOST_BLOCKS, Packet};

/// Costs are in leaves that a packet visits. A search of one query costs about this many.
const SINGLE_COST: i32 = 6;
/// The most that past gains can pay for.
const MOST_CREDIT: i32 = 1024;

/// Whether packets have lately cost less than the searches that they spared. Unit tests take every packet.
#[derive(Default)]
pub(super) struct Account(i32);

impl Account {
    /// For a packet whose queries lead to this many leaves, each with about three more around it.
    pub fn allows(&mut self, queries: usize, homes: usize) -> bool {
        // A debt wears off, so that packets are tried again at about 1% of the cost.
        self.0 += i32::from(self.0 < 0);
        cfg!(test) || self.0 >= 0 && SINGLE_COST * queries as i32 > 3 * homes as i32 + 8
    }

    pub fn settle(&mut self, answered: usize, leaves: usize) {
        self.0 = (self.0 + SINGLE_COST * answered as i32 - leaves as i32 - 4).min(MOST_CREDIT);
    }
}

pub(super) struct Walk<'a, const D: usize, const L: usize> {
    pub packet: Packet<D, L>,
    /// The leaves that the packet has been offered, by their numbers in it.
    pub leaves: Vec<&'a Bucket<D>>,
    stack: Vec<u32>,
    /// Points looked at, over all walks.
    pub tested: u64,
    /// By rank and lane: the points that were kept, and their distances in `f64`.
    points: [[u32; L]; DEEPEST],
    distances: [[f64; L]; DEEPEST],
    counts: [usize; L],
}

impl<'a, const D: usize, const L: usize> Walk<'a, D, L> {
    pub fn new() -> Self {
        let (points, distances, counts) = ([[0; L]; DEEPEST], [[0.0; L]; DEEPEST], [0; L]);
        Self { packet: Packet::new(), leaves: Vec::new(), stack: Vec::new(), tested: 0, points, distances, counts }
    }

    /// Up to `most` of a lane's points, about nearest first, at the distances between the embeddings.
    #[inline(always)]
    pub fn nearest(&self, lane: usize, most: usize) -> impl Iterator<Item = Scored> {
        let ranks = self.distances.iter().zip(&self.points).take(self.counts[lane].min(most));
        ranks.map(move |(distances, points)| Scored { distance: distances[lane], point: points[lane] })
    }

    /// Starts the packet, and offers it all that may matter to it. Gives false if that is too much.
    pub fn search(
        &mut self,
        isa: Isa,
        tree: &'a PointTree<D>,
        (places, depth): (&[([f64; D], f64); L], usize),
        homes: &[u32],
    ) -> bool {
        self.leaves.clear();
        self.stack.clear();
        // The stack has the first home's uncles, farthest first, under the homes, which bring the bounds down early.
        let mut below = homes[0];
        while let Some(parent) = tree.nodes[below as usize].parent() {
            let [left, right] = tree.nodes[parent as usize].children().expect("a parent has children");
            self.stack.push(left ^ right ^ std::mem::replace(&mut below, parent));
        }
        self.stack.reverse();
        self.stack.extend(homes.iter().map(|home| home | HOME));
        isa.run(
            #[inline(always)]
            || {
                self.packet.start(places, depth);
                let is_complete = self.visit_all(tree, homes);
                self.measure(places, depth - 1);
                is_complete
            },
        )
    }

    /// Takes a rank of all lanes at a time, so that their roots share instructions.
    #[inline(always)]
    fn measure(&mut self, places: &[([f64; D], f64); L], ranks: usize) {
        self.counts = [0; L];
        for rank in 0..ranks {
            for (lane, (block, place)) in self.packet.ranked(rank).into_iter().enumerate() {
                let Some(bucket) = self.leaves.get(block) else { continue };
                let difference = |axis: usize| places[lane].0[axis] - bucket.coordinates[axis][place];
                self.distances[rank][lane] = (0..D).fold(0.0, |sum, axis| sum + term::<false>(difference(axis)));
                self.points[rank][lane] = bucket.slots[place];
                self.counts[lane] += 1;
            }
        }
        self.distances[..ranks].as_flattened_mut().iter_mut().for_each(|size| *size = size.sqrt());
    }

    #[inline(always)]
    fn visit_all(&mut self, tree: &'a PointTree<D>, homes: &[u32]) -> bool {
        while let Some(entry) = self.stack.pop() {
            let id = entry & !HOME;
            let (node, bounds) = (&tree.nodes[id as usize], &tree.bounds[id as usize]);
            if !self.packet.wants(&self.packet.gaps(&bounds.low, &bounds.high)) {
                continue;
            }
            if let Some(children) = node.children() {
                let near = node.side_of(self.packet.origin());
                self.stack.extend([children[1 - near], children[near]]);
            } else if entry != id || !homes.contains(&id) {
                if self.leaves.len() == MOST_BLOCKS {
                    return false;
                }
                self.packet.offer(self.leaves.len(), &tree.bucket(node).coordinates, node.lanes());
                self.tested += u64::from(node.lanes().count_ones());
                self.leaves.push(tree.bucket(node));
            }
        }
        true
    }
}

/// On the stack: a leaf that a query leads to, which is to be skipped when the walk comes to it again.
const HOME: u32 = 1 << 31;
