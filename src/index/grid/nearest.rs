//! Finds the points whose embeddings are nearest to a place.
//!
//! The points found so far are filtered, counted and sorted a block at a time, without branches that depend on them.

use super::point_tree::{LANES, Node, PointTree, term};
use crate::index::{Presence, Role};
use crate::kernel::{Isa, bits};
use crate::slots::NONE;

pub(super) struct Search<'a, const D: usize> {
    pub at: &'a [f64; D],
    /// The leaf that `at` leads to.
    pub home: u32,
    pub want: usize,
    /// A size.
    pub bound: f64,
    /// The bound is likely to hold little more than `want` points.
    pub snug: bool,
    /// Without it, every point is steady.
    pub role: Option<&'a dyn Fn(u32) -> Role>,
}

/// The state of one search. Reusing it saves its allocations.
#[derive(Default)]
pub(super) struct Nearest {
    /// Both have room for a block past `len`.
    sizes: Vec<f64>,
    slots: Vec<u32>,
    len: usize,
    /// Subtrees still to visit, with their gaps.
    stack: Vec<(f64, u32)>,
    /// Every point visited so far with at most this size has been kept.
    bound: f64,
    tighten_at: usize,
    /// The extras met, which include all those within the bound. One that counts throughout is also among the found.
    pub extras: Vec<(f64, u32, Presence)>,
    /// Points looked at, over all searches.
    pub tested: u64,
}

#[inline(always)]
fn block<V>(values: &[V], start: usize) -> &[V; LANES] {
    values[start..].first_chunk().expect("there is room for a block")
}

/// Spares most callers a second search for rounding's sake.
fn padded(size: f64) -> f64 {
    size * (1.0 + 1e-8) + 1e-299
}

