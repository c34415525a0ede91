//! The dataflow: the library's operators, and a stream of parcels from every worker to worker 0.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_bytes::ByteBuf;
use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely_knn::timely::dataflow::operators::vec::Map;
use timely_knn::timely::dataflow::operators::{Concatenate, Input, Inspect, Operator, Probe};
use timely_knn::timely::dataflow::{InputHandle, ProbeHandle, Scope, StreamVec};
use timely_knn::{
    Answer, Cause, Event, Neighbor, Plan, Points, Query, Rejected, SavedPoint, Supersteps, Update, Window,
};

use super::output::Parcel;
use super::position::Position;
use super::settings::RunSettings;
use super::spec::JobSpec;
use crate::clock::Time;
use crate::cluster::shutdown;
use crate::id::IdKey;
use crate::sink::{self, Mode, Pair};

pub type InputPort<D> = InputHandle<Time, CapacityContainerBuilder<Vec<D>>>;
type Parcels<'s> = StreamVec<'s, Time, (Time, Parcel)>;

pub struct Dataflow<K: IdKey, P: Position, G: IdKey> {
    pub points: InputPort<Update<K, P, G>>,
    pub queries: InputPort<Query<K, P, G>>,
    pub restored: Option<InputPort<SavedPoint<Time, K, P, G>>>,
    /// Asks for a checkpoint's snapshot.
    pub snapshots: Option<InputPort<()>>,
    /// Asks for the final answers of a self-join.
    pub last_tick: Option<InputPort<()>>,
    pub arrived: Rc<RefCell<Vec<(Time, Parcel)>>>,
    pub probe: ProbeHandle<Time>,
}

pub fn build<K: IdKey, P: Position, G: IdKey>(
    scope: Scope<'_, Time>,
    settings: &RunSettings,
    spec: JobSpec,
    plan: &Plan<P>,
) -> Result<Dataflow<K, P, G>> {
    let limit = settings.limit.limit();
    let window = match (settings.timing.window, settings.last) {
        (Some(width), _) => Window::time(width)?,
        (_, Some(count)) => Window::last(count)?,
        _ => Window::all(),
    };
    let (points, point_stream) = scope.new_input::<Vec<Update<K, P, G>>>();
    let (queries, query_stream) = scope.new_input::<Vec<Query<K, P, G>>>();
    let (mut restored, mut snapshots, mut last_tick) = (None, None, None);
    let mut live = point_stream.window(if spec.append_only { window.append_only() } else { window }, plan);
    if let Some(tick) = spec.resumed_at {
        live = live.resume(tick, scope.input_from(restored.insert(InputPort::new())));
    }
    let mut saving = live.clone();
    if settings.checkpoint.is_some() {
        saving = saving.snapshot_on(scope.input_from(snapshots.insert(InputPort::new())));
    }

    let mut parcels = Vec::new();
    let (rejected, point_changes, saved_points) = match (settings.output.mode, settings.output.self_join) {
        (Mode::Final, true) => {
            // The window's last contents are joined once, instead of keeping every answer current all along.
            let asked =
                live.snapshot_on(scope.input_from(last_tick.insert(InputPort::new()))).search(query_stream.clone());
            let last = asked.saved_points.clone().map(|saved| saved.update().clone());
            parcels.push(changes(last.window(Window::all().append_only(), plan).knn_self(limit)?.changes));
            let saved = snapshots.is_some().then(|| saving.search(query_stream).saved_points);
            (asked.rejected.clone(), asked.point_changes(), saved)
        }
        (Mode::Final | Mode::Search, self_join) => {
            let searches = match self_join {
                true => saving.search_self(limit)?,
                false if spec.is_fixed(settings) => saving.search_fixed(query_stream, Supersteps::default())?,
                false => saving.search(query_stream),
            };
            parcels.push(pack(searches.answers.clone(), answer_pairs));
            (searches.rejected.clone(), searches.point_changes(), Some(searches.saved_points))
        }
        (mode, self_join) => {
            let answers = if self_join { saving.knn_self(limit)? } else { saving.knn(query_stream) };
            parcels.push(match mode {
                Mode::Events => pack(answers.events(), event_pairs),
                Mode::Counts => counts(answers.changes.clone()),
                _ => changes(answers.changes.clone()),
            });
            if snapshots.is_some() && !self_join {
                parcels.push(pack(answers.saved_queries.clone(), |queries| Parcel::SavedQueries(encode(queries))));
            }
            (answers.rejected.clone(), answers.point_changes(), Some(answers.saved_points))
        }
    };
    if let Some(saved) = saved_points.filter(|_| snapshots.is_some()) {
        parcels.push(pack(saved, |points| Parcel::SavedPoints(encode(points))));
    }
    let keeps = !settings.points.columns.keep.is_empty();
    if settings.output.mode != Mode::Counts && (keeps || !spec.append_only) {
        parcels.push(pack(point_changes, move |changes: &[(K, Cause)]| {
            let liveness = changes.iter().map(|(key, cause)| (key.id(), matches!(cause, Cause::New | Cause::Moved)));
            Parcel::Liveness(liveness.filter(|(id, _)| keeps || id.is_hashed()).collect())
        }));
    }
    rejected.inspect(|rejected| {
        if let Rejected::Point(_, reason) | Rejected::Query(_, reason) = rejected {
            shutdown::fail(&anyhow!("internal error: a record that was checked has been refused: {reason}"));
        }
    });
    let (arrived, probe) = gather(scope.concatenate(parcels));
    Ok(Dataflow { points, queries, restored, snapshots, last_tick, arrived, probe })
}

