//! Refuses a record that the operators would, while its line is still known.

use anyhow::Result;
use timely_knn::meaning::{NoLimit, check_edges, is_decimal, limit_of};
use timely_knn::{Backend, Fold, Haversine, Limit, Metric as _, Plan, Shapes};

use super::metric::{Metric, WithMetric};
use super::numbers::Radius;
use super::record::Record;
use super::shape::Shape;
use crate::fault::{Fault, bad};

/// What the flags or a query ask for, before the default is applied.
#[derive(Clone, Copy, Default)]
pub struct LimitChoice {
    pub k: Option<usize>,
    pub radius: Option<Radius>,
}

impl LimitChoice {
    /// For a point that has no limit of its own.
    pub fn limit(self) -> Limit {
        self.of(None, false).expect("a lone point has a default")
    }

    fn of(self, shape: Option<&Shape>, among_fences: bool) -> Result<Limit, NoLimit> {
        limit_of(self.k, self.radius.map(|radius| radius.value), shape.map(|shape| &shape.0), among_fences)
    }

    pub fn overridden_by(self, record: &Record) -> Self {
        Self { k: record.k.or(self.k), radius: record.radius.or(self.radius) }
    }
}

enum AnyPlan {
    /// Numbers are checked alike whether the job holds them as `f32` or `f64`.
    Numbers(Plan<Vec<f64>>),
    Text(Plan<String>),
}

pub struct Checks {
    metric: Metric,
    plan: AnyPlan,
    /// The job's metric, if its queries may be shapes.
    shapes: Option<Shapes>,
    /// The flag that needs every query to be a range, if there is one.
    only_ranges: Option<&'static str>,
}

impl Checks {
    pub fn new(
        metric: Metric,
        dimensions: usize,
        shapes: Option<Shapes>,
        only_ranges: Option<&'static str>,
    ) -> Result<Self> {
        let plan = match metric {
            Metric::Haversine => AnyPlan::Numbers(OnCpu.with(Haversine::new())?),
            _ if metric.is_on_text() => AnyPlan::Text(metric.on_text(dimensions, Fold::Nothing, OnCpu)?),
            _ => AnyPlan::Numbers(metric.on_vectors(dimensions, OnCpu)?),
        };
        Ok(Self { metric, plan, shapes, only_ranges })
    }

    #[inline]
    pub fn position(&self, record: &Record) -> Result<(), Fault> {
        let checked = match &self.plan {
            AnyPlan::Numbers(plan) => plan.check(&record.numbers),
            AnyPlan::Text(plan) => plan.check(&record.text),
        };
        checked.map_err(|reason| match self.metric == Metric::Hamming && is_decimal(record.text.as_bytes()) {
            true => bad!("{reason}: if it is a decimal number, write it in hexadecimal"),
            false => bad!("{reason}"),
        })?;
        if self.metric == Metric::Haversine && record.numbers[1].abs() > 360.0 {
            return Err(bad!("the longitude is beyond 360 degrees"));
        }
        Ok(())
    }

    pub fn shape(&self, shape: &Shape) -> Result<(), Fault> {
        let needs = "a line or a polygon needs --metric haversine, or euclidean in two dimensions";
        let metric = self.shapes.ok_or_else(|| bad!("{needs}, and no --index sat"))?;
        metric.check(&shape.0).map_err(|reason| bad!("{reason}"))?;
        if self.metric == Metric::Haversine { check_edges(&shape.0).map_err(|reason| bad!("{reason}")) } else { Ok(()) }
    }

    /// A search causes no alerts, so it may always have a `k`.
    pub fn limit(
        &self,
        asked: LimitChoice,
        shape: Option<&Shape>,
        among_fences: bool,
        is_search: bool,
    ) -> Result<Limit, Fault> {
        let cures = "give it one, name their column with --query-radius, or give --radius or -k";
        let limit = asked.of(shape, among_fences).map_err(|lack| bad!("{lack}: {cures}"))?;
        if asked.radius.is_some_and(|radius| radius.in_metres) && self.metric != Metric::Haversine {
            return Err(bad!("the radius has a unit, which only --metric haversine takes"));
        }
        if let Some(flag) = self.only_ranges.filter(|_| !is_search && limit.k().is_some()) {
            return Err(bad!("{flag} needs a query with a radius and no k: see --radius"));
        }
        let checked = match &self.plan {
            AnyPlan::Numbers(plan) => plan.check_limit(limit),
            AnyPlan::Text(plan) => plan.check_limit(limit),
        };
        checked.map(|()| limit).map_err(|reason| bad!("{reason}"))
    }
}

struct OnCpu;

impl<P> WithMetric<P> for OnCpu {
    type Made = Result<Plan<P>>;

    fn with(self, metric: impl timely_knn::Metric<Point = P>) -> Result<Plan<P>> {
        Ok(Plan::builder(metric).backend(Backend::Cpu).build()?)
    }
}
