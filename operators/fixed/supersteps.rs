//! The loop in which queries migrate. One pass is one superstep, and the frontier is its barrier.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, ConnectLoop, Enter, Feedback, Leave};

use crate::batch::{Batch, Delta};
use crate::dealt_tree::{Found, Mail, Share, TreeSearcher};
use crate::metric::Space;
use crate::operators::Time;
use crate::operators::plumbing::{Log, Pending, addressed, is_complete, send, wake_only_with_work};
use crate::{Key, LogEvent, Stage, Supersteps};

/// Gives each worker's best points, addressed to the homes of their queries.
pub(super) fn search<'s, T: Time, Q: Key, K: Key, G: Key>(
    shares: StreamVec<'s, T, (usize, Share<K, G>)>,
    queries: StreamVec<'s, T, Delta<Q, G>>,
    space: Space,
    supersteps: Supersteps,
) -> StreamVec<'s, T, (usize, Found<K>)> {
    let outer = shares.scope();
    outer.scoped::<(T, u32), _, _>("SearchFixed", |scope| {
        let (here, workers) = (scope.index(), scope.peers());
        let (handle, mail) = scope.feedback::<Vec<(usize, Mail)>>((Default::default(), 1));
        let mut builder = OperatorBuilder::new("Supersteps".into(), scope);
        let mut shares = builder.new_input(shares.enter(scope), addressed());
        let mut queries = builder.new_input(queries.enter(scope), Pipeline);
        let mut mail = builder.new_input(mail, addressed());
        let (mut mail_out, sent) = builder.new_output();
        let (mut found_out, found) = builder.new_output();
        let log = Log::new(scope, &builder, Stage::Match);
        wake_only_with_work(&mut builder);

        let mut searcher = None;
        let mut pending = Pending::<(T, u32), (Vec<Batch<Q, G>>, Vec<Mail>)>::new(2);
        // For what was found at the time under way. It is not on the loop's output, and so holds no superstep back.
        let mut under_way: Option<Capability<(T, u32)>> = None;
        builder.build(|_| {
            move |frontiers| {
                shares.for_each(|_, shares| {
                    for (_, share) in shares.drain(..) {
                        let points = searcher
                            .insert(TreeSearcher::new(share, space.clone(), supersteps, here, workers))
                            .points_held();
                        log.event(|operator| LogEvent::IndexSize { operator, points, queries: 0 });
                    }
                });
                queries.for_each(|message, deltas| {
                    pending.at(&message).0.extend(deltas.drain(..).flat_map(|delta| delta.added));
                });
                mail.for_each(|message, mail| pending.at(&message).1.extend(mail.drain(..).map(|(_, mail)| mail)));
                let Some(searcher) = &mut searcher else { return };
                loop {
                    let is_over =
                        |at: &mut Capability<(T, u32)>| is_complete(frontiers, &(at.time().0.clone(), u32::MAX));
                    if let Some(at) = under_way.take_if(is_over) {
                        send(&mut found_out, &at, searcher.finish());
                    }
                    let Some((at, (queries, mail))) = pending.pop_complete(frontiers) else { break };
                    let (time, step) = at[0].time().clone();
                    under_way.get_or_insert_with(|| at[1].clone());
                    log.timed(|counts| {
                        queries.into_iter().for_each(|batch| searcher.admit(batch));
                        let done = searcher.superstep(step, mail);
                        let (distances, visits, messages, limit) =
                            (done.distances, done.visits, done.messages, done.limit);
                        log.event(|operator| LogEvent::Superstep {
                            operator,
                            step,
                            distances,
                            visits,
                            messages,
                            limit,
                        });
                        (counts.pairs, counts.distances, counts.bytes) = (distances, distances, log.bytes(&done.mail));
                        send(&mut mail_out, &at[0], done.mail);
                    });
                    if searcher.is_busy() {
                        pending.wake_at(&(time, step + 1), &at);
                    }
                }
            }
        });
        sent.connect_loop(handle);
        found.leave(outer)
    })
}
