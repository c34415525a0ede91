//! The spaces in which things can move, and the straight motion of one point.

#[cfg(feature = "shapes")]
use super::shapes::{Outline, Surface};
use super::{Dense, sphere};
use crate::kernel::exact;

/// x, y and z. On the globe that is the longitude and the latitude in degrees. Unused axes are 0.
pub(crate) type Xyz = [f64; 3];

#[derive(Clone, Copy)]
pub(crate) enum Ground {
    /// Euclidean, in two or three dimensions.
    Flat(Dense),
    Sphere,
    #[cfg(feature = "shapes")]
    Shapes(Surface),
}

/// A place that moves straight in its coordinates.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Motion {
    pub at: Xyz,
    pub velocity: Xyz,
    /// When it is there. Without a time, it is there whenever the other of a pair starts.
    pub time: Option<i128>,
}

impl Motion {
    pub fn still(at: Xyz) -> Self {
        Self { at, velocity: [0.0; 3], time: None }
    }

    #[inline]
    pub fn after(&self, elapsed: f64) -> Xyz {
        std::array::from_fn(|axis| self.at[axis] + self.velocity[axis] * elapsed)
    }
}

impl Ground {
    pub fn dimensions(self) -> usize {
        if let Self::Flat(dense) = self { dense.dims } else { 2 }
    }

    #[inline]
    pub fn is_globe(self) -> bool {
        #[cfg(feature = "shapes")]
        if let Self::Shapes(surface) = self {
            return surface == Surface::Globe;
        }
        matches!(self, Self::Sphere)
    }

    /// The place in a position's row. A shape has none.
    #[inline]
    pub fn place(self, row: &[u64]) -> Option<Xyz> {
        let mut at = [0.0; 3];
        match self {
            Self::Flat(dense) => dense.embed(row, &mut at[..dense.dims]),
            Self::Sphere => at = [f64::from_bits(row[4]), f64::from_bits(row[3]), 0.0],
            #[cfg(feature = "shapes")]
            Self::Shapes(_) => at[..2].copy_from_slice(&Outline::bare_place(row)?),
        }
        if self.is_globe() && at[0].abs() >= 360.0 {
            at[0] %= 360.0;
        }
        Some(at)
    }

    /// From one place to another, with longitudes the short way round.
    #[inline]
    pub fn way(self, from: Xyz, to: Xyz) -> Xyz {
        let mut way: Xyz = std::array::from_fn(|axis| to[axis] - from[axis]);
        if self.is_globe() && way[0].abs() > 180.0 {
            way[0] -= 360.0 * (way[0] / 360.0).round();
        }
        way
    }

    /// The distance that the ground's own metric gives.
    #[inline]
    pub fn between(self, a: Xyz, b: Xyz) -> f64 {
        match self.is_globe() {
            true => sphere::arc(&sphere::unit_vector(&[a[1], a[0]]), &sphere::unit_vector(&[b[1], b[0]])),
            false => exact::euclidean(&a, &b),
        }
    }

    /// For how long a motion goes on. On the globe it stops at a pole, or after a whole turn of longitude.
    #[inline]
    pub fn duration(self, Motion { at, velocity: [east, north, _], .. }: &Motion) -> f64 {
        match self.is_globe() {
            true if *north != 0.0 => (360.0 / east.abs()).min((90.0_f64.copysign(*north) - at[1]) / north).abs(),
            true => 360.0 / east.abs(),
            false => f64::INFINITY,
        }
    }

    /// Where a motion has come to.
    #[inline]
    pub fn follow(self, motion: &Motion, elapsed: f64) -> Xyz {
        let [x, y, z] = motion.after(elapsed.min(self.duration(motion)));
        [x, if self.is_globe() { y.clamp(-90.0, 90.0) } else { y }, z]
    }
}
