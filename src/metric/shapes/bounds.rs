//! Places, and boxes whose sides are parallel to the axes.

use crate::kernel::{larger, smaller};

/// `[x, y]`, which on the globe is `[longitude, latitude]` in degrees.
pub(crate) type Xy = [f64; 2];

/// A box, with its sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    pub low: Xy,
    pub high: Xy,
}

impl Bounds {
    pub const EMPTY: Self = Self { low: [f64::INFINITY; 2], high: [f64::NEG_INFINITY; 2] };

    #[inline]
    pub fn at(place: Xy) -> Self {
        Self { low: place, high: place }
    }

    #[inline]
    pub fn around(places: &[Xy]) -> Self {
        places.iter().fold(Self::EMPTY, |bounds, &place| bounds.join(&Self::at(place)))
    }

    #[inline]
    pub fn join(&self, other: &Self) -> Self {
        Self {
            low: [0, 1].map(|axis| smaller(self.low[axis], other.low[axis])),
            high: [0, 1].map(|axis| larger(self.high[axis], other.high[axis])),
        }
    }

    /// The part that lies in both, if there is one.
    pub fn clip(&self, other: &Self) -> Option<Self> {
        let low = [0, 1].map(|axis| larger(self.low[axis], other.low[axis]));
        let high = [0, 1].map(|axis| smaller(self.high[axis], other.high[axis]));
        (low[0] <= high[0] && low[1] <= high[1]).then_some(Self { low, high })
    }

    #[inline]
    pub fn holds(&self, [x, y]: Xy) -> bool {
        (self.low[0] <= x) & (x <= self.high[0]) & (self.low[1] <= y) & (y <= self.high[1])
    }

    #[inline]
    pub fn centre(&self) -> Xy {
        [0, 1].map(|axis| (self.low[axis] + self.high[axis]) / 2.0)
    }

    #[inline]
    pub fn side(&self, axis: usize) -> f64 {
        self.high[axis] - self.low[axis]
    }

    #[inline]
    pub fn longer_axis(&self) -> usize {
        usize::from(self.side(1) > self.side(0))
    }

    #[inline]
    pub fn longer_side(&self) -> f64 {
        larger(self.side(0), self.side(1))
    }

    #[inline]
    pub fn shifted(&self, x: f64) -> Self {
        Self { low: [self.low[0] + x, self.low[1]], high: [self.high[0] + x, self.high[1]] }
    }

    #[inline]
    pub fn widened(&self, [x, y]: Xy) -> Self {
        Self { low: [self.low[0] - x, self.low[1] - y], high: [self.high[0] + x, self.high[1] + y] }
    }

    /// The space between two boxes along an axis, or 0 where they overlap.
    #[inline]
    pub fn gap(&self, other: &Self, axis: usize) -> f64 {
        larger(larger(self.low[axis] - other.high[axis], other.low[axis] - self.high[axis]), 0.0)
    }

    /// Whether the line through `a` and `b` passes clear of the box once that is widened. Rounding only makes it say no.
    #[inline]
    pub fn is_beside(&self, a: Xy, b: Xy, margins: Xy) -> bool {
        let (centre, along) = (self.centre(), [b[0] - a[0], b[1] - a[1]]);
        let half = |axis: usize| {
            let half = self.side(axis) / 2.0 + margins[axis];
            half + 1e-14 * (half + a[axis].abs() + b[axis].abs() + centre[axis].abs())
        };
        let across = along[0] * (centre[1] - a[1]) - along[1] * (centre[0] - a[0]);
        across.abs() > along[0].abs() * half(1) + along[1].abs() * half(0) + 1e-300
    }
}
