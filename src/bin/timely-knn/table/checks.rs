//! Refuses a record that the operators would, while its line is still known.

use anyhow::Result;
use timely_knn::{Backend, Cosine, Dot, Euclidean, Haversine, Limit, Manhattan, Plan};

use super::choice::Metric;
use super::numbers::Radius;
use super::record::Record;
use crate::fault::{Fault, bad};

/// What the flags or a query ask for, before the default is applied.
#[derive(Clone, Copy, Default)]
pub struct LimitChoice {
    pub k: Option<usize>,
    pub radius: Option<Radius>,
}

impl LimitChoice {
    pub const DEFAULT_K: usize = 10;

    pub fn limit(self) -> Limit {
        match (self.k, self.radius) {
            (Some(k), Some(radius)) => Limit::nearest_within(k, radius.value),
            (None, Some(radius)) => Limit::within(radius.value),
            (k, None) => Limit::nearest(k.unwrap_or(Self::DEFAULT_K)),
        }
    }

    pub fn overridden_by(self, record: &Record) -> Self {
        Self { k: record.k.or(self.k), radius: record.radius.or(self.radius) }
    }
}

pub struct Checks {
    metric: Metric,
    /// Numbers are checked alike whether the job holds them as `f32` or `f64`, and any text is good.
    plan: Plan<Vec<f64>>,
}

impl Checks {
    pub fn new(metric: Metric, dimensions: usize) -> Result<Self> {
        let plan = match metric {
            Metric::Euclidean | Metric::Levenshtein => plan(Euclidean::new(dimensions)),
            Metric::Manhattan => plan(Manhattan::new(dimensions)),
            Metric::Cosine => plan(Cosine::new(dimensions)),
            Metric::Dot => plan(Dot::new(dimensions)),
            Metric::Haversine => plan(Haversine::new()),
        };
        Ok(Self { metric, plan: plan? })
    }

    #[inline]
    pub fn position(&self, record: &Record) -> Result<(), Fault> {
        if self.metric != Metric::Levenshtein {
            self.plan.check(&record.numbers).map_err(|reason| bad!("{reason}"))?;
        }
        if self.metric == Metric::Haversine && record.numbers[1].abs() > 360.0 {
            return Err(bad!("the longitude is beyond 360 degrees"));
        }
        Ok(())
    }

    pub fn limit(&self, asked: LimitChoice) -> Result<Limit, Fault> {
        if asked.radius.is_some_and(|radius| radius.in_metres) && self.metric != Metric::Haversine {
            return Err(bad!("the radius has a unit, which only --metric haversine takes"));
        }
        self.plan.check_limit(asked.limit()).map(|()| asked.limit()).map_err(|reason| bad!("{reason}"))
    }
}

fn plan(metric: impl timely_knn::Metric<Point = Vec<f64>>) -> Result<Plan<Vec<f64>>> {
    Ok(Plan::builder(metric).backend(Backend::Cpu).build()?)
}
