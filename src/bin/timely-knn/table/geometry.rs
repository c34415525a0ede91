//! Reads a cell that holds a geometry: WKT, WKB, WKB in hexadecimal digits, or GeoJSON.

use std::str::FromStr;

use geo_traits::{CoordTrait, GeometryTrait, GeometryType, PointTrait};
use serde_json::value::RawValue;

use crate::fault::{Fault, bad, catch_panic, quoted, utf8};

const OTHER_KINDS: [&str; 6] =
    ["LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];

/// Whether a cell is meant as a geometry, though its column's name does not say so.
pub fn is_geometry(cell: &str) -> bool {
    let starts = |word: &&str| cell.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    OTHER_KINDS.iter().chain(&["Point", "SRID="]).any(starts)
        || is_geojson(cell)
        || cell.len() >= 42 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn is_geojson(cell: &str) -> bool {
    cell.starts_with('{') && cell.contains("\"coordinates\"")
}

/// The first two coordinates of a point.
pub fn point_from_text(cell: &[u8]) -> Result<[f64; 2], Fault> {
    let text = utf8(cell)?.trim();
    match text.as_bytes().first() {
        None => Err(bad!("the geometry is empty")),
        Some(b'{') => from_json(text),
        Some(b'0' | b'\\') => match hex::decode(text.trim_start_matches("\\x")) {
            Ok(bytes) => point_from_wkb(&bytes),
            Err(_) => Err(unreadable(text)),
        },
        Some(_) => from_wkt(text),
    }
}

pub fn point_from_wkb(bytes: &[u8]) -> Result<[f64; 2], Fault> {
    let code = match *bytes {
        [0, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]),
        [1, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]),
        [0 | 1, ..] => 0,
        _ => return point_from_text(bytes),
    };
    // The kind is looked at first, since the parser trusts the counts and the depth of the others.
    if let Some(kind) = OTHER_KINDS.get((((code & 0xffff) % 1000) as usize).wrapping_sub(2)) {
        return Err(not_a_point(kind));
    }
    let geometry = catch_panic(|| Ok(wkb::reader::read_wkb(bytes)?));
    first_two(&geometry.map_err(|_| bad!("the geometry is not valid WKB"))?)
}

fn from_wkt(text: &str) -> Result<[f64; 2], Fault> {
    // PostGIS puts the reference system in front.
    let text = text.split_once(';').filter(|(srid, _)| srid.starts_with("SRID=")).map_or(text, |(_, rest)| rest);
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let word = word.trim_end_matches(['Z', 'M', 'z', 'm']);
    if !word.eq_ignore_ascii_case("point") {
        return Err(OTHER_KINDS
            .iter()
            .find(|kind| word.eq_ignore_ascii_case(kind))
            .map_or_else(|| unreadable(text), not_a_point));
    }
    // Many writers give a third or fourth coordinate without the tag that announces it.
    let retagged = rest.trim_start().strip_prefix('(').and_then(|numbers| {
        match numbers.trim_end_matches([')', ' ']).split_whitespace().count() {
            3 => Some(format!("POINT Z {rest}")),
            4 => Some(format!("POINT ZM {rest}")),
            _ => None,
        }
    });
    let parsed = wkt::Wkt::<f64>::from_str(retagged.as_deref().unwrap_or(text));
    first_two(
        &parsed
            .ok()
            .filter(|_| rest.find(')').is_none_or(|at| at + 1 == rest.len()))
            .ok_or_else(|| unreadable(text))?,
    )
}

fn from_json(text: &str) -> Result<[f64; 2], Fault> {
    /// GeoJSON, or the x and y of GeoArrow and Esri.
    #[derive(serde::Deserialize)]
    struct Object<'a> {
        #[serde(rename = "type")]
        kind: Option<&'a str>,
        coordinates: Option<&'a RawValue>,
        x: Option<&'a RawValue>,
        y: Option<&'a RawValue>,
    }

    // The standard parser rounds as it does for any other cell, and serde_json's may not.
    let number = |text: &str| text.trim().trim_matches('"').parse().ok();
    let both = |x, y| Some([number(x)?, number(y)?]);
    let point = match serde_json::from_str(text).map_err(|_| unreadable(text))? {
        Object { kind: Some(kind), .. } if OTHER_KINDS.contains(&kind) => return Err(not_a_point(kind)),
        Object { kind: Some("Point"), coordinates: Some(list), .. } => {
            let mut numbers = list.get().strip_prefix('[').unwrap_or_default().split([',', ']']);
            numbers.next().zip(numbers.next()).and_then(|(x, y)| both(x, y))
        }
        Object { x: Some(x), y: Some(y), .. } => both(x.get(), y.get()),
        _ => None,
    };
    point.ok_or_else(|| unreadable(text))
}

fn first_two(geometry: &impl GeometryTrait<T = f64>) -> Result<[f64; 2], Fault> {
    let coordinates = match geometry.as_type() {
        GeometryType::Point(point) => point.coord().map(|coord| [coord.x(), coord.y()]),
        _ => None,
    };
    coordinates.ok_or_else(|| bad!("the geometry is empty"))
}

fn not_a_point(kind: impl std::fmt::Display) -> Fault {
    bad!("the geometry is a {kind}, and only a Point can be read")
}

fn unreadable(text: &str) -> Fault {
    bad!("the geometry {} is not a point in WKT, WKB or GeoJSON", quoted(text))
}
