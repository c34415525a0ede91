//! What is asked, and what it may run on.

use serde::{Deserialize, Serialize};

use super::expression::Expression;
use super::place::Place;
use super::{Keys, Metric};
use crate::{
    AlertRules, Backend, ConfigError, Coordinates, Cosine, Dot, Euclidean, Fold, Folded, Hamming, Haversine, Index,
    Jaccard, Levenshtein, Limit, Manhattan, Osa, Reporting, Routing, Snapshot, Window,
};

/// All that decides an engine's answers, and what its records may hold.
// Snapshots hold this in bincode, so any change to its fields needs a new version of their format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// How distances are measured.
    pub metric: Metric,
    /// The number of coordinates, or of a hash's hexadecimal digits. Texts ignore it.
    pub dimensions: usize,
    /// The differences between texts that do not count.
    pub fold: Fold,
    /// Vectors are held in 32 bits, which halves their memory. The globe and shapes always have 64.
    pub is_single: bool,
    /// Queries may be lines and polygons, if the metric [takes them](Metric::takes_shapes).
    pub has_shapes: bool,
    /// What must hold of a query and a point, besides the query's own condition. With `None`, no condition is tested.
    pub conditions: Option<Vec<Expression>>,
    /// The ids and groups that records may have. Others are rejected.
    pub keys: Keys,
    /// As [`Window::time`].
    pub window: Option<i128>,
    /// As [`Window::last`]. With neither, points stay until they are deleted.
    pub last: Option<u64>,
    /// As [`Window::append_only`].
    pub is_append_only: bool,
    /// What is reported of the standing queries. Alerts need events.
    pub report: Reporting,
    /// As [`AlertRules::exit_margin`]. With this or `dwell`, events are reported as alerts.
    pub exit_margin: Option<f64>,
    /// As [`AlertRules::dwell`].
    pub dwell: Option<i128>,
    /// The live points are the standing queries, and each asks for this.
    pub self_join: Option<Limit>,
    /// Each arriving point searches once for this.
    pub self_search: Option<Limit>,
    /// As [`Ahead`](crate::Ahead). Each point's place is then a [track](Place::Track).
    pub ahead: Option<i128>,
    /// As [`EngineBuilder::crossings`](crate::EngineBuilder::crossings).
    pub crossings: bool,
    /// Standing queries may [follow](super::Extras::follow) points.
    pub has_followers: bool,
    /// Standing queries may have [their own](super::Extras) exit margins and dwell times. Events are then alerts.
    pub has_own_alerts: bool,
    /// The attributes that are the numbers of each point's [values](crate::EngineBuilder::values).
    pub means: Vec<String>,
    /// The attributes that are the texts of those values.
    pub votes: Vec<String>,
    /// More attributes, which are texts after those of `votes`.
    pub keep: Vec<String>,
    /// The attribute that the window [adapts](crate::EngineBuilder::adapt) to. If it is among the `votes`, a point that
    /// searches as it comes is watched for whether [the vote](crate::EngineBuilder::adapt_to_votes) was right.
    pub adapt: Option<String>,
}

/// How a job is carried out. None of it changes an answer. Each field is as in [`PlanBuilder`](crate::PlanBuilder).
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Resources {
    pub index: Index,
    pub backend: Backend,
    pub device: Option<String>,
    pub routing: Routing,
    pub threads: Option<usize>,
}

impl Job {
    /// Standing queries that report their changes, over points that stay, with any ids and no groups or conditions.
    pub fn new(metric: Metric, dimensions: usize) -> Self {
        Self {
            metric,
            dimensions,
            fold: Fold::Nothing,
            is_single: false,
            has_shapes: false,
            conditions: None,
            keys: Keys::Ids,
            window: None,
            last: None,
            is_append_only: false,
            report: Reporting::Changes,
            exit_margin: None,
            dwell: None,
            self_join: None,
            self_search: None,
            ahead: None,
            crossings: false,
            has_followers: false,
            has_own_alerts: false,
            means: Vec::new(),
            votes: Vec::new(),
            keep: Vec::new(),
            adapt: None,
        }
    }

    /// The job whose engine saved this snapshot. `None` if a generic engine did.
    pub fn saved_in<R>(snapshot: &Snapshot<R>) -> Option<Self> {
        bincode::deserialize(snapshot.job()).ok()
    }

    /// The rules of its alerts, if it has any.
    pub(super) fn alert_rules(&self) -> Result<Option<AlertRules<i128>>, ConfigError> {
        let rules = AlertRules::default().exit_margin(self.exit_margin.unwrap_or(0.0))?;
        let rules = self.dwell.into_iter().try_fold(rules, AlertRules::dwell)?;
        Ok((self.exit_margin.is_some() || self.dwell.is_some() || self.crossings || self.has_own_alerts)
            .then_some(rules))
    }

    pub(super) fn has_values(&self) -> bool {
        self.means.len() + self.votes.len() + self.keep.len() > 0
    }

    pub(super) fn has_extras(&self) -> bool {
        self.has_followers || self.has_own_alerts
    }

    /// A good place, for a query that has none.
    pub(super) fn any_place(&self) -> Place {
        match self.metric.is_on_text() {
            true => Place::Text("0".repeat(self.dimensions)),
            false => Place::doubles(&vec![1.0; self.dimensions]),
        }
    }

    pub(super) fn extent(&self) -> Result<Window<i128>, ConfigError> {
        let window = match (self.window, self.last) {
            (Some(_), Some(_)) => {
                return Err(ConfigError::Choice("a job has a window or a count of last points, and not both"));
            }
            (Some(width), None) => Window::time(width)?,
            (None, Some(count)) => Window::last(count)?,
            (None, None) => Window::all(),
        };
        Ok(if self.is_append_only { window.append_only() } else { window })
    }

    pub(super) fn on_text<W: WithMetric<String>>(&self, make: W) -> W::Made {
        match self.metric {
            Metric::Levenshtein => make.with(Folded::new(Levenshtein::new(), self.fold)),
            Metric::Osa => make.with(Folded::new(Osa::new(), self.fold)),
            Metric::Jaccard => make.with(Folded::new(Jaccard::new(), self.fold)),
            _ => make.with(Hamming::hexadecimal(self.dimensions)),
        }
    }

    pub(super) fn on_doubles<P: Coordinates<Scalar = f64>, W: WithMetric<P>>(&self, make: W) -> W::Made {
        if self.metric == Metric::Haversine { make.with(Haversine::new()) } else { self.on_vectors(make) }
    }

    pub(super) fn on_vectors<P: Coordinates, W: WithMetric<P>>(&self, make: W) -> W::Made {
        match self.metric {
            Metric::Manhattan => make.with(Manhattan::new(self.dimensions)),
            Metric::Cosine => make.with(Cosine::new(self.dimensions)),
            Metric::Dot => make.with(Dot::new(self.dimensions)),
            _ => make.with(Euclidean::new(self.dimensions)),
        }
    }
}

/// Makes something of whichever metric it is given.
pub(super) trait WithMetric<P> {
    type Made;

    fn with(self, metric: impl crate::Metric<Point = P>) -> Self::Made;
}
