//! One immutable tree.
//!
//! Every member below a node is at least as near to that node as to its siblings and its ancestors' siblings. So a
//! subtree holds nothing within `r` of a query whose length to its top is above `radius + r`, or above `least + 2 r`
//! for the `least` length met on the way down.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::kernel::Pool;
use crate::metric::{Item, Space};

/// Further members that would be neighbours go to the node's bucket, which bounds the cost of a level.
const MOST_NEIGHBOURS: usize = 256;
/// After this many levels that each set aside under a tenth of their members, the rest become a bucket.
const MOST_STALLS: u32 = 24;

/// The order in which a node of a Spatial Approximation Tree considers candidates for its neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Construction {
    /// Farthest first, which prunes better.
    #[default]
    Distal,
    /// Nearest first, as in the original tree.
    Nearest,
}

/// What a search must know of a node before entering it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cover {
    /// The greatest length to a member below.
    pub radius: f64,
    /// The same for the bucket alone.
    pub bucket_radius: f64,
    /// The first children are neighbours, with subtrees. The rest are the bucket: duplicates and leftovers, unsorted.
    pub neighbours: u32,
    pub children: u32,
}

impl Cover {
    /// A length that nothing below the node can be nearer than.
    #[inline]
    pub fn floor(&self, space: &Space, length: f64, least: f64) -> f64 {
        // Infinite lengths give NaN, which prunes nothing.
        (length - self.radius).max((length - least) / 2.0) - space.length_error(length + self.radius)
    }

    /// How many children a query at this length from the node must be compared with.
    #[inline]
    pub fn children_to_try(&self, space: &Space, length: f64, reach: f64) -> u32 {
        let floor = length - self.bucket_radius - space.length_error(length + self.bucket_radius);
        if floor > reach { self.neighbours } else { self.children }
    }
}

pub(crate) struct Node {
    /// The member's place in the items that the tree was built from.
    pub member: u32,
    pub item: Item,
    pub cover: Cover,
    first_child: u32,
}

impl Node {
    pub fn children(&self) -> Range<usize> {
        self.first_child as usize..(self.first_child + self.cover.children) as usize
    }
}

/// What a search is for.
pub(crate) trait Seeker {
    /// The greatest length at which a member at or below this node matters.
    fn reach(&self, node: usize) -> f64;
    fn offer(&mut self, member: u32, distance: f64);
}

/// Children come after their parents, and the root is first.
pub(crate) struct Tree {
    pub nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Unplaced {
    member: u32,
    /// To the node whose bag it is in.
    length: f64,
    /// To that node's nearest neighbour so far, and which one that is.
    nearest: (f64, u32),
}

impl Tree {
    /// Builds over at least one item, without recursion, and adds the distances computed to `calls`.
    pub fn build(space: &Space, pool: &Pool, items: &[Item], construction: Construction, calls: &mut u64) -> Self {
        let node = |member: u32| Node {
            member,
            item: items[member as usize].clone(),
            cover: Cover::default(),
            first_child: 0,
        };
        let mut approach = |to: u32, which: u32, bag: &mut [Unplaced]| {
            let probe = space.probe(&items[to as usize]);
            *calls += pool.sum(bag, 512, |part| {
                for unplaced in &mut *part {
                    let length = space.length(probe.distance(&items[unplaced.member as usize]));
                    if length < unplaced.nearest.0 {
                        unplaced.nearest = (length, which);
                    }
                }
                part.len() as u64
            });
        };
        let root = items.len() as u32 / 2;
        let unplaced = |member| Unplaced { member, length: 0.0, nearest: (f64::INFINITY, 0) };
        let mut bag: Vec<_> = (0..items.len() as u32).filter(|&member| member != root).map(unplaced).collect();
        approach(root, 0, &mut bag);
        let (mut nodes, mut stack) = (vec![node(root)], vec![(0, bag, 0)]);
        while let Some((parent, mut bag, stalls)) = stack.pop() {
            bag.iter_mut().for_each(|u| (u.length, u.nearest) = (u.nearest.0, (f64::INFINITY, 0)));
            let (size, radius) = (bag.len(), bag.iter().fold(0.0, |radius, u| u.length.max(radius)));
            let mut bucket: Vec<_> = bag.extract_if(.., |u| u.length == 0.0 || stalls >= MOST_STALLS).collect();
            bag.sort_by(|a, b| a.length.total_cmp(&b.length));
            if construction == Construction::Distal {
                bag.reverse();
            }
            let (first_child, mut next) = (nodes.len(), 0);
            while nodes.len() - first_child < MOST_NEIGHBOURS
                && let Some(skipped) = bag[next..].iter().position(|u| u.length < u.nearest.0)
            {
                next += skipped;
                let neighbour = bag.remove(next).member;
                approach(neighbour, (nodes.len() - first_child) as u32, &mut bag);
                nodes.push(node(neighbour));
            }
            let mut bags = vec![Vec::new(); nodes.len() - first_child];
            for unplaced in bag {
                let placed = unplaced.nearest.0 <= unplaced.length && unplaced.nearest.0.is_finite();
                if placed { &mut bags[unplaced.nearest.1 as usize] } else { &mut bucket }.push(unplaced);
            }
            nodes.extend(bucket.iter().map(|u| node(u.member)));
            let bucket_radius = bucket.iter().fold(0.0, |radius, u| u.length.max(radius));
            let children = (nodes.len() - first_child) as u32;
            nodes[parent].cover = Cover { radius, bucket_radius, neighbours: bags.len() as u32, children };
            nodes[parent].first_child = first_child as u32;
            for (child, bag) in (first_child..).zip(bags).filter(|(_, bag)| !bag.is_empty()) {
                let stalls = stalls + u32::from(bag.len() * 10 > size * 9);
                stack.push((child, bag, stalls));
            }
        }
        Self { nodes }
    }

    /// Offers the seeker every member within its reach, likeliest first, and gives the distances computed.
    pub fn search(&self, space: &Space, item: &Item, seeker: &mut impl Seeker) -> u64 {
        let probe = space.probe(item);
        let distance = probe.distance(&self.nodes[0].item);
        seeker.offer(self.nodes[0].member, distance);
        let (mut stack, mut calls) = (vec![(0, space.length(distance), space.length(distance))], 1);
        while let Some((index, length, mut least)) = stack.pop() {
            let (node, reach, start) = (&self.nodes[index], seeker.reach(index), stack.len());
            if node.cover.floor(space, length, least) > reach {
                continue;
            }
            for (place, child) in
                node.children().take(node.cover.children_to_try(space, length, reach) as usize).enumerate()
            {
                let distance = probe.distance(&self.nodes[child].item);
                seeker.offer(self.nodes[child].member, distance);
                calls += 1;
                if place < node.cover.neighbours as usize {
                    least = least.min(space.length(distance));
                    if self.nodes[child].cover.children > 0 {
                        stack.push((child, space.length(distance), 0.0));
                    }
                }
            }
            stack[start..].iter_mut().for_each(|visit| visit.2 = least);
            stack[start..].sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        }
        calls
    }
}
