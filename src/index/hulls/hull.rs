//! Boxes that hold all the places that some tracks pass, and a floor on the distance between two of them.
//!
//! A box holds each track from its own time to the end of its horizon. Against a later track, that horizon starts
//! later. So a hull also has the range of its tracks' times and velocities, and grows by their product, as a node of a
//! TPR-tree does.

use crate::kernel::{larger, smaller};
use crate::metric::{Ground, METRES_PER_DEGREE, Motion, Target};

pub(super) const LANES: usize = 8;
/// Covers the rounding of places, times and distances.
const SLACK: f64 = 1e-12;

#[derive(Clone, Copy)]
pub(crate) struct Hull<const D: usize> {
    low: [f64; D],
    high: [f64; D],
    /// The greatest speeds towards `low` and towards `high`.
    down: [f64; D],
    up: [f64; D],
    first: f64,
    last: f64,
    /// The square of the distance within which its owner wants to be found.
    reach: f64,
}

/// At most the sine of an angle from 0 to a right one, in degrees, and at most 1 beyond that.
#[inline(always)]
fn below_sine(degrees: f64) -> f64 {
    let angle = smaller(degrees * (std::f64::consts::PI / 180.0), 1.4);
    angle - angle * angle * angle * (1.0 / 6.0)
}

/// Above the floor of anything within the distance.
#[inline]
pub(super) fn squared(distance: f64) -> f64 {
    distance * distance * (1.0 + 1e-9) + 1e-290
}

impl<const D: usize> Hull<D> {
    const EMPTY: Self = Self {
        low: [f64::INFINITY; D],
        high: [f64::NEG_INFINITY; D],
        down: [0.0; D],
        up: [0.0; D],
        first: f64::INFINITY,
        last: f64::NEG_INFINITY,
        reach: 0.0,
    };

    #[inline]
    pub fn of_motion(motion: &Motion, horizon: f64) -> Self {
        let mut hull = Self::EMPTY;
        for axis in 0..D {
            let (at, speed) = (motion.at[axis], motion.velocity[axis]);
            let slack = speed.abs() * SLACK;
            (hull.down[axis], hull.up[axis]) = (larger(-speed, 0.0) + slack, larger(speed, 0.0) + slack);
            hull.low[axis] = at - at.abs() * SLACK - hull.down[axis] * horizon;
            hull.high[axis] = at + at.abs() * SLACK + hull.up[axis] * horizon;
        }
        if let Some(time) = motion.time.map(|time| time as f64) {
            (hull.first, hull.last) = (time - time.abs() * 1e-15, time + time.abs() * 1e-15);
        }
        hull
    }

    pub fn of_target(target: &Target, horizon: f64) -> Self {
        match target {
            Target::Point(motion) => Self::of_motion(motion, horizon),
            #[cfg(feature = "shapes")]
            Target::Shape(shape) => {
                let bounds = shape.outline().bounds;
                let [low, high] = [bounds.low, bounds.high].map(|[x, y]| Motion::still([x, y, 0.0]));
                Self::of_motion(&low, 0.0).join(&Self::of_motion(&high, 0.0))
            }
        }
    }

    pub fn reaching(self, distance: f64) -> Self {
        Self { reach: squared(distance), ..self }
    }

    pub(super) fn centre(&self) -> [f32; D] {
        std::array::from_fn(|axis| ((self.low[axis] + self.high[axis]) / 2.0) as f32)
    }

    /// About how far across it is, with its reach.
    pub(super) fn size(&self, ground: Ground) -> f64 {
        let side = (0..D).map(|axis| self.high[axis] - self.low[axis]).fold(0.0, larger);
        side * if ground.is_globe() { METRES_PER_DEGREE } else { 1.0 } + 2.0 * self.reach.sqrt()
    }

    #[inline]
    fn join(mut self, other: &Self) -> Self {
        for axis in 0..D {
            self.low[axis] = smaller(self.low[axis], other.low[axis]);
            self.high[axis] = larger(self.high[axis], other.high[axis]);
            self.down[axis] = larger(self.down[axis], other.down[axis]);
            self.up[axis] = larger(self.up[axis], other.up[axis]);
        }
        let (first, last) = (smaller(self.first, other.first), larger(self.last, other.last));
        Self { first, last, reach: larger(self.reach, other.reach), ..self }
    }
}

/// Up to [`LANES`] hulls, side by side.
#[repr(align(64))]
pub(super) struct Node<const D: usize> {
    low: [[f64; LANES]; D],
    high: [[f64; LANES]; D],
    down: [[f64; LANES]; D],
    up: [[f64; LANES]; D],
    first: [f64; LANES],
    last: [f64; LANES],
    pub reach: [f64; LANES],
}

impl<const D: usize> Node<D> {
    /// Also gives the hull around them all.
    #[inline]
    pub fn new<'a>(hulls: impl Iterator<Item = &'a Hull<D>>) -> (Self, Hull<D>) {
        let (axes, lanes, mut whole) = ([[0.0; LANES]; D], [0.0; LANES], Hull::EMPTY);
        let mut node = Self { low: axes, high: axes, down: axes, up: axes, first: lanes, last: lanes, reach: lanes };
        for (lane, hull) in (0..LANES).zip(hulls) {
            for axis in 0..D {
                (node.low[axis][lane], node.high[axis][lane]) = (hull.low[axis], hull.high[axis]);
                (node.down[axis][lane], node.up[axis][lane]) = (hull.down[axis], hull.up[axis]);
            }
            (node.first[lane], node.last[lane], node.reach[lane]) = (hull.first, hull.last, hull.reach);
            whole = whole.join(hull);
        }
        (node, whole)
    }

    /// For each lane, at most the square of any distance between its tracks and the probe's.
    #[inline(always)]
    pub fn floors<const GLOBE: bool>(&self, probe: &Hull<D>) -> [f64; LANES] {
        let mut floors = [0.0; LANES];
        for (lane, floor) in floors.iter_mut().enumerate() {
            let ours = larger(probe.last - self.first[lane], 0.0);
            let theirs = larger(self.last[lane] - probe.first, 0.0);
            let own = |axis: usize| {
                (
                    self.low[axis][lane] - self.down[axis][lane] * ours,
                    self.high[axis][lane] + self.up[axis][lane] * ours,
                )
            };
            let other =
                |axis: usize| (probe.low[axis] - probe.down[axis] * theirs, probe.high[axis] + probe.up[axis] * theirs);
            let gap = |axis: usize| larger(larger(own(axis).0 - other(axis).1, other(axis).0 - own(axis).1), 0.0);
            *floor = if GLOBE {
                // The way to a meridian is at least the cosine of the latitude times the sine of the longitudes between.
                let ((west, east), (left, right), (south, north)) = (own(0), other(0), other(1));
                let apart = ((west + east) - (left + right)) / 2.0;
                let apart = (apart - 360.0 * (apart * (1.0 / 360.0)).round_ties_even()).abs();
                let across = larger(apart - ((east - west) + (right - left)) / 2.0 - 1e-11, 0.0);
                let parallel = below_sine(larger(90.0 - larger(-south, north), 0.0));
                let degrees = larger(gap(1) - 1e-11, parallel * below_sine(across) * (180.0 / std::f64::consts::PI));
                (degrees * METRES_PER_DEGREE) * (degrees * METRES_PER_DEGREE)
            } else {
                (0..D).fold(0.0, |sum, axis| sum + gap(axis) * gap(axis))
            };
        }
        floors
    }
}
