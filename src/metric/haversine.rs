//! Great-circle distance. A row is a unit vector in three dimensions, which has no seam and no poles, then the degrees.

use std::marker::PhantomData;
use std::sync::Arc;

use super::dense::{check_coordinates, check_dimensions};
use super::{Codec, Coordinates, Encoding, Metric, Sealed, Space};
use crate::kernel::exact;
use crate::{ConfigError, Reason};

pub(super) const EARTH_RADIUS: f64 = 6_371_008.8;
pub(crate) const METRES_PER_DEGREE: f64 = EARTH_RADIUS * (std::f64::consts::PI / 180.0);

/// Metres along a sphere of radius 6,371,008.8 m, between positions of `[latitude, longitude]` in degrees.
///
/// ```
/// use timely_knn::{Haversine, Metric};
///
/// let one_degree = Haversine::new().distance(&[0.0, 179.5], &[0.0, -179.5]);
/// assert_eq!(one_degree.round(), 111_195.0);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Haversine<P = [f64; 2]>(PhantomData<fn(P)>);

impl<P: Coordinates<Scalar = f64>> Haversine<P> {
    /// The metric. Latitudes beyond 90 degrees are rejected, and longitudes wrap around.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<P: Coordinates<Scalar = f64>> Default for Haversine<P> {
    fn default() -> Self {
        Self::new()
    }
}

/// Reduces in degrees, where it is exact, so that 180 and -180 meet. `libm` gives the same bits on every platform.
pub(super) fn sin_cos(degrees: f64) -> (f64, f64) {
    let turn = degrees % 360.0;
    let quarters = (turn / 90.0).round();
    let (sin, cos) = libm::sincos((turn - quarters * 90.0).to_radians());
    match (quarters as i32).rem_euclid(4) {
        0 => (sin, cos),
        1 => (cos, -sin),
        2 => (-sin, -cos),
        _ => (-cos, sin),
    }
}

pub(super) fn unit_vector(degrees: &[f64]) -> [f64; 3] {
    let ((sin_lat, cos_lat), (sin_lon, cos_lon)) = (sin_cos(degrees[0]), sin_cos(degrees[1]));
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The canonical distance between unit vectors. Unlike an arcsine, this form stays accurate at the antipodes.
pub(super) fn arc(a: &[f64], b: &[f64]) -> f64 {
    let opposite = [-b[0], -b[1], -b[2]];
    2.0 * EARTH_RADIUS * libm::atan2(exact::euclidean(&a[..3], &b[..3]), exact::euclidean(&a[..3], &opposite))
}

/// The straight line between unit vectors that are `metres` apart.
pub(super) fn chord(metres: f64) -> f64 {
    2.0 * libm::sin((metres / (2.0 * EARTH_RADIUS)).min(std::f64::consts::FRAC_PI_2))
}

impl<P: Coordinates<Scalar = f64>> Metric for Haversine<P> {
    type Point = P;

    fn distance(&self, a: &P, b: &P) -> f64 {
        arc(&unit_vector(a.coordinates()), &unit_vector(b.coordinates()))
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }

    fn check(&self, position: &P) -> Result<(), Reason> {
        check_coordinates(position.coordinates(), 2)?;
        if position.coordinates()[0].abs() <= 90.0 { Ok(()) } else { Err(Reason::Latitude) }
    }

    fn into_space(self, _: Sealed) -> Result<Encoding<P>, ConfigError> {
        check_dimensions::<P>(2)?;
        Ok(Encoding { space: Space::Sphere, codec: Arc::new(self) })
    }
}

impl<P: Coordinates<Scalar = f64>> Codec<P> for Haversine<P> {
    fn check(&self, position: &P) -> Result<(), Reason> {
        Metric::check(self, position)
    }

    fn encode(&self, position: &P, words: &mut Vec<u64>) {
        words.extend(unit_vector(position.coordinates()).iter().chain(position.coordinates()).map(|x| x.to_bits()));
    }

    fn decode(&self, row: &[u64]) -> P {
        P::from_coordinates(bytemuck::cast_slice(&row[3..]))
    }
}
