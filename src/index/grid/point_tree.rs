//! The window's points in one k-d tree for each group, split by point count and kept balanced piece by piece.
//!
//! A search goes by the nodes' boxes. The splits guide insertions, and points on a split may lie on both sides of it.

use crate::kernel::{bits, larger, prefetch, prefetch_entry};
use crate::slots::{NONE, Slots, put};

pub(super) const LANES: usize = crate::kernel::packet::BLOCK;
/// A leaf is built with at most this many points, which leaves room to grow.
const BUILT: usize = 26;
/// A leaf with fewer points is dissolved, and they are inserted again.
const SPARSE: u32 = 5;
/// A leaf's box is fitted again after this many removals.
const LOOSE: u8 = 12;
/// In a root's `parent`, beside its group.
const ROOT: u32 = 1 << 31;
const LEAF: u8 = u8::MAX;
const WALKERS: usize = 64;
/// This many nodes stay in the second-level cache.
const CACHED_NODES: usize = 1 << 14;

/// A search compares *sizes*: sums of this over the axes. So a size is a squared distance, or a Manhattan one.
#[inline(always)]
pub(super) fn term<const MANHATTAN: bool>(difference: f64) -> f64 {
    if MANHATTAN { difference.abs() } else { difference * difference }
}

#[derive(Clone, Copy)]
pub(super) struct Site<const D: usize> {
    pub at: [f64; D],
    pub group: u32,
    /// Leaf times `LANES`, plus lane.
    place: u32,
}

