//! Checks records, packs them into columns, and sends them to windows by key.
//! Nothing after this knows the type of a position.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Addressed, Log, Pending, ignore_frontiers, send, time_of};
use crate::batch::{Entry, Updates, push_chunked};
use crate::routing::worker_of;
use crate::{Key, Limit, Plan, Query, Reason, Stage, Update};

/// A point's update or a query's.
pub(super) trait Record<K, P, G>: 'static {
    fn parts(self) -> (Update<K, P, G>, Option<Limit>);
}

impl<K: 'static, P: 'static, G: 'static> Record<K, P, G> for Update<K, P, G> {
    fn parts(self) -> (Self, Option<Limit>) {
        (self, None)
    }
}

impl<K: 'static, P: 'static, G: 'static> Record<K, P, G> for Query<K, P, G> {
    fn parts(self) -> (Update<K, P, G>, Option<Limit>) {
        (self.update, Some(self.limit))
    }
}

pub(super) struct Intake<T> {
    /// Keys may repeat, and be deleted.
    pub keyed: bool,
    /// Upserts are to be ranked for a count window.
    pub ranked: bool,
    pub ranges_only: bool,
    /// Earlier records take effect at this time.
    pub start: T,
}

/// The sequence and key of an upsert, and the worker whose window gets it.
pub(super) type Ticket<K> = (u64, K, u32);

pub(super) struct Ingested<'s, T: Time, K, G> {
    pub updates: Addressed<'s, T, Updates<K, G>>,
    pub tickets: Addressed<'s, T, Vec<Ticket<K>>>,
    pub rejected: StreamVec<'s, T, (K, Reason)>,
}

pub(super) fn ingest<'s, T: Time, K: Key, P: 'static, G: Key>(
    records: StreamVec<'s, T, impl Record<K, P, G>>,
    plan: &Plan<P>,
    intake: Intake<T>,
) -> Ingested<'s, T, K, G> {
    let (scope, plan) = (records.scope(), plan.clone());
    let workers = scope.peers();
    let mut builder = OperatorBuilder::new("Ingest".into(), scope);
    let mut input = builder.new_input(records, Pipeline);
    let (mut updates_out, updates) = builder.new_output();
    let (mut tickets_out, tickets) = builder.new_output();
    let (mut rejected_out, rejected) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Ingest);
    ignore_frontiers(&mut builder);

    // Small messages at one time are joined into large batches, but nothing is kept past the activation.
    let mut pending = Pending::<T, Vec<Updates<K, G>>>::new(1 + usize::from(intake.ranked));
    builder.build(|_| {
        move |_| {
            log.timed(|counts| {
                input.for_each(|message, records| {
                    let (outbox, mut rejects) =
                        (pending.delayed(&message, time_of(&message).max(&intake.start)), Vec::new());
                    outbox.resize_with(workers, Updates::default);
                    for (update, limit) in records.drain(..).map(Record::parts) {
                        let worker = if workers > 1 { worker_of(&update.key, workers) } else { 0 };
                        if let Err(reject) = pack(&plan, &intake, update, limit, &mut outbox[worker]) {
                            rejects.push(reject);
                        }
                    }
                    send(&mut rejected_out, &message, rejects);
                });
                while let Some((at, outbox)) = pending.pop() {
                    let updates: Vec<_> =
                        outbox.into_iter().enumerate().filter(|(_, updates)| !updates.is_empty()).collect();
                    if intake.ranked {
                        let tickets = updates.iter().map(|(worker, updates)| {
                            (
                                0,
                                updates
                                    .tickets()
                                    .map(|(sequence, key)| (sequence, key.clone(), *worker as u32))
                                    .collect(),
                            )
                        });
                        let tickets: Vec<_> = tickets.collect();
                        counts.bytes += log.bytes(&tickets);
                        send(&mut tickets_out, &at[1], tickets);
                    }
                    counts.bytes += log.bytes(&updates);
                    send(&mut updates_out, &at[0], updates);
                }
            });
        }
    });
    Ingested { updates, tickets, rejected }
}

#[inline]
fn pack<T, K, P, G>(
    plan: &Plan<P>,
    intake: &Intake<T>,
    Update { key, sequence, place }: Update<K, P, G>,
    limit: Option<Limit>,
    updates: &mut Updates<K, G>,
) -> Result<(), (K, Reason)> {
    let Some((position, group)) = place else {
        if !intake.keyed {
            return Err((key, Reason::DeleteInAppendOnly));
        }
        updates.deletes.push((sequence, key));
        return Ok(());
    };
    let batch = push_chunked(&mut updates.upserts);
    let checked = match limit {
        Some(Limit { k: Some(_), .. }) if intake.ranges_only => Err(Reason::NotARange),
        Some(limit) => plan.check_limit(limit),
        None => Ok(()),
    };
    if let Err(reason) = checked.and_then(|()| plan.encode(&position, &mut batch.rows)) {
        return Err((key, reason));
    }
    batch.entries.push(Entry::new(key, group, sequence));
    batch.limits.extend(limit);
    Ok(())
}
