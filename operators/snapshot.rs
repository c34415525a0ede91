//! Turns the window's records into the user's types for a snapshot, and back.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Addressed, Stateless, ignore_frontiers, send, time_of};
use crate::batch::Saved;
use crate::packer::{pack_saved, unpack_saved};
use crate::records::Expiry;
use crate::{Key, Limit, Plan, Query, SavedPoint, Update};

fn unpack<'s, T: Time, K: Key, P: 'static, G: Key, R: 'static>(
    saved: StreamVec<'s, T, Saved<T, K, G>>,
    plan: &Plan<P>,
    record: impl Fn(Update<K, P, G>, Option<Limit>, Expiry<T>) -> R + 'static,
) -> StreamVec<'s, T, R> {
    let plan = plan.clone();
    saved.flat_map(move |saved| unpack_saved(saved, &plan, &record))
}

pub(super) fn saved_points<'s, T: Time, K: Key, P: 'static, G: Key>(
    saved: StreamVec<'s, T, Saved<T, K, G>>,
    plan: &Plan<P>,
) -> StreamVec<'s, T, SavedPoint<T, K, P, G>> {
    unpack(saved, plan, |update, _, expiry| SavedPoint { update, expiry })
}

pub(super) fn saved_queries<'s, T: Time, Q: Key, P: 'static, G: Key>(
    saved: StreamVec<'s, T, Saved<T, Q, G>>,
    plan: &Plan<P>,
) -> StreamVec<'s, T, Query<Q, P, G>> {
    unpack(saved, plan, |update, limit, _| Query { update, limit: limit.expect("a query has a limit") })
}

pub(super) struct Restoring<'s, T: Time, K, P, G> {
    pub restored: Addressed<'s, T, Saved<T, K, G>>,
    /// Points that came after the time to resume from, or are not good under this plan, to be handled as any update is.
    pub updates: StreamVec<'s, T, Update<K, P, G>>,
}

/// Sends saved points to the window at `start`, each to the worker that later updates to its key will reach.
pub(super) fn restore<'s, T: Time, K: Key, P: 'static, G: Key>(
    points: StreamVec<'s, T, SavedPoint<T, K, P, G>>,
    plan: &Plan<P>,
    start: T,
) -> Restoring<'s, T, K, P, G> {
    let (plan, workers) = (plan.clone(), points.scope().peers());
    let mut builder = OperatorBuilder::new("Restore".into(), points.scope());
    let mut input = builder.new_input(points, Pipeline);
    let (mut restored_out, restored) = builder.new_output();
    let (mut updates_out, updates) = builder.new_output();
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, points| {
                let mut others = Vec::new();
                if *time_of(&message) > start {
                    others.extend(points.drain(..).map(|point| point.update));
                } else {
                    let saved = pack_saved(points.drain(..), (&plan, workers), |update, _| others.push(update));
                    send(&mut restored_out, &message.delayed(&start, 0), saved);
                }
                send(&mut updates_out, &message, others);
            });
        }
    });
    Restoring { restored, updates }
}
