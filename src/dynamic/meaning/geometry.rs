//! Reads a cell that holds a geometry: WKT, WKB, WKB in hexadecimal digits, or GeoJSON.
//!
//! Each reader looks at the kind first, so that a collection is refused before a parser can recurse into it.

use std::str::FromStr;

use geo_traits::to_geo::ToGeoGeometry;
use geo_types::{Coord, Geometry, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon};
use serde::de::{Error, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// What is wrong with a geometry. Its message goes on from "the geometry".
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Flaw {
    #[error("is empty")]
    Empty,
    #[error("is not a point, a line or a polygon in WKT, WKB or GeoJSON")]
    Unreadable,
    #[error("is in base64, which is not read: write WKB in hexadecimal digits")]
    Base64,
    #[error("is not valid WKB")]
    InvalidWkb,
    #[error("is a GeometryCollection: make each of its parts a record")]
    Collection,
}

/// A geometry, and the SRID that it names, which is 0 for none.
pub type Read = Result<(Geometry, u32), Flaw>;

/// In the order of their codes in WKB, which start at 1.
pub(super) const KINDS: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];

/// Whether a cell is meant as a geometry, though its column's name does not say so.
pub fn is_geometry(cell: &str) -> bool {
    let starts = |word: &&str| cell.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    KINDS.iter().chain(&["SRID="]).any(starts)
        || is_geojson(cell)
        || is_base64(cell)
        || cell.len() >= 42 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The byte order and the first bytes of the kind give WKB such a start.
fn is_base64(cell: &str) -> bool {
    cell.len() >= 28
        && (cell.starts_with("AQ") && cell.get(3..6).is_some_and(|rest| rest.starts_with("AA"))
            || cell.starts_with("AAAAAA"))
}

/// Whether a cell is meant as GeoJSON.
pub fn is_geojson(cell: &str) -> bool {
    cell.starts_with('{') && cell.contains("\"coordinates\"")
}

/// Coordinates after the second are left out.
pub fn from_text(text: &str) -> Read {
    let text = text.trim();
    match text.as_bytes().first() {
        None => Err(Flaw::Empty),
        Some(b'{') => from_json(text).map(|geometry| (geometry, 0)),
        Some(b'0' | b'\\') => match hex::decode(text.trim_start_matches("\\x")) {
            Ok(bytes) if matches!(bytes[..], [0 | 1, ..]) => from_bytes(&bytes),
            _ => Err(Flaw::Unreadable),
        },
        Some(_) if is_base64(text) => Err(Flaw::Base64),
        Some(_) => from_wkt(text),
    }
}

/// WKB, or any text that [`from_text`] takes.
pub fn from_bytes(bytes: &[u8]) -> Read {
    if !matches!(bytes, [0 | 1, ..]) {
        return from_text(str::from_utf8(bytes).map_err(|_| Flaw::Unreadable)?);
    }
    let header = WkbHeader::read(&mut &bytes[..]).ok_or(Flaw::InvalidWkb)?;
    allow(KINDS.get(header.kind.wrapping_sub(1)).ok_or(Flaw::InvalidWkb)?)?;
    skip_wkb(&mut &bytes[..], header.kind).ok_or(Flaw::InvalidWkb)?;
    let geometry = wkb::reader::read_wkb(bytes).map_err(|_| Flaw::InvalidWkb)?.try_to_geometry();
    Ok((geometry.ok_or(Flaw::Empty)?, header.srid))
}

struct WkbHeader {
    little_endian: bool,
    kind: usize,
    corner_bytes: usize,
    srid: u32,
}

impl WkbHeader {
    /// ISO's WKB counts its extra coordinates in the thousands of the code, and PostGIS's sets high bits.
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut header = Self { little_endian: *bytes.split_off_first()? == 1, kind: 0, corner_bytes: 0, srid: 0 };
        let code = header.count(bytes)?;
        let (plain, [has_z, has_m, has_srid]) = (code & 0xffff, [31, 30, 29].map(|bit| code >> bit & 1));
        if has_srid == 1 {
            header.srid = header.count(bytes)? as u32;
        }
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

fn from_wkt(text: &str) -> Read {
    // PostGIS puts the reference system in front.
    let (srid, text) = match text.split_at_checked(5).filter(|(start, _)| start.eq_ignore_ascii_case("SRID=")) {
        Some((_, rest)) => rest.split_once(';').ok_or(Flaw::Unreadable)?,
        None => ("0", text),
    };
    // Older releases of PostGIS write -1 for an unknown one.
    let (srid, text) = (srid.trim().parse::<i32>().map_err(|_| Flaw::Unreadable)?.max(0) as u32, text.trim_start());
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let word = word.trim_end_matches(['Z', 'M', 'z', 'm']);
    allow(KINDS.iter().find(|kind| word.eq_ignore_ascii_case(kind)).ok_or(Flaw::Unreadable)?)?;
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
        Ok(parsed) if end.is_none_or(|end| end + 1 == rest.len()) => {
            Ok((parsed.try_to_geometry().ok_or(Flaw::Empty)?, srid))
        }
        _ => Err(Flaw::Unreadable),
    }
}

/// The standard parser rounds as it does for any other cell, and serde_json's may not.
fn json_corner(x: &RawValue, y: &RawValue) -> Option<Coord> {
    let number = |text: &RawValue| text.get().trim().trim_matches('"').parse().ok();
    Some(Coord { x: number(x)?, y: number(y)? })
}

/// A list of numbers, or the x and y of GeoArrow and Esri.
struct Corner(Coord);

impl<'de> Deserialize<'de> for Corner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Numbers)?.map(Self).ok_or_else(|| D::Error::custom("not two numbers"))
    }
}

struct Numbers;

impl<'de> Visitor<'de> for Numbers {
    type Value = Option<Coord>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a corner")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut numbers: A) -> Result<Self::Value, A::Error> {
        let corner = numbers.next_element()?.zip(numbers.next_element()?);
        while numbers.next_element::<&RawValue>()?.is_some() {}
        Ok(corner.and_then(|(x, y)| json_corner(x, y)))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        struct Xy<'a> {
            #[serde(borrow)]
            x: &'a RawValue,
            y: &'a RawValue,
        }
        Xy::deserialize(MapAccessDeserializer::new(members)).map(|Xy { x, y }| json_corner(x, y))
    }
}

fn from_json(text: &str) -> Result<Geometry, Flaw> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(rename = "type")]
        kind: Option<&'a str>,
        coordinates: Option<&'a RawValue>,
    }

    match serde_json::from_str(text).map_err(|_| Flaw::Unreadable)? {
        Object { kind: Some(kind), coordinates } if KINDS.contains(&kind) => {
            allow(kind).and_then(|()| from_coordinates(kind, coordinates.map_or(text, RawValue::get)))
        }
        _ => from_coordinates("Point", text),
    }
}

/// From the nested lists of a GeoJSON type, in JSON.
pub fn from_coordinates(kind: &str, json: &str) -> Result<Geometry, Flaw> {
    if json.is_empty() { Err(Flaw::Empty) } else { nest(kind, json).map_err(|_| Flaw::Unreadable) }
}

fn nest(kind: &str, json: &str) -> serde_json::Result<Geometry> {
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

fn allow(kind: &str) -> Result<(), Flaw> {
    if kind == "GeometryCollection" { Err(Flaw::Collection) } else { Ok(()) }
}