/// Collects a stream on worker 0. The probe passes a time once all its records are there.
pub fn gather<D: timely_knn::timely::ExchangeData>(
    stream: StreamVec<'_, Time, D>,
) -> (Rc<RefCell<Vec<D>>>, ProbeHandle<Time>) {
    let arrived = Rc::new(RefCell::new(Vec::new()));
    let inbox = Rc::clone(&arrived);
    let done = stream.unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(Exchange::new(|_| 0), "Gather", |_, _| {
        move |input, _| input.for_each(|_, records| inbox.borrow_mut().append(records))
    });
    (arrived, done.probe().0)
}

/// Makes a parcel of each batch, on the worker that has it.
fn pack<'s, D: 'static>(stream: StreamVec<'s, Time, D>, parcel: impl Fn(&[D]) -> Parcel + 'static) -> Parcels<'s> {
    stream.unary(Pipeline, "Pack", |_, _| {
        move |input, output| {
            input.for_each(|capability, records| {
                let time = *capability.least().expect("a batch has a time");
                output.session(&capability).give_container(&mut vec![(time, parcel(records))]);
            });
        }
    })
}

fn changes<K: IdKey>(stream: StreamVec<'_, Time, (Neighbor<K, K>, Time, isize)>) -> Parcels<'_> {
    pack(stream, |changes| pairs(changes.iter().map(|(neighbor, _, diff)| pair(neighbor, *diff > 0, None))))
}

fn counts<K: IdKey>(stream: StreamVec<'_, Time, (Neighbor<K, K>, Time, isize)>) -> Parcels<'_> {
    pack(stream, |changes| {
        let added = changes.iter().filter(|(_, _, diff)| *diff > 0).count() as u64;
        Parcel::Counts { added, removed: changes.len() as u64 - added }
    })
}

fn event_pairs<K: IdKey>(events: &[Event<K, K>]) -> Parcel {
    pairs(events.iter().map(|event| pair(&event.neighbor, event.entered, Some(event.cause))))
}

fn answer_pairs<K: IdKey>(answers: &[Answer<K, K>]) -> Parcel {
    pairs(answers.iter().flat_map(|answer| {
        let query = answer.query.id();
        (answer.neighbors.iter()).map(move |&(point, distance)| Pair {
            query,
            point: point.id(),
            distance,
            joined: true,
            cause: None,
        })
    }))
}

fn pair<K: IdKey>(neighbor: &Neighbor<K, K>, joined: bool, cause: Option<Cause>) -> Pair {
    Pair { query: neighbor.query.id(), point: neighbor.point.id(), distance: neighbor.distance, joined, cause }
}

/// Sorted here, so that worker 0 has only to merge.
fn pairs(pairs: impl Iterator<Item = Pair>) -> Parcel {
    let mut pairs: Vec<_> = pairs.collect();
    sink::sort(&mut pairs);
    Parcel::Pairs(pairs)
}

fn encode(records: &[impl Serialize]) -> ByteBuf {
    ByteBuf::from(bincode::serialize(records).expect("keys and positions can be encoded"))
}
