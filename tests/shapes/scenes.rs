//! Random points and shapes, many of them degenerate. The library's own tests use them too.

use fastrand::Rng;
use geo_types::{
    Coord, Geometry, Line, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon, Rect, Triangle,
};

/// A square in which things happen.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    pub globe: bool,
    pub centre: [f64; 2],
    pub side: f64,
    /// Coordinates are multiples of the side over this, so that many points lie on edges or level with corners.
    pub lattice: Option<f64>,
}

const fn scene(globe: bool, centre: [f64; 2], side: f64, lattice: Option<f64>) -> Scene {
    Scene { globe, centre, side, lattice }
}

pub const SCENES: [Scene; 13] = [
    scene(false, [0.0, 0.0], 16.0, Some(16.0)),
    // Tenths are rounded, so points that look as if they were on an edge are a hair to one side.
    scene(false, [0.3, -0.7], 2.0, Some(20.0)),
    scene(false, [913_175.0, 120_121.0], 100.0, None),
    scene(false, [0.0, 0.0], 1e-90, Some(12.0)),
    scene(false, [0.0, 0.0], 1e70, None),
    scene(true, [-74.0, 40.7], 0.2, None),
    scene(true, [10.0, -60.0], 0.25, Some(16.0)),
    scene(true, [180.0, 52.0], 0.25, Some(16.0)),
    scene(true, [-180.0, -17.0], 1e-6, None),
    scene(true, [0.0, 90.0], 0.5, Some(16.0)),
    scene(true, [150.0, -89.7], 0.4, None),
    scene(true, [0.0, 0.0], 360.0, Some(24.0)),
    scene(true, [20.0, 0.0], 500.0, None),
];

impl Scene {
    /// Distances cost far more there, so tests do less.
    pub fn is_polar(&self) -> bool {
        self.globe && self.centre[1].abs() > 89.0
    }

    /// Takes shares of the side, from -0.5 to 0.5. Around a pole, the scene has all longitudes.
    fn at(&self, shares: [f64; 2]) -> Coord {
        let [x, y] = shares.map(|share| self.lattice.map_or(share, |steps| (share * steps).round() / steps));
        let width = if self.is_polar() { 360.0 } else { self.side };
        let (x, y) = (self.centre[0] + x * width, self.centre[1] + y * self.side);
        if self.globe { Coord { x: x.clamp(-360.0, 360.0), y: y.clamp(-90.0, 90.0) } } else { Coord { x, y } }
    }

    /// On the globe, some are written with a longitude that is whole turns away.
    pub fn point(&self, rng: &mut Rng) -> Point {
        let turns = if self.globe && rng.u8(..4) == 0 { rng.i32(-2..=2) } else { 0 };
        Point(self.at([rng.f64() - 0.5, rng.f64() - 0.5]) + Coord { x: 360.0 * f64::from(turns), y: 0.0 })
    }

    fn corners(&self, rng: &mut Rng, count: usize) -> Vec<Coord> {
        let (size, style) = ([0.05, 0.2, 0.5][rng.usize(..3)], rng.u8(..8));
        let (middle, slope) = ([(); 2].map(|()| (rng.f64() - 0.5) * (1.0 - size)), f64::from(rng.i8(-1..=1)));
        let mut corners: Vec<Coord> = Vec::new();
        for index in 0..count {
            let (angle, [u, v]) = (std::f64::consts::TAU * index as f64 / count as f64, [(); 2].map(|()| rng.f64()));
            let [x, y] = match style {
                // These cross themselves all over, and those are all in line.
                0 | 1 => [2.0 * u - 1.0, 2.0 * v - 1.0],
                2 => [2.0 * u - 1.0, (2.0 * u - 1.0) * slope],
                3 | 4 => [angle.cos(), angle.sin()],
                _ => [angle.cos(), angle.sin()].map(|x| x * (0.4 + 0.6 * u)),
            };
            let repeated = corners.last().filter(|_| rng.u8(..10) == 0).copied();
            corners.push(repeated.unwrap_or(self.at([middle[0] + size * x, middle[1] + size * y])));
        }
        corners
    }

    fn line(&self, rng: &mut Rng, fewest: usize) -> LineString {
        let count = fewest + if self.is_polar() { [0, 0, 0, 0, 1, 20] } else { [0, 1, 1, 4, 20, 45] }[rng.usize(..6)];
        LineString(self.corners(rng, count))
    }

    /// Its holes lie anywhere.
    fn polygon(&self, rng: &mut Rng) -> Polygon {
        let ring = |rng: &mut Rng| {
            let mut ring = self.line(rng, 3);
            ring.0.push(ring.0[0]);
            ring
        };
        Polygon::new(ring(rng), (0..rng.usize(..5).saturating_sub(2)).map(|_| ring(rng)).collect())
    }

    pub fn shape(&self, rng: &mut Rng) -> Geometry {
        let (few, parts) = (self.corners(rng, 3), 0..rng.usize(1..4));
        match rng.u8(..14) {
            0 => self.point(rng).into(),
            1 => self.line(rng, 1).into_iter().collect::<MultiPoint>().into(),
            2 => Line::new(few[0], few[1]).into(),
            3 | 4 => self.line(rng, 2).into(),
            5 => MultiLineString(parts.map(|_| self.line(rng, 2)).collect()).into(),
            6 => Rect::new(few[0], few[1]).into(),
            7 => Triangle::unchecked_winding(few[0], few[1], few[2]).into(),
            8..=10 => self.polygon(rng).into(),
            _ => MultiPolygon(parts.map(|_| self.polygon(rng)).collect()).into(),
        }
    }

    /// A radius from 0 to a fifth of the side.
    pub fn radius(&self, rng: &mut Rng) -> f64 {
        let side = if self.globe { self.side * 111e3 } else { self.side };
        side * [0.0, 0.0, 1.0 / 16.0, rng.f64() / 50.0, rng.f64() / 5.0][rng.usize(..5)]
    }
}
