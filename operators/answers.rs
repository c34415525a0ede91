//! The answers operator, and the loop that joins it to the query index.

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{ConnectLoop, Enter, Feedback, Leave};

use super::Time;
use super::exchange::Parcels;
use super::matching::matching;
use super::plumbing::{Addressed, Log, Pending, addressed, has_all, send, wake_only_with_work};
use super::query_index::query_index;
use crate::answers::{Duty, Outbox, Outcome, Owner};
use crate::batch::{Orders, Report};
use crate::plan::Settings;
use crate::routing::Parcel;
use crate::shard::Purpose;
use crate::{Key, Stage};

/// Answers the queries from the points. Nothing is reported at `silent_until` or before.
pub(super) fn answer<'s, T: Time, Q: Key, K: Key, G: Key>(
    points: Parcels<'s, T, K, G>,
    queries: Parcels<'s, T, Q, G>,
    settings: &Settings,
    duty: Duty<Q, K>,
    silent_until: Option<T>,
) -> StreamVec<'s, T, Outcome<T, Q, K>> {
    let purpose = match (duty.standing, duty.own) {
        (true, _) => Purpose::Standing,
        (false, None) => Purpose::Search,
        (false, Some(_)) => Purpose::SelfSearch,
    };
    let outer = points.scope();
    // A tuple orders lexicographically, so every pass of a time comes before the next time. `iterative` would not.
    outer.scoped::<(T, u32), _, _>("Knn", |inner| {
        let (handle, orders) = inner.feedback((Default::default(), 1));
        let jobs = query_index(points.enter(inner), orders, settings, purpose);
        let reports = matching(jobs, |log, reports| log.bytes(reports));
        let owner = Owner::new(settings, duty, inner.index(), inner.peers());
        let (orders, outcomes) = answers(queries.enter(inner), reports, owner, silent_until);
        orders.connect_loop(handle);
        outcomes.leave(outer)
    })
}

/// The most reports of replies that one activation takes.
const REPORTS: usize = 2;

type Ordered<'s, T, K, G> = Addressed<'s, (T, u32), Orders<K, G>>;
type Outcomes<'s, T, Q, K> = StreamVec<'s, (T, u32), Outcome<T, Q, K>>;

/// Pass 0 waits for all of its time's queries and hits. Replies come in later passes, and are used as they arrive.
fn answers<'s, T: Time, Q: Key, K: Key, G: Key>(
    queries: Parcels<'s, (T, u32), Q, G>,
    reports: Addressed<'s, (T, u32), Report<K>>,
    mut owner: Owner<Q, K, G>,
    silent_until: Option<T>,
) -> (Ordered<'s, T, K, G>, Outcomes<'s, T, Q, K>) {
    let (scope, workers) = (queries.scope(), queries.scope().peers());
    let mut builder = OperatorBuilder::new("Answers".into(), scope);
    let mut queries = builder.new_input(queries, addressed());
    let mut reports = builder.new_input(reports, addressed());
    let (mut orders_out, orders) = builder.new_output();
    let (mut outcomes_out, outcomes) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Answers);
    wake_only_with_work(&mut builder);

    let activator = scope.activator_for(builder.operator_info().address);
    let mut pending = Pending::<(T, u32), (Vec<Parcel<Q, G>>, Vec<Report<K>>)>::new(2);
    builder.build(|_| {
        move |frontiers| {
            queries.for_each(|message, data| pending.at(&message).0.extend(data.drain(..).map(|(_, parcel)| parcel)));
            reports.for_each(|message, data| {
                pending.at(&message).1.extend(data.drain(..).map(|(_, report)| report));
            });
            loop {
                let replies = pending.first().is_some_and(|(at, _)| at[0].time().1 > 0);
                let next = match pending.first() {
                    // A few at a time, so that their changes leave before more are made.
                    Some((at, (_, reports))) if replies && reports.len() > REPORTS => {
                        activator.activate();
                        Some((at.clone(), (Vec::new(), reports.split_off(reports.len() - REPORTS))))
                    }
                    _ if replies => pending.pop(),
                    Some((at, (parcels, reports)))
                        if has_all(parcels, workers, &frontiers[0], at[0].time())
                            && has_all(reports, workers, &frontiers[1], at[0].time()) =>
                    {
                        pending.pop()
                    }
                    _ => None,
                };
                let Some((at, (parcels, reports))) = next else { break };
                let time = &at[0].time().0;
                log.timed(|counts| {
                    let mut out = Outbox::new(time.clone());
                    if replies {
                        reports.into_iter().for_each(|report| owner.pulled(report, &mut out));
                    } else {
                        owner.begin(parcels, reports, &mut out);
                    }
                    let orders = owner.orders();
                    *counts = owner.take_counts();
                    counts.bytes += log.bytes(&orders);
                    send(&mut orders_out, &at[0], orders);
                    if silent_until.as_ref().is_none_or(|silent| time > silent) {
                        send(&mut outcomes_out, &at[1], out.finish());
                    }
                });
                if pending.first().is_some_and(|(first, _)| first[0].time() == at[0].time()) {
                    break;
                }
            }
        }
    });
    (orders, outcomes)
}
