//! Checks geometries, and turns them into rows and back.

use geo_types::{
    Coord, Geometry, Line, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon, Rect, Triangle,
};

use super::outline::{Kind, Outline, write};
use super::surface::Surface;
use crate::Reason;
use crate::metric::dense::check_coordinates;

pub(in crate::metric) const MOST_CORNERS: usize = 4_000_000;

fn kind_of(geometry: &Geometry) -> Option<Kind> {
    Some(match geometry {
        Geometry::Point(_) => Kind::Point,
        Geometry::MultiPoint(_) => Kind::MultiPoint,
        Geometry::Line(_) => Kind::Line,
        Geometry::LineString(_) => Kind::LineString,
        Geometry::MultiLineString(_) => Kind::MultiLineString,
        Geometry::Polygon(_) => Kind::Polygon,
        Geometry::MultiPolygon(_) => Kind::MultiPolygon,
        Geometry::Rect(_) => Kind::Rect,
        Geometry::Triangle(_) => Kind::Triangle,
        Geometry::GeometryCollection(_) => return None,
    })
}

/// Visits each path with the number of its polygon. A ring comes without the corner that closes it.
fn for_each_path(geometry: &Geometry, mut visit: impl FnMut(&[Coord], u32)) {
    let mut rings = |polygons: &[Polygon]| {
        for (part, polygon) in (0..).zip(polygons) {
            for LineString(ring) in std::iter::once(polygon.exterior()).chain(polygon.interiors()) {
                visit(&ring[..ring.len() - usize::from(ring.len() > 1 && ring.first() == ring.last())], part);
            }
        }
    };
    match geometry {
        Geometry::Polygon(polygon) => rings(std::slice::from_ref(polygon)),
        Geometry::MultiPolygon(polygons) => rings(&polygons.0),
        Geometry::Point(point) => visit(&[point.0], 0),
        Geometry::MultiPoint(points) => points.iter().for_each(|point| visit(&[point.0], 0)),
        Geometry::Line(line) => visit(&[line.start, line.end], 0),
        Geometry::LineString(line) => visit(&line.0, 0),
        Geometry::MultiLineString(lines) => lines.iter().for_each(|line| visit(&line.0, 0)),
        Geometry::Rect(rect) => {
            let (low, high) = (rect.min(), rect.max());
            visit(&[low, Coord { x: high.x, ..low }, high, Coord { x: low.x, ..high }], 0);
        }
        Geometry::Triangle(triangle) => visit(&triangle.to_array(), 0),
        Geometry::GeometryCollection(_) => {}
    }
}

#[inline]
fn check_place(surface: Surface, Coord { x, y }: Coord) -> Result<(), Reason> {
    check_coordinates(&[x, y], 2)?;
    if surface == Surface::Globe && y.abs() > 90.0 { Err(Reason::Latitude) } else { Ok(()) }
}

fn check_path(surface: Surface, kind: Kind, path: &[Coord]) -> Result<(), Reason> {
    path.iter().try_for_each(|&corner| check_place(surface, corner))?;
    match path.len() {
        _ if surface == Surface::Globe && path.iter().any(|corner| corner.x.abs() > 360.0) => Err(Reason::Longitude),
        0 => Err(Reason::EmptyShape),
        1 | 2 if kind.has_area() => Err(Reason::ShortRing),
        1 if kind.has_length() => Err(Reason::ShortLine),
        _ => Ok(()),
    }
}

#[inline]
pub(in crate::metric) fn check(surface: Surface, geometry: &Geometry) -> Result<(), Reason> {
    match geometry {
        Geometry::Point(point) => check_place(surface, point.0),
        _ => check_shape(surface, geometry),
    }
}

fn check_shape(surface: Surface, geometry: &Geometry) -> Result<(), Reason> {
    let (kind, mut corners, mut checked) = (kind_of(geometry).ok_or(Reason::Collection)?, 0, Ok(()));
    for_each_path(geometry, |path, _| {
        corners += path.len();
        if checked.is_ok() {
            checked = check_path(surface, kind, path);
        }
    });
    match corners {
        0 => Err(Reason::EmptyShape),
        1..=MOST_CORNERS => checked,
        _ => Err(Reason::Corners { found: corners, most: MOST_CORNERS }),
    }
}

#[inline]
pub(in crate::metric) fn encode(geometry: &Geometry, words: &mut Vec<u64>) {
    match geometry {
        Geometry::Point(point) => words.extend([point.x().to_bits(), point.y().to_bits()]),
        _ => encode_shape(geometry, words),
    }
}

fn encode_shape(geometry: &Geometry, words: &mut Vec<u64>) {
    let (kind, mut corners, mut paths) = (kind_of(geometry).expect("the shape was checked"), Vec::new(), Vec::new());
    for_each_path(geometry, |path, part| {
        corners.extend(path.iter().chain(path.first().filter(|_| kind.has_area())).map(|corner| [corner.x, corner.y]));
        paths.push([corners.len() as u32, part]);
    });
    write(kind, &corners, &paths, words);
}

pub(in crate::metric) fn decode(outline: &Outline<'_>) -> Geometry {
    let corner = |index: usize| Coord::from(outline.corners[index]);
    let mut lines = outline.paths().map(|(corners, part)| (corners.map(corner).collect::<LineString>(), part));
    let polygons = |rings: &mut dyn Iterator<Item = (LineString, u32)>| {
        let mut polygons: Vec<Polygon> = Vec::new();
        for (ring, part) in rings {
            match polygons.get_mut(part as usize) {
                Some(polygon) => polygon.interiors_push(ring),
                None => polygons.push(Polygon::new(ring, Vec::new())),
            }
        }
        polygons
    };
    match outline.kind {
        Kind::Point => Point(corner(0)).into(),
        Kind::MultiPoint => MultiPoint(outline.corners.iter().map(|&place| place.into()).collect()).into(),
        Kind::Line => Line::new(corner(0), corner(1)).into(),
        Kind::LineString => lines.next().expect("a shape has a path").0.into(),
        Kind::MultiLineString => MultiLineString(lines.map(|(line, _)| line).collect()).into(),
        Kind::Polygon => polygons(&mut lines).swap_remove(0).into(),
        Kind::MultiPolygon => MultiPolygon(polygons(&mut lines)).into(),
        Kind::Rect => Rect::new(corner(0), corner(2)).into(),
        Kind::Triangle => Triangle::unchecked_winding(corner(0), corner(1), corner(2)).into(),
    }
}
