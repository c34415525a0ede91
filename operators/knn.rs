//! Standing queries.

use timely::dataflow::StreamVec;

use super::{Answers, Live, Time};
use crate::{ConfigError, Key, Limit, Query};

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

    /// As [`knn`](Self::knn), where a query for which `followed` names a point is wherever that point is.
    ///
    /// Such a *follower* never holds its point, and has an empty answer while that is not live. Its own position must be a
    /// good one, and is not used, but for its attributes. This keeps a second copy of each point.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let escorts = timely_knn::timely::example(move |scope| {
    ///     let ships = [('a', 0.0), ('b', 50.0), ('c', 52.0)].map(|(key, x)| Update::upsert(key, [x])).to_stream(scope);
    ///     let queries = [Query::upsert('b', [0.0], Limit::nearest(1))].to_stream(scope);
    ///     let answers = ships.window(Window::all(), &plan).knn_following(queries, |&ship, _| Some(ship));
    ///     answers.changes.map(|(pair, ..)| pair.point).capture()
    /// });
    /// assert_eq!(escorts.extract(), [(0, vec!['c'])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn knn_following<Q: Key>(
        self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        followed: impl Fn(&Q, &P) -> Option<K> + Send + Sync + 'static,
    ) -> Answers<'s, T, Q, K, P, G> {
        self.alone().knn_following(queries, followed)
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
