//! The canonical closest approach. Each result is the distance between two places that are really passed, so whatever
//! bounds the true distance from below bounds this too.

use super::ground::{Ground, Motion, Xyz};
#[cfg(feature = "shapes")]
use super::shapes::Shape;
use super::sphere::sin_cos;

/// Beyond this latitude, or over this many degrees of longitude, no one plane fits the globe.
const POLAR: f64 = 80.0;
const WIDE: f64 = 45.0;
/// One plane still fits two polar tracks that stay within so many degrees of longitude of each other, and span no more
/// than this share of their way to the pole.
const NARROW: f64 = 3.0;
const SLIGHT: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Approach {
    pub distance: f64,
    /// From the later of the two times to the first moment of that distance.
    pub after: f64,
}

/// What a point may come near to.
pub(crate) enum Target {
    Point(Motion),
    #[cfg(feature = "shapes")]
    Shape(Box<Shape>),
}

impl Target {
    pub fn still(ground: Ground, row: &[u64]) -> Self {
        #[cfg(feature = "shapes")]
        if let (Ground::Shapes(surface), None) = (ground, ground.place(row)) {
            return Self::Shape(Box::new(Shape::new(surface, row)));
        }
        Self::Point(Motion::still(ground.place(row).expect("only a shape has no place")))
    }

    /// When the look ahead at this point starts.
    pub fn start(&self, point: &Motion) -> Option<i128> {
        match self {
            Self::Point(own) => own.time.max(point.time),
            #[cfg(feature = "shapes")]
            Self::Shape(_) => point.time,
        }
    }

    /// The closest approach within `horizon`, if it is at most `bound`.
    #[inline]
    pub fn approach(&self, ground: Ground, point: &Motion, horizon: f64, bound: f64) -> Option<Approach> {
        let found = match self {
            Self::Point(own) => {
                let start = self.start(point);
                let lag = |motion: &Motion| start.zip(motion.time).map_or(0.0, |(start, time)| span(time, start));
                let pair = Pair { ground, motions: [own, point], lags: [lag(own), lag(point)] };
                if ground.is_globe() { pair.on_globe(horizon) } else { pair.in_plane(horizon) }
            }
            #[cfg(feature = "shapes")]
            Self::Shape(shape) => {
                let (length, [x, y, _]) = (horizon.min(ground.duration(point)), ground.follow(point, horizon));
                let (distance, share) = shape.approach([point.at[0], point.at[1]], [x, y], bound)?;
                Approach { distance, after: share * length }
            }
        };
        (found.distance <= bound).then_some(found)
    }
}

/// The time from one moment to another.
#[inline]
pub(crate) fn span(from: i128, to: i128) -> f64 {
    crate::kernel::to_f64(to.saturating_sub(from))
}

/// When `offset + closing * time` is shortest, from 0 to `length`.
#[inline]
fn nearest_time(offset: Xyz, closing: Xyz, length: f64) -> f64 {
    let dot = |a: Xyz, b: Xyz| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    let (ahead, squared) = (-dot(offset, closing), dot(closing, closing));
    if ahead > 0.0 && squared > 0.0 { (ahead / squared).min(length) } else { 0.0 }
}

struct Pair<'a> {
    ground: Ground,
    motions: [&'a Motion; 2],
    /// How old each is at the start.
    lags: [f64; 2],
}

