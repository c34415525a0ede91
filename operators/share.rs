//! One window, asked several questions.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::{ConnectLoop, Feedback};

use super::changes::{changes, changes_at_own_times, whole_answers};
use super::events::causes;
use super::live::{Live, Opened, rejects};
use super::plumbing::at_own_times;
use super::questions::{Deferred, Outcomes, Questions};
use super::snapshot::saved_queries;
use super::tracking::{TrackerInputs, track, widened};
use super::window::Deltas;
use super::{AlertRules, Alerts, Answers, Searches, Time};
use crate::alerts::Rules;
use crate::answers::{Mode, Own};
use crate::packer::Accepts;
use crate::{ConfigError, Key, Limit, Query, SavedAlert};

/// Live points that every question sees in one index. [`Live::share`] lends it.
///
/// Each method is as that of [`Live`], and may be called many times, with any types of keys. Every result has the
/// points' `rejected` and `saved_points` streams, so use those of one.
pub struct Shared<'s, T: Time, K, P, G = ()> {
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
        let source = queries.name().node;
        let (queries, refused) = self.points.open_queries(queries, Mode::Standing, Accepts::Anything);
        let deltas = queries.deltas.clone();
        let (outcomes, by_cell) = self.add(source, |questions| questions.ask(deltas, Mode::Standing, None));
        let rejected = rejects(self.points.rejected.clone(), Some(refused));
        let saved_queries = saved_queries(queries.saved, &self.points.plan);
        Answers::new(changes_at_own_times(outcomes, by_cell), rejected, saved_queries, queries.deltas, &self.points)
    }

    /// As [`Live::knn_self`].
    pub fn knn_self(&mut self, limit: Limit) -> Result<Answers<'s, T, K, K, P, G>, ConfigError> {
        self.points.plan.check_self_queries(limit)?;
        let (outcomes, by_cell) = self.add(0, |questions| questions.join_self(limit));
        let (rejected, no_queries) = (rejects(self.points.rejected.clone(), None), empty(outcomes.scope()));
        Ok(Answers::new(
            changes_at_own_times(outcomes, by_cell),
            rejected,
            no_queries,
            self.points.deltas.clone(),
            &self.points,
        ))
    }

    /// As [`Live::search`].
    pub fn search<Q: Key>(&mut self, queries: StreamVec<'s, T, Query<Q, P, G>>) -> Searches<'s, T, Q, K, P, G> {
        let source = queries.name().node;
        let (queries, refused) = self.points.open_queries(queries, Mode::Once, Accepts::Anything);
        let (outcomes, _) = self.add(source, |questions| questions.ask(queries.deltas, Mode::Once, None));
        let answers = at_own_times(whole_answers(outcomes), |(answer, _)| answer);
        Searches::new(answers, rejects(self.points.rejected.clone(), Some(refused)), &self.points)
    }

    /// As [`Live::search_self`].
    pub fn search_self(&mut self, limit: Limit) -> Result<Searches<'s, T, K, K, P, G>, ConfigError> {
        self.points.plan.check_self_queries(limit)?;
        let (arrivals, own): (_, Own<K, K>) = (self.points.arrivals(), (limit, |key| key));
        let (outcomes, _) = self.add(0, |questions| questions.ask(arrivals, Mode::Once, Some(own)));
        let answers = at_own_times(whole_answers(outcomes), |(answer, _)| answer);
        Ok(Searches::new(answers, rejects(self.points.rejected.clone(), None), &self.points))
    }

    /// As [`Live::alerts`]. A job that resumes gives `saved`, as in [`Live::resume_alerts`].
    pub fn alerts<Q: Key>(
        &mut self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        let source = queries.name().node;
        let (queries, refused) = self.points.open_queries(queries, Mode::Standing, Accepts::OnlyRanges);
        let asked = widened(queries.deltas.clone(), rules.margin);
        let outcomes = self.add_from_the_start(source, |questions| questions.ask(asked, Mode::Standing, None));
        Alerts {
            rejected: rejects(self.points.rejected.clone(), Some(refused)),
            saved_queries: saved_queries(queries.saved, &self.points.plan),
            ..self.track(outcomes, queries.deltas, (rules, None), saved)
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
        let outcomes =
            self.add_from_the_start(0, |questions| questions.join_self(Limit::within(radius + rules.margin)));
        let rejected = rejects(self.points.rejected.clone(), None);
        Ok(Alerts { rejected, ..self.track(outcomes, self.points.deltas.clone(), (rules, Some(radius)), saved) })
    }

    /// Leaves the streams of rejects and saved queries empty. A `radius` is that of a self-join.
    fn track<Q: Key>(
        &self,
        (outcomes, by_cell): (Outcomes<'s, T, Q, K>, bool),
        queries: Deltas<'s, T, Q, G>,
        (rules, radius): (AlertRules<T>, Option<f64>),
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        let (points, scope) = (&self.points, queries.scope());
        let inputs = TrackerInputs {
            changes: changes(outcomes, by_cell),
            queries,
            point_causes: causes(points.deltas.clone()),
            restored: (points.start.clone(), saved.unwrap_or_else(|| empty(scope))),
            snapshots: points.snapshots.clone(),
            silent_until: points.silent_until.clone(),
        };
        let dwell = Rc::new(move |time: &T| rules.dwells_at(time));
        let (alerts, saved_alerts) = track(inputs, Rules { dwell, until: points.until.clone(), radius });
        let alerts = at_own_times(alerts, |(alert, _)| alert);
        Alerts {
            alerts,
            rejected: empty(scope),
            saved_points: points.saved.clone(),
            saved_queries: empty(scope),
            saved_alerts,
        }
    }

    /// As `add`, for alerts. They need the answers that a resumed job starts with, which the shared loop keeps silent.
    fn add_from_the_start<Q: Key>(
        &mut self,
        source: usize,
        ask: impl FnOnce(&mut Questions<'s, T, K, G>) -> Deferred<'s, T, Q, K>,
    ) -> (Outcomes<'s, T, Q, K>, bool) {
        match self.points.silent_until {
            Some(_) => ask_alone(Questions::new(self.points.deltas.clone(), &self.points.plan.settings, None), ask),
            None => self.add(source, ask),
        }
    }

    /// Adds a question whose queries come from the operator `source`. Gives its outcomes, and whether its queries are
    /// routed by cell.
    fn add<Q: Key>(
        &mut self,
        source: usize,
        ask: impl FnOnce(&mut Questions<'s, T, K, G>) -> Deferred<'s, T, Q, K>,
    ) -> (Outcomes<'s, T, Q, K>, bool) {
        let Opened { deltas, plan, silent_until, .. } = &self.points;
        let new_questions = || Questions::new(deltas.clone(), &plan.settings, silent_until.clone());
        let Some(connections) = &mut self.connections else { return ask_alone(new_questions(), ask) };
        // The loop waits for the other questions. A feedback edge that adds no time stands in for its output.
        let (handle, outcomes) = deltas.scope().feedback(Default::default());
        let place = self.loops.partition_point(|one| one.first_result <= source);
        if place == self.loops.len() {
            self.loops.push(Loop { questions: new_questions(), first_result: outcomes.name().node });
        }
        let questions = &mut self.loops[place].questions;
        let deferred = ask(questions);
        connections.push(Box::new(move || deferred.take().connect_loop(handle)));
        (outcomes, questions.by_cell())
    }
}

fn ask_alone<'s, T: Time, Q, K: Key, G: Key>(
    mut questions: Questions<'s, T, K, G>,
    ask: impl FnOnce(&mut Questions<'s, T, K, G>) -> Deferred<'s, T, Q, K>,
) -> (Outcomes<'s, T, Q, K>, bool) {
    let (by_cell, deferred) = (questions.by_cell(), ask(&mut questions));
    questions.build();
    (deferred.take(), by_cell)
}
