//! Alerts against a plain model, from the operator and from the engine, with restores on other numbers of workers.

mod model;

use std::sync::{Arc, Mutex};

use model::{END, History, Row, row};
use timely_knn::timely::dataflow::channels::pact::Pipeline;
use timely_knn::timely::dataflow::operators::{Input, Inspect, Operator, ToStream};
use timely_knn::timely::{self, Config};
use timely_knn::{
    AlertKind, AlertRules, ConfigError, Engine, EngineBuilder, EngineError, Euclidean, Limit, Output, Plan, Points,
    Query, Reason, SavedAlert, SavedPoint, Snapshot, Update, Window,
};

type Place = [f64; 1];

fn plan() -> Plan<Place> {
    Plan::builder(Euclidean::new(1)).build().unwrap()
}

fn rules(history: &History) -> AlertRules<i128> {
    let rules = AlertRules::default().exit_margin(history.margin as f64).unwrap();
    history.dwell.into_iter().fold(rules, |rules, dwell| rules.dwell(dwell).unwrap())
}

fn builder(history: &History, workers: usize) -> EngineBuilder<u8, u8, Place> {
    let builder =
        Engine::builder(&plan(), Window::time(history.window).unwrap()).workers(workers).alerts(rules(history));
    history.self_radius.into_iter().fold(builder, |builder, radius| builder.self_join(Limit::within(radius as f64)))
}

fn rows(output: Output<u8, u8>) -> Vec<Row> {
    assert!(output.rejected.is_empty() && output.changes.is_empty() && output.events.is_empty());
    output.alerts.iter().map(|(alert, time)| row(alert, *time)).collect()
}

#[test]
fn the_engine_matches_the_model_through_restores() {
    let mut kinds = Vec::new();
    for seed in 0..60 {
        let (history, mut random) = (History::new(seed, seed % 4 == 3), fastrand::Rng::with_seed(!seed));
        let (mut engine, mut found) = (builder(&history, random.usize(1..4)).start().unwrap(), Vec::new());
        for time in 0..END {
            history.points(time).for_each(|point| engine.send_point(time, point).unwrap());
            history.queries(time).for_each(|query| engine.send_query(time, query).unwrap());
            if random.u8(..15) == 0 {
                let mut bytes = Vec::new();
                found.extend(rows(engine.flush().unwrap()));
                engine.save(&mut bytes, &[]).unwrap();
                engine = builder(&history, random.usize(1..4)).restore(Snapshot::open(&bytes[..]).unwrap()).unwrap();
            }
        }
        found.extend(rows(engine.advance(END - 1).unwrap()));
        assert_eq!(found, history.expected(), "seed {seed}");
        kinds.extend(found.iter().map(|row| row.2));
    }
    for kind in [AlertKind::Enter, AlertKind::Exit, AlertKind::Dwell] {
        assert!(kinds.iter().filter(|&&found| found == kind).count() > 300, "too few of {kind:?}");
    }
}

/// What one job reported, and its snapshot.
#[derive(Clone, Default)]
struct Outcome {
    rows: Vec<Row>,
    points: Vec<SavedPoint<i128, u8, Place>>,
    queries: Vec<Query<u8, Place>>,
    inside: Vec<SavedAlert<i128, u8, u8>>,
}

/// Runs up to `last`, and takes a snapshot there. `repeat` is for a job that resumes.
fn run_job(history: &History, workers: usize, from: Option<(i128, Outcome)>, last: i128, repeat: bool) -> Outcome {
    let (history, outcome) = (history.clone(), Arc::new(Mutex::new(Outcome::default())));
    let shared = Arc::clone(&outcome);
    let job = timely::execute(Config::process(workers), move |worker| {
        let (start, saved) = from.clone().unzip();
        let (feeds, saved) = (worker.index() == 0, saved.filter(|_| worker.index() == 0).unwrap_or_default());
        let (mut points, mut queries, mut requests) = worker.dataflow::<i128, _, _>(|scope| {
            let ((points, updates), (queries, fences)) = (scope.new_input::<Vec<Update<_, _>>>(), scope.new_input());
            let (requests, asked) = scope.new_input();
            let window = Window::time(history.window).unwrap().until(last);
            let (mut live, rules) = (updates.window(window, &plan()).snapshot_on(asked), rules(&history));
            if let Some(time) = start {
                live = live.resume(time, saved.points.to_stream(scope));
            }
            let live = if repeat { live.repeat_answers() } else { live };
            let inside = saved.inside.to_stream(scope);
            let alerts = match (history.self_radius, workers % 2) {
                (Some(radius), _) => live.alerts_self(radius as f64, rules, Some(inside)).unwrap(),
                (None, 0) => {
                    live.share(|live| (live.knn_self(Limit::nearest(1)), live.alerts(fences, rules, Some(inside))).1)
                }
                (None, _) => live.resume_alerts(fences, rules, inside),
            };
            let [a, b, c, d] = [(); 4].map(|()| Arc::clone(&shared));
            alerts.alerts.sink(Pipeline, "Collect", move |(input, _)| {
                input.for_each(|message, alerts| {
                    let time = *message.least().unwrap();
                    a.lock().unwrap().rows.extend(alerts.iter().map(|alert| row(alert, time)));
                });
            });
            alerts.saved_points.inspect(move |point| b.lock().unwrap().points.push(point.clone()));
            alerts.saved_queries.inspect(move |query| c.lock().unwrap().queries.push(query.clone()));
            alerts.saved_alerts.inspect(move |inside| d.lock().unwrap().inside.push(inside.clone()));
            (points, queries, requests)
        });
        saved.queries.into_iter().for_each(|query| queries.send(query));
        for time in (start.map_or(0, |start| start + 1)..=last).filter(|_| feeds) {
            points.advance_to(time);
            queries.advance_to(time);
            history.points(time).for_each(|point| points.send(point));
            history.queries(time).for_each(|query| queries.send(query));
            if time % 7 == 0 {
                worker.step();
            }
        }
        requests.advance_to(last);
        requests.send(());
    });
    job.unwrap().join().into_iter().for_each(Result::unwrap);
    let mut outcome = outcome.lock().unwrap().clone();
    outcome.rows.sort();
    outcome
}

