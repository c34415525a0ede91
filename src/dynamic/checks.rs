//! Judges a record before it is sent, while a front end can still say where it came from.

use geo_types::Geometry;

use super::job::WithMetric;
use super::meaning::{NoLimit, has_long_edge, is_decimal, limit_of};
use super::{Job, Metric};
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
    /// The job has alerts.
    #[error("with an exit margin or a dwell time, a standing query takes a radius and no k")]
    AlertWithK,
}

/// Refuses the records that a job's engine would reject, and those whose meaning is in doubt.
#[derive(Debug)]
pub struct Checks {
    metric: Metric,
    plan: AnyPlan,
    shapes: Option<Shapes>,
    has_alerts: bool,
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
        Ok(Self { metric: job.metric, plan, shapes, has_alerts: job.alert_rules()?.is_some() })
    }

    /// On the globe, the latitude comes first.
    #[inline]
    pub fn coordinates(&self, numbers: &Vec<f64>) -> Result<(), RecordError> {
        let AnyPlan::Numbers(plan) = &self.plan else { return Err(needs("a text")) };
        plan.check(numbers).map_err(RecordError::Rejected)?;
        if self.metric == Metric::Haversine && numbers[1].abs() > 360.0 { Err(RecordError::Longitude) } else { Ok(()) }
    }

    /// A text, or the digits of a hash.
    pub fn text(&self, text: &String) -> Result<(), RecordError> {
        let AnyPlan::Text(plan) = &self.plan else { return Err(needs("coordinates")) };
        let looks_decimal = || self.metric == Metric::Hamming && is_decimal(text.as_bytes());
        plan.check(text).map_err(|reason| {
            if looks_decimal() { RecordError::Decimal(reason) } else { RecordError::Rejected(reason) }
        })
    }

    /// A query's geometry.
    pub fn shape(&self, shape: &Geometry) -> Result<(), RecordError> {
        self.shapes.ok_or(RecordError::NoShapes)?.check(shape).map_err(RecordError::Rejected)?;
        if self.metric == Metric::Haversine && has_long_edge(shape) { Err(RecordError::Antimeridian) } else { Ok(()) }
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
        let limit = limit_of(k, radius, shape, among_fences).map_err(RecordError::NoLimit)?;
        let checked = match &self.plan {
            AnyPlan::Numbers(plan) => plan.check_limit(limit),
            AnyPlan::Text(plan) => plan.check_limit(limit),
        };
        checked.map(|()| limit).map_err(RecordError::Rejected)
    }

    /// Whether a standing query may have that limit too.
    pub fn standing(&self, limit: Limit) -> Result<Limit, RecordError> {
        if self.has_alerts && limit.k().is_some() { Err(RecordError::AlertWithK) } else { Ok(limit) }
    }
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
