//! The engine without a condition.

use timely_knn::{
    Cause, Engine, EngineError, Euclidean, Limit, Plan, Query, Reason, Rejected, Reporting, Update, Window,
};

use crate::history::{TestEngine, World, check};

pub fn plane() -> Plan<[f64; 2]> {
    Plan::builder(Euclidean::new(2)).build().unwrap()
}

pub fn point(key: u32, x: f64) -> Update<u32, [f64; 2], u8> {
    Update::upsert_in(key, [x, 0.0], 0)
}

pub fn nearest(key: u32, k: usize) -> Query<u32, [f64; 2], u8> {
    Query::upsert_in(key, [0.0, 0.0], Limit::nearest(k), 0)
}

#[test]
fn random_calls_agree_with_brute_force() {
    for (dimensions, side, seeds) in [(2, 60, 0..10), (2, 4, 10..13), (12, 6, 13..16)] {
        let plan = Plan::builder(Euclidean::new(dimensions)).build().unwrap();
        let world = World { plan, dimensions, side, needs: &[0], position: |place| place.at.clone() };
        assert!(seeds.map(|seed| check(&world, seed)).sum::<usize>() > 1000);
    }
}

#[test]
fn a_time_that_goes_back_changes_nothing() {
    let mut engine: TestEngine<_> = Engine::builder(&plane(), Window::all()).start().unwrap();
    engine.watch(10, [nearest(0, 1)]).unwrap();
    let refused = engine.push(9, [point(1, 1.0)]);
    assert!(matches!(refused, Err(EngineError::TimeWentBack { time: 9, latest: 10 })));
    assert_eq!((engine.time(), engine.answer(&0).unwrap()), (10, Some(vec![])));
}

#[test]
fn bad_records_come_back_and_leave_their_keys_as_they_were() {
    let mut engine: TestEngine<_> = Engine::builder(&plane(), Window::all()).start().unwrap();
    let rejected = engine.watch(0, [nearest(0, 1), nearest(0, 0)]).unwrap().rejected;
    assert_eq!(rejected, [Rejected::Query(0, Reason::K { k: 0 })]);
    let rejected = engine.push(0, [point(1, 2.0), point(1, f64::NAN)]).unwrap().rejected;
    assert_eq!(rejected, [Rejected::Point(1, Reason::NotFinite { axis: 0 })]);
    assert_eq!(engine.answer(&0).unwrap(), Some(vec![(1, 2.0)]));
}

#[test]
fn events_and_counts_tell_of_the_same_changes() {
    let outputs = [Reporting::Events, Reporting::Counts].map(|report| {
        let builder = Engine::builder(&plane(), Window::time(10).unwrap()).workers(2);
        let mut engine = builder.report(report).point_changes().start().unwrap();
        engine.send_query(0, nearest(0, 1)).unwrap();
        engine.send_point(1, point(1, 5.0)).unwrap();
        engine.send_point(2, point(2, 3.0)).unwrap();
        engine.advance(20).unwrap()
    });
    let events =
        outputs[0].events.iter().map(|(event, time)| (*time, event.neighbor.point, event.entered, event.cause));
    let expected = [
        (1, 1, true, Cause::New),
        (2, 1, false, Cause::Others),
        (2, 2, true, Cause::New),
        (12, 2, false, Cause::Expired),
    ];
    assert_eq!(events.collect::<Vec<_>>(), expected);
    assert_eq!(outputs[1].counts, [(1, 1, 0), (2, 1, 1), (12, 0, 1)]);
    let causes = [(1, Cause::New, 1), (2, Cause::New, 2), (1, Cause::Expired, 11), (2, Cause::Expired, 12)];
    assert_eq!(outputs[1].points, causes);
}

#[test]
fn an_engine_can_move_to_another_thread() {
    let mut engine: TestEngine<_> = Engine::builder(&plane(), Window::all()).start().unwrap();
    engine.push(0, [point(1, 2.0)]).unwrap();
    let found = std::thread::spawn(move || engine.search([nearest(0, 1)]).unwrap().answers).join().unwrap();
    assert_eq!(found[0].0.neighbors, [(1, 2.0)]);
}
