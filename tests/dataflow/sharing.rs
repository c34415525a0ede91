//! Several questions of one window get the answers that each gets alone, from one copy of the points.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use fastrand::Rng;
use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::StreamVec;
use timely_knn::timely::dataflow::operators::capture::Extract;
use timely_knn::timely::dataflow::operators::vec::Map;
use timely_knn::timely::dataflow::operators::{Capture, Input, Inspect, ToStream};
use timely_knn::timely::{self, Config};
use timely_knn::{Euclidean, Index, LOGGER, Limit, LogEvent, Plan, Points, Query, Update, Window};

fn keep<D: std::fmt::Debug + 'static>(question: u8, stream: StreamVec<'_, u64, D>, rows: &Sender<String>) {
    let rows = rows.clone();
    stream.inspect(move |row| rows.send(format!("{question} {row:?}")).unwrap());
}

/// Gives the sorted rows of four questions, and the number of indexes that held the points.
fn run(shared: bool, index: Index, workers: usize) -> (Vec<String>, usize) {
    let plan = Plan::builder(Euclidean::new(2)).index(index).build().unwrap();
    let ((rows, all_rows), (indexes, all_indexes)) = (channel(), channel());
    let running = timely::execute(Config::process(workers), move |worker| {
        let indexes = indexes.clone();
        type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
        worker.log_register().unwrap().insert::<Events, _>(LOGGER, move |_, events| {
            for (_, event) in events.iter().flatten() {
                if let LogEvent::IndexSize { operator, .. } = event {
                    indexes.send(*operator).unwrap();
                }
            }
        });
        let (mut points, mut queries) = worker.dataflow::<u64, _, _>(|scope| {
            let ((points, updates), (queries, asked)) =
                (scope.new_input::<Vec<Update<u8, _>>>(), scope.new_input::<Vec<Query<u8, _>>>());
            let (live, limit) = (updates.window(Window::time(90).unwrap(), &plan), Limit::nearest(2));
            let (a, b, c, d) = match shared {
                true => live.share(|live| {
                    (live.knn(asked.clone()), live.search(asked), live.knn_self(limit), live.search_self(limit))
                }),
                false => (
                    live.clone().knn(asked.clone()),
                    live.clone().search(asked),
                    live.clone().knn_self(limit),
                    live.search_self(limit),
                ),
            };
            keep(0, a.events(), &rows);
            keep(1, a.changes, &rows);
            keep(2, b.answers, &rows);
            keep(3, c.unwrap().changes, &rows);
            keep(4, d.unwrap().answers, &rows);
            (points, queries)
        });
        let mut rng = Rng::with_seed(7);
        for time in (0..400).filter(|_| worker.index() == 0).collect::<Vec<_>>() {
            let (key, at) = (rng.u8(..60), [0; 2].map(|_| f64::from(rng.u8(..12))));
            points.advance_to(time);
            queries.advance_to(time);
            if rng.u8(..4) == 0 {
                queries.send(Query::upsert(key / 4, at, Limit::nearest(3)))
            } else {
                points.send(Update::upsert(key, at))
            }
            (0..rng.u8(..8) / 6 * 5).for_each(|_| _ = worker.step());
        }
    });
    running.unwrap().join().into_iter().for_each(Result::unwrap);
    let mut rows: Vec<_> = all_rows.try_iter().collect();
    rows.sort();
    (rows, all_indexes.try_iter().collect::<std::collections::BTreeSet<_>>().len())
}

#[test]
fn sharing_changes_no_answer() {
    let (expected, copies) = run(false, Index::Grid, 1);
    assert!(copies == 4 && expected.len() > 3_000);
    for (index, workers) in [(Index::Grid, 1), (Index::Grid, 3), (Index::Scan, 2)] {
        let (rows, copies) = run(true, index, workers);
        assert!(rows == expected && copies == 1, "{index:?} on {workers} workers");
    }
}

#[test]
fn a_question_may_follow_from_the_answers_to_another() {
    let plan = Plan::builder(Euclidean::new(1)).build().unwrap();
    let captured = timely::example(move |scope| {
        let points = (1..=4u8).map(|key| Update::upsert(key, [f64::from(key)])).to_stream(scope).container::<Vec<_>>();
        let first = [Query::upsert(0u8, [0.0], Limit::nearest(1))].to_stream(scope).container::<Vec<_>>();
        let second = points.window(Window::all(), &plan).share(|live| {
            let beyond = |point: u8| Query::upsert(point, [f64::from(point) + 2.0], Limit::nearest(1));
            let later = live.knn(first).changes.map(move |(pair, ..)| beyond(pair.point));
            live.knn(later)
        });
        second.changes.map(|(pair, ..)| (pair.query, pair.point)).capture()
    });
    assert_eq!(captured.extract(), [(0, vec![(1, 3)])]);
}
