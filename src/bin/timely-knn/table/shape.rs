//! A query's position that is more than a point.

use serde::{Deserialize, Serialize};
use timely_knn::geo_types::{Coord, Geometry, LineString, Polygon};

/// A line, a polygon, or the Multi form of one of those or of a point. Its x is the longitude.
#[derive(Serialize, Deserialize)]
pub struct Shape(pub Geometry);

impl Shape {
    pub fn has_area(&self) -> bool {
        matches!(self.0, Geometry::Polygon(_) | Geometry::MultiPolygon(_))
    }

    pub fn bytes(&self) -> usize {
        let loose = if let Geometry::MultiPoint(points) = &self.0 { points.0.len() } else { 0 };
        size_of::<Coord>() * (loose + self.paths().iter().map(|path| path.0.len()).sum::<usize>())
    }

    /// Whether an edge goes the long way round the globe, and so may have been meant to cross the antimeridian. One that
    /// goes all the way round is the side of a band or a polar cap.
    pub fn has_long_edge(&self) -> bool {
        let mut spans = self.paths().into_iter().flat_map(LineString::lines).map(|edge| edge.dx().abs());
        spans.any(|span| span > 180.0 && span < 360.0)
    }

    fn paths(&self) -> Vec<&LineString> {
        fn rings(polygon: &Polygon) -> impl Iterator<Item = &LineString> {
            std::iter::once(polygon.exterior()).chain(polygon.interiors())
        }
        match &self.0 {
            Geometry::LineString(line) => vec![line],
            Geometry::MultiLineString(lines) => lines.iter().collect(),
            Geometry::Polygon(polygon) => rings(polygon).collect(),
            Geometry::MultiPolygon(polygons) => polygons.iter().flat_map(rings).collect(),
            _ => Vec::new(),
        }
    }
}
