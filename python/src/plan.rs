//! An engine's settings and layout, and the library's job for them.

use pyo3::prelude::*;
use timely_knn::dynamic::{Builder, Engine, Job, Keys, Resources};
use timely_knn::{Backend, ConfigError, Fold, Reporting};

/// Up to here, `f32` would save next to nothing.
const MOST_PLAIN_DIMENSIONS: usize = 3;

/// What the user chose. The Python half has checked the names.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    metric: String,
    fold: Option<String>,
    window: Option<i64>,
    last: Option<u64>,
    emit: String,
    exit_margin: Option<f64>,
    dwell: Option<i64>,
    workers: usize,
    backend: String,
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
}

impl Layout {
    pub fn holds_doubles(self) -> bool {
        self.doubles || self.length.is_some_and(|length| length <= MOST_PLAIN_DIMENSIONS)
    }
}

impl Settings {
    pub fn job(&self, layout: Layout) -> Result<Job, ConfigError> {
        let mut job = Job::new(self.metric.parse()?, layout.length.unwrap_or(1));
        job.fold = self.fold.as_deref().map_or(Ok(Fold::Nothing), str::parse)?;
        (job.is_single, job.has_shapes, job.conditions) =
            (!layout.holds_doubles(), layout.shapes, layout.conditions.then(Vec::new));
        job.keys = if layout.named { Keys::Grouped } else { Keys::Numbers };
        (job.window, job.last) = (self.window.map(i128::from), self.last);
        job.report = if self.emit == "events" { Reporting::Events } else { Reporting::Changes };
        (job.exit_margin, job.dwell) = (self.exit_margin, self.dwell.map(i128::from));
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
