//! Where every job starts: a stream of updates, seen through a window.

use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use super::exchange::{Deltas, Parcels, by_cell, by_key};
use super::ingest::{Intake, ingest};
use super::plumbing::Addressed;
use super::rank::rank;
use super::snapshot::{Restoring, restore, saved_points};
use super::window::{Inputs, Keeping, Windowed, window};
use super::{Time, Window};
use crate::batch::Updates;
use crate::window::Lifetime;
use crate::{ConfigError, Index, Key, Limit, Plan, Query, Reason, Rejected, Routing, SavedPoint, Update};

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
        Live { updates: self, window, plan: plan.clone(), snapshots: None, resumed: None }
    }
}

/// The live points with keys `K`, positions `P` and groups `G`, waiting to be asked something.
///
/// Each question builds its own operators, with their own copy of the points. Clone this to ask several.
#[derive(Clone)]
#[must_use]
pub struct Live<'s, T: Time, K: 'static, P: 'static, G: 'static = ()> {
    updates: StreamVec<'s, T, Update<K, P, G>>,
    window: Window<T>,
    pub(super) plan: Plan<P>,
    snapshots: Option<StreamVec<'s, T, ()>>,
    resumed: Option<(T, SavedPoints<'s, T, K, P, G>)>,
}

pub(super) type SavedPoints<'s, T, K, P, G> = StreamVec<'s, T, SavedPoint<T, K, P, G>>;

pub(super) type Refused<'s, T, K> = StreamVec<'s, T, (K, Reason)>;

/// The windowed points, and what the queries' side must know of the job.
pub(super) struct Opened<'s, T: Time, K, P, G> {
    pub job: Setting<'s, T, P>,
    /// The updates on their way into the window.
    pub updates: Addressed<'s, T, Updates<K, G>>,
    pub deltas: Deltas<'s, T, K, G>,
    /// Keys may repeat.
    pub keyed: bool,
    pub rejected: Refused<'s, T, K>,
    pub saved: SavedPoints<'s, T, K, P, G>,
}

pub(super) struct Setting<'s, T: Time, P> {
    pub plan: Plan<P>,
    pub resumed_at: Option<T>,
    pub by_cell: bool,
    snapshots: Option<StreamVec<'s, T, ()>>,
}

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Takes a snapshot at each time at which `requests` has a record, on any worker.
    ///
    /// The points and queries that are live once that time is complete then appear, at that time, in the `saved_points`
    /// and `saved_queries` of the result. The job stores them as it likes. This keeps a second copy of each position.
    pub fn snapshot_on(self, requests: StreamVec<'s, T, ()>) -> Self {
        Self { snapshots: Some(requests.broadcast()), ..self }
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

    pub(super) fn check(&self, limit: Limit) -> Result<(), ConfigError> {
        self.plan.check_limit(limit).map_err(ConfigError::Limit)
    }

    pub(super) fn open(self) -> Opened<'s, T, K, P, G> {
        let Self { mut updates, window: extent, plan, snapshots, resumed } = self;
        let several = updates.scope().peers() > 1;
        let (resumed_at, restoring) = resumed.map(|(time, saved)| (time.clone(), restore(saved, &plan, time))).unzip();
        let mut restored = None;
        if let Some(Restoring { restored: saved, updates: others }) = restoring {
            (updates, restored) = (updates.concat(others), Some(saved));
        }
        let (keyed, ranked) = (extent.is_keyed(), extent.counts() && several);
        let start = resumed_at.clone().unwrap_or_else(T::minimum);
        let ingested = ingest(updates, &plan, Intake { keyed, ranked, ranges_only: false, start });
        let ranks = ranked.then(|| rank(ingested.tickets));
        let inputs = Inputs { updates: ingested.updates.clone(), ranks, restored, snapshots: snapshots.clone() };
        let Windowed { deltas, saved } = window(inputs, extent.keeping());
        let by_cell = several
            && match plan.settings.routing {
                Routing::Auto => plan.settings.index == Index::Grid && size_of::<G>() == 0,
                routing => routing == Routing::Cell,
            };
        Opened {
            updates: ingested.updates,
            deltas,
            keyed,
            rejected: ingested.rejected,
            saved: saved_points(saved, &plan),
            job: Setting { plan, resumed_at, by_cell, snapshots },
        }
    }
}

/// What a stream of queries is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asked {
    Standing,
    StandingRanges,
    Once,
}

impl<'s, T: Time, P: 'static> Setting<'s, T, P> {
    /// Checks the queries, and leaves each key one change at each time.
    pub fn queries<Q: Key, G: Key>(
        &self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        asked: Asked,
    ) -> (Windowed<'s, T, Q, G>, Refused<'s, T, Q>) {
        let (start, ranges_only) = (self.resumed_at.clone().unwrap_or_else(T::minimum), asked == Asked::StandingRanges);
        let ingested = ingest(queries, &self.plan, Intake { keyed: true, ranked: false, ranges_only, start });
        (self.hold(ingested.updates, asked, true), ingested.rejected)
    }

    pub fn hold<Q: Key, G: Key>(
        &self,
        updates: Addressed<'s, T, Updates<Q, G>>,
        asked: Asked,
        keyed: bool,
    ) -> Windowed<'s, T, Q, G> {
        let (lifetime, snapshots) = match asked {
            Asked::Once => (Lifetime::Instant, None),
            _ => (Lifetime::Forever, self.snapshots.clone()),
        };
        window(Inputs { updates, ranks: None, restored: None, snapshots }, Keeping { lifetime, keyed, until: None })
    }

    pub fn exchange<K: Key, Q: Key, G: Key>(
        &self,
        points: Deltas<'s, T, K, G>,
        queries: Deltas<'s, T, Q, G>,
        asked: Asked,
    ) -> (Parcels<'s, T, K, G>, Parcels<'s, T, Q, G>) {
        if self.by_cell {
            by_cell(points, queries, asked == Asked::Once, &self.plan.settings.space)
        } else {
            (by_key(points), by_key(queries))
        }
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
