//! Reads a cell that holds a geometry: WKT, WKB, WKB in hexadecimal digits, or GeoJSON.
//!
//! Each reader looks at the kind first, so that a collection is refused before a parser can recurse into it.

use std::str::FromStr;

use geo_traits::to_geo::ToGeoGeometry;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use smallvec::SmallVec;
use timely_knn::geo_types::{Coord, Geometry, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon};

use super::choice::Side;
use crate::fault::{Fault, bad, catch_panic, quoted, utf8};

/// In the order of their codes in WKB, which start at 1.
const KINDS: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];

/// Whether a cell is meant as a geometry, though its column's name does not say so.
pub fn is_geometry(cell: &str) -> bool {
    let starts = |word: &&str| cell.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    KINDS.iter().chain(&["SRID="]).any(starts)
        || is_geojson(cell)
        || cell.len() >= 42 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn is_geojson(cell: &str) -> bool {
    cell.starts_with('{') && cell.contains("\"coordinates\"")
}

/// Coordinates after the second are left out.
pub fn from_text(cell: &[u8], side: Side) -> Result<Geometry, Fault> {
    let text = utf8(cell)?.trim();
    match text.as_bytes().first() {
        None => Err(empty()),
        Some(b'{') => from_json(text, side),
        Some(b'0' | b'\\') => match hex::decode(text.trim_start_matches("\\x")) {
            Ok(bytes) if matches!(bytes[..], [0 | 1, ..]) => from_wkb(&bytes, side),
            _ => Err(unreadable(text, side)),
        },
        Some(_) => from_wkt(text, side),
    }
}

pub fn from_wkb(bytes: &[u8], side: Side) -> Result<Geometry, Fault> {
    if !matches!(bytes, [0 | 1, ..]) {
        return from_text(bytes, side);
    }
    let invalid = || bad!("the geometry is not valid WKB");
    let header = WkbHeader::read(&mut &bytes[..]).ok_or_else(invalid)?;
    allow(KINDS.get(header.kind.wrapping_sub(1)).ok_or_else(invalid)?, side)?;
    skip_wkb(&mut &bytes[..], header.kind).ok_or_else(invalid)?;
    let geometry = catch_panic(|| Ok(wkb::reader::read_wkb(bytes)?.try_to_geometry()));
    geometry.map_err(|_| invalid())?.ok_or_else(empty)
}

struct WkbHeader {
    little_endian: bool,
    kind: usize,
    corner_bytes: usize,
}

impl WkbHeader {
    /// ISO's WKB counts its extra coordinates in the thousands of the code, and PostGIS's sets high bits.
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut header = Self { little_endian: *bytes.split_off_first()? == 1, kind: 0, corner_bytes: 0 };
        let code = header.count(bytes)?;
        let (plain, [has_z, has_m, has_srid]) = (code & 0xffff, [31, 30, 29].map(|bit| code >> bit & 1));
        bytes.split_off(..4 * has_srid)?;
        let extra = [0, 1, 1, 2].get(plain / 1000)?.max(&(has_z + has_m)).to_owned();
        (header.kind, header.corner_bytes) = (plain % 1000, 8 * (2 + extra));
        Some(header)
    }

    fn count(&self, bytes: &mut &[u8]) -> Option<usize> {
        let word = bytes.split_off(..4)?.try_into().ok()?;
        Some(if self.little_endian { u32::from_le_bytes(word) } else { u32::from_be_bytes(word) } as usize)
    }
}

/// Passes over a geometry of this kind, if all that its counts promise is there. The parser allocates on their word.
fn skip_wkb(bytes: &mut &[u8], kind: usize) -> Option<()> {
    let header = WkbHeader::read(bytes).filter(|header| header.kind == kind)?;
    let skip_corners =
        |bytes: &mut &[u8], corners: usize| bytes.split_off(..corners.checked_mul(header.corner_bytes)?).map(drop);
    let skip_path = |bytes: &mut &[u8]| header.count(bytes).and_then(|corners| skip_corners(bytes, corners));
    match kind {
        1 => skip_corners(bytes, 1),
        2 => skip_path(bytes),
        3 => (0..header.count(bytes)?).try_for_each(|_| skip_path(bytes)),
        _ => (0..header.count(bytes)?).try_for_each(|_| skip_wkb(bytes, kind - 3)),
    }
}

