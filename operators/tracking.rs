//! The timely shell around the alerts' tracker. Its streams carry their times as a column.

use std::collections::BTreeSet;
use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concatenate;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::crossings::passes;
use super::details::Pairs;
use super::events::{causes, with_causes};
use super::plumbing::{
    Addressed, Earliest, RowQueue, Stateless, ToWorker, addressed, is_complete, send, sort_by_time, time_of,
    wake_only_with_work,
};
use super::revisions::revisions;
use super::stages::Stages;
use super::standing::Standing;
use crate::alerts::{Input, OwnRules, Rules, Tracker};
use crate::answers::Change;
use crate::routing::worker_of;
use crate::{Alert, AlertKind, Key, SavedAlert};

const SAVED_PER_MESSAGE: usize = 4096;

pub(crate) type SavedAlerts<'s, T, Q, K> = StreamVec<'s, T, SavedAlert<T, Q, K>>;
pub(crate) type AlertRows<'s, T, Q, K> = StreamVec<'s, T, (Alert<Q, K>, T)>;

/// What holds for all queries.
pub(crate) struct Tracking<F> {
    /// When an entry's dwell alert is due. It is told the query's own dwell time.
    pub dwell: F,
    pub has_crossings: bool,
    /// The radius of a self-join, without its margin.
    pub radius: Option<f64>,
}

/// From the `changes` of the standing queries, which were asked with their margins.
pub(crate) fn track<'s, T: Time, Q: Key, K: Key, G: Key>(
    stages: &Stages<'s, T, K, G>,
    standing: &Standing<'s, T, Q, K, G>,
    changes: StreamVec<'s, T, Change<T, Q, K>>,
    Tracking { dwell, has_crossings, radius }: Tracking<impl Fn(&T, Option<i128>) -> Option<T> + 'static>,
    restored: Option<SavedAlerts<'s, T, Q, K>>,
) -> (AlertRows<'s, T, Q, K>, SavedAlerts<'s, T, Q, K>) {
    let (scope, extras, start) = (changes.scope(), standing.extras.clone(), stages.start.clone());
    let queries = revisions(standing.given.clone(), move |revision| {
        let Some(record) = revision.record else { return Some(Input::Removed(revision.key.clone())) };
        let rules = record.limit().map(|limit| OwnRules {
            radius: limit.radius.filter(|_| limit.k.is_none()),
            dwell: extras.as_ref().and_then(|read| read(revision.key, record.row()).dwell),
        });
        Some(Input::Placed(revision.key.clone(), rules))
    });
    let mut inputs = vec![queries, changes.map(|(pair, time, diff)| (Input::Changed(pair, diff), time))];
    if standing.has_followers {
        inputs.push(revisions(standing.placed.clone(), |moved| Some(Input::Placed(moved.key.clone(), None))));
    }
    inputs.extend(has_crossings.then(|| passes(stages, standing)));
    // Saved alerts that come before the start take effect at it.
    inputs.extend(restored.map(|restored| {
        restored.map_messages("RestoreAlerts", move |message, saved| {
            let time = time_of(message).max(&start);
            saved.into_iter().map(|saved| (Input::Restored(saved), time.clone())).collect()
        })
    }));
    let rules = Rules { dwell: Rc::new(dwell), until: stages.retention.until.clone(), radius };
    let (alerts, saved) = tracker(scope.concatenate(inputs), stages.snapshots.clone(), Tracker::new(rules));
    let alerts = with_causes(
        "AlertCauses",
        stages.without_restored(alerts),
        |(alert, _)| &alert.neighbor.point,
        causes(stages.deltas.clone()),
        |mut alerts, causes| {
            for (alert, time) in &mut alerts {
                alert.cause = alert.cause.map(|cause| causes.get(time, &alert.neighbor.point).unwrap_or(cause));
            }
            alerts
        },
    );
    (alerts, saved)
}

/// The pairs of the entries and the dwell alerts.
pub(crate) fn pairs_inside<'s, T: Time, Q: Key, K: Key>(alerts: AlertRows<'s, T, Q, K>) -> Pairs<'s, T, Q, K> {
    alerts.flat_map(|(alert, time)| {
        matches!(alert.kind, AlertKind::Enter | AlertKind::Dwell).then_some((alert.neighbor, time))
    })
}

fn tracker<'s, T: Time, Q: Key, K: Key>(
    inputs: StreamVec<'s, T, (Input<T, Q, K>, T)>,
    snapshots: Option<Addressed<'s, T, ()>>,
    mut tracker: Tracker<T, Q, K>,
) -> (AlertRows<'s, T, Q, K>, SavedAlerts<'s, T, Q, K>) {
    let workers = inputs.scope().peers();
    let mut builder = OperatorBuilder::new("Alerts".into(), inputs.scope());
    let by_query = move |(input, _): &(Input<T, Q, K>, T)| worker_of(input.query(), workers);
    let mut inputs = builder.new_input(inputs, ToWorker(by_query));
    let mut snapshots = snapshots.map(|snapshots| builder.new_input(snapshots, addressed()));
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
            sort_by_time(&mut due);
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
            send(&mut alerts_out, &at[0], alerts);
            earliest.delay_to([waiting.next_time(), tracker.next_time(), requests.first()].into_iter().flatten().min());
        }
    });
    (alerts, saved)
}
