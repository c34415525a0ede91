//! The query index operator: it keeps a worker's points and the queries' guards current, and hands out the matching.

use std::collections::VecDeque;
use std::rc::Rc;

use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::exchange::{Delivery, Parcels};
use super::matching::{Job, Jobs, Loan};
use super::plumbing::{Addressed, Log, Pending, addressed, is_complete, send, wake_only_with_work};
use super::spans::SpanGate;
use crate::batch::{Orders, Report};
use crate::plan::Settings;
use crate::shard::Shard;
use crate::{Counts, Index, Key, LogEvent, Stage};

/// A job takes no more orders once it has this many pulls. The grid gains from having many, to sort by place.
const PULLS: usize = 1 << 17;

impl<K: Key, G: Key> Job for Shard<K, G> {
    type Output = (usize, Report<K>);

    /// Each question has an output, and an owner on every worker.
    fn run(&mut self, outputs: &mut [Vec<Self::Output>], counts: &mut Counts) {
        let workers = self.owners() / outputs.len();
        Shard::run(self, counts)
            .into_iter()
            .for_each(|(owner, report)| outputs[owner / workers].push((owner % workers, report)));
    }

    fn take_failure(&mut self) -> Option<String> {
        Shard::take_failure(self)
    }
}

/// Points come in pass 0 of their span, in this many `parcels`. Orders come in later passes.
pub(super) fn query_index<'s, T: Time, K: Key, G: Key>(
    points: Parcels<'s, (T, u32), T, K, G>,
    orders: Addressed<'s, (T, u32), Orders<K, G>>,
    shard: Shard<K, G>,
    settings: &Settings,
    parcels: usize,
    gate: Rc<SpanGate>,
) -> Jobs<'s, (T, u32), Shard<K, G>> {
    let scope = points.scope();
    let mut builder = OperatorBuilder::new("QueryIndex".into(), scope);
    let mut points = builder.new_input(points, addressed());
    let mut orders = builder.new_input(orders, addressed());
    let (mut output, stream) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::QueryIndex);
    wake_only_with_work(&mut builder);

    let loan = Loan::new(shard, scope, &builder);
    let jobs = Jobs { stream, loan: Rc::clone(&loan), on_gpu: settings.gpu.is_some() };
    // Owners give orders only once every shard has reached their span, so those need not wait. A scan waits all the
    // same, to read its points once for all the owners.
    let eager = settings.index == Index::Grid;
    let mut pending = Pending::<(T, u32), (Delivery<T, K, G>, VecDeque<Orders<K, G>>)>::new(1);
    builder.build(|_| {
        move |frontiers| {
            points.for_each(|message, data| pending.at(&message).0.receive(data));
            orders.for_each(|message, data| pending.at(&message).1.extend(data.drain(..).map(|(_, orders)| orders)));
            while let Some((at, (delivery, orders))) = pending.first()
                && let (time, starts) = (at[0].time(), at[0].time().1 == 0)
                && (!starts || delivery.parcels.len() == parcels)
                && (eager && !starts || is_complete(&frontiers[1..], time))
                && let Some(mut shard) = loan.take()
            {
                log.timed(|counts| {
                    if starts {
                        gate.start_span();
                        shard.apply_points(std::mem::take(&mut delivery.parcels), counts);
                        let (points, queries) = shard.size();
                        log.event(|operator| LogEvent::IndexSize { operator, points, queries });
                    }
                    while let Some(next) = orders.pop_front_if(|_| shard.pulls() < PULLS) {
                        shard.apply_orders(next, counts);
                    }
                });
                if starts || shard.pulls() > 0 {
                    send(&mut output, &at[0], vec![shard]);
                } else {
                    loan.put_back(shard);
                }
                if orders.is_empty() {
                    pending.pop();
                }
            }
        }
    });
    jobs
}
