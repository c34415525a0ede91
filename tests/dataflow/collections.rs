//! Our collection of answers beside a plain differential join with a top-k reduce.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use timely_knn::differential_dataflow::{AsCollection, VecCollection, input::Input};
use timely_knn::timely::{self, Config};
use timely_knn::{Collections, Limit, Manhattan, Plan, Points, Query, Update, Window};

type Placed<'s> = VecCollection<'s, u64, (u8, [i8; 2])>;

const K: usize = 3;

fn plain<'s>(points: Placed<'s>, queries: Placed<'s>) -> VecCollection<'s, u64, (u8, (u64, u8))> {
    let [points, queries] = [points, queries].map(|placed| {
        let least = placed.reduce(|_, values, out| {
            out.extend(values.iter().find(|value| value.1 > 0).map(|value| (*value.0, 1isize)))
        });
        least.map(|placed| ((), placed))
    });
    let pairs = queries.join_map(points, |(), &(query, a), &(point, b)| {
        (query, (u64::from(a[0].abs_diff(b[0]) + a[1].abs_diff(b[1])), point))
    });
    pairs.reduce(|_, pairs, out| out.extend(pairs.iter().take(K).map(|pair| (*pair.0, 1))))
}

#[test]
fn retractions_and_multiplicities_agree_with_a_join_and_a_reduce() {
    for seed in 0..9 {
        let (plan, changes) = (Plan::builder(Manhattan::new(2)).build().unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&changes);
        let workers = timely::execute(Config::process(1 + seed % 3), move |worker| {
            let mut inputs = worker.dataflow(|scope| {
                let ((point_input, points), (query_input, queries)) = (scope.new_collection(), scope.new_collection());
                let expected = plain(points.clone(), queries.clone());
                let points = points.points(|key, at| Update::upsert(key, at.map(f64::from)));
                let queries = queries.queries(|key, at| Query::upsert(key, at.map(f64::from), Limit::nearest(K)));
                let answers = points.window(Window::all(), &plan).knn(queries).changes.as_collection();
                let counter = Arc::clone(&counter);
                let answers = answers.inspect(move |_| _ = counter.fetch_add(1, Relaxed));
                answers.map(|pair| (pair.query, (pair.distance as u64, pair.point))).assert_eq(expected);
                [point_input, query_input]
            });
            let mut rng = Rng::with_seed((seed * 10 + worker.index()) as u64);
            for time in 1..40 {
                for (input, keys) in inputs.iter_mut().zip([30, 8]) {
                    // Without a flush, one message carries records of several times.
                    for _ in 0..rng.u8(..keys) {
                        input.update((rng.u8(..keys), [rng.i8(0..3), rng.i8(0..2)]), [-2, -1, 1, 2][rng.usize(..4)]);
                    }
                    input.advance_to(time);
                    if rng.bool() {
                        input.flush();
                        worker.step();
                    }
                }
            }
        });
        workers.unwrap().join().into_iter().for_each(Result::unwrap);
        assert!(changes.load(Relaxed) > 100);
    }
}
