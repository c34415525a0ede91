//! Splits the window's additions and removals into sub-streams, one for each worker.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Map;

use super::Time;
use super::plumbing::{Addressed, Log, Pending, addressed, ignore_frontiers, send, wake_only_with_work};
use crate::batch::Delta;
use crate::metric::Space;
use crate::routing::{CellMap, Parcel, Router, Sample, Sampler, Survey};
use crate::{Key, Stage};

pub(super) type Parcels<'s, T, K, G> = Addressed<'s, T, Parcel<K, G>>;

/// A window's output.
pub(super) type Deltas<'s, T, K, G> = StreamVec<'s, T, Delta<K, G>>;

fn parcels<K: Key, G: Key>(
    router: &mut Router<K, G>,
    source: usize,
    cells: Option<&Arc<CellMap>>,
) -> Vec<(usize, Parcel<K, G>)> {
    let parcel =
        |(worker, delta)| (worker, Parcel { source, delta, cells: cells.filter(|_| worker == source).cloned() });
    router.deltas().map(parcel).filter(|(_, parcel)| !parcel.delta.is_empty() || parcel.cells.is_some()).collect()
}

/// A window has the keys that hash to its worker, so its records stay there.
pub(super) fn by_key<'s, T: Time, K: Key, G: Key>(deltas: Deltas<'s, T, K, G>) -> Parcels<'s, T, K, G> {
    let source = deltas.scope().index();
    deltas.map(move |delta| (source, Parcel { source, delta, cells: None }))
}

/// Passes the deltas on, and tells every worker where some of their additions lie.
fn survey<'s, T: Time, K: Key, G: Key>(
    deltas: Deltas<'s, T, K, G>,
    space: &Space,
    of_queries: bool,
) -> (Deltas<'s, T, K, G>, Addressed<'s, T, Sample>) {
    let (scope, space) = (deltas.scope(), space.clone());
    let (source, workers) = (scope.index(), scope.peers());
    let mut builder = OperatorBuilder::new("Survey".into(), scope);
    let mut input = builder.new_input(deltas, Pipeline);
    let (mut deltas_out, passed) = builder.new_output();
    let (mut samples_out, samples) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Exchange);
    ignore_frontiers(&mut builder);

    let mut sampler = Sampler::default();
    builder.build(|_| {
        move |_| {
            input.for_each(|message, deltas| {
                let places: Vec<_> = deltas.iter().flat_map(|delta| sampler.sample(delta, &space, workers)).collect();
                if !places.is_empty() {
                    log.timed(|counts| {
                        let copies: Vec<_> =
                            vec![Sample { source, of_queries, places }; workers].into_iter().enumerate().collect();
                        counts.bytes += log.bytes(&copies);
                        send(&mut samples_out, &message, copies);
                    });
                }
                send(&mut deltas_out, &message, std::mem::take(deltas));
            });
        }
    });
    (passed, samples)
}

/// Sends points and queries to the workers whose cells they lie in, and moves them when the cells are redrawn.
pub(super) fn by_cell<'s, T: Time, K: Key, Q: Key, G: Key>(
    points: Deltas<'s, T, K, G>,
    queries: Deltas<'s, T, Q, G>,
    one_shot: bool,
    space: &Space,
) -> (Parcels<'s, T, K, G>, Parcels<'s, T, Q, G>) {
    let (scope, space) = (points.scope(), space.clone());
    let (source, workers) = (scope.index(), scope.peers());
    let (mut point_router, mut query_router) = (Router::new(workers, false), Router::new(workers, one_shot));
    let ((points, point_samples), (queries, query_samples)) =
        (survey(points, &space, false), survey(queries, &space, true));
    let samples = point_samples.concat(query_samples);

    let mut builder = OperatorBuilder::new("ExchangeByCell".into(), scope);
    let mut points = builder.new_input(points, Pipeline);
    let mut queries = builder.new_input(queries, Pipeline);
    let mut samples = builder.new_input(samples, addressed());
    let (mut points_out, point_parcels) = builder.new_output();
    let (mut queries_out, query_parcels) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Exchange);
    wake_only_with_work(&mut builder);

    let mut pending = Pending::<T, (Delta<K, G>, Delta<Q, G>, Vec<Sample>)>::new(2);
    let (mut survey, mut cells) = (Survey::default(), None::<Arc<CellMap>>);
    builder.build(|_| {
        move |frontiers| {
            points.for_each(|message, data| pending.at(&message).0 = data.pop().unwrap_or_default());
            queries.for_each(|message, data| pending.at(&message).1 = data.pop().unwrap_or_default());
            samples.for_each(|message, data| pending.at(&message).2.extend(data.drain(..).map(|(_, sample)| sample)));
            while let Some((at, (points, queries, samples))) = pending.pop_complete(frontiers) {
                log.timed(|counts| {
                    let redrawn = survey.update(samples, cells.as_deref(), workers).map(Arc::new);
                    cells = redrawn.clone().or(cells.take());
                    let cells = cells.as_ref().expect("the first addition is sampled");
                    let worker_at = |row: &[u64]| cells.worker_at(&space.embed(row));
                    point_router.route(points, worker_at);
                    query_router.route(queries, worker_at);
                    if redrawn.is_some() {
                        point_router.reroute(worker_at);
                        query_router.reroute(worker_at);
                    }
                    let points = parcels(&mut point_router, source, redrawn.as_ref());
                    let queries = parcels(&mut query_router, source, redrawn.as_ref());
                    counts.bytes += log.bytes(&points) + log.bytes(&queries);
                    send(&mut points_out, &at[0], points);
                    send(&mut queries_out, &at[1], queries);
                });
            }
        }
    });
    (point_parcels, query_parcels)
}
