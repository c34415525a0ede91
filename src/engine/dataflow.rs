//! An engine's dataflow: the operators over packed records, and a stream of rows from every worker to the caller.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::operators::{Concat, Concatenate, Input};
use timely::dataflow::{InputHandleVec, ProbeHandle, Scope, StreamVec};

use super::moment::Moment;
use super::outlet::{Batches, Receivers, batches, outlet};
use super::output::Reporting;
use super::rows::Rows;
use crate::answers::Mode;
use crate::batch::{Saved, Updates};
use crate::derived::carriers;
use crate::operators::{
    Deltas, ReadExtras, ReadValues, SelfQueries, Stages, Standing, Stateless, Tracking, WindowInputs, causes, changes,
    events, hold_queries, pairs_inside, pairs_of, search_fixed, track, whole_answers,
};
use crate::plan::Settings;
use crate::window::Order;
use crate::{AlertRules, Answer, Key, SavedAlert, Supersteps, Window};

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
    pub values: Option<ReadValues>,
    pub extras: Option<ReadExtras<Q, K>>,
    pub has_followers: bool,
    pub keeps_holders: bool,
    pub receivers: Receivers<Q>,
}

impl<Q, K, G> Blueprint<Q, K, G> {
    /// Giving values takes a second table of them, which an engine that only makes summaries can do without.
    pub fn searches_give_values(&self) -> bool {
        self.values.is_some() && (self.report != Reporting::Summaries || self.copies)
    }
}

pub(super) type Chunks<K, G> = Vec<(usize, Updates<Moment, K, G>)>;

pub(super) type Orders<K> = Vec<(usize, (Order<K>, Moment))>;
type Inlet<D> = InputHandleVec<Moment, D>;
/// Each batch comes with the worker that it is for.
type AddressedInlet<D> = Inlet<(usize, D)>;

pub(super) struct Inlets<Q: Key, K: Key, G: Key> {
    /// It is closed once a fixed collection is whole.
    pub points: Option<AddressedInlet<Updates<Moment, K, G>>>,
    pub queries: AddressedInlet<Updates<Moment, Q, G>>,
    pub searches: AddressedInlet<Updates<Moment, Q, G>>,
    /// It is closed after the first moment.
    pub restored: Option<AddressedInlet<Saved<Moment, K, G>>>,
    /// As `restored`, if there are alerts.
    pub restored_alerts: Option<Inlet<SavedAlert<Moment, Q, K>>>,
    /// Tells the other processes the moment of a restore. It closes as `restored` does.
    pub restored_at: Option<Inlet<Moment>>,
    /// A fixed collection has none.
    pub orders: Option<AddressedInlet<(Order<K>, Moment)>>,
}

/// `local` and `deliver` are for the [`outlet`].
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
        restored_at: blueprint.receivers.are_all().then(Inlet::new),
        orders: blueprint.fixed.is_none().then(Inlet::new),
    };
    let restored = inlets.restored_at.as_mut().map(|inlet| scope.input_from(inlet));
    let mut streams = questions(scope, blueprint, &mut inlets);
    streams.extend(restored.map(|restored| batches(restored, |moments| Rows::Restored(moments[0]))));
    (inlets, outlet(scope, streams, (local, blueprint.receivers.clone()), Rc::new(deliver)))
}

