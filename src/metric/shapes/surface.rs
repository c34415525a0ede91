//! The plane and the globe: the distance to an edge on each, and the bounds that let a search skip most edges.
//!
//! A search compares *sizes*, which grow with the distance and cost far less: its square in the plane, and on the globe
//! the haversine of its angle, from a polynomial. A size is good to one part in a million, and [`Surface::padded`] allows
//! ten times that.

use std::f64::consts::{FRAC_PI_2, PI};

use smallvec::SmallVec;

use super::bounds::{Bounds, Xy};
use crate::kernel::{exact, larger, smaller};
use crate::metric::dense::LARGEST_COORDINATE;
use crate::metric::sphere::{EARTH_RADIUS, arc, unit_vector};

/// Beyond this latitude the meridians bend too fast for the plane that touches the globe.
const POLAR: f64 = 80.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Surface {
    Plane,
    Globe,
}

/// From 0 to a right angle, this is at most 6e-8 of the sine too low.
#[inline]
fn sine(x: f64) -> f64 {
    let (square, terms) = (x * x, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    x * terms.into_iter().fold(-1.0 / 39_916_800.0, |sum, term| sum * square + term)
}

/// The length of a degree of longitude, in degrees of latitude.
#[inline]
fn parallel(latitude: f64) -> f64 {
    sine((90.0 - latitude.abs()).to_radians())
}

#[inline]
fn shortest_parallel(bounds: &Bounds) -> f64 {
    parallel(larger(-bounds.low[1], bounds.high[1]))
}

#[inline]
fn haversine([longitudes, latitudes]: Xy, parallels: f64) -> f64 {
    let (east, north) = (sine(longitudes * (PI / 360.0)), sine(latitudes * (PI / 360.0)));
    north * north + parallels * (east * east)
}

/// The place at a share of the way from `a` to `b`. Rounding cannot take it out of the edge's box.
#[inline]
fn along(a: Xy, b: Xy, share: f64) -> Xy {
    let inside = |a: f64, b: f64| smaller(larger(a + share * (b - a), smaller(a, b)), larger(a, b));
    if share >= 1.0 { b } else { [inside(a[0], b[0]), inside(a[1], b[1])] }
}

/// The place on an edge that is nearest to `place` once x is multiplied by `scale`.
#[inline]
fn project(a: Xy, b: Xy, place: Xy, scale: f64) -> Xy {
    let (edge, offset) = ([(b[0] - a[0]) * scale, b[1] - a[1]], [(place[0] - a[0]) * scale, place[1] - a[1]]);
    let (ahead, whole) = (edge[0] * offset[0] + edge[1] * offset[1], edge[0] * edge[0] + edge[1] * edge[1]);
    if ahead <= 0.0 { a } else { along(a, b, ahead / whole) }
}

impl Surface {
    /// Where wrapped places lie.
    fn extent(self) -> Bounds {
        Bounds::at([0.0; 2]).widened(if self == Self::Globe { [180.0, 90.0] } else { [LARGEST_COORDINATE; 2] })
    }

    /// Whether the box stays clear of the poles and the antimeridian, so that each place in it is written in one way.
    pub fn is_flat_over(self, Bounds { low, high }: &Bounds) -> bool {
        self == Self::Plane || -180.0 < low[0] && high[0] < 180.0 && -90.0 < low[1] && high[1] < 90.0
    }

    /// Brings a longitude to at least -180 and below 180, exactly. All but [`between`](Self::between) take such places.
    #[inline]
    pub fn wrap(self, [x, y]: Xy) -> Xy {
        if self == Self::Plane || (-180.0..180.0).contains(&x) {
            return [x, y];
        }
        match x % 360.0 {
            x @ 180.0.. => [x - 360.0, y],
            x @ ..-180.0 => [x + 360.0, y],
            x => [x, y],
        }
    }

    /// What to add to a wrapped x to get each that stands for it among a shape's corners.
    #[inline]
    pub fn turns(self) -> &'static [f64] {
        if self == Self::Globe { &[0.0, 360.0, -360.0] } else { &[0.0] }
    }

    /// The canonical distance between two places, as `Euclidean` and `Haversine` have it.
    #[inline]
    pub fn between(self, a: Xy, b: Xy) -> f64 {
        match self {
            Self::Plane => exact::euclidean(&a, &b),
            Self::Globe => arc(&unit_vector(&[a[1], a[0]]), &unit_vector(&[b[1], b[0]])),
        }
    }

    /// The *foot* of `place` on the edge from `a` to `b`, with the size of the way there. The canonical distance to an
    /// edge is that to the foot. As a foot is on its edge, whatever bounds the true distance from below bounds this too.
    #[inline]
    pub fn foot(self, a: Xy, b: Xy, place: Xy) -> (f64, Xy) {
        if self == Self::Plane {
            let foot @ [x, y] = project(a, b, place, 1.0);
            return ((x - place[0]) * (x - place[0]) + (y - place[1]) * (y - place[1]), foot);
        }
        let scale = parallel(place[1]);
        let sized = |foot: Xy| {
            let east = (foot[0] - place[0]).abs();
            (haversine([smaller(east, (east - 360.0).abs()), foot[1] - place[1]], scale * parallel(foot[1])), foot)
        };
        let (west, east) = (smaller(a[0], b[0]) - 181.0, larger(a[0], b[0]) + 181.0);
        let mut best = (f64::INFINITY, a);
        for x in self.turns().iter().map(|turn| place[0] + turn).filter(|x| (west..=east).contains(x)) {
            let next = sized(project(a, b, [x, place[1]], scale));
            best = if next.0 < best.0 { next } else { best };
        }
        if place[1].abs() > POLAR && a != b { improve(best, a, b, place[1], &sized) } else { best }
    }

    /// Never above the size of the way from a place in `places` to one in `corners`, but for rounding.
    #[inline]
    pub fn floor(self, places: &Bounds, corners: &Bounds) -> f64 {
        let [x, y] = [0, 1].map(|axis| places.gap(corners, axis));
        if self == Self::Plane {
            return x * x + y * y;
        }
        let x = smaller(x, smaller(places.shifted(360.0).gap(corners, 0), places.shifted(-360.0).gap(corners, 0)));
        haversine([x, y], shortest_parallel(places) * shortest_parallel(corners))
    }

    /// Makes the globe flat for a short way around a place, if it can be. A way from there to `corners` that is at most
    /// `distance` long then has a size of at least its squared sides times these weights.
    #[inline]
    pub fn weights(self, place: Xy, corners: &Bounds, distance: f64) -> Option<Xy> {
        if self == Self::Plane {
            return Some([1.0; 2]);
        }
        let [east, north] = self.margins(&Bounds::at(place), distance);
        let wraps = place[0] + 358.0 < corners.high[0] || place[0] - 358.0 > corners.low[0];
        // Up to a degree, a sine is less than 2e-5 below its angle. A cosine changes by no more than its angle does.
        let (weight, parallel) = (0.9999 * (PI / 360.0) * (PI / 360.0), parallel(place[1]));
        (east <= 1.0 && !wraps).then(|| [weight * parallel * (parallel - north.to_radians()), weight])
    }

    /// Above the size of any way whose canonical distance may be as low as that of a way of this size.
    #[inline]
    pub fn padded(self, size: f64) -> f64 {
        if self == Self::Globe { size * (1.0 + 1e-5) + 1e-20 } else { size * (1.0 + 1e-9) + 1e-290 }
    }

    /// Above the size of any way whose canonical distance is at most this.
    #[inline]
    pub fn limit(self, distance: f64) -> f64 {
        let root =
            if self == Self::Globe { sine(smaller(distance * (0.5 / EARTH_RADIUS), FRAC_PI_2)) } else { distance };
        self.padded(root * root)
    }

    /// How far along each axis a place can be from a box that it is within `distance` of. They never shrink as that
    /// grows, rounding included.
    #[inline]
    pub fn margins(self, bounds: &Bounds, distance: f64) -> Xy {
        if self == Self::Plane {
            return [distance * (1.0 + 1e-9) + 1e-140; 2];
        }
        let angle = distance * ((1.0 + 1e-9) / EARTH_RADIUS) + 1e-12;
        // The sine of the widest difference in longitude is at most this, and an angle is below its tangent.
        let sine = angle / shortest_parallel(bounds);
        let east = if sine < 0.95 { (sine / (1.0 - sine * sine).sqrt()).to_degrees() } else { 360.0 };
        [east, angle.to_degrees()]
    }

    /// Boxes that share no place, and between them have every wrapped place within `distance` of `bounds`.
    pub fn surroundings(self, bounds: &Bounds, distance: f64) -> SmallVec<[Bounds; 2]> {
        let (mut wide, extent) = (bounds.widened(self.margins(bounds, distance)), self.extent());
        if self == Self::Globe && wide.side(0) > 359.0 {
            (wide.low[0], wide.high[0]) = (-180.0, 180.0);
            return wide.clip(&extent).into_iter().collect();
        }
        self.turns().iter().filter_map(|&turn| wide.shifted(turn).clip(&extent)).collect()
    }
}

/// Looks for a nearer foot by trying ever closer places, in the part of the edge whose latitudes allow one.
#[cold]
fn improve(mut best: (f64, Xy), a: Xy, b: Xy, latitude: f64, sized: &dyn Fn(Xy) -> (f64, Xy)) -> (f64, Xy) {
    const STEPS: u32 = 16;
    let (mut from, mut to) = (0.0, 1.0);
    if a[1] != b[1] {
        let degrees = 180.0 * best.0.sqrt();
        let [one, other] = [-degrees, degrees].map(|way| ((latitude + way - a[1]) / (b[1] - a[1])).clamp(0.0, 1.0));
        (from, to) = (one.min(other), one.max(other));
    }
    for _ in 0..4 {
        let step = (to - from) / f64::from(STEPS);
        let shares = (0..=STEPS).map(|steps| from + step * f64::from(steps));
        let tried = shares.map(|share| (sized(along(a, b, share)), share));
        let (next, share) = tried.min_by(|x, y| x.0.0.total_cmp(&y.0.0)).expect("there are steps");
        best = if next.0 < best.0 { next } else { best };
        (from, to) = ((share - step).max(0.0), (share + step).min(1.0));
    }
    best
}
