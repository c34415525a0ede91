//! Updates of one time and sequence apply in the order in which they were sent.

use timely_knn::timely::dataflow::operators::capture::Extract;
use timely_knn::timely::dataflow::operators::vec::Map;
use timely_knn::timely::dataflow::operators::{Capture, ToStream};
use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window, timely};

/// The keys that are live after `updates`, which share a time.
fn live(updates: Vec<Update<u8, [f64; 1]>>, window: Window<u64>) -> Vec<u8> {
    let plan = Plan::builder(Euclidean::new(1)).build().unwrap();
    let captured = timely::example(move |scope| {
        let queries = [Query::upsert(0u8, [0.0], Limit::nearest(9))].to_stream(scope).container::<Vec<_>>();
        let points = updates.to_stream(scope).container::<Vec<_>>();
        points.window(window, &plan).knn(queries).changes.map(|(pair, ..)| pair.point).capture()
    });
    captured.extract().into_iter().flat_map(|(_, keys)| keys).collect()
}

#[test]
fn the_later_of_an_upsert_and_a_delete_wins() {
    let (upsert, delete) = (|key| Update::upsert(key, [1.0]), Update::delete);
    assert_eq!(live(vec![upsert(1), delete(1), delete(2), upsert(2)], Window::all()), [2]);
}

#[test]
fn a_window_of_the_last_records_drops_the_first_that_was_sent() {
    let updates = [9, 5, 1].map(|key| Update::upsert(key, [1.0]));
    assert_eq!(live(updates.to_vec(), Window::last(2).unwrap()), [1, 5]);
}
