//! The streams that standing queries give.

use std::sync::Arc;

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;

use super::Time;
use super::events::{causes, events};
use super::live::Opened;
use super::plumbing::{Stateless, at_own_times};
use super::revisions::revisions;
use super::stages::Stages;
use super::standing::Standing;
use crate::answers::Change;
use crate::derived::carriers::Input;
use crate::{
    Alert, Answer, Cause, Event, Key, Neighbor, Plan, Query, Rejected, SavedAlert, SavedPoint, Summary, Values,
};

/// What standing queries with keys `Q` report about points with keys `K`. A stream that is not used costs nothing.
///
/// Call its methods before moving a field out of it, or clone the field.
pub struct Answers<'s, T: Time, Q: 'static, K: 'static, P, G: 'static = ()> {
    /// The net change to the answers at each time: `1` joins an answer and `-1` leaves it. A neighbour whose distance
    /// changed does both. They appear on any worker, in no order, and add up to the answers at every complete time.
    pub changes: StreamVec<'s, T, (Neighbor<Q, K>, T, isize)>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times. A self-join has none.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The changes with their times as a column, and with those that a resumed job starts with.
    rows: StreamVec<'s, T, Change<T, Q, K>>,
    standing: Standing<'s, T, Q, K, G>,
    stages: Stages<'s, T, K, G>,
    plan: Plan<P>,
}

impl<'s, T: Time, Q: Key, K: Key, P: Clone + 'static, G: Key> Answers<'s, T, Q, K, P, G> {
    pub(super) fn new(
        rows: StreamVec<'s, T, Change<T, Q, K>>,
        rejected: StreamVec<'s, T, Rejected<Q, K>>,
        saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
        standing: Standing<'s, T, Q, K, G>,
        Opened { plan, stages, saved, .. }: &Opened<'s, T, K, P, G>,
    ) -> Self {
        let (changes, saved_points) =
            (at_own_times(stages.without_restored(rows.clone()), |change| change), saved.clone());
        Self {
            changes,
            rejected,
            saved_points,
            saved_queries,
            rows,
            standing,
            stages: stages.clone(),
            plan: plan.clone(),
        }
    }
}

