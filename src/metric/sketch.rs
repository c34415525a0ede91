//! What a metric without coordinates gives the indexes: its distance, and a filter.
//!
//! A *sketch* is a string of bits made from a position, such that the sketches of near positions differ in few bits.
//! The scan counts differing bits for hundreds of points at once, and computes distances only where they are few enough.
//! So a new metric of this kind is one file, which implements [`Sketched`] and proves its bound.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

/// How a sketch is made. Only sketches of one layout can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Layout {
    /// Its length, in words of 64 bits.
    pub words: u32,
    /// For a metric that has several ways to fill them.
    pub kind: u8,
}

/// Gives the canonical distance from one position to a row if it is at most a bound, and else any number above the bound.
pub(crate) type Measure<'a> = Box<dyn Fn(&[u64], f64) -> f64 + Send + Sync + 'a>;

pub(crate) trait Sketched: Send + Sync {
    /// Snapshots store it.
    fn name(&self) -> &'static str;

    /// Prepares a position for comparison with many others.
    fn measure_from<'a>(&self, row: &'a [u64]) -> Measure<'a>;

    fn suits_tree(&self) -> bool;

    /// Whether distances are free of rounding.
    fn has_whole_distances(&self) -> bool {
        true
    }

    /// The length of a text, or the members of a set.
    fn size(&self, row: &[u64]) -> usize;

    /// The layout that suits a point. A query is sketched in the layout of each point that it meets.
    fn layout(&self, row: &[u64]) -> Layout;

    /// Fills in a sketch that starts as zeros.
    fn sketch(&self, row: &[u64], layout: Layout, sketch: &mut [u64]);

    /// The most bits in which the sketches of a query of `size` and a point of one of `sizes` can differ, when the two are
    /// within `bound`. `None` if they cannot be that near. It never falls as the bound rises.
    fn most_differing(&self, layout: Layout, size: usize, sizes: RangeInclusive<usize>, bound: f64) -> Option<usize>;

    /// Whether the number of differing bits is the distance itself.
    fn sketch_is_exact(&self) -> bool {
        false
    }

    /// Rising bounds for a search with a `k` to try before its own, since the filter is weak under a wide one.
    fn trial_bounds(&self) -> &'static [f64] {
        &[]
    }
}

impl Layout {
    /// At least `bits`, as a power of two within a range.
    pub fn at_least(bits: usize, range: RangeInclusive<usize>, kind: u8) -> Self {
        Self { words: (bits.clamp(*range.start(), *range.end()).next_power_of_two() / 64) as u32, kind }
    }
}

/// Sketches a multiset, given a place in the sketch for each member. The sketch's length must be a power of two.
///
/// The `n`-th member with a place flips the `n`-th bit from that place, round the end. So the order of the members does
/// not matter, and adding or removing one flips exactly one bit. Two sketches therefore differ in at most as many bits as
/// there are members that only one of the multisets has. Bits are flipped and never just set, so a sketch cannot fill up.
#[inline]
pub(super) fn tally(places: impl Iterator<Item = usize>, sketch: &mut [u64]) {
    let last = sketch.len() * 64 - 1;
    // Counts may wrap, as the sketch's length divides their range.
    let mut counts: SmallVec<[u16; 512]> = smallvec![0; last + 1];
    let counts = &mut counts[..=last];
    for place in places {
        let count = &mut counts[place & last];
        let bit = place.wrapping_add(usize::from(*count)) & last;
        *count = count.wrapping_add(1);
        sketch[bit / 64] ^= 1 << (bit % 64);
    }
}

/// The least difference between `size` and one of `sizes`.
#[inline]
pub(super) fn gap(size: usize, sizes: &RangeInclusive<usize>) -> usize {
    sizes.start().saturating_sub(size).max(size.saturating_sub(*sizes.end()))
}
