//! An engine's dataflow: the operators over packed records, and a stream of rows from every worker to the caller.

use std::rc::Rc;
use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Concatenate, Input, Operator, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle, Scope, StreamVec};
use timely::progress::Timestamp;

use super::moment::Moment;
use super::output::{Reporting, Rows};
use crate::alerts::Rules;
use crate::answers::{Mode, Own};
use crate::batch::{Saved, Updates};
use crate::operators::{
    Deferred, Deltas, Packed, Questions, TrackerInputs, WindowInputs, causes, changes, events, hold_queries,
    search_fixed, track, whole_answers, widen, widened, window,
};
use crate::plan::Settings;
use crate::{AlertRules, Key, Limit, SavedAlert, Supersteps, Window};

/// What every worker needs to know to build the same dataflow.
pub(super) struct Blueprint<Q, K, G> {
    pub settings: Arc<Settings>,
    pub window: Window<i128>,
    pub report: Reporting,
    /// With these, the events are reported as alerts.
    pub alerts: Option<AlertRules<i128>>,
    /// The keys whose changes are reported.
    pub point_changes: Option<fn(&K) -> bool>,
    pub copies: bool,
    /// The caller and worker 0 poll for each other before they sleep.
    pub spins: bool,
    pub self_join: Option<SelfQueries<Q, K, G>>,
    pub self_search: Option<SelfQueries<Q, K, G>>,
    pub fixed: Option<Supersteps>,
}

/// Makes queries of the points, which needs `Q` to be `K`. Only code that knows this can make one.
pub(super) struct SelfQueries<Q, K, G> {
    pub limit: Limit,
    pub as_point: fn(&Q) -> &K,
    packed: PackedAsQueries<Q, K, G>,
    deltas: DeltasAsQueries<Q, K, G>,
    join: Join<Q, K, G>,
}

type PackedAsQueries<Q, K, G> = for<'s> fn(Packed<'s, Moment, K, G>) -> Packed<'s, Moment, Q, G>;
type DeltasAsQueries<Q, K, G> = for<'s> fn(Deltas<'s, Moment, K, G>) -> Deltas<'s, Moment, Q, G>;
type Join<Q, K, G> = for<'s> fn(&mut Questions<'s, Moment, K, G>, Limit) -> Deferred<'s, Moment, Q, K>;

impl<K: Key, G: Key> SelfQueries<K, K, G> {
    pub fn new(limit: Limit) -> Self {
        let join: Join<K, K, G> = |questions, limit| questions.join_self(limit);
        Self { limit, as_point: |key| key, packed: |stream| stream, deltas: |stream| stream, join }
    }
}

pub(super) type Chunks<K, G> = Vec<(usize, Updates<Moment, K, G>)>;

type Inlet<D> = InputHandleVec<Moment, D>;
/// Each batch comes with the worker that it is for.
type AddressedInlet<D> = Inlet<(usize, D)>;

pub(super) struct Inlets<Q: Key, K: Key, G: Key> {
    /// A fixed collection's is closed.
    pub points: Option<AddressedInlet<Updates<Moment, K, G>>>,
    pub queries: AddressedInlet<Updates<Moment, Q, G>>,
    pub searches: AddressedInlet<Updates<Moment, Q, G>>,
    /// It is closed after the first moment.
    pub restored: Option<AddressedInlet<Saved<Moment, K, G>>>,
    /// As `restored`, if there are alerts.
    pub restored_alerts: Option<Inlet<SavedAlert<Moment, Q, K>>>,
    /// Each record names a worker.
    pub snapshots: Option<Inlet<u64>>,
}

/// `deliver` gets the rows on the first `local` workers. The probe passes a moment once it has had all of its rows.
pub(super) fn build<Q: Key, K: Key, G: Key>(
    scope: Scope<'_, Moment>,
    blueprint: &Blueprint<Q, K, G>,
    local: usize,
    deliver: impl Fn(Rows<Q, K, G>) + 'static,
) -> (Inlets<Q, K, G>, ProbeHandle<Moment>) {
    let mut inlets = Inlets {
        points: Some(Inlet::new()),
        queries: Inlet::new(),
        searches: Inlet::new(),
        restored: Some(Inlet::new()),
        restored_alerts: blueprint.alerts.is_some().then(Inlet::new),
        snapshots: blueprint.copies.then(Inlet::new),
    };
    let rows = scope.concatenate(questions(scope, blueprint, &mut inlets));
    let home = if scope.index() < local { scope.index() as u64 } else { 0 };
    let delivered =
        rows.unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(Exchange::new(move |_| home), "Deliver", |_, _| {
            move |input, _| input.for_each(|_, rows| rows.drain(..).for_each(&deliver))
        });
    (inlets, delivered.probe().0)
}