impl<const D: usize> Site<D> {
    pub fn new(at: [f64; D], group: u32) -> Self {
        Self { at, group, place: NONE }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bounds<const D: usize> {
    pub low: [f64; D],
    pub high: [f64; D],
}

impl<const D: usize> Bounds<D> {
    const EMPTY: Self = Self { low: [f64::INFINITY; D], high: [f64::NEG_INFINITY; D] };

    #[inline]
    fn join(&self, low: &[f64; D], high: &[f64; D]) -> Self {
        Self {
            low: std::array::from_fn(|i| if low[i] < self.low[i] { low[i] } else { self.low[i] }),
            high: std::array::from_fn(|i| if high[i] > self.high[i] { high[i] } else { self.high[i] }),
        }
    }

    fn around(points: impl Iterator<Item = [f64; D]>) -> Self {
        points.fold(Self::EMPTY, |bounds, at| bounds.join(&at, &at))
    }

    #[inline]
    fn holds(&self, at: &[f64; D]) -> bool {
        (0..D).fold(true, |inside, i| inside & (self.low[i] <= at[i]) & (at[i] <= self.high[i]))
    }

    /// Whether a ball lies well inside. Subtrees' regions do not overlap, so no other then has a point in it.
    #[inline(always)]
    pub fn encloses<const MANHATTAN: bool>(&self, at: &[f64; D], size: f64) -> bool {
        let clear = |gap: f64| (gap > 0.0) & (term::<MANHATTAN>(gap) > size);
        (0..D).fold(true, |inside, i| inside & clear(at[i] - self.low[i]) & clear(self.high[i] - at[i]))
    }

    /// Never above the size of the way to a point inside, as every step rounds monotonically.
    #[inline(always)]
    pub fn gap<const MANHATTAN: bool>(&self, at: &[f64; D]) -> f64 {
        (0..D)
            .map(|i| larger(larger(self.low[i] - at[i], at[i] - self.high[i]), 0.0))
            .fold(0.0, |sum, gap| sum + term::<MANHATTAN>(gap))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    split: f64,
    /// For a leaf: its bucket, and a bit for each lane in use.
    children: [u32; 2],
    parent: u32,
    axis: u8,
    /// Removals since the leaf's box was fitted.
    lost: u8,
    /// The leaf is on the list to be tidied.
    untidy: bool,
}

impl Node {
    #[inline(always)]
    pub fn children(&self) -> Option<[u32; 2]> {
        (self.axis != LEAF).then_some(self.children)
    }

    #[inline(always)]
    pub fn parent(&self) -> Option<u32> {
        (self.parent & ROOT == 0).then_some(self.parent)
    }

    /// The child that a place leads to.
    #[inline(always)]
    pub fn side_of<const D: usize>(&self, at: &[f64; D]) -> usize {
        usize::from(at[self.axis as usize % D] >= self.split)
    }

    #[inline(always)]
    pub fn lanes(&self) -> u32 {
        self.children[1]
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Bucket<const D: usize> {
    pub coordinates: [[f64; LANES]; D],
    pub slots: [u32; LANES],
}

type Member<const D: usize> = ([f64; D], u32);

#[derive(Default)]
pub(super) struct PointTree<const D: usize> {
    /// By slot. A removed point's site stays until its slot is reused.
    sites: Vec<Site<D>>,
    /// By group.
    roots: Vec<u32>,
    pub nodes: Vec<Node>,
    /// By node.
    pub bounds: Vec<Bounds<D>>,
    buckets: Vec<Bucket<D>>,
    node_slots: Slots,
    bucket_slots: Slots,
    untidy: Vec<u32>,
}

impl<const D: usize> PointTree<D> {
    #[inline]
    pub fn site(&self, slot: u32) -> &Site<D> {
        &self.sites[slot as usize]
    }

    #[inline]
    pub fn prefetch_site(&self, slot: u32) {
        prefetch_entry(&self.sites, slot);
    }

    #[inline]
    pub fn prefetch_leaf(&self, leaf: u32) {
        if let Some(node) = self.nodes.get(leaf as usize) {
            prefetch_entry(&self.buckets, node.children[0]);
            prefetch_entry(&self.bounds, leaf);
        }
    }

    #[inline]
    pub fn set_site(&mut self, slot: u32, site: Site<D>) {
        put(&mut self.sites, slot, site);
    }

    #[inline(always)]
    pub fn bucket(&self, leaf: &Node) -> &Bucket<D> {
        &self.buckets[leaf.children[0] as usize]
    }

    /// The top of a group's tree, unless that is empty.
    #[inline]
    pub fn root(&self, group: u32) -> Option<u32> {
        self.roots.get(group as usize).copied().filter(|&root| root != NONE)
    }

    /// Tells `arrive` the leaf that each of `count` places leads to, or `NONE` in an empty group, and the path there,
    /// by which neighbouring leaves sort together. Many descend in step and without branches, so that their cache misses overlap.
    #[inline]
    pub fn descend<'a>(
        &self,
        count: usize,
        place: impl Fn(usize) -> (&'a [f64; D], u32),
        mut arrive: impl FnMut(usize, u32, u32),
    ) {
        for first in (0..count).step_by(WALKERS) {
            let mut walkers = smallvec::SmallVec::<[_; WALKERS]>::new();
            for index in first..count.min(first + WALKERS) {
                let (at, group) = place(index);
                match self.root(group) {
                    Some(root) => walkers.push((root, 0, *at, index)),
                    None => arrive(index, NONE, 0),
                }
            }
            let (mut walking, mut level) = (true, 1 << 31);
            while std::mem::take(&mut walking) {
                for (current, path, at, _) in walkers.iter_mut() {
                    let node = &self.nodes[*current as usize];
                    let side = node.side_of(at);
                    let child = node.children[side];
                    *path |= level * side as u32;
                    *current = std::hint::select_unpredictable(node.axis == LEAF, *current, child);
                    walking |= node.axis != LEAF;
                    if self.nodes.len() > CACHED_NODES {
                        prefetch_entry(&self.nodes, *current);
                    }
                }
                level >>= 1;
            }
            walkers.into_iter().for_each(|(leaf, path, _, index)| arrive(index, leaf, path));
        }
    }

    /// An `insert` must follow before the next search.
    pub fn remove(&mut self, slots: &[u32]) {
        let places: Vec<_> = slots.iter().map(|&slot| self.site(slot).place).collect();
        for (index, place) in places.iter().enumerate() {
            places.get(index + 16).inspect(|&ahead| prefetch_entry(&self.nodes, ahead / LANES as u32));
            let leaf = place / LANES as u32;
            let node = &mut self.nodes[leaf as usize];
            node.children[1] &= !(1 << (place % LANES as u32));
            node.lost = node.lost.saturating_add(1);
            if (node.lost >= LOOSE || node.lanes().count_ones() < SPARSE) && !node.untidy {
                node.untidy = true;
                self.untidy.push(leaf);
            }
        }
    }

    /// Inserts points whose sites are set. Leaves emptied by removals are still there to take them.
    pub fn insert(&mut self, slots: &[u32]) {
        let mut overflow = self.fill(slots);
        // Only rebuilding renumbers leaves, and dissolving spares those that overflow, as they are full.
        let homeless = self.tidy();
        overflow.extend(self.fill(&homeless));
        self.grow(overflow);
    }

    /// Gives the points whose leaf is full or absent, as `(leaf or ROOT | group, slot)`.
    fn fill(&mut self, slots: &[u32]) -> Vec<(u32, u32)> {
        let (mut leaves, mut overflow) = (vec![NONE; slots.len()], Vec::new());
        let place = |index: usize| (&self.site(slots[index]).at, self.site(slots[index]).group);
        self.descend(slots.len(), place, |index, leaf, _| leaves[index] = leaf);
        for (index, (&slot, &leaf)) in slots.iter().zip(&leaves).enumerate() {
            if let Some(&ahead) = leaves.get(index + 8) {
                self.prefetch_free_lane(ahead);
            }
            let Site { at, group, .. } = *self.site(slot);
            match self.nodes.get(leaf as usize).map(Node::lanes) {
                None => overflow.push((ROOT | group, slot)),
                Some(u32::MAX) => overflow.push((leaf, slot)),
                Some(lanes) => {
                    self.store(leaf, lanes.trailing_ones() as usize, &(at, slot));
                    self.widen(leaf, &at);
                }
            }
        }
        overflow
    }

    #[inline]
    fn prefetch_free_lane(&self, leaf: u32) {
        if let Some(node) = self.nodes.get(leaf as usize) {
            let (bucket, lane) = (self.bucket(node), node.lanes().trailing_ones() as usize % LANES);
            bucket.coordinates.iter().for_each(|axis| prefetch(&axis[lane..=lane]));
            prefetch(&bucket.slots[lane..=lane]);
            prefetch_entry(&self.bounds, leaf);
        }
    }

    #[inline]
    fn store(&mut self, leaf: u32, lane: usize, &(at, slot): &Member<D>) {
        let node = &mut self.nodes[leaf as usize];
        node.children[1] |= 1 << lane;
        let bucket = &mut self.buckets[node.children[0] as usize];
        bucket.coordinates.iter_mut().zip(at).for_each(|(axis, x)| axis[lane] = x);
        bucket.slots[lane] = slot;
        self.sites[slot as usize].place = leaf * LANES as u32 + lane as u32;
    }

    #[inline]
    fn widen(&mut self, leaf: u32, at: &[f64; D]) {
        let mut next = Some(leaf);
        while let Some(node) = next.map(|node| node as usize).filter(|&node| !self.bounds[node].holds(at)) {
            self.bounds[node] = self.bounds[node].join(at, at);
            next = self.nodes[node].parent();
        }
    }

    fn members(&self, leaf: u32) -> impl Iterator<Item = Member<D>> {
        let node = &self.nodes[leaf as usize];
        let bucket = self.bucket(node);
        bits(node.lanes().into())
            .map(|lane| (std::array::from_fn(|axis| bucket.coordinates[axis][lane]), bucket.slots[lane]))
    }

    /// Fits loose boxes, dissolves sparse leaves, and gives the points that those held.
    fn tidy(&mut self) -> Vec<u32> {
        let mut homeless = Vec::new();
        for leaf in std::mem::take(&mut self.untidy) {
            let node = &mut self.nodes[leaf as usize];
            (node.untidy, node.lost) = (false, 0);
            let node = *node;
            match node.parent() {
                Some(parent) if node.lanes().count_ones() < SPARSE => {
                    homeless.extend(self.members(leaf).map(|(_, slot)| slot));
                    let Node { children, parent: above, .. } = self.nodes[parent as usize];
                    self.link(above, parent, children[usize::from(children[0] == leaf)]);
                    self.release(leaf);
                    self.release(parent);
                }
                None if node.lanes() == 0 => {
                    self.roots[(node.parent & !ROOT) as usize] = NONE;
                    self.release(leaf);
                }
                _ => {
                    self.bounds[leaf as usize] = Bounds::around(self.members(leaf).map(|(at, _)| at));
                    self.refit_above(leaf);
                }
            }
        }
        homeless
    }

    fn release(&mut self, node: u32) {
        let released = &mut self.nodes[node as usize];
        if released.axis == LEAF {
            self.bucket_slots.release(released.children[0]);
        }
        self.node_slots.release(node);
    }

    /// Puts `new` under `parent`, in the place of `old`.
    fn link(&mut self, parent: u32, old: u32, new: u32) {
        self.nodes[new as usize].parent = parent;
        if parent & ROOT == 0 {
            let children = &mut self.nodes[parent as usize].children;
            children[usize::from(children[1] == old)] = new;
        } else {
            let group = (parent & !ROOT) as usize;
            self.roots.resize(self.roots.len().max(group + 1), NONE);
            self.roots[group] = new;
        }
        self.refit_above(new);
    }

    fn refit_above(&mut self, mut node: u32) {
        while let Some(parent) = self.nodes[node as usize].parent() {
            let [left, right] = self.nodes[parent as usize].children.map(|child| self.bounds[child as usize]);
            let (fitted, old) = (left.join(&right.low, &right.high), &mut self.bounds[parent as usize]);
            if (fitted.low, fitted.high) == (old.low, old.high) {
                break;
            }
            (*old, node) = (fitted, parent);
        }
    }

    /// Turns each overflowing leaf into a subtree, and then mends the branches that this made too deep.
    fn grow(&mut self, mut overflow: Vec<(u32, u32)>) {
        overflow.sort_unstable();
        for run in overflow.chunk_by(|a, b| a.0 == b.0) {
            let mut members: Vec<_> = run.iter().map(|&(_, slot)| (self.site(slot).at, slot)).collect();
            match run[0].0 {
                root if root & ROOT != 0 => {
                    let new = self.build(&mut members);
                    self.link(root, NONE, new);
                }
                leaf => self.rebuild(leaf, members),
            }
        }
        for run in overflow.chunk_by(|a, b| a.0 == b.0) {
            self.rebalance_above(self.site(run[0].1).place / LANES as u32);
        }
    }

    /// Rebuilds the lowest subtree that is too deep for its size, as a scapegoat tree does.
    fn rebalance_above(&mut self, leaf: u32) {
        let too_deep = |depth: usize, leaves: usize| depth > 3 * leaves.ilog2() as usize / 2 + 3;
        let ancestors = || std::iter::successors(Some(leaf), |&node| self.nodes[node as usize].parent());
        if !too_deep(ancestors().count(), self.bucket_slots.in_use()) {
            return;
        }
        let mut leaves = 1;
        let scapegoat = ancestors().zip(ancestors().skip(1)).enumerate().find(|&(depth, (child, parent))| {
            let children = self.nodes[parent as usize].children;
            leaves += self.count_leaves(children[usize::from(children[0] == child)]);
            too_deep(depth + 2, leaves)
        });
        if let Some((_, (_, node))) = scapegoat {
            self.rebuild(node, Vec::new());
        }
    }

    fn count_leaves(&self, node: u32) -> usize {
        self.nodes[node as usize]
            .children()
            .map_or(1, |[left, right]| self.count_leaves(left) + self.count_leaves(right))
    }

    fn rebuild(&mut self, top: u32, mut members: Vec<Member<D>>) {
        let (parent, mut stack) = (self.nodes[top as usize].parent, vec![top]);
        while let Some(node) = stack.pop() {
            match self.nodes[node as usize].children() {
                Some(children) => stack.extend(children),
                None => members.extend(self.members(node)),
            }
            self.release(node);
        }
        let new = self.build(&mut members);
        self.link(parent, top, new);
    }

    fn build(&mut self, members: &mut [Member<D>]) -> u32 {
        let (id, bounds) = (self.node_slots.take(), Bounds::around(members.iter().map(|&(at, _)| at)));
        assert!(id < NONE / LANES as u32, "a worker holds fewer than 2^27 nodes");
        let mut node = Node { split: 0.0, children: [0; 2], parent: ROOT, axis: LEAF, lost: 0, untidy: false };
        put(&mut self.bounds, id, bounds);
        if members.len() <= BUILT {
            node.children[0] = self.bucket_slots.take();
            if node.children[0] as usize == self.buckets.len() {
                self.buckets.push(Bucket { coordinates: [[0.0; LANES]; D], slots: [0; LANES] });
            }
            put(&mut self.nodes, id, node);
            members.iter().enumerate().for_each(|(lane, member)| self.store(id, lane, member));
            return id;
        }
        let width = |axis: &usize| bounds.high[*axis] - bounds.low[*axis];
        let axis = (0..D).max_by(|a, b| width(a).total_cmp(&width(b))).expect("there are axes");
        let half = members.len() / 2;
        members.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        (node.split, node.axis) = (members[half].0[axis], axis as u8);
        let (left, right) = members.split_at_mut(half);
        node.children = [self.build(left), self.build(right)];
        node.children.into_iter().for_each(|child| self.nodes[child as usize].parent = id);
        put(&mut self.nodes, id, node);
        id
    }
}
