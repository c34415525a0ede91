//! Merges the workers' best points into answers, at the home of each query.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::batch::{Batch, Candidate, Delta};
use crate::dealt_tree::Found;
use crate::operators::Time;
use crate::operators::plumbing::{Log, Pending, addressed, send, wake_only_with_work};
use crate::slots::grown;
use crate::{Answer, Key, Stage};

pub(super) fn merge<'s, T: Time, Q: Key, K: Key, G: Key>(
    queries: StreamVec<'s, T, Delta<Q, G>>,
    found: StreamVec<'s, T, (usize, Found<K>)>,
) -> StreamVec<'s, T, (Answer<Q, K>, T)> {
    let scope = queries.scope();
    let mut builder = OperatorBuilder::new("MergeAnswers".into(), scope);
    let mut queries = builder.new_input(queries, Pipeline);
    let mut found = builder.new_input(found, addressed());
    let (mut output, answers) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Answers);
    wake_only_with_work(&mut builder);

    let mut pending = Pending::<T, (Vec<Batch<Q, G>>, Vec<Vec<Candidate<K>>>)>::new(1);
    builder.build(|_| {
        move |frontiers| {
            queries.for_each(|message, deltas| {
                pending.at(&message).0.extend(deltas.drain(..).flat_map(|delta| delta.added));
            });
            found.for_each(|message, found| {
                let (_, by_slot) = pending.at(&message);
                for (slot, points) in found.drain(..).flat_map(|(_, found)| found) {
                    grown(by_slot, slot).extend(points);
                }
            });
            while let Some((at, (queries, mut by_slot))) = pending.pop_complete(frontiers) {
                log.timed(|counts| {
                    let mut answers = Vec::new();
                    for (query, limit) in queries.into_iter().flat_map(|b| b.entries.into_iter().zip(b.limits)) {
                        let mut points = std::mem::take(grown(&mut by_slot, query.slot));
                        counts.answer_updates += points.len() as u64;
                        points.sort_by(Candidate::rank);
                        points.truncate(limit.k.unwrap_or(usize::MAX));
                        let neighbors = points.into_iter().map(|point| (point.key, point.distance)).collect();
                        answers.push((Answer { query: query.key, neighbors }, at[0].time().clone()));
                    }
                    counts.pulls = answers.len() as u64;
                    send(&mut output, &at[0], answers);
                });
            }
        }
    });
    answers
}
