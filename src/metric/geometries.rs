//! The metric whose queries may be lines and polygons.

use std::sync::Arc;

use geo_types::Geometry;

use super::shapes::{Outline, Surface, codec};
use super::{Codec, Encoding, Metric, Sealed, Side, Space};
use crate::{ConfigError, Reason};

/// The distance from a point to a shape: 0 on or inside it, and otherwise that to its nearest edge.
///
/// A query may be any [`Geometry`] but a collection. A point must be a [`Geometry::Point`]. So a polygon with a radius of
/// 0 is a fence, a line with a radius is a corridor, and a line with a `k` follows the points nearest to a route.
///
/// Whether a point is on or inside a shape is decided exactly, and only then is its distance from a line or a polygon 0.
/// Rings may wind either way, and go by the even-odd rule. No job compares two shapes of which neither is a point, and
/// [`distance`](Metric::distance) gives infinity for them.
///
/// ```
/// use timely_knn::geo_types::{Geometry, Point, Rect};
/// use timely_knn::{Metric, Shapes};
///
/// let yard = Geometry::from(Rect::new((0.0, 0.0), (10.0, 10.0)));
/// let from = |x, y| Shapes::plane().distance(&yard, &Point::new(x, y).into());
/// assert_eq!([from(5.0, 5.0), from(10.0, 2.0), from(13.0, 14.0)], [0.0, 0.0, 5.0]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Shapes(Surface);

impl Shapes {
    /// A shape with more corners than this is rejected. The corner that closes a ring does not count.
    pub const MAX_CORNERS: usize = codec::MOST_CORNERS;

    /// Straight-line distances. Between two points they are those of [`Euclidean`](crate::Euclidean).
    pub fn plane() -> Self {
        Self(Surface::Plane)
    }

    /// Metres, with x as the longitude and y as the latitude. Between two points they are those of
    /// [`Haversine`](crate::Haversine).
    ///
    /// Edges are straight in degrees, as in GeoJSON. A point's longitude wraps around. A corner's may be from -360 to
    /// 360, so a shape that crosses the antimeridian can run from 170 to 190.
    pub fn globe() -> Self {
        Self(Surface::Globe)
    }
}

impl Metric for Shapes {
    type Point = Geometry<f64>;

    fn distance(&self, a: &Geometry, b: &Geometry) -> f64 {
        let ((shape, Geometry::Point(point)) | (Geometry::Point(point), shape)) = (a, b) else { return f64::INFINITY };
        let mut row = Vec::new();
        codec::encode(shape, &mut row);
        Outline::read(self.0, &row).distance([point.x(), point.y()])
    }

    fn check(&self, position: &Geometry) -> Result<(), Reason> {
        codec::check(self.0, position)
    }

    fn into_space(self, _: Sealed) -> Result<Encoding<Geometry>, ConfigError> {
        Ok(Encoding { space: Space::Shapes(self.0), codec: Arc::new(self) })
    }
}

impl Codec<Geometry> for Shapes {
    fn check(&self, position: &Geometry) -> Result<(), Reason> {
        codec::check(self.0, position)
    }

    fn check_as(&self, position: &Geometry, side: Side) -> Result<(), Reason> {
        if side == Side::Point && !matches!(position, Geometry::Point(_)) {
            return Err(Reason::NotAPoint);
        }
        codec::check(self.0, position)
    }

    fn encode(&self, position: &Geometry, words: &mut Vec<u64>) {
        codec::encode(position, words);
    }

    fn decode(&self, row: &[u64]) -> Geometry {
        codec::decode(&Outline::read(self.0, row))
    }
}
