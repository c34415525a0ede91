//! An engine's settings and layout, and the library's job for them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use timely_knn::dynamic::expression::Expression;
use timely_knn::dynamic::{Builder, Checks, Engine, Extras, Job, Keys, Resources};
use timely_knn::{Backend, ConfigError, Fold, Reporting};

/// Up to here, `f32` would save next to nothing.
const MOST_PLAIN_DIMENSIONS: usize = 3;

/// What the user chose. The Python half has checked the names.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    metric: String,
    fold: Option<String>,
    pub window: Option<i64>,
    pub last: Option<u64>,
    emit: String,
    exit_margin: Option<f64>,
    dwell: Option<i64>,
    ahead: Option<i64>,
    crossings: bool,
    self_join: Option<SelfJoin>,
    adapt: Option<String>,
    /// Times are nanoseconds. An engine that looks ahead knows that from its start.
    pub has_dates: bool,
    workers: usize,
    backend: String,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SelfJoin {
    k: Option<usize>,
    radius: Option<f64>,
    #[pyo3(item("where"))]
    condition: Option<String>,
}

/// What the calls so far have needed. An engine starts with the cheapest layout, and is copied into a richer one when a
/// call needs more. So users declare none of this, and pay only for what they use.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Layout {
    /// Coordinates, or a hash's digits.
    pub length: Option<usize>,
    /// Some coordinate does not fit an `f32`.
    pub doubles: bool,
    pub shapes: bool,
    /// Records carry attributes.
    pub conditions: bool,
    /// There are groups, or ids other than numbers from 0.
    pub named: bool,
    pub followers: bool,
}

impl Layout {
    pub fn holds_doubles(self) -> bool {
        self.doubles || self.length.is_some_and(|length| length <= MOST_PLAIN_DIMENSIONS)
    }
}

impl Settings {
    pub fn needs_attributes(&self) -> bool {
        self.adapt.is_some() || self.self_join.as_ref().is_some_and(|own| own.condition.is_some())
    }

    pub fn job(&self, layout: Layout) -> PyResult<Job> {
        self.try_job(layout).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn try_job(&self, layout: Layout) -> Result<Job, Box<dyn std::error::Error>> {
        let moves = self.ahead.is_some() || self.crossings;
        let mut job = Job::new(self.metric.parse()?, layout.length.unwrap_or(if moves { 2 } else { 1 }));
        job.fold = self.fold.as_deref().map_or(Ok(Fold::Nothing), str::parse)?;
        (job.is_single, job.has_shapes, job.conditions) =
            (!layout.holds_doubles() && !moves, layout.shapes, layout.conditions.then(Vec::new));
        job.keys = if layout.named { Keys::Grouped } else { Keys::Numbers };
        (job.window, job.last) = (self.window.map(i128::from), self.last);
        job.report = if self.emit == "events" { Reporting::Events } else { Reporting::Changes };
        (job.exit_margin, job.dwell) = (self.exit_margin, self.dwell.map(i128::from));
        (job.ahead, job.crossings) = (self.ahead.map(i128::from), self.crossings);
        (job.adapt, job.has_followers) = (self.adapt.clone(), layout.followers);
        if let Some(SelfJoin { k, radius, condition }) = &self.self_join {
            let checks = Checks::new(&job)?;
            job.self_join =
                Some(checks.standing(checks.limit(*k, *radius, None, false)?, k.is_some(), &Extras::default())?);
            if let Some(text) = condition {
                let condition: Expression = text.parse()?;
                condition.check()?;
                job.conditions = Some(vec![condition]);
            }
        }
        Ok(job)
    }

    pub fn builder(&self, job: &Job) -> Result<Builder, ConfigError> {
        let backend = match &*self.backend {
            "cpu" => Backend::Cpu,
            "vulkan" => Backend::Vulkan,
            _ => Backend::Auto,
        };
        Ok(Engine::builder(job, &Resources { backend, ..Resources::default() })?
            .workers(self.workers)
            .changes_of_hashed_ids())
    }
}
