//! Says what happened to each point and query, and from that why each answer changed.

use foldhash::HashMap;
use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Pending, ignore_frontiers, send, wake_only_with_work};
use crate::answers::Change;
use crate::batch::{Delta, Removal};
use crate::routing::worker_of;
use crate::slots::put;
use crate::{Cause, Event, Key};

/// One record for each key that is new, moved, deleted or expired at a time.
pub(super) fn fates<'s, T: Time, K: Key, G: Key>(
    deltas: StreamVec<'s, T, Delta<K, G>>,
) -> StreamVec<'s, T, (K, Cause)> {
    let mut builder = OperatorBuilder::new("Fates".into(), deltas.scope());
    let mut input = builder.new_input(deltas, Pipeline);
    let (mut output, stream) = builder.new_output();
    ignore_frontiers(&mut builder);

    let mut keys = Vec::<Option<K>>::new();
    builder.build(|_| {
        move |_| {
            input.for_each(|message, deltas| {
                for Delta { removed, added } in deltas.drain(..) {
                    let mut fates = Vec::new();
                    for (slot, why) in removed.into_iter().filter(|(_, why)| *why != Removal::Replaced) {
                        let cause = if why == Removal::Deleted { Cause::Deleted } else { Cause::Expired };
                        fates.extend(keys[slot as usize].take().map(|key| (key, cause)));
                    }
                    for entry in added.into_iter().flat_map(|batch| batch.entries) {
                        let was_live = keys.get(entry.slot as usize).is_some_and(Option::is_some);
                        keys.resize(keys.len().max(entry.slot as usize), None);
                        put(&mut keys, entry.slot, Some(entry.key.clone()));
                        fates.extend(
                            entry.fresh.then_some((entry.key, if was_live { Cause::Moved } else { Cause::New })),
                        );
                    }
                    send(&mut output, &message, fates);
                }
            });
        }
    });
    stream
}

pub(super) fn events<'s, T: Time, Q: Key, K: Key>(
    changes: StreamVec<'s, T, Change<T, Q, K>>,
    query_fates: StreamVec<'s, T, (Q, Cause)>,
    point_fates: StreamVec<'s, T, (K, Cause)>,
) -> StreamVec<'s, T, Event<Q, K>> {
    let events = with_fates(
        "QueryCauses",
        changes,
        |change| &change.0.query,
        query_fates,
        |mut changes, fates| {
            changes.sort_by(|a, b| (&a.0.query, &a.0.point).cmp(&(&b.0.query, &b.0.point)));
            // A pair that both leaves and joins has only changed its distance.
            let pairs = changes.chunk_by(|a, b| (&a.0.query, &a.0.point) == (&b.0.query, &b.0.point));
            let event = |(neighbor, _, diff): &Change<T, Q, K>| {
                let cause = if fates.contains_key(&neighbor.query) { Cause::Query } else { Cause::Others };
                Event { neighbor: neighbor.clone(), entered: *diff > 0, cause }
            };
            pairs.filter(|pair| pair.iter().map(|change| change.2).sum::<isize>() != 0).flatten().map(event).collect()
        },
    );
    with_fates(
        "PointCauses",
        events,
        |event| &event.neighbor.point,
        point_fates,
        |mut events, fates| {
            events.iter_mut().for_each(|event| event.cause = *fates.get(&event.neighbor.point).unwrap_or(&event.cause));
            events
        },
    )
}

/// Brings each time's records together with that time's fates of their keys.
fn with_fates<'s, T: Time, D: ExchangeData, F: Key, R: 'static>(
    name: &str,
    records: StreamVec<'s, T, D>,
    key: fn(&D) -> &F,
    fates: StreamVec<'s, T, (F, Cause)>,
    join: impl Fn(Vec<D>, HashMap<F, Cause>) -> Vec<R> + 'static,
) -> StreamVec<'s, T, R> {
    let workers = records.scope().peers();
    let mut builder = OperatorBuilder::new(name.into(), records.scope());
    let mut records = builder.new_input(records, Exchange::new(move |record| worker_of(key(record), workers) as u64));
    let mut fates =
        builder.new_input(fates, Exchange::new(move |(key, _): &(F, Cause)| worker_of(key, workers) as u64));
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let mut pending = Pending::<T, (Vec<D>, Vec<(F, Cause)>)>::new(1);
    builder.build(|_| {
        move |frontiers| {
            records.for_each(|message, data| pending.at(&message).0.append(data));
            fates.for_each(|message, data| pending.at(&message).1.append(data));
            while let Some((at, (records, fates))) = pending.pop_complete(frontiers) {
                if !records.is_empty() {
                    send(&mut output, &at[0], join(records, fates.into_iter().collect()));
                }
            }
        }
    });
    stream
}
