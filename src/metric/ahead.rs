//! The metric that looks ahead, and its positions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::ground::Ground;
use super::sphere::{METRES_PER_DEGREE, sin_cos};
use super::tracks::{LARGEST_SPEED, Tracks};
use super::{Codec, Encoding, Metric, Sealed, Side, Space, row_of};
use crate::kernel::Isa;
use crate::{ConfigError, Reason};

/// A position for [`Ahead`]: where something is, when, and how it moves on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track<P> {
    position: P,
    time: Option<i128>,
    velocity: Velocity,
}

/// Snapshots hold these, so variants may only be added, and at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Velocity {
    Unstated,
    Parts(SmallVec<[f64; 3]>),
    SpeedAndCourse(f64, f64),
}

impl<P> Track<P> {
    /// Where a point was at `time`, in any unit. Unless you give a velocity, it has the one from the fix that it
    /// replaces. Without an earlier fix, it stands still.
    pub fn fix(position: P, time: i128) -> Self {
        Self { position, time: Some(time), velocity: Velocity::Unstated }
    }

    /// For a query that stands still, which may be a shape.
    pub fn still(position: P) -> Self {
        Self { position, time: None, velocity: Velocity::Unstated }
    }

    /// In coordinates for each unit of time. On the globe, that is degrees north and then degrees east.
    #[must_use]
    pub fn with_velocity(self, velocity: &[f64]) -> Self {
        Self { velocity: Velocity::Parts(SmallVec::from_slice(velocity)), ..self }
    }

    /// On the globe: metres for each unit of time, and degrees clockwise from north.
    #[must_use]
    pub fn with_course(self, speed: f64, course: f64) -> Self {
        Self { velocity: Velocity::SpeedAndCourse(speed, course), ..self }
    }

    /// The position alone.
    pub fn position(&self) -> &P {
        &self.position
    }

    /// When it was there, unless it is [`still`](Self::still).
    pub fn time(&self) -> Option<i128> {
        self.time
    }

    /// As [`with_velocity`](Self::with_velocity) takes it. A point that comes back from a job has the velocity that the
    /// job uses, however that was given or found.
    pub fn velocity(&self) -> Option<&[f64]> {
        if let Velocity::Parts(parts) = &self.velocity { Some(parts) } else { None }
    }
}

/// The least that a distance comes to within a horizon, if both keep their velocities.
///
/// It wraps [`Haversine`](crate::Haversine), `Shapes`, or [`Euclidean`](crate::Euclidean) in two or three dimensions.
/// A point moves straight in its coordinates. On the globe it stops at a pole, or after a whole turn of longitude.
///
/// The horizon starts at the point's time. If the query has a time too, as in a self-join, it starts at the later one.
/// So a distance changes only when a record comes.
///
/// ```
/// use timely_knn::{Ahead, Engine, Euclidean, Limit, Plan, Track, Update, Window};
///
/// let plan = Plan::builder(Ahead::new(Euclidean::new(2), 60)).build()?;
/// let mut engine = Engine::builder(&plan, Window::time(100)?).self_join(Limit::within(50.0)).start()?;
/// engine.push(0, [Update::upsert('a', Track::fix([0.0, 0.0], 0).with_velocity(&[10.0, 0.0]))])?;
///
/// let oncoming = Track::fix([900.0, 30.0], 10).with_velocity(&[-10.0, 0.0]);
/// let output = engine.push(10, [Update::upsert('b', oncoming)])?;
/// assert_eq!((output.changes[0].0.distance, output.closest_at[0]), (30.0, Some(50)));
/// # Ok::<(), timely_knn::EngineError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Ahead<M> {
    metric: M,
    horizon: i128,
}

impl<M> Ahead<M> {
    /// The horizon is in the unit of the tracks' times. With 0, the older of two fixes is only brought up to date.
    pub fn new(metric: M, horizon: i128) -> Self {
        Self { metric, horizon }
    }
}

