//! Cuts points into *patches* along the two leading axes, so that a query can skip the patches that are far off.
//!
//! **Why that is safe**, except under dot. By the proof for [heads](super::head), the computed heads of a pair that is
//! within a bound are at most `m(x) + m(q)` apart, and their two leading coordinates are no farther. Rounding those to
//! `f32` moves each by `2^-24` of itself, and rounding the margins and the test adds a few `2^-24` of the margins. A
//! [`Disc`] allows over ten times both. That also covers the errors of `f64`, since a margin is more than a millionth
//! of its vector's length. Underflow can only shrink a gap, as no reach is small enough for it.

use crate::index::scan::quantizer::Shape;
use crate::kernel::int8::Terms;

/// Points in a patch. Smaller ones skip more pairs, and lose that again to the cost of starting a tile.
pub(super) const PATCH_POINTS: usize = 128;

/// A vector along the leading axes. The discs of a pair that is within a bound touch.
#[derive(Clone, Copy)]
pub(super) struct Disc {
    centre: [f32; 2],
    radius: f32,
}

impl Disc {
    /// Both must be of the vector's head.
    #[inline]
    pub fn new(shape: &Shape, terms: &Terms) -> Self {
        let [x, y] = shape.leading;
        let margin = if *terms == Terms::ALWAYS { f32::INFINITY } else { terms.margin };
        Self { centre: [x, y], radius: margin * (1.0 + 1e-5) + 1e-6 * (x.abs() + y.abs()) + 1e-18 }
    }
}

/// A box around the centres of some discs, with the largest of their radii.
pub(super) struct Patch {
    low: [f32; 2],
    high: [f32; 2],
    radius: f32,
}

impl Patch {
    pub fn around(points: &[(u32, Disc)]) -> Self {
        let empty = Self { low: [f32::INFINITY; 2], high: [f32::NEG_INFINITY; 2], radius: 0.0 };
        points.iter().fold(empty, |patch, (_, Disc { centre, radius })| Self {
            low: [0, 1].map(|axis| patch.low[axis].min(centre[axis])),
            high: [0, 1].map(|axis| patch.high[axis].max(centre[axis])),
            radius: patch.radius.max(*radius),
        })
    }

    /// Whether the disc may touch one of the patch's.
    #[inline]
    pub fn is_near(&self, Disc { centre, radius }: &Disc) -> bool {
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let gap = |axis: usize| larger(larger(self.low[axis] - centre[axis], centre[axis] - self.high[axis]), 0.0);
        let (x, y, reach) = (gap(0), gap(1), radius + self.radius);
        x * x + y * y <= reach * reach
    }
}

/// Puts the points in an order in which each chunk of [`PATCH_POINTS`] lies close together.
pub(super) fn arrange(points: &mut [(u32, Disc)]) {
    if points.len() > PATCH_POINTS {
        let Patch { low, high, .. } = Patch::around(points);
        let axis = usize::from(high[1] - low[1] > high[0] - low[0]);
        let half = (points.len() / 2).next_multiple_of(PATCH_POINTS);
        points.select_nth_unstable_by(half, |(_, a), (_, b)| a.centre[axis].total_cmp(&b.centre[axis]));
        let (low, high) = points.split_at_mut(half);
        arrange(low);
        arrange(high);
    }
}
