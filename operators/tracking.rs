//! The timely shell around the alerts' tracker. Its streams carry their times as a column.

use std::collections::BTreeSet;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Operator};

use super::Time;
use super::events::{Causes, causes_as, with_causes};
use super::plumbing::{Earliest, RowQueue, is_complete, send, time_of, wake_only_with_work};
use super::window::Deltas;
use crate::alerts::{Input, Rules, Tracker};
use crate::answers::Change;
use crate::routing::worker_of;
use crate::{Alert, Cause, Key, Limit, SavedAlert};

const SAVED_PER_MESSAGE: usize = 4096;

pub(crate) type SavedAlerts<'s, T, Q, K> = StreamVec<'s, T, SavedAlert<T, Q, K>>;
pub(crate) type AlertRows<'s, T, Q, K> = StreamVec<'s, T, (Alert<Q, K>, T)>;

pub(crate) struct TrackerInputs<'s, T: Time, Q, K, G> {
    /// To the answers of the [`widened`] queries.
    pub changes: StreamVec<'s, T, Change<T, Q, K>>,
    /// With their own radii.
    pub queries: Deltas<'s, T, Q, G>,
    pub point_causes: Causes<'s, T, K>,
    /// Those that come before this time take effect at it.
    pub restored: (T, SavedAlerts<'s, T, Q, K>),
    /// On every worker.
    pub snapshots: Option<StreamVec<'s, T, ()>>,
    /// Nothing is reported at this time or before.
    pub silent_until: Option<T>,
}

pub(crate) fn widen(limit: Limit, margin: f64) -> Limit {
    Limit { radius: limit.radius.map(|radius| radius + margin), ..limit }
}

/// The margin is added after the queries' window, so that its snapshots and the tracker have the exact radii.
pub(crate) fn widened<'s, T: Time, Q: Key, G: Key>(queries: Deltas<'s, T, Q, G>, margin: f64) -> Deltas<'s, T, Q, G> {
    queries.map_in_place(move |timed| {
        let limits = timed.delta.added.iter_mut().flat_map(|batch| &mut batch.limits);
        limits.for_each(|limit| *limit = widen(*limit, margin));
    })
}

pub(crate) fn track<'s, T: Time, Q: Key, K: Key, G: Key>(
    TrackerInputs { changes, queries, point_causes, restored, snapshots, silent_until }: TrackerInputs<'s, T, Q, K, G>,
    rules: Rules<T>,
) -> (AlertRows<'s, T, Q, K>, SavedAlerts<'s, T, Q, K>) {
    let queries = causes_as(queries, |query, cause, limit| match cause {
        Cause::New | Cause::Moved => Input::Placed(query, limit.and_then(|limit| limit.radius)),
        _ => Input::Removed(query),
    });
    let (start, restored) = restored;
    let restored = restored.unary(Pipeline, "RestoreAlerts", |_, _| {
        move |input, output| {
            input.for_each(|message, saved| {
                let time = time_of(&message).max(&start);
                let mut inputs: Vec<_> = saved.drain(..).map(|saved| (Input::Restored(saved), time.clone())).collect();
                output.session(&message).give_container(&mut inputs);
            });
        }
    });
    let changes = changes.map(|(pair, time, diff)| (Input::Changed(pair, diff), time));
    let (alerts, saved) =
        tracker(changes.concat(queries).concat(restored), snapshots, Tracker::new(rules), silent_until);
    let alerts = with_causes(
        "AlertCauses",
        alerts,
        |(alert, _)| &alert.neighbor.point,
        point_causes,
        |mut alerts, causes| {
            for (alert, time) in &mut alerts {
                alert.cause = alert.cause.map(|cause| causes.get(time, &alert.neighbor.point).unwrap_or(cause));
            }
            alerts
        },
    );
    (alerts, saved)
}

fn tracker<'s, T: Time, Q: Key, K: Key>(
    inputs: StreamVec<'s, T, (Input<T, Q, K>, T)>,
    snapshots: Option<StreamVec<'s, T, ()>>,
    mut tracker: Tracker<T, Q, K>,
    silent_until: Option<T>,
) -> (AlertRows<'s, T, Q, K>, SavedAlerts<'s, T, Q, K>) {
    let workers = inputs.scope().peers();
    let mut builder = OperatorBuilder::new("Alerts".into(), inputs.scope());
    let by_query = move |(input, _): &(Input<T, Q, K>, T)| worker_of(input.query(), workers) as u64;
    let mut inputs = builder.new_input(inputs, Exchange::new(by_query));
    let mut snapshots = snapshots.map(|snapshots| builder.new_input(snapshots, Pipeline));
    let (mut alerts_out, alerts) = builder.new_output();
    let (mut saved_out, saved) = builder.new_output();
    wake_only_with_work(&mut builder);

    // A dwell alert comes with no input, so this also covers the next one.
    let mut earliest = Earliest::new(2);
    let (mut waiting, mut requests, mut now) = (RowQueue::new(), BTreeSet::<T>::new(), Vec::new());
    builder.build(|_| {
        move |frontiers| {
            inputs.for_each(|message, rows| {
                earliest.cover(&message);
                waiting.push(std::mem::take(rows));
            });
            if let Some(snapshots) = &mut snapshots {
                snapshots.for_each(|message, _| {
                    earliest.cover(&message);
                    requests.insert(time_of(&message).clone());
                });
            }
            let (Some(at), is_complete) = (earliest.get(), |time: &T| is_complete(frontiers, time)) else { return };
            let mut due = waiting.take(is_complete);
            due.sort_by(|a, b| a.1.cmp(&b.1));
            let (mut due, mut alerts) = (due.into_iter().peekable(), Vec::new());
            loop {
                let times = [due.peek().map(|(_, time)| time), tracker.next_time(), requests.first()];
                let Some(time) = times.into_iter().flatten().min().filter(|time| is_complete(time)).cloned() else {
                    break;
                };
                now.extend(std::iter::from_fn(|| due.next_if(|(_, at)| *at == time)).map(|(input, _)| input));
                tracker.apply(&time, &mut now, &mut alerts);
                now.clear();
                if requests.remove(&time) {
                    let mut inside = tracker.save().peekable();
                    while inside.peek().is_some() {
                        send(&mut saved_out, &at[1].delayed(&time), inside.by_ref().take(SAVED_PER_MESSAGE).collect());
                    }
                }
            }
            alerts.retain(|(_, time)| Some(time) > silent_until.as_ref());
            send(&mut alerts_out, &at[0], alerts);
            earliest.delay_to([waiting.next_time(), tracker.next_time(), requests.first()].into_iter().flatten().min());
        }
    });
    (alerts, saved)
}
