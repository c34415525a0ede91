//! Bad records are reported and change nothing, and bad settings are errors.

use std::sync::mpsc::channel;

use timely_knn::timely::dataflow::operators::{Inspect, ToStream};
use timely_knn::{ConfigError, Cosine, Dot, Euclidean, Haversine, Index, Levenshtein, Limit, Metric, Plan, Points};
use timely_knn::{Query, Reason, Rejected, Routing, Update, Window};

type Position = Vec<f64>;

/// Gives the points in any answer, nearest first, and the rejects.
fn run(
    metric: impl Metric<Point = Position>,
    window: Window<u64>,
    points: Vec<Update<u8, Position>>,
    queries: Vec<Query<u8, Position>>,
) -> (Vec<u8>, Vec<Rejected<u8, u8>>) {
    let (plan, (change, changes), (reject, rejects)) = (Plan::builder(metric).build().unwrap(), channel(), channel());
    timely_knn::timely::example(move |scope| {
        let answers = points.to_stream(scope).window(window, &plan).knn(queries.to_stream(scope));
        answers.changes.inspect(move |(pair, ..)| change.send(pair.clone()).unwrap());
        answers.rejected.inspect(move |rejected| reject.send(rejected.clone()).unwrap());
    });
    let (mut pairs, mut rejects): (Vec<_>, Vec<_>) = (changes.iter().collect(), rejects.iter().collect());
    pairs.sort();
    rejects.sort_by_key(|rejected| format!("{rejected:?}"));
    (pairs.iter().map(|pair| pair.point).collect(), rejects)
}

#[test]
fn each_bad_record_is_reported_and_the_rest_are_used() {
    let positions =
        [vec![1.0, 0.0], vec![f64::NAN, 0.0], vec![1.0], vec![1e200, 0.0], vec![0.0, 0.0], vec![1e-200, 0.0]];
    let mut points: Vec<_> = (0..).zip(positions).map(|(key, position)| Update::upsert(key, position)).collect();
    points.push(Update::upsert(0, vec![0.0, f64::INFINITY]).with_sequence(1));
    let limits = [Limit::nearest(9), Limit::nearest(0), Limit::within(-1.0), Limit::within(f64::NAN)];
    let queries = (0..).zip(limits).map(|(key, limit)| Query::upsert(key, vec![1.0, 1.0], limit)).collect();
    let expected = vec![
        Rejected::Point(0, Reason::NotFinite { axis: 1 }),
        Rejected::Point(1, Reason::NotFinite { axis: 0 }),
        Rejected::Point(2, Reason::Dimensions { expected: 2, found: 1 }),
        Rejected::Point(3, Reason::Magnitude),
        Rejected::Point(4, Reason::ZeroVector),
        Rejected::Point(5, Reason::Magnitude),
        Rejected::Query(1, Reason::K { k: 0 }),
        Rejected::Query(2, Reason::Radius),
        Rejected::Query(3, Reason::Radius),
    ];
    assert_eq!(run(Cosine::new(2), Window::all(), points, queries), (vec![0], expected));
}

#[test]
fn an_append_only_window_refuses_deletes() {
    let points = vec![Update::upsert(0, vec![91.0, 0.0]), Update::upsert(1, vec![90.0, 400.0]), Update::delete(1)];
    let queries = vec![Query::upsert(0, vec![0.0, 0.0], Limit::nearest(2))];
    let expected = vec![Rejected::Point(0, Reason::Latitude), Rejected::Point(1, Reason::DeleteInAppendOnly)];
    assert_eq!(run(Haversine::new(), Window::all().append_only(), points, queries), (vec![1], expected));
}

#[test]
fn distances_whose_squares_underflow_rank_rightly() {
    let points = (0..).zip([3e-200, 1e-300, 2e-200, 0.0]).map(|(key, x)| Update::upsert(key, vec![x, 0.0])).collect();
    let queries = vec![Query::upsert(0, vec![0.0, 0.0], Limit::nearest(3))];
    assert_eq!(run(Euclidean::new(2), Window::all(), points, queries), (vec![3, 1, 2], vec![]));
}

#[test]
fn bad_settings_are_typed_errors() {
    assert_eq!(Plan::builder(Euclidean::<[f32; 2]>::new(3)).build().err(), Some(ConfigError::Dimensions(3)));
    assert_eq!(Plan::builder(Euclidean::<Position>::new(0)).build().err(), Some(ConfigError::Dimensions(0)));
    assert!(matches!(Plan::builder(Dot::<Position>::new(2)).index(Index::Sat).build(), Err(ConfigError::Index { .. })));
    assert!(matches!(Plan::builder(Levenshtein::new()).index(Index::Grid).build(), Err(ConfigError::Index { .. })));
    assert_eq!(Plan::builder(Levenshtein::new()).routing(Routing::Cell).build().err(), Some(ConfigError::Routing));
    assert_eq!(Window::<i64>::time(-5).err(), Some(ConfigError::EmptyWindow));
}
