//! In an append-only window, a key that comes twice is two points.

use std::sync::mpsc::channel;

use fastrand::Rng;
use timely_knn::timely::dataflow::operators::{Input, Inspect};
use timely_knn::timely::{self, Config};
use timely_knn::{Euclidean, Index, Limit, Plan, Points, Query, Update, Window};

const WIDTH: u64 = 10;

/// Time, key and position, in order of time.
type Arrival = (u64, u8, u8);

/// Checks the answer of one query at the origin, at every time.
fn check(arrivals: Vec<Arrival>, k: usize, index: Index, workers: usize, steps: usize) {
    let (plan, (sender, changes)) = (Plan::builder(Euclidean::new(1)).index(index).build().unwrap(), channel());
    let fed = arrivals.clone();
    let running = timely::execute(Config::process(workers), move |worker| {
        let (mut points, mut queries) = worker.dataflow::<u64, _, _>(|scope| {
            let ((points, updates), (queries, asked), sender) = (scope.new_input(), scope.new_input(), sender.clone());
            let answers = Points::window(updates, Window::time(WIDTH).unwrap().append_only(), &plan).knn::<u8>(asked);
            answers.changes.inspect(move |(pair, time, diff)| {
                sender.send((*time, (pair.distance as u8, pair.point), *diff)).unwrap()
            });
            (points, queries)
        });
        queries.send(Query::upsert(0, [0.0], Limit::nearest(k)));
        queries.close();
        for &(time, key, x) in if worker.index() == 0 { &fed[..] } else { &[] } {
            points.advance_to(time);
            (0..steps).for_each(|_| _ = worker.step());
            points.send(Update::upsert(key, [f64::from(x)]));
        }
    });
    running.unwrap().join().into_iter().for_each(Result::unwrap);
    let changes: Vec<_> = changes.try_iter().collect();
    for now in 0..=arrivals.last().unwrap().0 + WIDTH {
        let live = arrivals.iter().filter(|(time, ..)| (*time..time + WIDTH).contains(&now));
        let mut expected: Vec<_> = live.map(|&(_, key, x)| (x, key)).collect();
        expected.sort_unstable();
        expected.truncate(k);
        let with_diff =
            |sign| changes.iter().filter(move |change| change.0 <= now && change.2 == sign).map(|change| change.1);
        let (mut joined, mut accounted): (Vec<_>, Vec<_>) =
            (with_diff(1).collect(), with_diff(-1).chain(expected).collect());
        joined.sort_unstable();
        accounted.sort_unstable();
        assert_eq!(joined, accounted, "time {now}, k {k}, {index:?}, {workers} workers, {steps} steps");
    }
}

#[test]
fn copies_beyond_the_guard_leave_without_hiding_a_farther_point() {
    for index in [Index::Grid, Index::Scan] {
        check([(0, 7, 1); 5].into_iter().chain([(5, 8, 2)]).collect(), 1, index, 1, 20);
    }
}

#[test]
fn random_repeats_agree_with_a_sorted_list() {
    for seed in 0..60 {
        let (mut rng, mut time) = (Rng::with_seed(seed), 0);
        let arrival = |_| {
            time += u64::from(rng.u8(..4) == 0) * rng.u64(1..4);
            (time, rng.u8(..2), rng.u8(..3))
        };
        let (arrivals, seed) = ((0..200).map(arrival).collect(), seed as usize);
        check(
            arrivals,
            [1, 2, 6][seed % 3],
            [Index::Grid, Index::Scan][seed % 2],
            1 + seed / 30,
            [0, 1, 0, 9, 20][seed % 5],
        );
    }
}