impl<'s, T: Time, Q: Key, K: Key, P: 'static, G: Key> Answers<'s, T, Q, K, P, G> {
    /// The points that enter and leave answers, each with its [`Cause`]. A change of distance alone is no event.
    ///
    /// It costs two exchanges of the changes, and one of the keys of the points that changed.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Cause, Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let (plan, window) = (Plan::builder(Euclidean::new(1)).build()?, Window::time(10)?);
    /// let events = timely_knn::timely::example(move |scope| {
    ///     let points = [Update::upsert(7, [3.0])].to_stream(scope);
    ///     let fence = [Query::upsert(0, [0.0], Limit::within(5.0))].to_stream(scope);
    ///     points.window(window, &plan).knn(fence).events().map(|event| (event.entered, event.cause)).capture()
    /// });
    /// assert_eq!(events.extract(), [(0, vec![(true, Cause::New)]), (10, vec![(false, Cause::Expired)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn events(&self) -> StreamVec<'s, T, Event<Q, K>> {
        let (queries, points) = (causes(self.standing.placed.clone()), causes(self.stages.deltas.clone()));
        let events = events(self.stages.without_restored(self.rows.clone()), queries, points);
        at_own_times(events, |(event, _)| event)
    }

    /// Each point that is new, moved, deleted or expired at a time, whether or not any answer holds it.
    ///
    /// A job that keeps something for each key learns here when to forget it. A point that comes and goes within one
    /// time was never live, and is not listed.
    pub fn point_changes(&self) -> StreamVec<'s, T, (K, Cause)> {
        at_own_times(causes(self.stages.deltas.clone()), |(cause, _)| cause)
    }

    /// The keys of the live points, as changes with times and diffs. Differential's `as_collection` takes them.
    pub fn live_keys(&self) -> StreamVec<'s, T, (K, T, isize)> {
        let keys = revisions(self.stages.deltas.clone(), |revision| {
            let diff = if revision.record.is_some() { 1 } else { -1 };
            (revision.cause != Some(Cause::Moved)).then(|| (revision.key.clone(), diff))
        });
        at_own_times(self.stages.without_restored(keys), |((key, diff), time)| (key, time, diff))
    }

    /// The changes, each with what `read` takes of its point: a [payload](crate::PlanBuilder::payloads), a condition's
    /// attributes, or the position itself. It is called once for each record, and only its result is kept.
    ///
    /// A pair leaves with what it joined with. If only that changes, the pair leaves and joins again.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Tagged, Update, Window};
    ///
    /// let (plan, window) = (Plan::builder(Euclidean::new(1)).payloads::<char>().build()?, Window::time(10)?);
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let points = [Update::upsert(7, Tagged::point([3.0], 'x'))].to_stream(scope);
    ///     let queries = [Query::upsert(0, Tagged::query([0.0], ()), Limit::nearest(1))].to_stream(scope);
    ///     let labelled = points.window(window, &plan).knn(queries).payloads(|point| point.point_attributes().copied());
    ///     labelled.map(|((_, label), _, diff)| (label, diff)).capture()
    /// });
    /// assert_eq!(changes.extract(), [(0, vec![(Some('x'), 1)]), (10, vec![(Some('x'), -1)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    #[expect(clippy::type_complexity, reason = "an alias would hide the form of a change")]
    pub fn payloads<D: ExchangeData + Clone + PartialEq>(
        &self,
        read: impl Fn(&P) -> D + 'static,
    ) -> StreamVec<'s, T, ((Neighbor<Q, K>, D), T, isize)> {
        let (plan, changes) =
            (self.plan.clone(), self.rows.clone().map(|(pair, time, diff)| (Input::Changed(pair, diff), time)));
        let loaded = self.stages.with_payloads(changes, move |row| read(&plan.codec.decode(row)));
        at_own_times(self.stages.without_restored(loaded), |((pair, payload, diff), time)| {
            ((pair, payload), time, diff)
        })
    }

    /// Each query's whole answer, when the query appears and whenever the answer changes. A query that is removed ends
    /// with an empty one. Each costs its length, so prefer [`summaries`](Self::summaries) for crowded zones.
    pub fn whole(&self) -> StreamVec<'s, T, Answer<Q, K>> {
        let changes = self.rows.clone().map(|(pair, time, diff)| ((pair, None, diff), time));
        let answers = self.standing.tally(changes, |query, tally, _| Some(tally.answer(query.clone())));
        at_own_times(self.stages.without_restored(answers), |(answer, _)| answer)
    }

    /// Each query's count, means and votes, when the query appears or goes, and at each time that changes any of them.
    /// A change costs the logarithm of its answer's size. Sums are exact, so no order of the points matters.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Tagged, Update, Values, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).payloads::<f64>().build()?;
    /// let traffic = timely_knn::timely::example(move |scope| {
    ///     let cars = [(1, 30.0), (2, 50.0)].map(|(car, speed)| Update::upsert(car, Tagged::point([1.0], speed)));
    ///     let zone = [Query::upsert('z', Tagged::query([0.0], ()), Limit::within(5.0))].to_stream(scope);
    ///     let answers = cars.to_stream(scope).window(Window::all(), &plan).knn(zone);
    ///     let summaries = answers.summaries(|car| Values::new(car.point_attributes().copied(), [""; 0]));
    ///     summaries.map(|zone| (zone.found, zone.values.number(0) == Some(40.0))).capture()
    /// });
    /// assert_eq!(traffic.extract(), [(0, vec![(Some(2), true)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn summaries(&self, read: impl Fn(&P) -> Values + Send + Sync + 'static) -> StreamVec<'s, T, Summary<Q>> {
        let plan = self.plan.clone();
        let read = Arc::new(move |row: &[u64]| read(&plan.codec.decode(row)));
        let summaries = self.standing.summaries(&self.stages, self.rows.clone(), Some(read));
        at_own_times(self.stages.without_restored(summaries), |(summary, _)| summary)
    }

    /// Under [`Ahead`](crate::Ahead): each pair that joins an answer, with the first moment of its distance, in the
    /// tracks' time. For a zone, that is the time of arrival. Any other metric gives none.
    pub fn closest_at(&self) -> StreamVec<'s, T, (Neighbor<Q, K>, i128)> {
        let joining = || {
            self.stages
                .without_restored(self.rows.clone())
                .flat_map(|(pair, time, diff)| (diff > 0).then_some((pair, time)))
        };
        let moments = self.standing.closest_moments(&self.stages, joining);
        moments.map_or_else(|| empty(self.rows.scope()), |moments| at_own_times(moments, |(row, _)| row))
    }
}

/// What [`Live::alerts`](crate::Live::alerts) reports. A stream that is not used costs nothing.
#[non_exhaustive]
pub struct Alerts<'s, T: Time, Q, K, P, G = ()> {
    /// Each at its own time, on any worker, in no order.
    pub alerts: StreamVec<'s, T, Alert<Q, K>>,
    /// As [`Answers::closest_at`], for each entry and each dwell alert. It has its cost under `Ahead` even if it is not used.
    pub closest_at: StreamVec<'s, T, (Neighbor<Q, K>, i128)>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The points that are inside at those times.
    pub saved_alerts: StreamVec<'s, T, SavedAlert<T, Q, K>>,
}
