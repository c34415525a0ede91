//! What is asked, what it may run on, and the plan for the two.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::expression::{Attributes, Expression, Selection, admits};
use super::place::{AsShape, Doubles, Place, Position, View};
use super::viewed::Viewed;
use super::{Keys, Metric};
use crate::{
    AlertRules, Backend, ConfigError, Coordinates, Cosine, Dot, Euclidean, Fold, Folded, Hamming, Haversine, Index,
    Jaccard, Levenshtein, Limit, Manhattan, Osa, Plan, PlanBuilder, Reporting, Routing, Shapes, Snapshot, Window,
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
    /// What must hold of a query and a point, besides the query's own condition. With `None`, attributes are ignored.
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
}

/// How a job is carried out. None of it changes an answer. Each field is as in [`PlanBuilder`].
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
        }
    }

    /// The job whose engine saved this snapshot. `None` if a generic engine did.
    pub fn saved_in<R>(snapshot: &Snapshot<R>) -> Option<Self> {
        bincode::deserialize(snapshot.job()).ok()
    }

    /// The rules of its alerts, if it has any.
    pub fn alert_rules(&self) -> Result<Option<AlertRules<i128>>, ConfigError> {
        let rules = AlertRules::default().exit_margin(self.exit_margin.unwrap_or(0.0))?;
        let rules = self.dwell.into_iter().try_fold(rules, AlertRules::dwell)?;
        Ok((self.exit_margin.is_some() || self.dwell.is_some()).then_some(rules))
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

    pub(super) fn plan(&self, resources: &Resources) -> Result<Plan<Position>, ConfigError> {
        let planner = Planner(self, resources);
        match self.metric {
            metric if self.has_shapes && !metric.takes_shapes(self.dimensions) => {
                Err(ConfigError::Choice("shapes need haversine, or euclidean in two dimensions"))
            }
            Metric::Haversine if self.has_shapes => planner.plan::<AsShape<true>>(Shapes::globe()),
            _ if self.has_shapes => planner.plan::<AsShape<false>>(Shapes::plane()),
            metric if metric.is_on_text() => self.on_text(planner),
            metric if self.is_single && metric != Metric::Haversine => self.on_vectors::<Vec<f32>, _>(planner),
            _ => self.on_doubles::<Doubles, _>(planner),
        }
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

    fn on_vectors<P: Coordinates, W: WithMetric<P>>(&self, make: W) -> W::Made {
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

struct Planner<'a>(&'a Job, &'a Resources);

impl<P: View<Seen = P> + Clone> WithMetric<P> for Planner<'_> {
    type Made = Result<Plan<Position>, ConfigError>;

    fn with(self, metric: impl crate::Metric<Point = P>) -> Self::Made {
        self.plan::<P>(metric)
    }
}

impl Planner<'_> {
    fn plan<V: View>(&self, metric: impl crate::Metric<Point = V::Seen>) -> Result<Plan<Position>, ConfigError> {
        match self.0.conditions.clone() {
            Some(shared) => {
                let (builder, analysis) =
                    (Plan::builder(Viewed::<_, V, Place>::new(metric)), Selection(shared.clone()));
                self.build(builder.analysed_condition(condition(shared), Some(Arc::new(analysis))))
            }
            None => self.build(Plan::builder(Viewed::<_, V, Position>::new(metric))),
        }
    }

    fn build<M: crate::Metric>(&self, builder: PlanBuilder<M>) -> Result<Plan<M::Point>, ConfigError> {
        let Resources { index, backend, device, routing, threads } = self.1;
        let builder =
            device.iter().fold(builder.index(*index).backend(*backend).routing(*routing), PlanBuilder::device);
        match threads.filter(|&threads| threads != 1) {
            #[cfg(feature = "rayon")]
            Some(threads) => builder.threads(threads).build(),
            #[cfg(not(feature = "rayon"))]
            Some(_) => Err(ConfigError::Threads("this build lacks the `rayon` feature".to_owned())),
            None => builder.build(),
        }
    }
}

/// One type of closure serves every metric, so the code that calls it is compiled once.
fn condition(shared: Vec<Expression>) -> impl Fn(&Attributes, &Attributes) -> bool {
    move |query, point| admits(&shared, query, point)
}
