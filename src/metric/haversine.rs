//! Great-circle distance. A row is a unit vector in three dimensions, which has no seam and no poles, then the degrees.

use std::marker::PhantomData;
use std::sync::Arc;

use super::dense::{check_coordinates, check_dimensions};
use super::sphere::{arc, unit_vector};
use super::{Codec, Coordinates, Encoding, Metric, Sealed, Space};
use crate::{ConfigError, Reason};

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