impl Pair<'_> {
    #[inline]
    fn in_plane(&self, horizon: f64) -> Approach {
        let ([a, b], ground) = (self.motions, self.ground);
        let offset = ground.way(a.after(self.lags[0]), b.after(self.lags[1]));
        let closing = ground.way(a.velocity, b.velocity);
        let after = nearest_time(offset, closing, horizon);
        let gap = Motion { at: offset, velocity: closing, time: None }.after(after);
        Approach { distance: ground.between([0.0; 3], gap), after }
    }

    fn places(&self, after: f64) -> [Xyz; 2] {
        [0, 1].map(|side| self.ground.follow(self.motions[side], self.lags[side] + after))
    }

    fn at(&self, after: f64) -> Approach {
        let [a, b] = self.places(after);
        Approach { distance: self.ground.between(a, b), after }
    }

    /// Takes the stretches of time between the moments at which either stops.
    fn on_globe(&self, horizon: f64) -> Approach {
        let stops = [0, 1].map(|side| (self.ground.duration(self.motions[side]) - self.lags[side]).clamp(0.0, horizon));
        let limits = [0.0, stops[0].min(stops[1]), stops[0].max(stops[1])];
        let stretches = limits.windows(2).filter(|ends| ends[0] < ends[1]).map(|ends| {
            let velocity = |side: usize| if stops[side] > ends[0] { self.motions[side].velocity } else { [0.0; 3] };
            self.within(ends[0], ends[1], [0, 1].map(velocity))
        });
        stretches.reduce(nearer).unwrap_or_else(|| self.at(0.0))
    }

    fn within(&self, from: f64, to: f64, velocities: [Xyz; 2]) -> Approach {
        let ([a, b], length) = (self.places(from), to - from);
        let (offset, closing) = (self.ground.way(a, b), [0, 1].map(|axis| velocities[1][axis] - velocities[0][axis]));
        let mut after = 0.0;
        // A degree of longitude is as long as it is where the two pass.
        for _ in 0..if closing == [0.0; 2] { 0 } else { 3 } {
            let scale = sin_cos(((a[1] + velocities[0][1] * after) + (b[1] + velocities[1][1] * after)) / 2.0).1;
            after = nearest_time([offset[0] * scale, offset[1], 0.0], [closing[0] * scale, closing[1], 0.0], length);
        }
        let ends = self.places(to);
        let highest = [[a, b], ends].as_flattened().iter().map(|place| place[1].abs()).fold(0.0, f64::max);
        let climb = (ends[0][1] - a[1]).abs() + (ends[1][1] - b[1]).abs() + offset[1].abs();
        let is_small = offset[0].abs() + (closing[0] * length).abs() <= NARROW && climb <= SLIGHT * (90.0 - highest);
        let is_polar = highest > POLAR && !is_small;
        let found = self.at(from + after);
        // Two that keep their offset in degrees still come nearer as they move towards a pole.
        let found = match velocities[0][1] != 0.0 && velocities[1][1] != 0.0 && after < length {
            true => nearer(found, self.at(to)),
            false => found,
        };
        if is_polar || (closing[0] * length).abs() > WIDE {
            nearer(found, self.sampled(from, to, 64, 7))
        } else {
            found
        }
    }

    /// Tries evenly spaced moments, and then ever closer ones around each that is nearer than its neighbours.
    #[cold]
    fn sampled(&self, from: f64, to: f64, steps: usize, rounds: u32) -> Approach {
        let moment = |step: usize| from + (to - from) * (step as f64 / steps as f64);
        let tried: Vec<_> = (0..=steps).map(|step| self.at(moment(step))).collect();
        let best = tried.iter().copied().reduce(nearer).expect("there are steps");
        let around = |step: usize| (step.saturating_sub(1), (step + 1).min(steps));
        let is_dip = |&step: &usize| {
            let ((before, after), own) = (around(step), tried[step].distance);
            rounds > 0 && (step == 0 || own < tried[before].distance) && own <= tried[after].distance
        };
        let mut dips: Vec<_> = (0..=steps).filter(is_dip).collect();
        dips.sort_by(|&a, &b| tried[a].distance.total_cmp(&tried[b].distance));
        let refined = dips.into_iter().take(if steps > 8 { 4 } else { 1 }).map(around);
        refined.map(|(before, after)| self.sampled(moment(before), moment(after), 8, rounds - 1)).fold(best, nearer)
    }
}

fn nearer(first: Approach, second: Approach) -> Approach {
    if (second.distance, second.after) < (first.distance, first.after) { second } else { first }
}
