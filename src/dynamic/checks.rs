//! Judges a record before it is sent, while a front end can still say where it came from.

use geo_types::Geometry;

use super::job::WithMetric;
use super::meaning::{NoLimit, has_long_edge, is_decimal, limit_of};
use super::{Extras, Job, Metric};
use crate::metric::LARGEST_SPEED;
use crate::{Backend, ConfigError, Limit, Metric as _, Plan, Reason, Shapes};

/// Why a record is bad.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The engine would reject it.
    #[error("{0}")]
    Rejected(Reason),
    /// It is a hash of another length, with only decimal digits.
    #[error("{0}: if it is a decimal number, write it in hexadecimal")]
    Decimal(Reason),
    /// Such a number is more likely metres than degrees.
    #[error("the longitude is beyond 360 degrees")]
    Longitude,
    /// An edge could go either way round the globe.
    #[error(
        "an edge spans more than 180 degrees of longitude, so it may be meant to cross the antimeridian. To cross, let \
         the longitudes run on, as from 170 to 190. To go the long way, add a corner in between"
    )]
    Antimeridian,
    /// The job has no shapes.
    #[error("a line or a polygon needs haversine, or euclidean in two dimensions")]
    NoShapes,
    /// The query does not say what it asks for, and no default is safe.
    #[error("{0}")]
    NoLimit(NoLimit),
    /// It has a `k` and its own margin or dwell time, or the job has one of those and the query no limit of its own.
    #[error("with an exit margin or a dwell time, a standing query takes a radius and no k")]
    AlertWithK,
    /// It has its own exit margin or dwell time, and the job takes none.
    #[error("a query's own exit margin or dwell time needs events")]
    NoAlerts,
    /// The job does not take what the query has besides its limit, or a value is out of range.
    #[error("{0}")]
    Extras(&'static str),
}

/// Refuses the records that a job's engine would reject, and those whose meaning is in doubt.
#[derive(Debug)]
pub struct Checks {
    job: Job,
    plan: AnyPlan,
    shapes: Option<Shapes>,
}

#[derive(Debug)]
enum AnyPlan {
    /// Numbers are checked alike whether the job holds them as `f32` or `f64`.
    Numbers(Plan<Vec<f64>>),
    Text(Plan<String>),
}

// The metrics take these owned types, and a copy of each record would cost more than its check.
#[allow(clippy::ptr_arg)]
impl Checks {
    /// It opens no device and starts no thread.
    pub fn new(job: &Job) -> Result<Self, ConfigError> {
        let plan = if job.metric.is_on_text() {
            AnyPlan::Text(job.on_text(OnCpu)?)
        } else {
            AnyPlan::Numbers(job.on_doubles(OnCpu)?)
        };
        let shapes = job.has_shapes.then(if job.metric == Metric::Haversine { Shapes::globe } else { Shapes::plane });
        job.alert_rules()?;
        Ok(Self { job: job.clone(), plan, shapes })
    }

    /// On the globe, the latitude comes first.
    #[inline]
    pub fn coordinates(&self, numbers: &Vec<f64>) -> Result<(), RecordError> {
        let AnyPlan::Numbers(plan) = &self.plan else { return Err(needs("a text")) };
        plan.check(numbers).map_err(RecordError::Rejected)?;
        if self.job.metric == Metric::Haversine && numbers[1].abs() > 360.0 {
            Err(RecordError::Longitude)
        } else {
            Ok(())
        }
    }

    /// A text, or the digits of a hash.
    pub fn text(&self, text: &String) -> Result<(), RecordError> {
        let AnyPlan::Text(plan) = &self.plan else { return Err(needs("coordinates")) };
        let looks_decimal = || self.job.metric == Metric::Hamming && is_decimal(text.as_bytes());
        plan.check(text).map_err(|reason| {
            if looks_decimal() { RecordError::Decimal(reason) } else { RecordError::Rejected(reason) }
        })
    }

    /// A query's geometry.
    pub fn shape(&self, shape: &Geometry) -> Result<(), RecordError> {
        self.shapes.ok_or(RecordError::NoShapes)?.check(shape).map_err(RecordError::Rejected)?;
        if self.job.metric == Metric::Haversine && has_long_edge(shape) {
            Err(RecordError::Antimeridian)
        } else {
            Ok(())
        }
    }

    /// What a search asks for. With no `k` and no radius, a polygon asks for its inside. A point then asks for the 10
    /// nearest, unless it is `among_fences`: its input has radii or shapes. `shape` is `None` for a point.
    pub fn limit(
        &self,
        k: Option<usize>,
        radius: Option<f64>,
        shape: Option<&Geometry>,
        among_fences: bool,
    ) -> Result<Limit, RecordError> {
        let limit = limit_of(k, radius, shape, among_fences, self.job.crossings).map_err(RecordError::NoLimit)?;
        let checked = match &self.plan {
            AnyPlan::Numbers(plan) => plan.check_limit(limit),
            AnyPlan::Text(plan) => plan.check_limit(limit),
        };
        checked.map(|()| limit).map_err(RecordError::Rejected)
    }

    /// Whether a standing query may have that limit too, and these extras. One that `has_own_k` gets plain events beside
    /// those with margins.
    pub fn standing(&self, limit: Limit, has_own_k: bool, extras: &Extras) -> Result<Limit, RecordError> {
        if (self.job.exit_margin.is_some() || self.job.dwell.is_some()) && limit.k().is_some() && !has_own_k {
            return Err(RecordError::AlertWithK);
        }
        if (extras.exit_margin.is_some() || extras.dwell.is_some()) && !self.job.has_own_alerts {
            return Err(RecordError::NoAlerts);
        }
        check_extras(&self.job, extras, limit).map(|()| limit)
    }

    /// One part of a velocity, or else a speed, which must not be negative either.
    pub fn is_speed(number: f64) -> bool {
        number.abs() <= LARGEST_SPEED
    }

    /// In degrees clockwise from north.
    pub fn is_course(number: f64) -> bool {
        (0.0..=360.0).contains(&number)
    }
}

pub(super) fn check_extras(job: &Job, extras: &Extras, limit: Limit) -> Result<(), RecordError> {
    let Extras { follow, exit_margin, dwell } = extras;
    let has_rules = exit_margin.is_some() || dwell.is_some();
    Err(RecordError::Extras(match () {
        () if follow.is_some() && !job.has_followers => "this job's queries cannot follow points",
        () if follow.is_some() && job.ahead.is_some() && job.window.is_none() => {
            "a follower that looks ahead needs a time window, or else it would travel on for ever with a silent point"
        }
        () if has_rules && limit.k().is_some() => return Err(RecordError::AlertWithK),
        () if exit_margin.is_some_and(|margin| !(margin >= 0.0 && margin.is_finite())) => {
            "an exit margin must be a finite number, and not negative"
        }
        () if dwell.is_some_and(|dwell| dwell < 0) => "a dwell time must not be negative",
        () => return Ok(()),
    }))
}

fn needs(kind: &str) -> RecordError {
    RecordError::Rejected(Reason::Custom(format!("the metric needs {kind}")))
}

struct OnCpu;

impl<P> WithMetric<P> for OnCpu {
    type Made = Result<Plan<P>, ConfigError>;

    fn with(self, metric: impl crate::Metric<Point = P>) -> Self::Made {
        Plan::builder(metric).backend(Backend::Cpu).build()
    }
}
