//! The library's checks of a record, with the flag that cures each refusal.

use anyhow::Result;
use timely_knn::Limit;
use timely_knn::dynamic::{self, Extras, Job, Metric, RecordError};

use super::numbers::Radius;
use super::record::Record;
use crate::clock::Timing;
use crate::fault::{Fault, bad};

/// What the flags ask for, for the queries that do not say.
#[derive(Clone, Copy, Default)]
pub struct LimitChoice {
    pub k: Option<usize>,
    pub radius: Option<Radius>,
}

impl LimitChoice {
    /// For a point that has no limit of its own.
    pub fn limit(self, checks: &dynamic::Checks) -> Result<Limit, RecordError> {
        checks.limit(self.k, self.radius.map(|radius| radius.value), None, false)
    }
}

pub struct Checks {
    checks: dynamic::Checks,
    metric: Metric,
    flags: LimitChoice,
    /// The flag that needs every standing query to be a range, if there is one.
    alert_flag: Option<&'static str>,
}

impl Checks {
    pub fn new(job: &Job, flags: LimitChoice, alert_flag: Option<&'static str>) -> Result<Self> {
        Ok(Self { checks: dynamic::Checks::new(job)?, metric: job.metric, flags, alert_flag })
    }

    #[inline]
    pub fn position(&self, record: &Record) -> Result<(), Fault> {
        let checked = match &record.shape {
            Some(shape) => self.checks.shape(&shape.0),
            None if self.metric.is_on_text() => self.checks.text(&record.text),
            None => self.checks.coordinates(&record.numbers),
        };
        checked.map_err(|error| self.explain(error))
    }

    pub fn extras(&self, record: &Record, timing: &Timing) -> Result<Extras, Fault> {
        if record.exit_margin.is_some_and(|margin| margin.in_metres) && self.metric != Metric::Haversine {
            return Err(bad!("the exit margin has a unit, which only --metric haversine takes"));
        }
        record
            .dwell
            .map_or(Ok(()), |dwell| timing.admit(dwell, "the query's dwell time"))
            .map_err(|why| bad!("{why}"))?;
        let dwell = record.dwell.map(|dwell| timing.tick_of(dwell.length));
        Ok(Extras { follow: record.follow.clone(), exit_margin: record.exit_margin.map(|margin| margin.value), dwell })
    }

    /// A search has no `extras`. It causes no alerts, so it may always have a `k`.
    pub fn limit(&self, record: &Record, among_fences: bool, extras: Option<&Extras>) -> Result<Limit, Fault> {
        let k = record.k.or(self.flags.k.filter(|_| !record.has_no_k));
        let radius = record.radius.or(self.flags.radius.filter(|_| !record.has_no_radius));
        if radius.is_some_and(|radius| radius.in_metres) && self.metric != Metric::Haversine {
            return Err(bad!("the radius has a unit, which only --metric haversine takes"));
        }
        let shape = record.shape.as_ref().map(|shape| &shape.0);
        let limit = self.checks.limit(k, radius.map(|radius| radius.value), shape, among_fences);
        limit
            .and_then(|limit| {
                extras.map_or(Ok(limit), |extras| self.checks.standing(limit, record.k.is_some(), extras))
            })
            .map_err(|error| self.explain(error))
    }

    #[cold]
    fn explain(&self, error: RecordError) -> Fault {
        match (&error, self.alert_flag) {
            (RecordError::NoShapes, _) => {
                bad!("a line or a polygon needs --metric haversine, or euclidean in two dimensions, and no --index sat")
            }
            (RecordError::NoLimit(_), _) => {
                bad!("{error}: give it one, name their column with --query-radius, or give --radius or -k")
            }
            (RecordError::AlertWithK, Some(flag)) => bad!("{flag} needs a query with a radius and no k: see --radius"),
            (RecordError::NoAlerts, _) => bad!("{error}: see --emit"),
            _ => bad!("{error}"),
        }
    }
}
