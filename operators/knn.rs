//! Standing queries.

use timely::dataflow::StreamVec;

use super::events::{events, fates};
use super::live::Opened;
use super::plumbing::at_own_times;
use super::window::Deltas;
use super::{Live, Time};
use crate::answers::Change;
use crate::{Cause, ConfigError, Event, Key, Limit, Neighbor, Query, Rejected, SavedPoint};

/// What standing queries with keys `Q` report about points with keys `K`. A stream that is not used costs nothing.
///
/// Call its methods before moving a field out of it, or clone the field.
pub struct Answers<'s, T: Time, Q, K, P, G = ()> {
    /// The net change to the answers at each time: `1` joins an answer and `-1` leaves it. A neighbour whose distance
    /// changed does both. They appear on any worker, in no order, and add up to the answers at every complete time.
    pub changes: StreamVec<'s, T, (Neighbor<Q, K>, T, isize)>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`].
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times. A self-join has none.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The changes again, as the caller may replace that field.
    rows: StreamVec<'s, T, Change<T, Q, K>>,
    points: Deltas<'s, T, K, G>,
    queries: Deltas<'s, T, Q, G>,
}

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Keeps the answer to each standing query, and reports every change to it.
    ///
    /// An answer is the live points of the query's group that its [`Limit`] admits, ranked by `(distance, key)`. A new
    /// or changed query is answered from the current window at its own time. A time is reported once both inputs have
    /// passed it.
    ///
    /// With the grid index, a time costs about the logarithm of the index's size for each point that changes, plus a
    /// constant for each answer that it touches. With a scan, each arrival is filtered against every query of its group.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(2)).build()?;
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let (van, bike) = ('v', 'b');
    ///     let points = [
    ///         Update::upsert_in(1, [3.0, 4.0], van),
    ///         Update::upsert_in(2, [0.0, 1.0], bike),
    ///         Update::upsert_in(3, [0.0, 2.0], van),
    ///         Update::delete(3).with_sequence(1),
    ///     ];
    ///     let queries = [Query::upsert_in(0, [0.0, 0.0], Limit::within(5.0), van)].to_stream(scope);
    ///     let answers = points.to_stream(scope).window(Window::all(), &plan).knn(queries);
    ///     answers.changes.map(|(neighbor, _, diff)| (neighbor.point, diff)).capture()
    /// });
    /// assert_eq!(changes.extract(), [(0, vec![(1, 1)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn knn<Q: Key>(self, queries: StreamVec<'s, T, Query<Q, P, G>>) -> Answers<'s, T, Q, K, P, G> {
        self.alone().knn(queries)
    }

    /// As [`knn`](Self::knn), with each live point as a query that moves and expires with it.
    ///
    /// A point is left out of its own answer by its key, so another point at the same position is a neighbour.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let points = [(1, 0.0), (2, 0.0), (3, 9.0)].map(|(key, x)| Update::upsert(key, [x])).to_stream(scope);
    ///     let answers = points.window(Window::all(), &plan).knn_self(Limit::nearest(1)).unwrap();
    ///     answers.changes.map(|(neighbor, ..)| (neighbor.query, neighbor.point)).capture()
    /// });
    /// assert_eq!(changes.extract(), [(0, vec![(1, 2), (2, 1), (3, 1)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn knn_self(self, limit: Limit) -> Result<Answers<'s, T, K, K, P, G>, ConfigError> {
        self.plan.check_self_queries(limit)?;
        self.alone().knn_self(limit)
    }
}

impl<'s, T: Time, Q: Key, K: Key, P: Clone + 'static, G: Key> Answers<'s, T, Q, K, P, G> {
    pub(super) fn new(
        rows: StreamVec<'s, T, Change<T, Q, K>>,
        rejected: StreamVec<'s, T, Rejected<Q, K>>,
        saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
        queries: Deltas<'s, T, Q, G>,
        points: &Opened<'s, T, K, P, G>,
    ) -> Self {
        let (changes, saved_points) = (rows.clone(), points.saved.clone());
        Self { changes, rejected, saved_points, saved_queries, rows, points: points.deltas.clone(), queries }
    }
}

impl<'s, T: Time, Q: Key, K: Key, P, G: Key> Answers<'s, T, Q, K, P, G> {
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
        let events = events(self.rows.clone(), fates(self.queries.clone()), fates(self.points.clone()));
        at_own_times(events, |(event, _)| event)
    }

    /// Each point that is new, moved, deleted or expired at a time, whether or not any answer holds it.
    ///
    /// A job that keeps something for each key learns here when to forget it. A point that comes and goes within one
    /// time was never live, and is not listed.
    pub fn point_changes(&self) -> StreamVec<'s, T, (K, Cause)> {
        at_own_times(fates(self.points.clone()), |(fate, _)| fate)
    }
}
