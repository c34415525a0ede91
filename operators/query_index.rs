//! The query index operator: it keeps a worker's points and the queries' guards current, and hands out the matching.

use std::collections::VecDeque;
use std::rc::Rc;

use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::exchange::Parcels;
use super::matching::{Desk, Job, Jobs};
use super::plumbing::{Addressed, Log, Pending, addressed, has_all, is_complete, send, wake_only_with_work};
use crate::batch::{Orders, Report};
use crate::plan::Settings;
use crate::routing::Parcel;
use crate::shard::{Purpose, Shard};
use crate::{Counts, Index, Key, LogEvent, Stage};

/// A job takes no more orders once it has this many pulls. The grid gains from having many, to sort by place.
const PULLS: usize = 1 << 17;

impl<K: Key, G: Key> Job for Shard<K, G> {
    type Output = (usize, Report<K>);

    fn run(&mut self, counts: &mut Counts) -> Vec<Self::Output> {
        Shard::run(self, counts)
    }

    fn take_failure(&mut self) -> Option<String> {
        Shard::take_failure(self)
    }
}

/// Points come in pass 0 of their time, and orders in later passes.
pub(super) fn query_index<'s, T: Time, K: Key, G: Key>(
    points: Parcels<'s, (T, u32), K, G>,
    orders: Addressed<'s, (T, u32), Orders<K, G>>,
    settings: &Settings,
    purpose: Purpose,
) -> Jobs<'s, (T, u32), Shard<K, G>> {
    let (scope, workers) = (points.scope(), points.scope().peers());
    let mut builder = OperatorBuilder::new("QueryIndex".into(), scope);
    let mut points = builder.new_input(points, addressed());
    let mut orders = builder.new_input(orders, addressed());
    let (mut output, stream) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::QueryIndex);
    wake_only_with_work(&mut builder);

    let desk = Desk::new(Shard::new(settings, purpose, workers), scope, &builder);
    let jobs = Jobs { stream, desk: Rc::clone(&desk), on_gpu: settings.gpu.is_some() };
    // Owners give orders only once every shard has reached their time, so those need not wait. A scan waits all the
    // same, to read its points once for all the owners.
    let eager = settings.index == Index::Grid;
    let mut pending = Pending::<(T, u32), (Vec<Parcel<K, G>>, VecDeque<Orders<K, G>>)>::new(1);
    builder.build(|_| {
        move |frontiers| {
            points.for_each(|message, data| {
                let changes = data.drain(..).map(|(_, parcel)| parcel).filter(|parcel| !parcel.delta.is_empty());
                pending.at(&message).0.extend(changes);
            });
            orders.for_each(|message, data| pending.at(&message).1.extend(data.drain(..).map(|(_, orders)| orders)));
            while let Some((at, (parcels, orders))) = pending.first()
                && let time = at[0].time()
                && (eager && !orders.is_empty()
                    || has_all(parcels, workers, &frontiers[0], time) && is_complete(&frontiers[1..], time))
                && let Some(mut shard) = desk.take()
            {
                let changed = !parcels.is_empty();
                log.timed(|counts| {
                    if changed {
                        shard.apply_points(std::mem::take(parcels), counts);
                        let (points, queries) = shard.size();
                        log.event(|operator| LogEvent::IndexSize { operator, points, queries });
                    }
                    while let Some(next) = orders.pop_front_if(|_| shard.pulls() < PULLS) {
                        shard.apply_orders(next, counts);
                    }
                });
                if changed || shard.pulls() > 0 {
                    send(&mut output, &at[0], vec![shard]);
                } else {
                    desk.put_back(shard);
                }
                if orders.is_empty() {
                    pending.pop();
                }
            }
        }
    });
    jobs
}
