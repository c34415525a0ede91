//! The timely shell around the search for paths that cross queries.

use std::collections::VecDeque;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Earliest, RowQueue, Stateless, addressed, is_complete, send, wake_only_with_work};
use super::revisions::revisions;
use super::stages::Stages;
use super::standing::Standing;
use crate::Key;
use crate::alerts::{Crossings, Gate, Input};
use crate::batch::TimedDelta;

/// Followers and queries with a `k` have no crossings. The rows carry their times as a column.
pub(super) fn passes<'s, T: Time, Q: Key, K: Key, G: Key>(
    stages: &Stages<'s, T, K, G>,
    standing: &Standing<'s, T, Q, K, G>,
) -> StreamVec<'s, T, (Input<T, Q, K>, T)> {
    let (anatomy, extras) = (stages.settings.anatomy(), standing.extras.clone());
    let gates = revisions(standing.given.clone(), move |revision| {
        let gate = revision.record.and_then(|record| {
            let radius = record.limit().filter(|limit| limit.k.is_none())?.radius?;
            let stands_still = extras.as_ref().is_none_or(|read| read(revision.key, record.row()).followed.is_none());
            stands_still.then(|| (record.group().clone(), anatomy.without_payload(record.row()).into(), radius))
        });
        Some((revision.key.clone(), gate as Option<Gate<G>>))
    });

    let mut builder = OperatorBuilder::new("Crossings".into(), gates.scope());
    let mut gates = builder.new_input(gates.for_all(), addressed());
    let mut points = builder.new_input(stages.deltas.clone(), Pipeline);
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let (mut earliest, mut crossings) = (Earliest::new(1), Crossings::new(&stages.settings));
    // The first delta may be partly done, up to the step that is given with it.
    let (mut waiting_gates, mut deltas) = (RowQueue::new(), VecDeque::<(TimedDelta<T, K, G>, usize)>::new());
    builder.build(|_| {
        move |frontiers| {
            gates.for_each(|message, rows| {
                earliest.cover(&message);
                waiting_gates.push(rows.drain(..).map(|(_, gate)| gate).collect());
            });
            points.for_each(|message, data| {
                earliest.cover(&message);
                deltas.extend(data.drain(..).map(|delta| (delta, 0)));
            });
            let (Some(at), is_complete) = (earliest.get(), |time: &T| is_complete(frontiers, time)) else { return };
            let (mut due, mut rows) = (waiting_gates.take(is_complete), Vec::new());
            due.sort_by(|a, b| b.1.cmp(&a.1));
            while let Some((TimedDelta { times, delta }, done)) = deltas.front_mut() {
                let steps = std::mem::replace(done, times.partition_point(is_complete))..*done;
                for batch in &delta.added {
                    let [from, to] = [steps.start, steps.end]
                        .map(|end| batch.entries.partition_point(|it| usize::from(it.step) < end));
                    for (entry, index) in batch.entries[from..to].iter().zip(from..) {
                        let time = &times[usize::from(entry.step)];
                        while let Some(((query, gate), _)) = due.pop_if(|(_, at)| *at <= *time) {
                            crossings.set_query(query, gate);
                        }
                        let row = batch.rows.get(index);
                        crossings
                            .add_fix(entry, row, |pair, side| rows.push((Input::Passed(pair, side), time.clone())));
                    }
                }
                if deltas.pop_front_if(|(timed, done)| *done == timed.times.len()).is_none() {
                    break;
                }
            }
            due.into_iter().rev().for_each(|((query, gate), _)| crossings.set_query(query, gate));
            send(&mut output, &at[0], rows);
            let next_fix = deltas.front().map(|(timed, done)| &timed.times[*done]);
            earliest.delay_to(next_fix.into_iter().chain(waiting_gates.next_time()).min());
        }
    });
    stream
}
