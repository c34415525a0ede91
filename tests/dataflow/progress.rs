//! When things appear, with a worker stepped by hand.

use std::cell::RefCell;
use std::rc::Rc;

use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
use timely_knn::timely::dataflow::operators::{Input, Inspect, Probe, ToStream};
use timely_knn::timely::dataflow::{InputHandleVec, ProbeHandle};
use timely_knn::timely::{self, worker::Worker};
use timely_knn::{Euclidean, Limit, Neighbor, Plan, Points, Query, Reorder, Update, Window};

struct Rig {
    points: InputHandleVec<u64, Update<u64, [f64; 1]>>,
    queries: InputHandleVec<u64, Query<u64, [f64; 1]>>,
    probe: ProbeHandle<u64>,
    /// Point, time and diff.
    seen: Rc<RefCell<Vec<(u64, u64, isize)>>>,
}

fn rig(worker: &mut Worker, window: Window<u64>) -> Rig {
    let (plan, seen) = (Plan::builder(Euclidean::new(1)).build().unwrap(), Rc::<RefCell<Vec<_>>>::default());
    let mut rig = worker.dataflow(|scope| {
        let ((points, updates), (queries, asked), log) = (scope.new_input(), scope.new_input(), Rc::clone(&seen));
        let changes = Points::window(updates, window, &plan).knn::<u64>(asked).changes;
        let (probe, _) =
            changes.inspect(move |(pair, time, diff)| log.borrow_mut().push((pair.point, *time, *diff))).probe();
        Rig { points, queries, probe, seen }
    });
    rig.queries.send(Query::upsert(0, [0.0], Limit::nearest(1)));
    rig.points.send(Update::upsert(7, [1.0]));
    rig
}

/// Gives whether any dataflow is left.
fn settle(worker: &mut Worker) -> bool {
    (0..100).fold(true, |_, _| worker.step())
}

#[test]
fn nothing_appears_before_both_inputs_have_passed_its_time() {
    timely::execute_directly(|worker| {
        let mut rig = rig(worker, Window::all());
        rig.points.advance_to(5);
        rig.queries.flush();
        settle(worker);
        assert!(rig.seen.borrow().is_empty() && rig.probe.less_equal(&0));
        rig.queries.advance_to(1);
        settle(worker);
        assert_eq!(*rig.seen.borrow(), [(7, 0, 1)]);
        assert!(!rig.probe.less_equal(&0) && rig.probe.less_equal(&1));
    });
}

#[test]
fn time_alone_expires_points_and_crosses_any_gap() {
    timely::execute_directly(|worker| {
        let mut rig = rig(worker, Window::time(10).unwrap());
        for (time, changes) in [(10, 1), (11, 2), (u64::MAX - 5, 2)] {
            rig.points.advance_to(time);
            rig.queries.advance_to(time);
            settle(worker);
            assert!(!rig.probe.less_than(&time) && rig.probe.less_equal(&time));
            assert_eq!(*rig.seen.borrow(), [(7, 0, 1), (7, 10, -1)][..changes]);
        }
        // Its expiry overflows, and so never happens.
        rig.points.send(Update::upsert(8, [1.0]));
        drop((rig.points, rig.queries));
        assert!(!settle(worker));
        assert_eq!(rig.seen.borrow()[2..], [(8, u64::MAX - 5, 1)]);
    });
}

#[test]
fn closing_the_inputs_drains_the_window_unless_its_clock_stops() {
    for (until, changes) in [(10, 2), (9, 1)] {
        timely::execute_directly(move |worker| {
            let rig = rig(worker, Window::time(10).unwrap().until(until));
            drop((rig.points, rig.queries));
            assert!(!settle(worker), "the dataflow ends");
            assert_eq!(*rig.seen.borrow(), [(7, 0, 1), (7, 10, -1)][..changes]);
        });
    }
}

#[test]
fn updates_that_tie_have_one_outcome_in_any_order() {
    let outcome = |reversed: bool| {
        timely::execute_directly(move |worker| {
            let mut rig = rig(worker, Window::all());
            let mut updates =
                vec![Update::upsert(8, [0.5]), Update::delete(8), Update::upsert(8, [2.0]), Update::delete(7)];
            if reversed {
                updates.reverse();
            }
            rig.points.send_batch(&mut updates);
            drop((rig.points, rig.queries));
            settle(worker);
            rig.seen.take()
        })
    };
    assert_eq!(outcome(false).len(), 1);
    assert_eq!(outcome(false), outcome(true));
}

#[test]
fn a_long_pause_is_worked_through_a_piece_at_a_time() {
    timely::execute_directly(|worker| {
        let mut rig = rig(worker, Window::time(30_000).unwrap());
        drop(rig.queries);
        for time in 1..30_000 {
            rig.points.advance_to(time);
            rig.points.send(Update::upsert(10 + time, [time as f64]));
        }
        rig.points.advance_to(30_000);
        worker.step_while(|| rig.probe.less_than(&30_000));
        rig.points.advance_to(1_000_000);
        let (mut steps, mut most) = (0, 0);
        while rig.probe.less_than(&1_000_000) {
            let before = rig.seen.borrow().len();
            worker.step();
            (steps, most) = (steps + 1, most.max(rig.seen.borrow().len() - before));
        }
        assert_eq!(rig.seen.borrow().len(), 60_000);
        assert!(most <= 5_000 && steps < 1_000, "{steps} steps, with up to {most} changes in one");
    });
}

#[test]
fn a_restored_point_may_expire_at_the_time_of_resuming() {
    let (plan, window) = (Plan::builder(Euclidean::new(1)).build().unwrap(), Window::last(1).unwrap());
    let changes = timely::example(move |scope| {
        let first = [Update::upsert(1, [1.0])].to_stream(scope).window(window.clone(), &plan);
        let saved = first.snapshot_on([()].to_stream(scope)).knn_self(Limit::nearest(1)).unwrap().saved_points;
        let second = [Update::upsert(2, [2.0])].to_stream(scope).window(window, &plan).resume(0, saved);
        let queries = [Query::upsert(0, [0.0], Limit::nearest(5))].to_stream(scope);
        second.repeat_answers().knn(queries).changes.capture()
    });
    assert_eq!(changes.extract(), [(0, vec![(Neighbor::new(0, 2, 2.0), 0, 1)])]);
}

#[test]
fn the_reordered_frontier_trails_the_clock() {
    timely::execute_directly(|worker| {
        let (mut input, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, stamps) = scope.new_input::<Vec<u64>>();
            (input, stamps.reorder(|&stamp| stamp, |clock| clock.saturating_sub(5)).0.probe().0)
        });
        input.advance_to(20);
        settle(worker);
        assert!(!probe.less_than(&15) && probe.less_equal(&15));
        drop(input);
        assert!(!settle(worker));
    });
}
