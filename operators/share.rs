//! One window, asked several questions.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::{ConnectLoop, Feedback};

use super::changes::{changes, whole_answers};
use super::ingest::Refused;
use super::live::{Live, Opened, rejects};
use super::plumbing::at_own_times;
use super::questions::{Deferred, Outcomes, Questions};
use super::snapshot::saved_queries;
use super::stages::SelfQueries;
use super::standing::{Extras, ReadExtras, Standing};
use super::tracking::{Tracking, pairs_inside, track};
use super::window::Deltas;
use super::{AlertRules, Alerts, Answers, Searches, Time};
use crate::answers::{Mode, Own};
use crate::packer::Accepts;
use crate::{ConfigError, Key, Limit, Query, SavedAlert};

/// Live points that every question sees in one index. [`Live::share`] lends it.
///
/// Each method is as that of [`Live`], and may be called many times, with any types of keys. Every result has the
/// points' `rejected` and `saved_points` streams, so use those of one.
pub struct Shared<'s, T: Time, K: 'static, P, G: 'static = ()> {
    points: Opened<'s, T, K, P, G>,
    loops: Vec<Loop<'s, T, K, G>>,
    /// What connects each question's outcomes once the loops are built. It is absent if the first question is the only one.
    connections: Option<Vec<Box<dyn FnOnce() + 's>>>,
}

/// Questions that move through time together, over one index.
struct Loop<'s, T: Time, K, G> {
    questions: Questions<'s, T, K, G>,
    /// The operator that gives the first question's outcomes. Timely numbers operators as they are made, so a stream
    /// from a lower one cannot depend on this loop.
    first_result: usize,
}

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Asks several questions of one copy of the points, as an arrangement serves several joins.
    ///
    /// The questions move through time together: none is answered at a time until all their inputs have passed it.
    /// Queries that depend on another question's answers cannot wait for that, so a question whose stream was made after
    /// another was asked gets an index of its own. To share one, make all the streams before the first question.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let (inside, nearest) = timely_knn::timely::example(move |scope| {
    ///     let vans = [Update::upsert(1, [2.0]), Update::upsert(2, [9.0])].to_stream(scope);
    ///     let fences = [Query::upsert('a', [0.0], Limit::within(5.0))].to_stream(scope);
    ///     let lookups = [Query::upsert(70, [8.0], Limit::nearest(1))].to_stream(scope);
    ///     let (alerts, found) = vans.window(Window::all(), &plan).share(|vans| (vans.knn(fences), vans.search(lookups)));
    ///     (alerts.changes.map(|(pair, ..)| pair.point).capture(), found.answers.map(|one| one.neighbors[0].0).capture())
    /// });
    /// assert_eq!((inside.extract(), nearest.extract()), (vec![(0, vec![1])], vec![(0, vec![2])]));
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn share<R>(self, ask: impl FnOnce(&mut Shared<'s, T, K, P, G>) -> R) -> R {
        let mut shared = Shared { connections: Some(Vec::new()), ..self.alone() };
        let result = ask(&mut shared);
        shared.loops.into_iter().for_each(|one| one.questions.build());
        shared.connections.into_iter().flatten().for_each(|connect| connect());
        result
    }

    pub(super) fn alone(self) -> Shared<'s, T, K, P, G> {
        Shared { points: self.open(), loops: Vec::new(), connections: None }
    }
}