impl Nearest {
    /// Finds every point within a size, and gives that distance: the bound, or a smaller one that
    /// holds at least `want` of them. It works up from the home leaf, so that the bound falls early.
    pub fn search<const D: usize, const MANHATTAN: bool>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        search: &Search<'_, D>,
    ) -> f64 {
        let tighten_at = if search.snug { search.want.saturating_mul(2).max(LANES) } else { search.want };
        (self.len, self.bound, self.tighten_at) = (0, search.bound, tighten_at);
        self.extras.clear();
        if search.home == NONE {
            return self.bound;
        }
        isa.run(
            #[inline(always)]
            || {
                let (mut searched, mut next) = (search.home, search.home);
                loop {
                    self.visit::<D, MANHATTAN>(isa, tree, search, next);
                    let Some(parent) = tree.nodes[searched as usize].parent() else { break };
                    if tree.bounds[searched as usize].encloses::<MANHATTAN>(search.at, self.bound) {
                        break;
                    }
                    let children = tree.nodes[parent as usize].children().expect("a parent has children");
                    (searched, next) = (parent, children[0] ^ children[1] ^ searched);
                }
                if self.len > LANES.max(search.want.saturating_add(2)) {
                    self.tighten(isa, search.want);
                }
                if self.len <= LANES {
                    self.sort_block(search.want);
                }
            },
        );
        self.bound
    }

    /// Sizes and slots. A few points without ties come nearest first, and others in no order.
    pub fn found(&self) -> impl Iterator<Item = (f64, u32)> {
        self.sizes[..self.len].iter().copied().zip(self.slots[..self.len].iter().copied())
    }

    #[inline(always)]
    fn visit<const D: usize, const MANHATTAN: bool>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        search: &Search<'_, D>,
        top: u32,
    ) {
        let mut next = Some((tree.bounds[top as usize].gap::<MANHATTAN>(search.at), top));
        while let Some((gap, node)) = next.take().or_else(|| self.stack.pop()) {
            if gap > self.bound {
                continue;
            }
            let node = &tree.nodes[node as usize];
            let Some([left, right]) = node.children() else {
                self.scan::<D, MANHATTAN>(isa, tree, search, node);
                continue;
            };
            let left = (tree.bounds[left as usize].gap::<MANHATTAN>(search.at), left);
            let right = (tree.bounds[right as usize].gap::<MANHATTAN>(search.at), right);
            let (near, far) = std::hint::select_unpredictable(left.0 <= right.0, (left, right), (right, left));
            if far.0 <= self.bound {
                self.stack.push(far);
            }
            next = Some(near);
        }
    }

    #[inline(always)]
    fn scan<const D: usize, const MANHATTAN: bool>(
        &mut self,
        isa: Isa,
        tree: &PointTree<D>,
        search: &Search<'_, D>,
        leaf: &Node,
    ) {
        let (bucket, mut sizes) = (tree.bucket(leaf), [0.0; LANES]);
        for (coordinates, x) in bucket.coordinates.iter().zip(search.at) {
            for lane in 0..LANES {
                sizes[lane] += term::<MANHATTAN>(x - coordinates[lane]);
            }
        }
        self.tested += u64::from(leaf.lanes().count_ones());
        let mut near = isa.at_most(&sizes, self.bound) & u64::from(leaf.lanes());
        if let Some(role) = search.role {
            for lane in bits(near) {
                let counts = match role(bucket.slots[lane]) {
                    Role::Steady => true,
                    Role::Hidden => false,
                    Role::Extra(presence) => {
                        self.extras.push((sizes[lane], bucket.slots[lane], presence));
                        presence.counts_throughout()
                    }
                };
                near &= !(u64::from(!counts) << lane);
            }
        }
        self.make_room();
        self.append(isa, &sizes, &bucket.slots, near);
        if self.len >= self.tighten_at {
            self.tighten(isa, search.want);
        }
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.sizes.len() < self.len + LANES {
            self.sizes.resize(2 * (self.len + LANES), 0.0);
            self.slots.resize(2 * (self.len + LANES), 0);
        }
    }

    #[inline(always)]
    fn append(&mut self, isa: Isa, sizes: &[f64; LANES], slots: &[u32; LANES], lanes: u64) {
        let room = self.sizes[self.len..].first_chunk_mut().zip(self.slots[self.len..].first_chunk_mut());
        isa.compress((sizes, slots), lanes as u32, room.expect("there is room for a block"));
        self.len += lanes.count_ones() as usize;
    }

    /// Fills the last block with NaN, which is at most nothing.
    #[inline(always)]
    fn pad(&mut self) {
        self.make_room();
        self.sizes[self.len..self.len + LANES].fill(f64::NAN);
    }

    #[inline(always)]
    fn count_within(&self, isa: Isa, bound: f64) -> usize {
        let mut count = 0;
        for start in (0..self.len).step_by(LANES) {
            count += isa.at_most(block(&self.sizes, start), bound).count_ones() as usize;
        }
        count
    }

    /// Lowers the bound until little more than `want` points are within it. A few guesses cost less than selecting.
    #[inline(always)]
    fn tighten(&mut self, isa: Isa, want: usize) {
        self.pad();
        let (enough, found) = (want + want / 4 + 2, &self.sizes[..self.len]);
        // Sizes are never negative, so their bits order as they do, and integers vectorise.
        let (least, most) =
            found.iter().fold((u64::MAX, 0), |(least, most), x| (x.to_bits().min(least), x.to_bits().max(most)));
        let (mut low, mut high) = ((f64::from_bits(least), 0), (f64::from_bits(most), self.len));
        for _ in 0..6 {
            if high.1 <= enough {
                break;
            }
            let guess = low.0 + (high.0 - low.0) * (want + 1 - low.1) as f64 / (high.1 - low.1) as f64;
            let within = self.count_within(isa, guess);
            *if within >= want { &mut high } else { &mut low } = (guess, within);
        }
        if high.1 > 2 * enough {
            high.0 = *found.to_vec().select_nth_unstable_by(want - 1, f64::total_cmp).1;
        }
        self.bound = self.bound.min(padded(high.0));
        for start in (0..std::mem::take(&mut self.len)).step_by(LANES) {
            let (sizes, slots) = (*block(&self.sizes, start), *block(&self.slots, start));
            self.append(isa, &sizes, &slots, isa.at_most(&sizes, self.bound));
        }
        self.tighten_at = self.len + self.len / 2;
    }

    /// A point's place is the number of nearer ones. If any tie as `f32`, this leaves them all as they were.
    #[inline(always)]
    fn sort_block(&mut self, want: usize) {
        self.make_room();
        let (sizes, slots) = (block(&self.sizes, 0), block(&self.slots, 0));
        let (mut rounded, mut places) = ([0.0; LANES], [0u32; LANES]);
        rounded.iter_mut().zip(sizes).for_each(|(rounded, &size)| *rounded = size as f32);
        for &other in &rounded[..self.len] {
            for lane in 0..LANES {
                places[lane] += u32::from(other < rounded[lane]);
            }
        }
        let (mut sorted, mut taken) = (([f64::NAN; LANES], [0; LANES]), 0u32);
        for lane in 0..self.len.min(LANES) {
            let place = places[lane] as usize % LANES;
            (sorted.0[place], sorted.1[place]) = (sizes[lane], slots[lane]);
            taken |= 1 << place;
        }
        if taken.count_ones() as usize == self.len {
            if self.len > want {
                self.bound = self.bound.min(padded(sorted.0[want - 1]));
                self.len = want + sorted.0[want..].iter().take_while(|&&size| size <= self.bound).count();
            }
            self.sizes[..LANES].copy_from_slice(&sorted.0);
            self.slots[..LANES].copy_from_slice(&sorted.1);
        }
    }
}
