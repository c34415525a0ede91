//! One-shot queries.

use timely::dataflow::StreamVec;

use super::{Live, Searches, Time};
use crate::{ConfigError, Key, Limit, Query};

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Answers each query once, from the points that are live at its time, and then forgets it.
    ///
    /// Points rank by `(distance, key)`. Of several queries with one key at one time, only the last is asked. Each
    /// costs one search of the index.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Levenshtein, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Levenshtein::new()).build()?;
    /// let found = timely_knn::timely::example(move |scope| {
    ///     let words = [(1, "cart"), (2, "cat"), (3, "dog")].map(|(key, word)| Update::upsert(key, word.to_owned()));
    ///     let queries = [Query::upsert(0, "cat".to_owned(), Limit::within(1.0))].to_stream(scope);
    ///     let searches = words.to_stream(scope).window(Window::all(), &plan).search(queries);
    ///     searches.answers.map(|answer| format!("{:?}", answer.neighbors)).capture()
    /// });
    /// assert_eq!(found.extract()[0].1, ["[(2, 0.0), (1, 1.0)]"]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn search<Q: Key>(self, queries: StreamVec<'s, T, Query<Q, P, G>>) -> Searches<'s, T, Q, K, P, G> {
        self.alone().search(queries)
    }

    /// Has each arriving point ask once, seeing only the live points that came before it, by time and then in
    /// [the order of updates](crate::Update). A classifier or an anomaly score built on this never sees the future.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let seen = timely_knn::timely::example(move |scope| {
    ///     let points = (0..3u64).map(|n| Update::upsert(n, [n as f64]).with_sequence(n)).to_stream(scope);
    ///     let searches = points.window(Window::all(), &plan).search_self(Limit::nearest(5)).unwrap();
    ///     searches.answers.map(|answer| (answer.query, answer.neighbors.len())).capture()
    /// });
    /// assert_eq!(seen.extract(), [(0, vec![(0, 0), (1, 1), (2, 2)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn search_self(self, limit: Limit) -> Result<Searches<'s, T, K, K, P, G>, ConfigError> {
        self.plan.check_self_queries(limit)?;
        self.alone().search_self(limit)
    }
}
