//! The fixed-radius filter, stage by stage and without a loop: partition, query index, match.
//!
//! A range answer is a union over the shards, so each worker owns every query for its own share of the points.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::changes::changes;
use super::exchange::{Delivery, Spread};
use super::live::{Opened, SavedPoints, rejects};
use super::matching::{Job, Jobs, Loan, matching};
use super::plumbing::at_own_times;
use super::plumbing::{Log, Pending, addressed, ignore_frontiers, send};
use super::snapshot::saved_queries;
use super::spans::{census, in_spans};
use super::{Live, Time};
use crate::answers::{Mode, Outbox, Outcome, Owner};
use crate::packer::Accepts;
use crate::routing::Subject;
use crate::shard::Shard;
use crate::{Counts, Key, Neighbor, Query, Rejected, SavedPoint, Stage};

/// The live points, split by key into one sub-stream for each worker.
#[must_use]
pub struct Partitioned<'s, T: Time, K: 'static, P, G: 'static = ()> {
    points: Opened<'s, T, K, P, G>,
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
        Partitioned { points: self.open() }
    }
}

impl<'s, T: Time, K: Key, P: 'static, G: Key> Partitioned<'s, T, K, P, G> {
    /// Indexes standing range queries on every worker. Radii are inclusive, and a query with a `k` is rejected.
    pub fn query_index<Q: Key>(self, ranges: StreamVec<'s, T, Query<Q, P, G>>) -> Indexed<'s, T, Q, K, P, G> {
        let (scope, workers, settings) = (ranges.scope(), ranges.scope().peers(), &self.points.plan.settings);
        let (ranges, rejected_ranges) = self.points.open_queries(ranges, Mode::Standing, Accepts::OnlyRanges);
        let (points, queries) = (
            census(self.points.stages.deltas, Subject::Points, None),
            census(ranges.deltas, Subject::StandingQueries, None),
        );
        let ((points, copies), gate) = in_spans(scope, vec![points.1, queries.1], |lanes| {
            (lanes.add(points.0, Spread::ByKey), lanes.add(queries.0, Spread::Everywhere))
        });

        let mut builder = OperatorBuilder::new("QueryIndex".into(), scope);
        let mut points = builder.new_input(points, addressed());
        let mut queries = builder.new_input(copies, addressed());
        let (mut output, stream) = builder.new_output();
        let log = Log::new(scope, &builder, Stage::QueryIndex);
        ignore_frontiers(&mut builder);

        let filter = Filter {
            shard: Shard::new(settings, 1, false),
            owner: Owner::new(settings, Mode::Standing, None, 0, (0, 1)),
            silent_until: self.points.stages.silent_until,
            queries: Delivery::default(),
        };
        let loan = Loan::new(filter, scope, &builder);
        let jobs = Jobs { stream, loan: Rc::clone(&loan), on_gpu: settings.gpu.is_some() };
        let mut pending = Pending::<T, (Delivery<T, K, G>, Delivery<T, Q, G>)>::new(1);
        let mut has_run = false;
        builder.build(|_| {
            move |_| {
                points.for_each(|message, data| pending.at(&message).0.receive(data));
                queries.for_each(|message, data| pending.at(&message).1.receive(data));
                while pending
                    .first()
                    .is_some_and(|(_, (points, queries))| points.span.is_some() && queries.parcels.len() == workers)
                    && let Some(mut filter) = loan.take()
                    && let Some((at, (points, queries))) = pending.pop()
                {
                    if std::mem::replace(&mut has_run, true) {
                        // Points go by key, so this shard is a fair sample of them all.
                        gate.measure_span(filter.shard.pairs_of_span() * workers as u64);
                    }
                    gate.start_span();
                    log.timed(|counts| filter.shard.apply_points(points.parcels, counts));
                    filter.queries = queries;
                    send(&mut output, &at[0], vec![filter]);
                }
            }
        });
        let (rejected, saved_points) = (rejects(self.points.rejected, Some(rejected_ranges)), self.points.saved);
        Indexed { jobs, rejected, saved_points, saved_queries: saved_queries(ranges.saved, &self.points.plan) }
    }
}

impl<'s, T: Time, Q: Key, K: Key, P, G: Key> Indexed<'s, T, Q, K, P, G> {
    /// Tests the pairs that the index lets through, on the plan's backend.
    pub fn matches(self) -> Matches<'s, T, Q, K, P, G> {
        let Self { jobs, rejected, saved_points, saved_queries } = self;
        let outcomes = matching(jobs, 1, |_, _| 0).remove(0);
        Matches {
            changes: at_own_times(changes(outcomes, false), |change| change),
            rejected,
            saved_points,
            saved_queries,
        }
    }
}

/// A shard with an owner of its own, and the span that they are to work on.
struct Filter<T, Q, K, G> {
    shard: Shard<K, G>,
    owner: Owner<Q, K, G>,
    silent_until: Option<T>,
    queries: Delivery<T, Q, G>,
}

impl<T: Time, Q: Key, K: Key, G: Key> Job for Filter<T, Q, K, G> {
    type Output = Outcome<T, Q, K>;

    fn run(&mut self, outputs: &mut [Vec<Self::Output>], counts: &mut Counts) {
        let Delivery { parcels, span } = std::mem::take(&mut self.queries);
        let mut out = Outbox::new(span.as_ref().expect("a span comes with its parcels"), 1);
        let pushed = self.shard.run(counts).into_iter().map(|(_, report)| report).collect();
        self.owner.begin(parcels, pushed, &mut out);
        // The first round has the asks, and the second the guards.
        for _ in 0..2 {
            for (_, orders) in self.owner.orders() {
                self.shard.apply_orders(orders, counts);
                self.shard.run(counts).into_iter().for_each(|(_, report)| self.owner.pulled(report, &mut out));
            }
        }
        *counts += self.owner.take_counts();
        if self.silent_until.as_ref().is_none_or(|silent| out.span.times[0] > *silent) {
            outputs[0] = out.finish();
        }
    }

    fn take_failure(&mut self) -> Option<String> {
        self.shard.take_failure()
    }
}
