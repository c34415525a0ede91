//! A query's position that is more than a point.

use serde::{Deserialize, Serialize};
use timely_knn::dynamic::meaning::paths;
use timely_knn::geo_types::{Coord, Geometry};

/// A line, a polygon, or the Multi form of one of those or of a point. Its x is the longitude.
#[derive(Serialize, Deserialize)]
pub struct Shape(pub Geometry);

impl Shape {
    pub fn bytes(&self) -> usize {
        let loose = if let Geometry::MultiPoint(points) = &self.0 { points.0.len() } else { 0 };
        size_of::<Coord>() * (loose + paths(&self.0).iter().map(|path| path.0.len()).sum::<usize>())
    }
}
