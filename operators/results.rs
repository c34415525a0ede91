//! The streams that each kind of question gives.

use timely::dataflow::StreamVec;

use super::Time;
use super::events::{causes, events};
use super::live::Opened;
use super::plumbing::at_own_times;
use super::window::Deltas;
use crate::answers::Change;
use crate::{Alert, Answer, Cause, Event, Key, Neighbor, Query, Rejected, SavedAlert, SavedPoint};

/// What standing queries with keys `Q` report about points with keys `K`. A stream that is not used costs nothing.
///
/// Call its methods before moving a field out of it, or clone the field.
pub struct Answers<'s, T: Time, Q, K, P, G = ()> {
    /// The net change to the answers at each time: `1` joins an answer and `-1` leaves it. A neighbour whose distance
    /// changed does both. They appear on any worker, in no order, and add up to the answers at every complete time.
    pub changes: StreamVec<'s, T, (Neighbor<Q, K>, T, isize)>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times. A self-join has none.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The changes again, as the caller may replace that field.
    rows: StreamVec<'s, T, Change<T, Q, K>>,
    points: Deltas<'s, T, K, G>,
    queries: Deltas<'s, T, Q, G>,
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
        Self { changes, rejected, saved_points, saved_queries, rows, points: points.stages.deltas.clone(), queries }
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
        let events = events(self.rows.clone(), causes(self.queries.clone()), causes(self.points.clone()));
        at_own_times(events, |(event, _)| event)
    }

    /// Each point that is new, moved, deleted or expired at a time, whether or not any answer holds it.
    ///
    /// A job that keeps something for each key learns here when to forget it. A point that comes and goes within one
    /// time was never live, and is not listed.
    pub fn point_changes(&self) -> StreamVec<'s, T, (K, Cause)> {
        at_own_times(causes(self.points.clone()), |(cause, _)| cause)
    }
}

/// What one-shot queries with keys `Q` report about points with keys `K`. A stream that is not used costs nothing.
pub struct Searches<'s, T: Time, Q, K, P, G = ()> {
    /// One answer for each query, at the query's time, on any worker.
    pub answers: StreamVec<'s, T, Answer<Q, K>>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    points: Deltas<'s, T, K, G>,
}

impl<'s, T: Time, Q, K: Key, P: Clone + 'static, G: Key> Searches<'s, T, Q, K, P, G> {
    pub(super) fn new(
        answers: StreamVec<'s, T, Answer<Q, K>>,
        rejected: StreamVec<'s, T, Rejected<Q, K>>,
        points: &Opened<'s, T, K, P, G>,
    ) -> Self {
        Self { answers, rejected, saved_points: points.saved.clone(), points: points.stages.deltas.clone() }
    }
}

impl<'s, T: Time, Q, K: Key, P, G: Key> Searches<'s, T, Q, K, P, G> {
    /// As [`Answers::point_changes`](crate::Answers::point_changes).
    pub fn point_changes(&self) -> StreamVec<'s, T, (K, Cause)> {
        at_own_times(causes(self.points.clone()), |(cause, _)| cause)
    }
}

/// What [`Live::alerts`](crate::Live::alerts) reports. A stream that is not used costs nothing.
#[non_exhaustive]
pub struct Alerts<'s, T: Time, Q, K, P, G = ()> {
    /// Each at its own time, on any worker, in no order.
    pub alerts: StreamVec<'s, T, Alert<Q, K>>,
    /// The records that were not used, which include the queries with a `k`.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`](crate::Live::snapshot_on).
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
    /// The points that are inside at those times.
    pub saved_alerts: StreamVec<'s, T, SavedAlert<T, Q, K>>,
}