fn questions<'s, Q: Key, K: Key, G: Key>(
    scope: Scope<'s, Moment>,
    blueprint: &Blueprint<Q, K, G>,
    inlets: &mut Inlets<Q, K, G>,
) -> Vec<StreamVec<'s, Moment, Rows<Q, K, G>>> {
    use timely::dataflow::operators::{Exchange, vec::Filter, vec::Map};

    let updates = scope.input_from(inlets.points.as_mut().expect("it starts open"));
    let restored = inlets.restored.as_mut().map(|inlet| scope.input_from(inlet));
    let snapshots = inlets.snapshots.as_mut().map(|inlet| scope.input_from(inlet).exchange(|&worker| worker).map(drop));
    let retention = Moment::retention(&blueprint.window);
    let (keyed, mut rows) = (retention.keyed, Vec::new());
    let points = window(WindowInputs { updates: updates.clone(), restored, snapshots: snapshots.clone() }, retention);
    let point_causes = (blueprint.point_changes.is_some() || blueprint.report == Reporting::Events)
        .then(|| causes(points.deltas.clone()));
    if blueprint.copies {
        rows.push(points.saved.map(Rows::Saved));
    }
    if let Some((causes, wanted)) = point_causes.clone().zip(blueprint.point_changes) {
        rows.push(batches(causes.filter(move |((key, _), _)| wanted(key)), Rows::Points));
    }

    let searches = hold_queries(scope.input_from(&mut inlets.searches), Mode::Once, true, None).deltas;
    if let Some(supersteps) = blueprint.fixed {
        let answers = search_fixed(points.deltas, searches, &blueprint.settings, supersteps, None);
        rows.push(batches(answers, Rows::Answers));
        return rows;
    }
    let mut questions = Questions::new(points.deltas.clone(), &blueprint.settings, None);
    let mut asked_once = vec![questions.ask(searches, Mode::Once, None)];
    if let Some(own) = &blueprint.self_search {
        let (arrivals, own): (_, Own<Q, K>) = ((own.packed)(updates), (own.limit, own.as_point));
        asked_once.push(questions.ask(hold_queries(arrivals, Mode::Once, keyed, None).deltas, Mode::Once, Some(own)));
    }
    let margin = blueprint.alerts.as_ref().map(|rules| rules.margin);
    let standing = (blueprint.report != Reporting::Nothing).then(|| match &blueprint.self_join {
        Some(own) => {
            let limit = margin.map_or(own.limit, |margin| widen(own.limit, margin));
            ((own.join)(&mut questions, limit), (own.deltas)(points.deltas))
        }
        None => {
            let queries = hold_queries(scope.input_from(&mut inlets.queries), Mode::Standing, true, None).deltas;
            let asked = margin.map_or(queries.clone(), |margin| widened(queries.clone(), margin));
            (questions.ask(asked, Mode::Standing, None), queries)
        }
    });
    let by_cell = questions.by_cell();
    questions.build();

    rows.extend(asked_once.into_iter().map(|deferred| batches(whole_answers(deferred.take()), Rows::Answers)));
    if let Some((deferred, queries)) = standing {
        let changes = changes(deferred.take(), by_cell);
        let restored = inlets.restored_alerts.as_mut().map(|inlet| scope.input_from(inlet));
        let reported = match (blueprint.report, point_causes, blueprint.alerts.clone().zip(restored)) {
            (_, Some(point_causes), Some((rules, restored))) => {
                let restored = (Moment::minimum(), restored);
                let inputs = TrackerInputs { changes, queries, point_causes, restored, snapshots, silent_until: None };
                let (alerts, saved) = track(inputs, tracker_rules(rules, blueprint));
                rows.push(batches(saved, Rows::SavedAlerts));
                batches(alerts, Rows::Alerts)
            }
            (Reporting::Events, Some(point_causes), _) => {
                batches(events(changes, causes(queries), point_causes), Rows::Events)
            }
            (Reporting::Counts, ..) => batches(changes, |changes| Rows::counts_of(&changes)),
            _ => batches(changes, Rows::Changes),
        };
        rows.push(reported);
    }
    rows
}

fn tracker_rules<Q, K, G>(rules: AlertRules<i128>, blueprint: &Blueprint<Q, K, G>) -> Rules<Moment> {
    let until = blueprint.window.retention().until.map(Moment::start_of);
    // A dwell time of 0 would otherwise fall before a later call at the same time.
    let dwell = move |at: &Moment| Some(Moment::start_of(rules.dwells_at(&at.time())?).max(*at));
    Rules { dwell: Rc::new(dwell), until, radius: blueprint.self_join.as_ref().and_then(|own| own.limit.radius()) }
}

/// Makes each message one batch, on the worker that has it.
fn batches<'s, D: 'static, Q: Key, K: Key, G: Key>(
    stream: StreamVec<'s, Moment, D>,
    batch: fn(Vec<D>) -> Rows<Q, K, G>,
) -> StreamVec<'s, Moment, Rows<Q, K, G>> {
    stream.unary(Pipeline, "Batch", |_, _| {
        move |input, output| {
            input.for_each(|message, rows| {
                output.session(&message).give_container(&mut vec![batch(std::mem::take(rows)).sorted()])
            });
        }
    })
}
