//! Alerts: entries, exits with a margin, and dwell times.

use std::rc::Rc;

use timely::PartialOrder;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;
use timely::progress::PathSummary;

use super::changes::changes;
use super::events::fates;
use super::live::rejects;
use super::plumbing::at_own_times;
use super::questions::Questions;
use super::snapshot::saved_queries;
use super::tracking::{TrackerInputs, track, widened};
use super::{Live, Time};
use crate::alerts::Rules;
use crate::answers::Mode;
use crate::packer::Accepts;
use crate::{Alert, ConfigError, Key, Query, Rejected, SavedAlert, SavedPoint};

/// When a point leaves a query's range, and when it has stayed long enough to be reported again.
///
/// The default has no margin and no dwell time, so its alerts are the [`events`](crate::Answers::events).
#[derive(Clone, Debug)]
#[must_use]
pub struct AlertRules<T: Time> {
    pub(crate) margin: f64,
    pub(crate) dwell: Option<T::Summary>,
}

impl<T: Time> Default for AlertRules<T> {
    fn default() -> Self {
        Self { margin: 0.0, dwell: None }
    }
}

impl<T: Time> AlertRules<T> {
    /// A point that has entered leaves only when it is beyond the radius plus `margin`, so noise on an edge is quiet.
    pub fn exit_margin(self, margin: f64) -> Result<Self, ConfigError> {
        (margin >= 0.0 && margin.is_finite()).then_some(Self { margin, ..self }).ok_or(ConfigError::ExitMargin)
    }

    /// A point that entered at `t`, and has not left at `t + time`, is reported once more then.
    pub fn dwell(self, time: T::Summary) -> Result<Self, ConfigError> {
        let valid = T::Summary::default().less_equal(&time);
        valid.then_some(Self { dwell: Some(time), ..self }).ok_or(ConfigError::Dwell)
    }

    /// When an entry at `time` is due its dwell alert.
    pub(crate) fn dwells_at(&self, time: &T) -> Option<T> {
        self.dwell.as_ref()?.results_in(time)
    }
}

/// What [`Live::alerts`] reports. A stream that is not used costs nothing.
#[non_exhaustive]
pub struct Alerts<'s, T: Time, Q, K, P, G = ()> {
    /// Each at its own time, on any worker, in no order.
    pub alerts: StreamVec<'s, T, Alert<Q, K>>,
    /// The records that were not used, which include the queries with a `k`.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`].
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The points that are inside at those times.
    pub saved_alerts: StreamVec<'s, T, SavedAlert<T, Q, K>>,
}

impl<'s, T: Time, K: Key, P: Clone + 'static, G: Key> Live<'s, T, K, P, G> {
    /// Reports each point that enters a query's radius, stays for the dwell time, or leaves beyond the exit margin.
    ///
    /// Being inside goes by keys, so it carries over when a point moves or a query is replaced. Dwell alerts come as the
    /// input's frontier moves, with or without data, and closing the input fires those that are left.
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
        let nothing = empty(queries.scope());
        self.resume_alerts(queries, rules, nothing)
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
        let points = self.open();
        let (queries, refused) = points.open_queries(queries, Mode::Standing, Accepts::OnlyRanges);
        // Never silent, since the tracker needs the answers that a resumed job starts with.
        let mut questions = Questions::new(points.deltas.clone(), &points.plan.settings, None);
        let later = questions.ask(widened(queries.deltas.clone(), rules.margin), Mode::Standing, None);
        let by_cell = questions.by_cell();
        questions.build();
        let inputs = TrackerInputs {
            changes: changes(later.take(), by_cell),
            queries: queries.deltas,
            point_fates: fates(points.deltas),
            restored: (points.start, saved),
            snapshots: points.snapshots,
            silent_until: points.silent_until,
        };
        let dwell = Rc::new(move |time: &T| rules.dwells_at(time));
        let (alerts, saved_alerts) = track(inputs, Rules { dwell, until: points.until, radius: None });
        Alerts {
            alerts: at_own_times(alerts, |(alert, _)| alert),
            rejected: rejects(points.rejected, Some(refused)),
            saved_points: points.saved,
            saved_queries: saved_queries(queries.saved, &points.plan),
            saved_alerts,
        }
    }
}
