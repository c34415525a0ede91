//! Unpacks the owners' outcomes, and nets the two halves of the change to a query that went on in another slot.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::InputCapability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Pending, Stateless, ToWorker, send, wake_only_with_work};
use crate::answers::{Change, Outcome};
use crate::{Answer, Key};

/// `by_cell` says that the halves may be on two workers. The changes carry their times as a column.
pub(crate) fn changes<'s, T: Time, Q: Key, K: Key>(
    outcomes: StreamVec<'s, T, Outcome<T, Q, K>>,
    by_cell: bool,
) -> StreamVec<'s, T, Change<T, Q, K>> {
    let here = outcomes.scope().index();
    let mut builder = OperatorBuilder::new("Changes".into(), outcomes.scope());
    let meeting =
        move |outcome: &Outcome<T, Q, K>| if let &Outcome::Halves(worker, _) = outcome { worker } else { here };
    let (mut local, mut exchanged) = match by_cell {
        true => (None, Some(builder.new_input(outcomes, ToWorker(meeting)))),
        false => (Some(builder.new_input(outcomes, Pipeline)), None),
    };
    let (mut output, changes) = builder.new_output();
    wake_only_with_work(&mut builder);

    // Both halves come at the first time of their span.
    let mut pending = Pending::<T, Vec<Change<T, Q, K>>>::new(1);
    builder.build(|_| {
        move |frontiers| {
            let mut unpack = |message: InputCapability<T>, outcomes: &mut Vec<_>| {
                for outcome in outcomes.drain(..) {
                    match outcome {
                        Outcome::Changes(changes) => send(&mut output, &message, changes),
                        Outcome::Halves(_, halves) => pending.at(&message).extend(halves),
                        Outcome::Answers(_) => unreachable!("standing queries report changes"),
                    }
                }
            };
            local.iter_mut().for_each(|input| input.for_each(&mut unpack));
            exchanged.iter_mut().for_each(|input| input.for_each(&mut unpack));
            while let Some((at, mut changes)) = pending.pop_complete(frontiers) {
                changes.sort_by(|a, b| (&a.1, &a.0).cmp(&(&b.1, &b.0)));
                changes.dedup_by(|later, first| {
                    let same = later.0 == first.0 && later.1 == first.1 && later.2 != first.2 && first.2 != 0;
                    first.2 += if same { later.2 } else { 0 };
                    same
                });
                changes.retain(|change| change.2 != 0);
                send(&mut output, &at[0], changes);
            }
        }
    });
    changes
}

/// The answers carry their times as a column.
pub(crate) fn whole_answers<'s, T: Time, Q: Key, K: Key>(
    outcomes: StreamVec<'s, T, Outcome<T, Q, K>>,
) -> StreamVec<'s, T, (Answer<Q, K>, T)> {
    outcomes.flat_map(|outcome| match outcome {
        Outcome::Answers(answers) => answers,
        _ => unreachable!("one-shot queries report answers"),
    })
}