impl<M: Metric + Clone> Metric for Ahead<M> {
    type Point = Track<M::Point>;

    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64 {
        let Ok(Encoding { space, codec }) = self.clone().into_space(Sealed(Isa::best())) else { return f64::INFINITY };
        let [a, b] = [a, b].map(|track| row_of(&*codec, track));
        space.row_distance(&a, &b).min(space.row_distance(&b, &a))
    }

    fn check(&self, track: &Self::Point) -> Result<(), Reason> {
        let encoding = self.clone().into_space(Sealed(Isa::best()));
        encoding.map_err(|error| Reason::Custom(error.to_string()))?.codec.check(track)
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<Self::Point>, ConfigError> {
        self.metric.into_space(sealed)?.ahead(self.horizon)
    }
}

impl<P: 'static> Encoding<P> {
    pub(crate) fn ahead(self, horizon: i128) -> Result<Encoding<Track<P>>, ConfigError> {
        let is_bare = self.codec.condition().is_none() && !self.codec.has_payloads();
        let ground = self.space.ground().filter(|_| is_bare && !matches!(self.space, Space::Tracks(_)));
        let tracks = Tracks { ground: ground.ok_or(ConfigError::Motion)?, horizon: horizon as f64 };
        if horizon < 0 {
            return Err(ConfigError::Choice("the time to look ahead must not be negative"));
        }
        Ok(Encoding { space: Space::Tracks(tracks), codec: Arc::new(TrackCodec(self.codec, tracks.ground)) })
    }
}

struct TrackCodec<P>(Arc<dyn Codec<P>>, Ground);

impl<P> TrackCodec<P> {
    fn check_motion(&self, track: &Track<P>) -> Result<(), Reason> {
        let is_speed = |speed: &f64| speed.abs() <= LARGEST_SPEED;
        let is_good = match &track.velocity {
            Velocity::Unstated => true,
            _ if track.time.is_none() => return Err(Reason::NoTime),
            Velocity::Parts(parts) => parts.len() == self.1.dimensions() && parts.iter().all(is_speed),
            Velocity::SpeedAndCourse(speed, course) => {
                self.1.is_globe() && *speed >= 0.0 && is_speed(speed) && (0.0..=360.0).contains(course)
            }
        };
        is_good.then_some(()).ok_or(Reason::Velocity)
    }
}

impl<P> Codec<Track<P>> for TrackCodec<P> {
    fn check(&self, track: &Track<P>) -> Result<(), Reason> {
        self.check_as(track, Side::Query)
    }

    fn check_as(&self, track: &Track<P>, side: Side) -> Result<(), Reason> {
        if side == Side::Point && track.time.is_none() {
            return Err(Reason::NoTime);
        }
        // Only what could be a point can move.
        self.0.check_as(&track.position, if track.time.is_some() { Side::Point } else { side })?;
        self.check_motion(track)
    }

    fn encode(&self, track: &Track<P>, words: &mut Vec<u64>) {
        let start = words.len();
        self.0.encode(&track.position, words);
        let velocity = match &track.velocity {
            Velocity::Unstated => None,
            Velocity::Parts(parts) if self.1.is_globe() => Some([parts[1], parts[0], 0.0]),
            Velocity::Parts(parts) => Some(std::array::from_fn(|axis| parts.get(axis).copied().unwrap_or(0.0))),
            Velocity::SpeedAndCourse(speed, course) => {
                let latitude = self.1.place(&words[start..]).expect("a shape has no time")[1];
                let ((east, north), degrees) = (sin_cos(*course), speed / METRES_PER_DEGREE);
                let parallel = sin_cos(latitude).1;
                Some([if parallel > 0.0 { degrees * east / parallel } else { 0.0 }, degrees * north, 0.0])
            }
        };
        Tracks::append(track.time, velocity, words);
    }

    fn decode(&self, row: &[u64]) -> Track<P> {
        let (position, time, velocity) = Tracks::split(row);
        let velocity = match velocity {
            None => Velocity::Unstated,
            Some([east, north, _]) if self.1.is_globe() => Velocity::Parts([north, east][..].into()),
            Some(parts) => Velocity::Parts(parts[..self.1.dimensions()].into()),
        };
        Track { position: self.0.decode(position), time, velocity }
    }
}
