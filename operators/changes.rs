//! Unpacks the owners' outcomes, and nets the changes of a query that moved from one owner to another.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Pending, ignore_frontiers, send, wake_only_with_work};
use crate::Key;
use crate::answers::{Change, Outcome};
use crate::routing::worker_of;

pub(super) fn changes<'s, T: Time, Q: Key, K: Key>(
    outcomes: StreamVec<'s, T, Outcome<T, Q, K>>,
    by_cell: bool,
) -> StreamVec<'s, T, Change<T, Q, K>> {
    let mut builder = OperatorBuilder::new("Changes".into(), outcomes.scope());
    let mut input = builder.new_input(outcomes, Pipeline);
    let (mut changes_out, changes) = builder.new_output();
    let (mut migrating_out, migrating) = builder.new_output();
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, outcomes| {
                for outcome in outcomes.drain(..) {
                    match outcome {
                        Outcome::Changes(changes) => send(&mut changes_out, &message, changes),
                        Outcome::Migrating(changes) => send(&mut migrating_out, &message, changes),
                        Outcome::Answers(_) => unreachable!("standing queries report changes"),
                    }
                }
            });
        }
    });
    if by_cell { changes.concat(net(migrating)) } else { changes }
}

fn net<'s, T: Time, Q: Key, K: Key>(changes: StreamVec<'s, T, Change<T, Q, K>>) -> StreamVec<'s, T, Change<T, Q, K>> {
    let workers = changes.scope().peers();
    let mut builder = OperatorBuilder::new("NetChanges".into(), changes.scope());
    let by_query = Exchange::new(move |(neighbor, ..): &Change<T, Q, K>| worker_of(&neighbor.query, workers) as u64);
    let mut input = builder.new_input(changes, by_query);
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let mut pending = Pending::<T, Vec<Change<T, Q, K>>>::new(1);
    builder.build(|_| {
        move |frontiers| {
            input.for_each(|message, changes| pending.at(&message).append(changes));
            while let Some((at, mut changes)) = pending.pop_complete(frontiers) {
                changes.sort_by(|a, b| a.0.cmp(&b.0));
                changes.dedup_by(|later, first| {
                    let same = later.0 == first.0;
                    first.2 += if same { later.2 } else { 0 };
                    same
                });
                changes.retain(|change| change.2 != 0);
                send(&mut output, &at[0], changes);
            }
        }
    });
    stream
}