fn questions<'s, Q: Key, K: Key, G: Key>(
    scope: Scope<'s, Moment>,
    blueprint: &Blueprint<Q, K, G>,
    inlets: &mut Inlets<Q, K, G>,
) -> Vec<Batches<'s, Q, K, G>> {
    let updates = scope.input_from(inlets.points.as_mut().expect("it starts open"));
    let restored = inlets.restored.as_mut().map(|inlet| scope.input_from(inlet));
    let orders = inlets.orders.as_mut().map(|inlet| scope.input_from(inlet));
    let inputs =
        WindowInputs { updates, restored, snapshots: None, orders: orders.clone(), keeps_copies: blueprint.copies };
    let mut stages = Stages::new(&blueprint.settings, inputs, Moment::retention(&blueprint.window));
    let mut rows = Vec::from_iter(blueprint.copies.then(|| batches(stages.saved.clone(), Rows::Saved)));
    if let Some(wanted) = blueprint.point_changes {
        rows.push(batches(causes(stages.deltas.clone()).filter(move |((key, _), _)| wanted(key)), Rows::Points));
    }

    let anatomy = blueprint.settings.anatomy();
    let queries = |inlet, mode| hold_queries(scope.input_from(inlet), (mode, true), anatomy, None);
    let searches = queries(&mut inlets.searches, Mode::Once).deltas;
    let Some(orders) = orders else {
        let supersteps = blueprint.fixed.expect("any other engine takes orders");
        let answers = search_fixed(stages.deltas.clone(), searches.clone(), &stages.settings, supersteps);
        rows.extend(report_searches(blueprint, &stages, vec![(searches, answers)]));
        return rows;
    };
    let margin = blueprint.alerts.as_ref().map(|rules| rules.margin);
    let standing = (blueprint.report != Reporting::Nothing).then(|| match blueprint.self_join.clone() {
        Some(own) => Standing::of_points(&stages, own, margin),
        None => {
            let extras = (blueprint.extras.clone(), blueprint.has_followers);
            Standing::of_queries(&stages, &queries(&mut inlets.queries, Mode::Standing), margin, extras)
        }
    });

    let mut questions = stages.questions();
    let arrivals = blueprint.self_search.iter().map(|own| (stages.arrivals(own), Some((own.limit, own.as_point))));
    let ask_once = |(queries, own): (Deltas<'s, Moment, Q, G>, _)| {
        (queries.clone(), questions.ask(queries, Mode::Once, own, false))
    };
    let asked_once: Vec<_> = [(searches, None)].into_iter().chain(arrivals).map(ask_once).collect();
    let (asked, by_cell) = (standing.as_ref().map(|it| it.ask(&mut questions)), questions.by_cell());
    questions.build();
    let answered = asked_once.into_iter().map(|(queries, deferred)| (queries, whole_answers(deferred.take())));
    rows.extend(report_searches(blueprint, &stages, answered.collect()));

    let Some((standing, asked)) = standing.zip(asked) else { return rows };
    let changes = changes(asked.take(), by_cell);
    if blueprint.keeps_holders {
        let asked = orders.clone().flat_map(|(_, (order, at))| match order {
            Order::Find(Some(point)) => Some((carriers::Input::Asked(point), at)),
            _ => None,
        });
        let changed = changes.clone().map(|(pair, at, diff)| (carriers::Input::Changed(pair, diff), at));
        let holders = stages.with_values(scope.concatenate([asked, changed]), None);
        rows.push(batches(holders.flat_map(|((pair, _, diff), _)| (diff == 0).then_some(pair)), Rows::Holders));
    }
    let joining = || changes.clone().flat_map(|(pair, at, diff)| (diff > 0).then_some((pair, at)));
    let (moments, reported) = match (blueprint.alerts.clone(), blueprint.report) {
        (Some(rules), _) => {
            // The caller sends these in a message of their own moment.
            let is_snapshot = |order| matches!(order, Order::Snapshot | Order::Share);
            stages.snapshots =
                Some(orders.flat_map(move |(worker, (order, _))| is_snapshot(order).then_some((worker, ()))));
            let (has_crossings, radius) =
                (rules.has_crossings, blueprint.self_join.as_ref().and_then(|own| own.limit.radius()));
            // A dwell time of 0 would otherwise fall before a later call at the same time.
            let dwell = move |at: &Moment, own: Option<i128>| {
                Some(Moment::start_of(at.time().checked_add(own.or(rules.dwell)?)?).max(*at))
            };
            let restored = inlets.restored_alerts.as_mut().map(|inlet| scope.input_from(inlet));
            let (alerts, saved) =
                track(&stages, &standing, changes, Tracking { dwell, has_crossings, radius }, restored);
            rows.push(batches(saved, Rows::SavedAlerts));
            (standing.closest_moments(&stages, || pairs_inside(alerts.clone())), batches(alerts, Rows::Alerts))
        }
        (_, Reporting::Events) => {
            let events = events(changes, causes(standing.placed.clone()), causes(stages.deltas.clone()));
            let entries = || events.clone().flat_map(|(event, at)| event.entered.then_some((event.neighbor, at)));
            (standing.closest_moments(&stages, entries), batches(events, Rows::Events))
        }
        (_, Reporting::Counts) => (None, batches(changes, |changes| Rows::counts_of(&changes))),
        (_, Reporting::Summaries) => {
            (None, batches(standing.summaries(&stages, changes, blueprint.values.clone()), Rows::Summaries))
        }
        _ => (standing.closest_moments(&stages, joining), batches(changes, Rows::Changes)),
    };
    rows.extend(moments.map(|moments| batches(moments, Rows::ClosestAt)).into_iter().chain([reported]));
    rows
}

/// One-shot queries, and their answers.
type Answered<'s, Q, K, G> = (Deltas<'s, Moment, Q, G>, StreamVec<'s, Moment, (Answer<Q, K>, Moment)>);

fn report_searches<'s, Q: Key, K: Key, G: Key>(
    blueprint: &Blueprint<Q, K, G>,
    stages: &Stages<'s, Moment, K, G>,
    answered: Vec<Answered<'s, Q, K, G>>,
) -> Vec<Batches<'s, Q, K, G>> {
    let mut rows = Vec::new();
    if blueprint.searches_give_values() {
        let pairs = answered.iter().map(|(_, answers)| pairs_of(answers.clone(), carriers::Input::Found));
        let pairs = pairs.reduce(Concat::concat).expect("every engine takes searches");
        rows.push(batches(stages.with_values(pairs, blueprint.values.clone()), |loaded| {
            Rows::Values(loaded.into_iter().map(|((pair, values, _), at)| ((pair, values), at)).collect())
        }));
    }
    for (queries, answers) in answered {
        let moments = stages.closest_moments(|| pairs_of(answers.clone(), |pair| pair), queries, (Mode::Once, false));
        rows.extend(moments.map(|moments| batches(moments, Rows::ClosestAt)));
        rows.push(batches(answers, Rows::Answers));
    }
    rows
}