impl<'s, T: Time, K: Key, P: Clone + 'static, G: Key> Shared<'s, T, K, P, G> {
    /// As [`Live::knn`].
    pub fn knn<Q: Key>(&mut self, queries: StreamVec<'s, T, Query<Q, P, G>>) -> Answers<'s, T, Q, K, P, G> {
        self.knn_with(queries, None)
    }

    /// As [`Live::knn_following`].
    pub fn knn_following<Q: Key>(
        &mut self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        followed: impl Fn(&Q, &P) -> Option<K> + Send + Sync + 'static,
    ) -> Answers<'s, T, Q, K, P, G> {
        let codec = Arc::clone(&self.points.plan.codec);
        let extras = move |query: &Q, row: &[u64]| Extras::following(followed(query, &codec.decode(row)));
        self.knn_with(queries, Some(Arc::new(extras)))
    }

    fn knn_with<Q: Key>(
        &mut self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        followed: Option<ReadExtras<Q, K>>,
    ) -> Answers<'s, T, Q, K, P, G> {
        let (source, has_followers) = (queries.name().node, followed.is_some());
        let (queries, refused) = self.points.open_queries(queries, Mode::Standing, Accepts::Anything);
        let standing = Standing::of_queries(&self.points.stages, &queries, None, (followed, has_followers));
        self.answers(source, standing, Some(refused), saved_queries(queries.saved, &self.points.plan))
    }

    /// As [`Live::knn_self`].
    pub fn knn_self(&mut self, limit: Limit) -> Result<Answers<'s, T, K, K, P, G>, ConfigError> {
        self.points.plan.check_self_queries(limit)?;
        let standing = Standing::of_points(&self.points.stages, SelfQueries::new(limit), None);
        Ok(self.answers(0, standing, None, empty(self.points.saved.scope())))
    }

    fn answers<Q: Key>(
        &mut self,
        source: usize,
        standing: Standing<'s, T, Q, K, G>,
        refused: Option<Refused<'s, T, Q>>,
        saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    ) -> Answers<'s, T, Q, K, P, G> {
        let (outcomes, by_cell) = self.add(source, |questions| standing.ask(questions));
        let rejected = rejects(self.points.rejected.clone(), refused);
        Answers::new(changes(outcomes, by_cell), rejected, saved_queries, standing, &self.points)
    }

    /// As [`Live::search`].
    pub fn search<Q: Key>(&mut self, queries: StreamVec<'s, T, Query<Q, P, G>>) -> Searches<'s, T, Q, K, P, G> {
        let source = queries.name().node;
        let (queries, refused) = self.points.open_queries(queries, Mode::Once, Accepts::Anything);
        self.searches(source, queries.deltas, None, Some(refused))
    }

    /// As [`Live::search_self`].
    pub fn search_self(&mut self, limit: Limit) -> Result<Searches<'s, T, K, K, P, G>, ConfigError> {
        self.points.plan.check_self_queries(limit)?;
        let own = SelfQueries::new(limit);
        Ok(self.searches(0, self.points.stages.arrivals(&own), Some((limit, own.as_point)), None))
    }

    fn searches<Q: Key>(
        &mut self,
        source: usize,
        queries: Deltas<'s, T, Q, G>,
        own: Option<Own<Q, K>>,
        refused: Option<Refused<'s, T, Q>>,
    ) -> Searches<'s, T, Q, K, P, G> {
        let (outcomes, _) = self.add(source, |questions| questions.ask(queries.clone(), Mode::Once, own, false));
        Searches::new(whole_answers(outcomes), queries, rejects(self.points.rejected.clone(), refused), &self.points)
    }

    /// As [`Live::crossings`].
    pub fn crossings<Q: Key>(
        &mut self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Result<Alerts<'s, T, Q, K, P, G>, ConfigError> {
        self.points.plan.settings.space.ground().ok_or(ConfigError::Motion)?;
        Ok(self.alerts(queries, AlertRules { has_crossings: true, ..rules }, saved))
    }

    /// As [`Live::alerts`]. A job that resumes gives `saved`, as in [`Live::resume_alerts`].
    pub fn alerts<Q: Key>(
        &mut self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        let source = queries.name().node;
        let (queries, refused) = self.points.open_queries(queries, Mode::Standing, Accepts::Anything);
        let standing = Standing::of_queries(&self.points.stages, &queries, Some(rules.margin), (None, false));
        Alerts {
            rejected: rejects(self.points.rejected.clone(), Some(refused)),
            saved_queries: saved_queries(queries.saved, &self.points.plan),
            ..self.track(source, standing, (rules, None), saved)
        }
    }

    /// As [`Live::alerts_self`].
    pub fn alerts_self(
        &mut self,
        radius: f64,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, K, K>>>,
    ) -> Result<Alerts<'s, T, K, K, P, G>, ConfigError> {
        self.points.plan.check_self_queries(Limit::within(radius))?;
        let standing =
            Standing::of_points(&self.points.stages, SelfQueries::new(Limit::within(radius)), Some(rules.margin));
        Ok(self.track(0, standing, (rules, Some(radius)), saved))
    }

    /// Leaves out the queries' rejects and snapshots.
    fn track<Q: Key>(
        &mut self,
        source: usize,
        standing: Standing<'s, T, Q, K, G>,
        (rules, radius): (AlertRules<T>, Option<f64>),
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        let (outcomes, by_cell) = self.add(source, |questions| standing.ask(questions));
        let Opened { stages, rejected, saved: saved_points, .. } = &self.points;
        let tracking =
            Tracking { has_crossings: rules.has_crossings, dwell: move |time: &T, _| rules.dwells_at(time), radius };
        let (alerts, saved_alerts) = track(stages, &standing, changes(outcomes, by_cell), tracking, saved);
        let closest_at = standing.closest_moments(stages, || pairs_inside(alerts.clone()));
        Alerts {
            closest_at: closest_at
                .map_or_else(|| empty(alerts.scope()), |moments| at_own_times(moments, |(row, _)| row)),
            saved_queries: empty(alerts.scope()),
            alerts: at_own_times(alerts, |(alert, _)| alert),
            rejected: rejects(rejected.clone(), None),
            saved_points: saved_points.clone(),
            saved_alerts,
        }
    }

    /// Adds a question whose queries come from the operator `source`. Gives its outcomes, and whether its queries are
    /// routed by cell.
    fn add<Q: Key>(
        &mut self,
        source: usize,
        ask: impl FnOnce(&mut Questions<'s, T, K, G>) -> Deferred<'s, T, Q, K>,
    ) -> (Outcomes<'s, T, Q, K>, bool) {
        let stages = &self.points.stages;
        let Some(connections) = &mut self.connections else {
            let mut questions = stages.questions();
            let (by_cell, deferred) = (questions.by_cell(), ask(&mut questions));
            questions.build();
            return (deferred.take(), by_cell);
        };
        // The loop waits for the other questions. A feedback edge that adds no time stands in for its output.
        let (handle, outcomes) = stages.deltas.scope().feedback(Default::default());
        let place = self.loops.partition_point(|one| one.first_result <= source);
        if place == self.loops.len() {
            self.loops.push(Loop { questions: stages.questions(), first_result: outcomes.name().node });
        }
        let questions = &mut self.loops[place].questions;
        let deferred = ask(questions);
        connections.push(Box::new(move || deferred.take().connect_loop(handle)));
        (outcomes, questions.by_cell())
    }
}
