//! What a format says of a column of geometries, and the edges that leave a shape in doubt.

use geo_types::{Geometry, LineString, Polygon};
use serde_json::Value;

use super::System;
use super::geometry::KINDS;

/// A format's own word on a column of geometries.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    /// `None` if it is said to be unknown.
    pub system: Option<System>,
    /// Edges follow the globe, and are not straight in the coordinates.
    pub is_spherical: bool,
    /// The GeoJSON type of cells that are bare nested coordinates.
    pub native: Option<&'static str>,
    /// It lists the types that it has, and `Point` is not among them.
    pub has_no_points: bool,
}

impl Declared {
    /// From a column's entry in GeoParquet's metadata.
    pub fn of_geoparquet(column: &Value) -> Self {
        let types = column["geometry_types"].as_array().filter(|types| !types.is_empty());
        let is_point = |kind: &Value| kind.as_str().is_some_and(|kind| kind.starts_with("Point"));
        Self {
            system: column.get("crs").map_or(Some(System::wgs_84()), System::of_json),
            is_spherical: column["edges"].as_str().is_some_and(|edges| edges != "planar"),
            native: KINDS.into_iter().find(|kind| column["encoding"].as_str() == Some(&kind.to_lowercase())),
            has_no_points: types.is_some_and(|types| !types.iter().any(is_point)),
        }
    }

    /// From the name and the metadata of an Arrow field's extension type, if that is GeoArrow's.
    pub fn of_geoarrow(name: &str, metadata: Option<&str>) -> Option<Self> {
        let mut column: serde_json::Map<_, _> = serde_json::from_str(metadata.unwrap_or_default()).unwrap_or_default();
        column.insert("encoding".into(), name.strip_prefix("geoarrow.").filter(|&kind| kind != "box")?.into());
        column.retain(|_, value| !value.is_null());
        let declared = Self::of_geoparquet(&column.into());
        Some(Self { has_no_points: declared.native.is_some_and(|kind| kind != "Point"), ..declared })
    }

    /// Refuses a shape whose edges would be taken as straight, and are not.
    pub fn check(&self, geometry: &Geometry) -> Result<(), &'static str> {
        let reason = "the input declares spherical edges, and edges here are straight in longitude and latitude: add \
                      corners along the long ones, and save the shapes with planar edges";
        if self.is_spherical && !paths(geometry).is_empty() { Err(reason) } else { Ok(()) }
    }
}

/// A shape's lines and rings.
pub fn paths(geometry: &Geometry) -> Vec<&LineString> {
    fn rings(polygon: &Polygon) -> impl Iterator<Item = &LineString> {
        std::iter::once(polygon.exterior()).chain(polygon.interiors())
    }
    match geometry {
        Geometry::LineString(line) => vec![line],
        Geometry::MultiLineString(lines) => lines.iter().collect(),
        Geometry::Polygon(polygon) => rings(polygon).collect(),
        Geometry::MultiPolygon(polygons) => polygons.iter().flat_map(rings).collect(),
        _ => Vec::new(),
    }
}

/// Whether an edge could go either way round the globe. One that goes all the way is the side of a band or a cap.
pub fn has_long_edge(geometry: &Geometry) -> bool {
    let mut spans = paths(geometry).into_iter().flat_map(LineString::lines).map(|edge| edge.dx().abs());
    spans.any(|span| span > 180.0 && span < 360.0)
}
