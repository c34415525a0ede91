//! Seeded test data, most of it chosen to be hard on some filter or index.

use fastrand::Rng;

use crate::metric::{Codec, Dense};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cloud {
    Uniform,
    Clustered,
    /// Small whole numbers, so that most distances tie.
    Lattice,
    /// Three places in all.
    Coincident,
    /// Every coordinate at one of two extremes, which makes the largest codes and sums.
    Corners,
    FarOff,
    OneHugeCoordinate,
    /// Grows a million times halfway.
    JumpInScale,
    Drifting,
    /// Squares underflow in `f32`.
    Tiny,
    /// Squares overflow in `f32`.
    Huge,
    /// Each vector has a size of its own, over the whole range of `f32`.
    EveryScale,
}

impl Cloud {
    pub const ALL: [Self; 12] = [
        Self::Uniform,
        Self::Clustered,
        Self::Lattice,
        Self::Coincident,
        Self::Corners,
        Self::FarOff,
        Self::OneHugeCoordinate,
        Self::JumpInScale,
        Self::Drifting,
        Self::Tiny,
        Self::Huge,
        Self::EveryScale,
    ];

    /// `progress` runs from 0 to 1 over a test.
    pub fn point(self, rng: &mut Rng, dims: usize, progress: f64) -> Vec<f64> {
        let (pick, scale) = (rng.usize(..3), 10f64.powi(rng.i32(-40..38)));
        let centre = |axis: usize| ((axis * 7 + pick * 5) % 11) as f64 - 4.5;
        let coordinate = |axis: usize| {
            let x = rng.f64() * 2.0 - 1.0;
            match self {
                Self::Uniform => x,
                Self::Clustered => centre(axis) + x * x * x / 10.0,
                Self::Lattice => (x * 4.0).round(),
                Self::Coincident => centre(axis),
                Self::Corners => [1.0, -1.0, x.signum()][pick],
                Self::FarOff => 5e6 + x * 4.0,
                Self::OneHugeCoordinate => x * if axis == dims / 2 { 1e7 } else { 1.0 },
                Self::JumpInScale => x * if progress > 0.5 { 1e6 } else { 1.0 },
                Self::Drifting => x + progress * 30.0,
                Self::Tiny => x * 1e-25,
                Self::Huge => x * 1e30,
                Self::EveryScale => x * scale,
            }
        };
        (0..dims).map(coordinate).collect()
    }

    /// The row of a point that the metric accepts.
    pub fn row(self, rng: &mut Rng, dense: &Dense, progress: f64) -> Vec<u64> {
        std::iter::repeat_with(|| row(dense, self.point(rng, dense.dims, progress))).flatten().next().unwrap()
    }
}

/// Mixtures of a few fixed directions, with a little noise in all the others.
pub(crate) fn nearly_flat(rng: &mut Rng, dims: usize, rank: usize, noise: f64) -> Vec<f64> {
    let (mut fixed, mut point) = (Rng::with_seed(0), Cloud::Uniform.point(rng, dims, 0.0));
    point.iter_mut().for_each(|x| *x *= noise);
    for weight in Cloud::Uniform.point(rng, rank, 0.0) {
        point.iter_mut().for_each(|x| *x += weight * (fixed.f64() - 0.5));
    }
    point
}

/// Nothing if the metric rejects the point.
pub(crate) fn row(dense: &Dense, point: Vec<f64>) -> Option<Vec<u64>> {
    fn encoded<P>(codec: &dyn Codec<P>, point: &P) -> Option<Vec<u64>> {
        let mut row = Vec::new();
        codec.check(point).ok()?;
        codec.encode(point, &mut row);
        Some(row)
    }
    if dense.single { encoded(dense, &single(point)) } else { encoded(dense, &point) }
}

pub(crate) fn single(point: Vec<f64>) -> Vec<f32> {
    point.into_iter().map(|x| x as f32).collect()
}
