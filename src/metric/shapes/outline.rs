//! A shape as its row has it, and the canonical distance to it, which goes through every edge.
//!
//! A bare point's row is its x and y. Any other starts with a word that is no coordinate, and says where it ends:
//!
//! | Words | Hold |
//! |---|---|
//! | 1 | a NaN, with the [`Kind`] in its lowest byte |
//! | 1 | the numbers of corners and of paths |
//! | 4 | the bounds |
//! | 2 for each corner | x and y |
//! | 1 for each path | where its corners end, and which polygon it is a ring of |
//!
//! A *path* is a ring with its first corner repeated, a line, or one point. An *edge* has the number of its first corner.
//! A point is an edge that ends where it starts.

use std::ops::Range;

use super::bounds::{Bounds, Xy};
use super::crossing::{Crossing, crossing};
use super::surface::Surface;

const MARK: u64 = u64::MAX << 8;
const HEADER: usize = 6;

/// The variant of `Geometry` that a row was made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Point,
    MultiPoint,
    Line,
    LineString,
    MultiLineString,
    Polygon,
    MultiPolygon,
    Rect,
    Triangle,
}

impl Kind {
    #[rustfmt::skip]
    const ALL: [Self; 9] = [
        Self::Point, Self::MultiPoint, Self::Line, Self::LineString, Self::MultiLineString,
        Self::Polygon, Self::MultiPolygon, Self::Rect, Self::Triangle,
    ];

    #[inline]
    pub fn has_length(self) -> bool {
        self >= Self::Line
    }

    #[inline]
    pub fn has_area(self) -> bool {
        self >= Self::Polygon
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Outline<'a> {
    pub(super) surface: Surface,
    pub(super) kind: Kind,
    /// Around the corners, except that a bare point is wrapped.
    pub bounds: Bounds,
    pub(super) corners: &'a [Xy],
    paths: &'a [[u32; 2]],
}

/// Appends the row of a shape that is not a bare point. Each path is the end of its corners, and its polygon.
pub(super) fn write(kind: Kind, corners: &[Xy], paths: &[[u32; 2]], words: &mut Vec<u64>) {
    let Bounds { low, high } = Bounds::around(corners);
    words.extend([MARK | kind as u64, (corners.len() as u64) << 32 | paths.len() as u64]);
    words.extend([low, high].iter().chain(corners).flatten().map(|x| x.to_bits()));
    words.extend(paths.iter().map(|&path| bytemuck::cast::<_, u64>(path)));
}

/// The place in a bare point's row, as it was given.
#[inline]
pub(crate) fn place_in(row: &[u64]) -> Xy {
    [f64::from_bits(row[0]), f64::from_bits(row[1])]
}

impl<'a> Outline<'a> {
    #[inline(always)]
    pub fn read(surface: Surface, row: &'a [u64]) -> Self {
        if row[0] < MARK {
            let (bounds, corners) = (Bounds::at(surface.wrap(place_in(row))), bytemuck::cast_slice(&row[..2]));
            return Self { surface, kind: Kind::Point, bounds, corners, paths: &[[1, 0]] };
        }
        let (header, rest) = row.split_at(HEADER);
        let (corners, rest) = rest.split_at(2 * (header[1] >> 32) as usize);
        Self {
            surface,
            kind: Kind::ALL[usize::from(header[0] as u8)],
            bounds: Bounds { low: place_in(&header[2..]), high: place_in(&header[4..]) },
            corners: bytemuck::cast_slice(corners),
            paths: bytemuck::cast_slice(&rest[..header[1] as u32 as usize]),
        }
    }

    /// The place in a row, if that is a bare point's.
    #[inline]
    pub fn bare_place(row: &[u64]) -> Option<Xy> {
        (row[0] < MARK).then(|| place_in(row))
    }

    /// A wrapped place on the shape.
    #[inline]
    pub fn anchor(&self) -> Xy {
        self.surface.wrap(self.corners[0])
    }

    /// Each path's corners, and its polygon.
    #[inline]
    pub(super) fn paths(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        let mut start = 0;
        self.paths.iter().map(move |&[end, part]| (std::mem::replace(&mut start, end as usize)..end as usize, part))
    }

    /// Each path's edges, and its polygon.
    #[inline]
    pub(super) fn edges(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.paths().map(|(corners, part)| (corners.start..corners.end - usize::from(self.kind.has_length()), part))
    }

    #[inline]
    pub(super) fn ends(&self, edge: usize) -> [Xy; 2] {
        match self.kind {
            Kind::Point => [self.bounds.low; 2],
            kind => [self.corners[edge], self.corners[edge + usize::from(kind.has_length())]],
        }
    }

    /// The canonical distance from a place, as it was given.
    pub fn distance(&self, given: Xy) -> f64 {
        let place = self.surface.wrap(given);
        if self.holds_by(place, |place| self.encloses(place)) {
            return 0.0;
        }
        let to_edge = |edge| {
            let [a, b] = self.ends(edge);
            self.distance_to_foot(given, self.surface.foot(a, b, place).1)
        };
        self.edges().flat_map(|(edges, _)| edges).map(to_edge).fold(f64::INFINITY, f64::min)
    }

    /// For a place that the shape does not hold. Rounding must not put it on an edge, so this is then above 0.
    #[inline]
    pub(super) fn distance_to_foot(&self, given: Xy, foot: Xy) -> f64 {
        match self.kind {
            Kind::Point => self.surface.between(given, self.corners[0]),
            Kind::MultiPoint => self.surface.between(given, foot),
            _ => self.surface.between(given, foot).max(f64::MIN_POSITIVE),
        }
    }

    /// Whether a wrapped place is on a line, or on or inside a polygon. `encloses` is given each way to write it.
    #[inline]
    pub(super) fn holds_by(&self, [x, y]: Xy, encloses: impl Fn(Xy) -> bool) -> bool {
        let at_its_pole =
            self.surface == Surface::Globe && y.abs() == 90.0 && (y == self.bounds.low[1] || y == self.bounds.high[1]);
        let mut places = self.surface.turns().iter().map(|turn| [x + turn, y]);
        self.kind.has_length() && (at_its_pole || places.any(|place| self.bounds.holds(place) && encloses(place)))
    }

    /// The rings of one polygon go by the even-odd rule together, and a place is inside if any polygon has it.
    #[inline]
    pub(super) fn encloses(&self, place: Xy) -> bool {
        let (mut odd, mut polygon, area) = (false, 0, self.kind.has_area());
        for (corners, part) in self.paths() {
            if std::mem::replace(&mut polygon, part) != part && odd {
                return true;
            }
            for ends in self.corners[corners].windows(2) {
                match crossing(ends[0], ends[1], place) {
                    Crossing::Misses => {}
                    Crossing::Crosses => odd ^= area,
                    Crossing::Touches => return true,
                }
            }
        }
        odd
    }
}
