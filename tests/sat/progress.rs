//! When answers appear, which points they come from, and what is refused.

use std::cell::RefCell;
use std::rc::Rc;

use timely_knn::timely;
use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
use timely_knn::timely::dataflow::operators::vec::Map;
use timely_knn::timely::dataflow::operators::{Input, Inspect, Probe, ToStream};
use timely_knn::{ConfigError, Dot, Euclidean, Limit, Metric, Plan, Points, Query, Supersteps, Update, Window};

#[test]
fn queries_wait_for_the_points_to_close_and_then_stream() {
    let plan = Plan::builder(Euclidean::new(1)).build().unwrap();
    timely::execute_directly(move |worker| {
        let answers = Rc::new(RefCell::new(Vec::new()));
        let seen = Rc::clone(&answers);
        let (mut points, mut queries, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let ((point_input, points), (query_input, queries)) =
                (scope.new_input::<Vec<_>>(), scope.new_input::<Vec<_>>());
            let searches = points.window(Window::all(), &plan).search_fixed(queries, Supersteps::default()).unwrap();
            let (probe, _) =
                searches.answers.inspect(move |answer| seen.borrow_mut().push(answer.neighbors.clone())).probe();
            (point_input, query_input, probe)
        });
        let mut settle = || (0..100).for_each(|_| _ = worker.step());
        (1..=3).for_each(|key| points.send(Update::upsert(key, [f64::from(key)])));
        queries.send(Query::upsert(0, [0.0], Limit::nearest(5)));
        points.advance_to(7);
        queries.advance_to(1);
        settle();
        assert!(answers.borrow().is_empty() && probe.less_equal(&0));

        points.send(Update::delete(1));
        points.send(Update::upsert(2, [9.0]));
        points.close();
        settle();
        assert_eq!(answers.take(), [[(3, 3.0), (2, 9.0)]]);

        queries.send(Query::upsert(0, [8.0], Limit::nearest(1)));
        queries.advance_to(20);
        settle();
        assert_eq!(answers.take(), [[(2, 1.0)]]);
        assert!(!probe.less_than(&20));
        queries.close();
        settle();
        assert!(probe.done());
    });
}

#[test]
fn bad_records_are_rejected() {
    let plan = Plan::builder(Euclidean::new(1)).build().unwrap();
    let rejected = timely::example(move |scope| {
        let live = [Update::upsert(1, [f64::NAN])].to_stream(scope).window(Window::all(), &plan);
        let queries = [Query::upsert(2, [0.0], Limit::nearest(0))].to_stream(scope);
        live.search_fixed(queries, Supersteps::default()).unwrap().rejected.map(|r| format!("{r:?}")).capture()
    });
    assert_eq!(rejected.extract()[0].1, ["Point(1, NotFinite { axis: 0 })", "Query(2, K { k: 0 })"]);
}

fn refusal(metric: impl Metric<Point = [f64; 1]>, supersteps: Supersteps) -> Option<ConfigError> {
    let plan = Plan::builder(metric).build().unwrap();
    timely::example(move |scope| {
        let queries = [Query::upsert(0, [1.0], Limit::nearest(1))].to_stream(scope);
        [Update::upsert(0, [1.0])].to_stream(scope).window(Window::all(), &plan).search_fixed(queries, supersteps).err()
    })
}

#[test]
fn bad_settings_are_errors() {
    let plain = Supersteps::default();
    assert!(matches!(refusal(Dot::new(1), plain), Some(ConfigError::Index { .. })));
    assert_eq!(refusal(Euclidean::new(1), plain.period(0)), Some(ConfigError::Supersteps));
    assert_eq!(refusal(Euclidean::new(1), plain.batch(0)), Some(ConfigError::Supersteps));
}
