//! What a query asks for when it does not say.

use geo_types::Geometry;

use crate::Limit;

const DEFAULT_K: usize = 10;

/// Why a query needs a `k` or a radius.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NoLimit {
    /// It may be a gate, a corridor or a route.
    #[error("a line needs a radius or a k")]
    Line,
    /// It may be a circle that has lost its radius.
    #[error("a point among shapes or radii needs a radius or a k")]
    Point,
}

/// `shape` is the query's position if that is more than a point. `among_fences` is whether its input has radii or shapes.
pub fn limit_of(
    k: Option<usize>,
    radius: Option<f64>,
    shape: Option<&Geometry>,
    among_fences: bool,
    has_crossings: bool,
) -> Result<Limit, NoLimit> {
    match (k, radius, shape) {
        (Some(k), Some(radius), _) => Ok(Limit::nearest_within(k, radius)),
        (Some(k), None, _) => Ok(Limit::nearest(k)),
        (None, Some(radius), _) => Ok(Limit::within(radius)),
        (None, None, Some(Geometry::Polygon(_) | Geometry::MultiPolygon(_))) => Ok(Limit::within(0.0)),
        (None, None, Some(Geometry::LineString(_) | Geometry::MultiLineString(_))) => {
            has_crossings.then(|| Limit::within(0.0)).ok_or(NoLimit::Line)
        }
        (None, None, None) if !among_fences => Ok(Limit::nearest(DEFAULT_K)),
        (None, None, _) => Err(NoLimit::Point),
    }
}
