//! Gives each upsert its rank among all workers' upserts, for a count window.

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::ingest::Packed;
use super::plumbing::{Addressed, Earliest, Log, addressed, ignore_frontiers, is_complete, send, wake_only_with_work};
use crate::batch::Runs;
use crate::window::{Ranker, Ranks, Tickets, tickets};
use crate::{Key, Stage};

/// The most times that one activation ranks.
const FUEL: usize = 1 << 13;

pub(super) type Ranked<'s, T> = Addressed<'s, T, Runs<T, Ranks>>;

/// Passes the updates on.
pub(super) fn rank<'s, T: Time, K: Key, G: Key>(updates: Packed<'s, T, K, G>) -> (Packed<'s, T, K, G>, Ranked<'s, T>) {
    let scope = updates.scope();
    let mut builder = OperatorBuilder::new("Tickets".into(), scope);
    let mut input = builder.new_input(updates, Pipeline);
    let (mut updates_out, updates) = builder.new_output();
    let (mut tickets_out, to_rank) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Ingest);
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, chunks| {
                log.timed(|counts| {
                    let tickets: Vec<_> = chunks.iter().map(|(worker, chunk)| (0, tickets(chunk, *worker))).collect();
                    counts.bytes += log.bytes(&tickets);
                    send(&mut tickets_out, &message, tickets);
                });
                send(&mut updates_out, &message, std::mem::take(chunks));
            });
        }
    });
    (updates, rank_tickets(to_rank))
}

fn rank_tickets<'s, T: Time, K: Key>(tickets: Addressed<'s, T, Tickets<T, K>>) -> Ranked<'s, T> {
    let (scope, workers) = (tickets.scope(), tickets.scope().peers());
    let mut builder = OperatorBuilder::new("Rank".into(), scope);
    let mut input = builder.new_input(tickets, addressed());
    let (mut output, ranks) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Window);
    wake_only_with_work(&mut builder);

    let activator = scope.activator_for(builder.operator_info().address);
    let (mut earliest, mut ranker) = (Earliest::new(1), Ranker::new());
    builder.build(|_| {
        move |frontiers| {
            input.for_each(|message, data| {
                earliest.cover(&message);
                data.drain(..).for_each(|(_, tickets)| ranker.receive(tickets));
            });
            let is_complete = |time: &T| is_complete(frontiers, time);
            if let Some(at) = earliest.get().filter(|_| ranker.next_time().is_some_and(is_complete)) {
                log.timed(|counts| {
                    let ranks: Vec<_> = ranker.rank(is_complete, FUEL, workers).into_iter().enumerate().collect();
                    counts.bytes += log.bytes(&ranks);
                    send(&mut output, &at[0], ranks);
                });
            }
            earliest.delay_to(ranker.next_time());
            if ranker.next_time().is_some_and(is_complete) {
                activator.activate();
            }
        }
    });
    ranks
}
