//! An engine's dataflow: the operators over packed records, and a stream of rows from every worker to the caller.

use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Concatenate, Input, Operator, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle, Scope, StreamVec};

use super::moment::Moment;
use super::output::{Reporting, Rows};
use crate::answers::Mode;
use crate::batch::{Saved, Updates};
use crate::operators::{
    SelfQueries, Stages, Standing, WindowInputs, causes, changes, events, hold_queries, search_fixed, whole_answers,
};
use crate::plan::Settings;
use crate::{AlertRules, Key, SavedAlert, Supersteps, Window};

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
    pub self_join: Option<SelfQueries<Moment, Q, K, G>>,
    pub self_search: Option<SelfQueries<Moment, Q, K, G>>,
    pub fixed: Option<Supersteps>,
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
    let inputs = WindowInputs { updates, restored, snapshots };
    let stages = Stages::new(&blueprint.settings, inputs, Moment::retention(&blueprint.window));
    let mut rows = Vec::from_iter(blueprint.copies.then(|| stages.saved.clone().map(Rows::Saved)));
    if let Some(wanted) = blueprint.point_changes {
        rows.push(batches(causes(stages.deltas.clone()).filter(move |((key, _), _)| wanted(key)), Rows::Points));
    }
    let queries = |inlet, mode| hold_queries(scope.input_from(inlet), mode, true, None).deltas;
    let searches = queries(&mut inlets.searches, Mode::Once);
    if let Some(supersteps) = blueprint.fixed {
        rows.push(batches(search_fixed(stages.deltas, searches, &stages.settings, supersteps, None), Rows::Answers));
        return rows;
    }
    let standing = (blueprint.report != Reporting::Nothing).then(|| match blueprint.self_join.clone() {
        Some(own) => Standing::Points(own),
        None => Standing::Queries(queries(&mut inlets.queries, Mode::Standing)),
    });
    let mut questions = stages.questions();
    let mut asked_once = vec![questions.ask(searches, Mode::Once, None)];
    asked_once.extend(blueprint.self_search.as_ref().map(|own| stages.search_self(&mut questions, own)));
    let margin = blueprint.alerts.as_ref().map(|rules| rules.margin);
    let (asked, by_cell) = (standing.as_ref().map(|it| it.ask(&mut questions, margin)), questions.by_cell());
    questions.build();

    rows.extend(asked_once.into_iter().map(|deferred| batches(whole_answers(deferred.take()), Rows::Answers)));
    let Some((standing, asked)) = standing.zip(asked) else { return rows };
    let changes = changes(asked.take(), by_cell);
    let reported = match (blueprint.alerts.clone(), blueprint.report) {
        (Some(rules), _) => {
            // A dwell time of 0 would otherwise fall before a later call at the same time.
            let dwell = move |at: &Moment| Some(Moment::start_of(rules.dwells_at(&at.time())?).max(*at));
            let restored = inlets.restored_alerts.as_mut().map(|inlet| scope.input_from(inlet));
            let (alerts, saved) = stages.alerts(&standing, changes, dwell, restored);
            rows.push(batches(saved, Rows::SavedAlerts));
            batches(alerts, Rows::Alerts)
        }
        (_, Reporting::Events) => {
            batches(events(changes, causes(standing.deltas(&stages)), causes(stages.deltas)), Rows::Events)
        }
        (_, Reporting::Counts) => batches(changes, |changes| Rows::counts_of(&changes)),
        _ => batches(changes, Rows::Changes),
    };
    rows.push(reported);
    rows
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
