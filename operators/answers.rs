//! The answers operator: it owns some of one question's queries.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::exchange::{Delivery, Parcels};
use super::plumbing::{Addressed, Log, Pending, addressed, ignore_frontiers, send};
use super::spans::SpanGate;
use crate::answers::{Outbox, Outcome, Owner};
use crate::batch::{Orders, Report};
use crate::{Key, Stage};

/// The most reports of replies that one activation takes.
const REPORTS: usize = 2;

pub(super) struct OwnerSetup {
    /// How many parcels of queries a span brings, which is also how many workers a query may come from.
    pub parcels: usize,
    /// Every owner hears from every shard, so the first question's tells this how many pairs each span had.
    pub gate: Option<Rc<SpanGate>>,
}

type Ordered<'s, T, K, G> = Addressed<'s, (T, u32), Orders<K, G>>;
type Outcomes<'s, T, Q, K> = StreamVec<'s, (T, u32), Outcome<T, Q, K>>;

/// Pass 0 waits for all of its span's queries and hits. Replies come in later passes, and are used as they arrive.
pub(super) fn answers<'s, T: Time, Q: Key, K: Key, G: Key>(
    queries: Parcels<'s, (T, u32), T, Q, G>,
    reports: Addressed<'s, (T, u32), Report<K>>,
    mut owner: Owner<Q, K, G>,
    setup: OwnerSetup,
) -> (Ordered<'s, T, K, G>, Outcomes<'s, T, Q, K>) {
    let (scope, workers) = (queries.scope(), queries.scope().peers());
    let mut builder = OperatorBuilder::new("Answers".into(), scope);
    let mut queries = builder.new_input(queries, addressed());
    let mut reports = builder.new_input(reports, addressed());
    let (mut orders_out, orders) = builder.new_output();
    let (mut outcomes_out, outcomes) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Answers);
    ignore_frontiers(&mut builder);

    let activator = scope.activator_for(builder.operator_info().address);
    let (mut pending, mut span) = (Pending::<(T, u32), (Delivery<T, Q, G>, Vec<Report<K>>)>::new(2), None);
    builder.build(|_| {
        move |_| {
            queries.for_each(|message, data| pending.at(&message).0.receive(data));
            reports.for_each(|message, data| pending.at(&message).1.extend(data.drain(..).map(|(_, report)| report)));
            // No shard starts a span before every owner has finished the last, so the first pending time is the next.
            while let Some((at, (delivery, reports))) = pending.first() {
                let starts = at[0].time().1 == 0;
                if starts && (delivery.parcels.len() < setup.parcels || reports.len() < workers) {
                    break;
                }
                span = delivery.span.take().or(span.take());
                log.timed(|counts| {
                    let mut out = Outbox::new(span.as_ref().expect("a span comes with its parcels"), setup.parcels);
                    if starts {
                        let pairs = reports.iter().map(Report::earlier_pairs).sum::<Option<u64>>();
                        setup.gate.iter().zip(pairs).for_each(|(gate, pairs)| gate.measure_span(pairs));
                        owner.begin(std::mem::take(&mut delivery.parcels), std::mem::take(reports), &mut out);
                    }
                    // A few at a time, so that their changes leave before more are made.
                    reports
                        .drain(reports.len().saturating_sub(REPORTS)..)
                        .for_each(|report| owner.pulled(report, &mut out));
                    let orders = owner.orders();
                    *counts = owner.take_counts();
                    counts.bytes += log.bytes(&orders);
                    send(&mut orders_out, &at[0], orders);
                    send(&mut outcomes_out, &at[1], out.finish());
                });
                if !reports.is_empty() {
                    return activator.activate();
                }
                pending.pop();
            }
        }
    });
    (orders, outcomes)
}