#[test]
fn the_operator_matches_the_model_through_a_resume() {
    for seed in 100..140 {
        let (history, mut random) = (History::new(seed, false), fastrand::Rng::with_seed(!seed));
        let (stop, expected) = (random.i128(5..END - 5), history.expected());
        // The first job's clock stops there, so it has to save the later dwell times without firing them.
        let first = run_job(&history, random.usize(1..4), None, stop, false);
        let second = run_job(&history, random.usize(1..4), Some((stop, first.clone())), END - 1, false);
        assert_eq!([&first.rows[..], &second.rows].concat(), expected, "seed {seed}");

        let repeated = run_job(&history, 2, Some((stop, first.clone())), END - 1, true);
        let (at_start, later) = repeated.rows.split_at(first.inside.len());
        let mut inside: Vec<_> = first.inside.iter().map(|pair| (*pair.query(), *pair.point())).collect();
        let entries = at_start.iter().filter(|row| (row.0, row.2) == (stop, AlertKind::Enter));
        let mut entered: Vec<_> = entries.map(|row| (row.1, row.4)).collect();
        inside.sort();
        entered.sort();
        assert_eq!((entered, later), (inside, &second.rows[..]), "seed {seed}");
    }
}

#[test]
fn bad_rules_and_limits_are_refused() {
    let rules = AlertRules::<i128>::default;
    for margin in [-1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(rules().exit_margin(margin).err(), Some(ConfigError::ExitMargin));
    }
    assert_eq!(rules().dwell(-1).err(), Some(ConfigError::Dwell));

    let builder = || Engine::<u8, u8, Place>::builder(&plan(), Window::all()).alerts(rules());
    let refused = builder().self_join(Limit::nearest(1)).start();
    assert!(matches!(refused, Err(EngineError::Config(ConfigError::Limit(Reason::NotARange)))));
    let mut engine = builder().start().unwrap();
    let output = engine.watch(0, [Query::upsert(1, [0.0], Limit::nearest_within(1, 5.0))]).unwrap();
    assert_eq!(output.rejected, [], "a query with a k gets plain events");
    let kinds = |output| rows(output).iter().map(|row| row.2).collect::<Vec<_>>();
    assert_eq!(kinds(engine.push(1, [Update::upsert(1, [2.0])]).unwrap()), [AlertKind::Enter]);
    assert_eq!(kinds(engine.push(2, [Update::upsert(2, [1.0])]).unwrap()), [AlertKind::Exit, AlertKind::Enter]);
}

#[test]
fn calls_at_one_time_are_separate_moments() {
    let rules = AlertRules::default().exit_margin(2.0).unwrap().dwell(0).unwrap();
    let mut engine = Engine::builder(&plan(), Window::all()).alerts(rules).start().unwrap();
    engine.watch(5, [Query::upsert(0, [0.0], Limit::within(1.0))]).unwrap();
    let mut kinds_at = |x| rows(engine.push(5, [Update::upsert(1, [x])]).unwrap()).iter().map(|row| row.2).collect();
    let kinds: [Vec<_>; 4] = [2.0, 1.0, 3.0, 4.0].map(&mut kinds_at);
    assert_eq!(kinds, [vec![], vec![AlertKind::Enter, AlertKind::Dwell], vec![], vec![AlertKind::Exit]]);
}
