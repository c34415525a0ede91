//! An operator that gives its logic all the rows of one time at once, and the times in order.

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::{Earliest, RowQueue, Time, ToWorker, is_complete, send, sort_by_time, wake_only_with_work};

/// Rows carry their times as a column. `worker` gives the one that gets an input, out of so many.
pub(crate) fn in_time_order<'s, T: Time, I: ExchangeData, O: 'static>(
    name: &str,
    inputs: Vec<StreamVec<'s, T, (I, T)>>,
    worker: fn(&I, usize) -> usize,
    mut apply: impl FnMut(&mut Vec<I>, &mut dyn FnMut(O)) + 'static,
) -> StreamVec<'s, T, (O, T)> {
    let (scope, workers) = (inputs[0].scope(), inputs[0].scope().peers());
    let mut builder = OperatorBuilder::new(name.into(), scope);
    let by_worker = move |(input, _): &(I, T)| worker(input, workers);
    let mut inputs: Vec<_> = inputs.into_iter().map(|input| builder.new_input(input, ToWorker(by_worker))).collect();
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let (mut earliest, mut waiting) = (Earliest::new(1), RowQueue::new());
    builder.build(|_| {
        move |frontiers| {
            for input in &mut inputs {
                input.for_each(|message, rows| {
                    earliest.cover(&message);
                    waiting.push(std::mem::take(rows));
                });
            }
            let Some(at) = earliest.get() else { return };
            let mut due = waiting.take(|time| is_complete(frontiers, time));
            sort_by_time(&mut due);
            let (mut due, mut now, mut rows) = (due.into_iter().peekable(), Vec::new(), Vec::new());
            while let Some(time) = due.peek().map(|(_, time)| time.clone()) {
                now.extend(std::iter::from_fn(|| due.next_if(|(_, at)| *at == time)).map(|(input, _)| input));
                apply(&mut now, &mut |row| rows.push((row, time.clone())));
                now.clear();
            }
            send(&mut output, &at[0], rows);
            earliest.delay_to(waiting.next_time());
        }
    });
    stream
}
