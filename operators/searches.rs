//! The streams that one-shot queries give.

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;

use super::Time;
use super::details::pairs_of;
use super::events::causes;
use super::live::Opened;
use super::plumbing::{Stateless, at_own_times, in_time_order};
use super::stages::Stages;
use super::window::Deltas;
use crate::answers::Mode;
use crate::derived::carriers::Input;
use crate::routing::worker_of;
use crate::{Answer, Cause, Key, Neighbor, Plan, Rejected, SavedPoint};

/// What one-shot queries with keys `Q` report about points with keys `K`. A stream that is not used costs nothing.
pub struct Searches<'s, T: Time, Q: 'static, K: 'static, P, G: 'static = ()> {
    /// One answer for each query, at the query's time, on any worker.
    pub answers: StreamVec<'s, T, Answer<Q, K>>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    rows: StreamVec<'s, T, (Answer<Q, K>, T)>,
    queries: Deltas<'s, T, Q, G>,
    stages: Stages<'s, T, K, G>,
    plan: Plan<P>,
}

impl<'s, T: Time, Q: Key, K: Key, P: Clone + 'static, G: Key> Searches<'s, T, Q, K, P, G> {
    pub(super) fn new(
        rows: StreamVec<'s, T, (Answer<Q, K>, T)>,
        queries: Deltas<'s, T, Q, G>,
        rejected: StreamVec<'s, T, Rejected<Q, K>>,
        Opened { plan, stages, saved, .. }: &Opened<'s, T, K, P, G>,
    ) -> Self {
        let (rows, saved_points) = (stages.without_restored(rows), saved.clone());
        let answers = at_own_times(rows.clone(), |(answer, _)| answer);
        Self { answers, rejected, saved_points, rows, queries, stages: stages.clone(), plan: plan.clone() }
    }
}

impl<'s, T: Time, Q: Key, K: Key, P: 'static, G: Key> Searches<'s, T, Q, K, P, G> {
    /// Each answer, with what `read` takes of each of its points, as in [`Answers::payloads`](crate::Answers::payloads).
    /// [`Summary::of`](crate::Summary::of) makes a classifier or a regressor of this.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Summary, Tagged, Update, Values, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).payloads::<String>().build()?;
    /// let votes = timely_knn::timely::example(move |scope| {
    ///     let seen = [(1, 1.0, "cat"), (2, 2.0, "dog"), (3, 3.0, "dog"), (4, 9.0, "cat")];
    ///     let points = seen.map(|(key, x, label)| Update::upsert(key, Tagged::point([x], label.to_owned())));
    ///     let queries = [Query::upsert(0, Tagged::query([0.0], ()), Limit::nearest(3))].to_stream(scope);
    ///     let searches = points.to_stream(scope).window(Window::all(), &plan).search(queries);
    ///     let labelled = searches.payloads(|point| Values::new([], point.point_attributes()));
    ///     labelled.flat_map(|(answer, labels)| Summary::of(&answer, labels).values.text(0).map(String::from)).capture()
    /// });
    /// assert_eq!(votes.extract()[0].1, ["dog"]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn payloads<D: ExchangeData + Clone + PartialEq>(
        &self,
        read: impl Fn(&P) -> D + 'static,
    ) -> StreamVec<'s, T, (Answer<Q, K>, Vec<D>)> {
        let (plan, pairs) = (self.plan.clone(), pairs_of(self.rows.clone(), Input::Found));
        let loaded = self.stages.with_payloads(pairs, move |row| read(&plan.codec.decode(row)));
        let pairs =
            loaded.map(|((pair, payload, _), time)| ((pair.query, Some((pair.distance, pair.point, payload))), time));
        // An answer may have no pairs.
        let parts = vec![self.rows.clone().map(|(answer, time)| ((answer.query, None), time)), pairs];
        let worker = |(query, _): &(Q, Option<(f64, K, D)>), workers| worker_of(query, workers);
        let whole = in_time_order("Gather", parts, worker, |parts, emit| {
            parts.sort_by(|a, b| a.0.cmp(&b.0));
            for parts in parts.chunk_by_mut(|a, b| a.0 == b.0) {
                let mut found: Vec<_> = parts.iter_mut().filter_map(|(_, pair)| pair.take()).collect();
                found.sort_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)).then_with(|| a.1.cmp(&b.1)));
                let (neighbors, payloads) =
                    found.into_iter().map(|(far, point, payload)| ((point, far), payload)).unzip();
                emit((Answer { query: parts[0].0.clone(), neighbors }, payloads));
            }
        });
        at_own_times(whole, |(row, _)| row)
    }

    /// As [`Answers::closest_at`](crate::Answers::closest_at), for each pair in each answer.
    pub fn closest_at(&self) -> StreamVec<'s, T, (Neighbor<Q, K>, i128)> {
        let moments = self.stages.closest_moments(
            || pairs_of(self.rows.clone(), |pair| pair),
            self.queries.clone(),
            (Mode::Once, false),
        );
        moments.map_or_else(|| empty(self.rows.scope()), |moments| at_own_times(moments, |(row, _)| row))
    }

    /// As [`Answers::point_changes`](crate::Answers::point_changes).
    pub fn point_changes(&self) -> StreamVec<'s, T, (K, Cause)> {
        at_own_times(causes(self.stages.deltas.clone()), |(cause, _)| cause)
    }
}