fn from_wkt(text: &str, side: Side) -> Result<Geometry, Fault> {
    // PostGIS puts the reference system in front.
    let text = text.split_once(';').filter(|(srid, _)| srid.starts_with("SRID=")).map_or(text, |(_, rest)| rest);
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let word = word.trim_end_matches(['Z', 'M', 'z', 'm']);
    allow(KINDS.iter().find(|kind| word.eq_ignore_ascii_case(kind)).ok_or_else(|| unreadable(text, side))?, side)?;
    // Many writers give a third or fourth coordinate without the tag that announces it.
    let retagged = rest.trim_start().strip_prefix('(').and_then(|numbers| {
        let first_corner = numbers.trim_start_matches(['(', ' ']).split([',', ')']).next()?;
        match first_corner.split_whitespace().count() {
            3 => Some(format!("{word} Z {rest}")),
            4 => Some(format!("{word} ZM {rest}")),
            _ => None,
        }
    });
    // The parser stops at the bracket that closes the first, and ignores what follows.
    let mut depth = 0_isize;
    let end = rest.bytes().position(|byte| {
        depth += isize::from(byte == b'(') - isize::from(byte == b')');
        byte == b')' && depth == 0
    });
    match wkt::Wkt::<f64>::from_str(retagged.as_deref().unwrap_or(text)) {
        Ok(parsed) if end.is_none_or(|end| end + 1 == rest.len()) => parsed.try_to_geometry().ok_or_else(empty),
        _ => Err(unreadable(text, side)),
    }
}

/// The standard parser rounds as it does for any other cell, and serde_json's may not.
fn json_corner(x: &RawValue, y: &RawValue) -> Option<Coord> {
    let number = |text: &RawValue| text.get().trim().trim_matches('"').parse().ok();
    Some(Coord { x: number(x)?, y: number(y)? })
}

struct Corner(Coord);

impl<'de> Deserialize<'de> for Corner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let numbers = SmallVec::<[&RawValue; 4]>::deserialize(deserializer)?;
        let corner = if let [x, y, ..] = numbers[..] { json_corner(x, y) } else { None };
        corner.map(Self).ok_or_else(|| D::Error::custom("not two numbers"))
    }
}

fn from_json(text: &str, side: Side) -> Result<Geometry, Fault> {
    /// GeoJSON, or the x and y of GeoArrow and Esri.
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(rename = "type")]
        kind: Option<&'a str>,
        coordinates: Option<&'a RawValue>,
        x: Option<&'a RawValue>,
        y: Option<&'a RawValue>,
    }

    let object: Object = serde_json::from_str(text).map_err(|_| unreadable(text, side))?;
    let kind = object.kind.filter(|kind| KINDS.contains(kind));
    kind.map_or(Ok(()), |kind| allow(kind, side))?;
    let geometry = match (kind.zip(object.coordinates), object.x.zip(object.y)) {
        (Some((kind, coordinates)), _) => from_coordinates(kind, coordinates.get()).ok(),
        (None, Some((x, y))) => json_corner(x, y).map(|corner| Point(corner).into()),
        (None, None) => None,
    };
    geometry.ok_or_else(|| unreadable(text, side))
}

fn from_coordinates(kind: &str, json: &str) -> serde_json::Result<Geometry> {
    fn each<A, B>(parts: Vec<A>, convert: fn(A) -> B) -> Vec<B> {
        parts.into_iter().map(convert).collect()
    }
    fn line(corners: Vec<Corner>) -> LineString {
        LineString(each(corners, |corner| corner.0))
    }
    fn polygon(rings: Vec<Vec<Corner>>) -> Polygon {
        let mut rings = rings.into_iter().map(line);
        Polygon::new(rings.next().unwrap_or(LineString(Vec::new())), rings.collect())
    }
    let point = |corner: Corner| Point(corner.0);
    Ok(match kind {
        "Point" => point(serde_json::from_str(json)?).into(),
        "MultiPoint" => MultiPoint(each(serde_json::from_str(json)?, point)).into(),
        "LineString" => line(serde_json::from_str(json)?).into(),
        "MultiLineString" => MultiLineString(each(serde_json::from_str(json)?, line)).into(),
        "Polygon" => polygon(serde_json::from_str(json)?).into(),
        _ => MultiPolygon(each(serde_json::from_str(json)?, polygon)).into(),
    })
}

fn allow(kind: &str, side: Side) -> Result<(), Fault> {
    match (kind, side) {
        ("Point", _) => Ok(()),
        (_, Side::Points) => Err(bad!("the geometry is a {kind}, and only a query can be more than a Point")),
        ("GeometryCollection", _) => Err(bad!("the geometry is a {kind}: make each of its parts a query")),
        _ => Ok(()),
    }
}

fn empty() -> Fault {
    bad!("the geometry is empty")
}

fn unreadable(text: &str, side: Side) -> Fault {
    let wanted = if side == Side::Points { "a point" } else { "a point, a line or a polygon" };
    bad!("the geometry {} is not {wanted} in WKT, WKB or GeoJSON", quoted(text))
}
