//! The fixed-radius filter, stage by stage and without a loop: partition, query index, match.
//!
//! A range answer is a union over the shards, so each worker owns every query for its own share of the points.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Map;

use super::changes::changes;
use super::exchange::{Parcels, by_key};
use super::live::{Asked, Opened, SavedPoints, Setting, rejects};
use super::matching::{Desk, Job, Jobs, matching};
use super::plumbing::{Log, Pending, addressed, send, wake_only_with_work};
use super::snapshot::saved_queries;
use super::{Live, Time};
use crate::answers::{Duty, Outbox, Outcome, Owner};
use crate::routing::Parcel;
use crate::shard::{Purpose, Shard};
use crate::{Counts, Key, Neighbor, Query, Reason, Rejected, SavedPoint, Stage};

/// The live points, split by key into one sub-stream for each worker.
#[must_use]
pub struct Partitioned<'s, T: Time, K, P, G = ()> {
    job: Setting<'s, T, P>,
    parcels: Parcels<'s, T, K, G>,
    rejected: StreamVec<'s, T, (K, Reason)>,
    saved: SavedPoints<'s, T, K, P, G>,
}

/// The sub-streams, each beside an index of all the range queries.
#[must_use]
pub struct Indexed<'s, T: Time, Q, K, P, G = ()> {
    jobs: Jobs<'s, T, Filter<T, Q, K, G>>,
    rejected: StreamVec<'s, T, Rejected<Q, K>>,
    saved_points: SavedPoints<'s, T, K, P, G>,
    saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
}

/// What the range filter reports. The fields are as in [`Answers`](crate::Answers).
#[non_exhaustive]
pub struct Matches<'s, T: Time, Q, K, P, G = ()> {
    /// The pairs that come within range and go out of it, on the worker that holds the point.
    pub changes: StreamVec<'s, T, (Neighbor<Q, K>, T, isize)>,
    /// The records that were not used.
    pub rejected: StreamVec<'s, T, Rejected<Q, K>>,
    /// The live points at each time given to [`Live::snapshot_on`].
    pub saved_points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    /// The live queries at those times.
    pub saved_queries: StreamVec<'s, T, Query<Q, P, G>>,
}

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// The first stage of the range filter, which gives the same changes as [`knn`](Self::knn) does for range queries.
    ///
    /// It has no loop, and sends no hits between workers. In return every worker holds every query.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).build()?;
    /// let changes = timely_knn::timely::example(move |scope| {
    ///     let points = [Update::upsert(1, [2.0]), Update::upsert(2, [2.5])].to_stream(scope);
    ///     let ranges = [Query::upsert(0, [0.0], Limit::within(2.0))].to_stream(scope);
    ///     let matches = points.window(Window::all(), &plan).partition().query_index(ranges).matches();
    ///     matches.changes.map(|(neighbor, ..)| neighbor.point).capture()
    /// });
    /// assert_eq!(changes.extract(), [(0, vec![1])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn partition(self) -> Partitioned<'s, T, K, P, G> {
        let Opened { job, deltas, rejected, saved, .. } = self.open();
        Partitioned { job, parcels: by_key(deltas), rejected, saved }
    }
}

impl<'s, T: Time, K: Key, P: 'static, G: Key> Partitioned<'s, T, K, P, G> {
    /// Indexes standing range queries on every worker. Radii are inclusive, and a query with a `k` is rejected.
    pub fn query_index<Q: Key>(self, ranges: StreamVec<'s, T, Query<Q, P, G>>) -> Indexed<'s, T, Q, K, P, G> {
        let (scope, Setting { plan, resumed_at, .. }) = (ranges.scope(), &self.job);
        let (source, workers) = (scope.index(), scope.peers());
        let (ranges, rejected_ranges) = self.job.queries(ranges, Asked::StandingRanges);
        let copies = ranges
            .deltas
            .flat_map(move |delta| vec![Parcel { source, delta, cells: None }; workers].into_iter().enumerate());

        let mut builder = OperatorBuilder::new("QueryIndex".into(), scope);
        let mut points = builder.new_input(self.parcels, addressed());
        let mut queries = builder.new_input(copies, addressed());
        let (mut output, stream) = builder.new_output();
        let log = Log::new(scope, &builder, Stage::QueryIndex);
        wake_only_with_work(&mut builder);

        let filter = Filter {
            shard: Shard::new(&plan.settings, Purpose::Standing, 1),
            owner: Owner::new(&plan.settings, Duty { standing: true, own: None }, 0, 1),
            time: T::minimum(),
            silent_until: resumed_at.clone(),
            queries: Vec::new(),
        };
        let desk = Desk::new(filter, scope, &builder);
        let jobs = Jobs { stream, desk: Rc::clone(&desk), on_gpu: plan.settings.gpu.is_some() };
        let mut pending = Pending::<T, (Vec<Parcel<K, G>>, Vec<Parcel<Q, G>>)>::new(1);
        builder.build(|_| {
            move |frontiers| {
                points
                    .for_each(|message, data| pending.at(&message).0.extend(data.drain(..).map(|(_, parcel)| parcel)));
                queries
                    .for_each(|message, data| pending.at(&message).1.extend(data.drain(..).map(|(_, parcel)| parcel)));
                while let Some(mut filter) = desk.take() {
                    let Some((at, (points, queries))) = pending.pop_complete(frontiers) else {
                        return desk.put_back(filter);
                    };
                    if !points.is_empty() {
                        log.timed(|counts| filter.shard.apply_points(points, counts));
                    }
                    (filter.time, filter.queries) = (at[0].time().clone(), queries);
                    send(&mut output, &at[0], vec![filter]);
                }
            }
        });
        let rejected = rejects(self.rejected, Some(rejected_ranges));
        Indexed { jobs, rejected, saved_points: self.saved, saved_queries: saved_queries(ranges.saved, plan) }
    }
}

impl<'s, T: Time, Q: Key, K: Key, P, G: Key> Indexed<'s, T, Q, K, P, G> {
    /// Tests the pairs that the index lets through, on the plan's backend.
    pub fn matches(self) -> Matches<'s, T, Q, K, P, G> {
        let Self { jobs, rejected, saved_points, saved_queries } = self;
        Matches { changes: changes(matching(jobs, |_, _| 0), false), rejected, saved_points, saved_queries }
    }
}

/// A shard with an owner of its own, and the time that they are to work on.
struct Filter<T, Q, K, G> {
    shard: Shard<K, G>,
    owner: Owner<Q, K, G>,
    time: T,
    silent_until: Option<T>,
    queries: Vec<Parcel<Q, G>>,
}

impl<T: Time, Q: Key, K: Key, G: Key> Job for Filter<T, Q, K, G> {
    type Output = Outcome<T, Q, K>;

    fn run(&mut self, counts: &mut Counts) -> Vec<Self::Output> {
        let mut out = Outbox::new(self.time.clone());
        let pushed = self.shard.run(counts).into_iter().map(|(_, report)| report).collect();
        self.owner.begin(std::mem::take(&mut self.queries), pushed, &mut out);
        // The first round has the asks, and the second the guards.
        for _ in 0..2 {
            for (_, orders) in self.owner.orders() {
                self.shard.apply_orders(orders, counts);
                self.shard.run(counts).into_iter().for_each(|(_, report)| self.owner.pulled(report, &mut out));
            }
        }
        *counts += self.owner.take_counts();
        if self.silent_until.as_ref().is_none_or(|silent| self.time > *silent) { out.finish() } else { Vec::new() }
    }

    fn take_failure(&mut self) -> Option<String> {
        self.shard.take_failure()
    }
}
