//! Alerts: entries, exits with a margin, and dwell times.

use timely::dataflow::StreamVec;

use super::{AlertRules, Alerts, Live, Time};
use crate::{ConfigError, Key, Limit, Query, SavedAlert};

impl<'s, T: Time, K: Key, P: Clone + 'static, G: Key> Live<'s, T, K, P, G> {
    /// Reports each point that enters a query's radius, stays for the dwell time, or leaves beyond the exit margin.
    ///
    /// Being inside goes by keys, so it carries over when a point moves or a query is replaced. Dwell alerts come as the
    /// input's frontier moves, with or without data, and closing the input fires those that are left.
    ///
    /// A query with a `k` has no margin and no dwell time, so its alerts are its events.
    ///
    /// It costs what [`events`](crate::Answers::events) would at the radius plus the margin, and keeps an entry for each
    /// pair within that distance.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{Input, ToStream, vec::Map};
    /// use timely_knn::{AlertRules, Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let rules = AlertRules::<u64>::default().exit_margin(10.0)?.dwell(2)?;
    /// let alerts = timely_knn::timely::execute_directly(move |worker| {
    ///     let (mut van, alerts) = worker.dataflow(|scope| {
    ///         let (van, points) = scope.new_input::<Vec<Update<char, [f64; 1]>>>();
    ///         let fence = [Query::upsert(0, [0.0], Limit::within(100.0))].to_stream(scope);
    ///         let alerts = points.window(Window::all(), &plan).alerts(fence, rules).alerts;
    ///         (van, alerts.map(|alert| alert.kind.name()).capture())
    ///     });
    ///     for (time, x) in (0..).zip([105.0, 99.0, 101.0, 99.0, 110.0, 111.0]) {
    ///         van.advance_to(time);
    ///         van.send(Update::upsert('v', [x]));
    ///     }
    ///     alerts
    /// });
    /// assert_eq!(alerts.extract(), [(1, vec!["enter"]), (3, vec!["dwell"]), (5, vec!["exit"])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn alerts<Q: Key>(
        self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        self.alone().alerts(queries, rules, None)
    }

    /// As [`alerts`](Self::alerts), for a job that [resumes](Self::resume). Feed `saved` the snapshot's `saved_alerts`,
    /// at its time or before and on any workers. No entry is then repeated, and no dwell time starts again.
    ///
    /// Under [`repeat_answers`](Self::repeat_answers), every point that is inside enters again at the snapshot's time.
    pub fn resume_alerts<Q: Key>(
        self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
        saved: StreamVec<'s, T, SavedAlert<T, Q, K>>,
    ) -> Alerts<'s, T, Q, K, P, G> {
        self.alone().alerts(queries, rules, Some(saved))
    }

    /// As [`alerts`](Self::alerts), and it also reports a point that jumps a query between two fixes, as a
    /// [`Cross`](crate::AlertKind::Cross). A job that resumes gives `saved`, as in [`resume_alerts`](Self::resume_alerts).
    ///
    /// A path is straight in the coordinates, and goes the short way round the globe. Queries with a `k` have no crossings.
    /// Every worker keeps a copy of the other queries, and each move costs one search of those.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{Input, ToStream, vec::Map};
    /// use timely_knn::{AlertRules, Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(2)).build()?;
    /// let alerts = timely_knn::timely::execute_directly(move |worker| {
    ///     let (mut van, alerts) = worker.dataflow::<u64, _, _>(|scope| {
    ///         let (van, points) = scope.new_input::<Vec<Update<char, [f64; 2]>>>();
    ///         let post = [Query::upsert(0, [0.0, 0.0], Limit::within(5.0))].to_stream(scope);
    ///         let alerts = points.window(Window::all(), &plan).crossings(post, AlertRules::default(), None).unwrap();
    ///         (van, alerts.alerts.map(|alert| (alert.kind.name(), alert.neighbor.distance as u8)).capture())
    ///     });
    ///     van.send(Update::upsert('v', [-90.0, 3.0]));
    ///     van.advance_to(1);
    ///     van.send(Update::upsert('v', [90.0, 3.0]));
    ///     alerts
    /// });
    /// assert_eq!(alerts.extract(), [(1, vec![("cross", 3)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn crossings<Q: Key>(
        self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, Q, K>>>,
    ) -> Result<Alerts<'s, T, Q, K, P, G>, ConfigError> {
        self.plan.settings.space.ground().ok_or(ConfigError::Motion)?;
        self.alone().crossings(queries, rules, saved)
    }

    /// As [`alerts`](Self::alerts), with each live point as a query of this radius. A job that resumes gives `saved`, as
    /// in [`resume_alerts`](Self::resume_alerts).
    pub fn alerts_self(
        self,
        radius: f64,
        rules: AlertRules<T>,
        saved: Option<StreamVec<'s, T, SavedAlert<T, K, K>>>,
    ) -> Result<Alerts<'s, T, K, K, P, G>, ConfigError> {
        self.plan.check_self_queries(Limit::within(radius))?;
        self.alone().alerts_self(radius, rules, saved)
    }
}
