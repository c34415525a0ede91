//! Where every job starts: a stream of updates, seen through a window.

use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::ingest::{Refused, ingest};
use super::plumbing::{Addressed, Stateless};
use super::snapshot::{Restoring, restore, saved_points};
use super::stages::Stages;
use super::window::{Orders, WindowInputs, Windowed, hold_queries};
use super::{Time, Window};
use crate::answers::Mode;
use crate::packer::Accepts;
use crate::window::{Retention, Stretch};
use crate::{Key, Plan, Query, Rejected, SavedPoint, Update};

/// Extension trait for streams of point [`Update`]s.
pub trait Points<'s, T: Time, K, P, G> {
    /// Keeps each point live for as long as `window` says, and measures by `plan`.
    ///
    /// Any worker may feed any update. An update takes effect at the time of its message.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let (plan, window) = (Plan::builder(Euclidean::new(1)).build()?, Window::time(10)?);
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let points = [Update::upsert(7, [3.0])].to_stream(scope);
    ///     let queries = [Query::upsert(0, [0.0], Limit::nearest(1))].to_stream(scope);
    ///     points.window(window, &plan).knn(queries).changes.map(|(n, _, diff)| (n.point, diff)).capture()
    /// });
    /// assert_eq!(changes.extract(), [(0, vec![(7, 1)]), (10, vec![(7, -1)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    fn window(self, window: Window<T>, plan: &Plan<P>) -> Live<'s, T, K, P, G>;
}

impl<'s, T: Time, K: Key, P, G: Key> Points<'s, T, K, P, G> for StreamVec<'s, T, Update<K, P, G>> {
    fn window(self, window: Window<T>, plan: &Plan<P>) -> Live<'s, T, K, P, G> {
        let (stretch, orders, snapshots, resumed) = Default::default();
        Live { updates: self, window, stretch, orders, plan: plan.clone(), snapshots, resumed, repeats_answers: false }
    }
}

/// The live points with keys `K`, positions `P` and groups `G`, waiting to be asked something.
///
/// Each question builds its own operators, with their own copy of the points. To ask several of one copy, use
/// [`share`](Self::share).
#[derive(Clone)]
#[must_use]
pub struct Live<'s, T: Time, K: 'static, P: 'static, G: 'static = ()> {
    updates: StreamVec<'s, T, Update<K, P, G>>,
    pub(super) window: Window<T>,
    pub(super) stretch: Option<Stretch<T>>,
    pub(super) orders: Option<Orders<'s, T, K>>,
    pub(super) plan: Plan<P>,
    snapshots: Option<Addressed<'s, T, ()>>,
    resumed: Option<(T, SavedPoints<'s, T, K, P, G>)>,
    repeats_answers: bool,
}

pub(super) type SavedPoints<'s, T, K, P, G> = StreamVec<'s, T, SavedPoint<T, K, P, G>>;

/// The windowed points, and what the queries' side must know of the job.
pub(super) struct Opened<'s, T: Time, K: 'static, P, G: 'static> {
    pub plan: Plan<P>,
    pub stages: Stages<'s, T, K, G>,
    pub rejected: Refused<'s, T, K>,
    pub saved: SavedPoints<'s, T, K, P, G>,
}

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Takes a snapshot at each time at which `requests` has a record, on any worker.
    ///
    /// The points and queries that are live once that time is complete then appear, at that time, in the `saved_points`
    /// and `saved_queries` of the result. The job stores them as it likes. This keeps a second copy of each key, and
    /// of each position that is shorter than about 100 bytes or is a string.
    pub fn snapshot_on(self, requests: StreamVec<'s, T, ()>) -> Self {
        Self { snapshots: Some(requests.for_all()), ..self }
    }

    /// Starts from the snapshot that was taken at `time`, on any number of workers.
    ///
    /// Feed `saved` its points, and the ordinary query input its queries, at `time` or before and on any workers.
    /// Nothing is reported up to `time`, and later changes are those of a job that never stopped.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Update, Window};
    ///
    /// let (plan, window) = (Plan::builder(Euclidean::new(1)).build()?, Window::time(10)?);
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let points = [Update::upsert(1, [0.0]), Update::upsert(2, [5.0])].to_stream(scope);
    ///     let first = points.window(window.clone(), &plan).snapshot_on([()].to_stream(scope));
    ///     let saved = first.knn_self(Limit::nearest(1)).unwrap().saved_points;
    ///
    ///     let no_updates = Vec::<Update<_, _>>::new().to_stream(scope);
    ///     let second = no_updates.window(window, &plan).resume(0, saved);
    ///     second.knn_self(Limit::nearest(1)).unwrap().changes.map(|(n, _, diff)| (n.point, diff)).capture()
    /// });
    /// assert_eq!(changes.extract(), [(10, vec![(1, -1), (2, -1)])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn resume(self, time: T, saved: StreamVec<'s, T, SavedPoint<T, K, P, G>>) -> Self {
        Self { resumed: Some((time, saved)), ..self }
    }

    /// Has a job that [resumes](Self::resume) report the answers that it starts with, as changes at the time that it
    /// resumes from. State downstream that is built from the changes then starts right.
    pub fn repeat_answers(self) -> Self {
        Self { repeats_answers: true, ..self }
    }

    pub(super) fn open(self) -> Opened<'s, T, K, P, G> {
        let Self { mut updates, window: extent, stretch, orders, plan, snapshots, resumed, repeats_answers } = self;
        let (resumed_at, restoring) = resumed.map(|(time, saved)| (time.clone(), restore(saved, &plan, time))).unzip();
        let mut restored = None;
        if let Some(Restoring { restored: saved, updates: others }) = restoring {
            (updates, restored) = (updates.concat(others), Some(saved));
        }
        let (retention, start) =
            (Retention { stretch, ..extent.retention() }, resumed_at.clone().unwrap_or_else(T::minimum));
        let (updates, rejected) = ingest(updates, &plan, Accepts::for_window(retention.keyed), start.clone());
        let inputs = WindowInputs { updates, restored, keeps_copies: snapshots.is_some(), snapshots, orders };
        let mut stages = Stages::new(&plan.settings, inputs, retention);
        (stages.start, stages.silent_until) = (start, resumed_at.filter(|_| !repeats_answers));
        Opened { saved: saved_points(stages.saved.clone(), &plan), plan, stages, rejected }
    }
}

impl<'s, T: Time, K: Key, P: 'static, G: Key> Opened<'s, T, K, P, G> {
    /// Checks the queries, and leaves each key one change at each time.
    pub fn open_queries<Q: Key>(
        &self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        mode: Mode,
        accepts: Accepts,
    ) -> (Windowed<'s, T, Q, G>, Refused<'s, T, Q>) {
        let (updates, rejected) = ingest(queries, &self.plan, accepts, self.stages.start.clone());
        (hold_queries(updates, (mode, true), self.plan.settings.anatomy(), self.stages.snapshots.clone()), rejected)
    }
}

pub(super) fn rejects<'s, T: Time, Q: Key, K: Key>(
    points: Refused<'s, T, K>,
    queries: Option<Refused<'s, T, Q>>,
) -> StreamVec<'s, T, Rejected<Q, K>> {
    let points = points.map(|(key, reason)| Rejected::Point(key, reason));
    match queries {
        Some(queries) => points.concat(queries.map(|(key, reason)| Rejected::Query(key, reason))),
        None => points,
    }
}
