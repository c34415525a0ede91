//! Gives each upsert its rank among all workers' upserts, for a count window.

use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::ingest::Ticket;
use super::plumbing::{Addressed, Log, Pending, addressed, send, wake_only_with_work};
use crate::window::{Ranker, Ranks};
use crate::{Key, Stage};

pub(super) fn rank<'s, T: Time, K: Key>(tickets: Addressed<'s, T, Vec<Ticket<K>>>) -> Addressed<'s, T, Ranks> {
    let (scope, workers) = (tickets.scope(), tickets.scope().peers());
    let mut builder = OperatorBuilder::new("Rank".into(), scope);
    let mut input = builder.new_input(tickets, addressed());
    let (mut output, ranks) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Window);
    wake_only_with_work(&mut builder);

    let (mut pending, mut ranker) = (Pending::<T, Vec<Ticket<K>>>::new(1), Ranker::default());
    builder.build(|_| {
        move |frontiers| {
            input.for_each(|message, data| {
                let stash = pending.at(&message);
                data.drain(..)
                    .for_each(|(_, tickets)| if stash.is_empty() { *stash = tickets } else { stash.extend(tickets) });
            });
            while let Some((at, tickets)) = pending.pop_complete(frontiers) {
                log.timed(|counts| {
                    let ranks: Vec<_> = ranker.rank(tickets, workers).into_iter().enumerate().collect();
                    counts.bytes += log.bytes(&ranks);
                    send(&mut output, &at[0], ranks);
                });
            }
        }
    });
    ranks
}
