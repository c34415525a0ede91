//! The part of the plane between two parallel lines. A slanting route fills little of its box, and much of its strip.

use super::bounds::Xy;
use super::outline::Outline;
use super::surface::Surface;
use crate::kernel::{larger, smaller};

#[derive(Clone, Copy)]
pub(crate) struct Strip {
    /// Of length 1 by the sum of its sides, or 0 for a strip that has every place.
    across: Xy,
    low: f64,
    high: f64,
}

impl Strip {
    pub const EVERYWHERE: Self = Self { across: [0.0; 2], low: 0.0, high: 0.0 };

    /// Has every wrapped place within a distance of the shape. It runs from the first corner to the farthest.
    pub fn around(surface: Surface, outline: &Outline<'_>, distance: f64) -> Self {
        let (margins, first) = (surface.margins(&outline.bounds, distance), outline.corners[0]);
        let wide = outline.bounds.widened(margins);
        let way = |corner: &Xy| (corner[0] - first[0]).abs() + (corner[1] - first[1]).abs();
        let farthest =
            outline.corners.iter().fold(first, |best, next| if way(next) > way(&best) { *next } else { best });
        if way(&farthest) < 1e-100 || !wide.longer_side().is_finite() || !surface.is_flat_over(&wide) {
            return Self::EVERYWHERE;
        }
        let across = [first[1] - farthest[1], farthest[0] - first[0]].map(|side| side / way(&farthest));
        let offsets = outline.corners.iter().map(|&[x, y]| across[0] * x + across[1] * y);
        let (low, high) = offsets.fold((f64::MAX, f64::MIN), |(low, high), at| (smaller(low, at), larger(high, at)));
        // An offset, and the foot that a distance is measured to, each round by a few parts in 10^16 of the coordinates.
        let size = wide.low.iter().chain(&wide.high).map(|x| x.abs()).sum::<f64>();
        let margin = across[0].abs() * margins[0] + across[1].abs() * margins[1] + 1e-14 * size;
        Self { across, low: low - margin, high: high + margin }
    }

    #[inline]
    pub fn holds(&self, [x, y]: Xy) -> bool {
        (self.low..=self.high).contains(&(self.across[0] * x + self.across[1] * y))
    }
}
