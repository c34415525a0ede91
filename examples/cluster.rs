//! Keeps the three nearest neighbours of 10,000 moving points, on any number of threads and processes.
//!
//! It takes timely's own flags. The last line is the same however it is run:
//!
//! ```text
//! cargo run --release --example cluster -- -w 4
//! cargo run --release --example cluster -- -n 2 -p 0 & cargo run --release --example cluster -- -n 2 -p 1
//! ```

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Exchange, Inspect, Probe};
use timely_knn::{Euclidean, Limit, Plan, Points, Update, Window, timely};

const POINTS: usize = 10_000;
const ROUNDS: u64 = 10;
const K: usize = 3;

/// Each point drifts from a place of its own.
fn position(point: usize, round: u64) -> [f64; 2] {
    let mut random = fastrand::Rng::with_seed(point as u64);
    [(); 2].map(|()| 1000.0 * random.f64() + round as f64 * (random.f64() - 0.5))
}

fn main() -> Result<(), Box<dyn Error>> {
    let plan = Plan::builder(Euclidean::new(2)).build()?;

    let workers = timely::execute_from_args(std::env::args(), move |worker| {
        let (mut points, totals) = (InputHandleVec::new(), Rc::new(Cell::new((0, 0))));
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let live = points.to_stream(scope).window(Window::all(), &plan);
            let answers = live.knn_self(Limit::nearest(K)).expect("K is in range");
            // Changes appear on every worker. Only the count needs them in one place.
            let totals = Rc::clone(&totals);
            let counted = answers.changes.exchange(|_| 0).inspect(move |(_, _, diff)| {
                totals.update(|(changes, pairs)| (changes + 1, pairs + diff));
            });
            counted.probe().0
        });

        for round in 0..ROUNDS {
            // Any worker may feed any point.
            for point in (worker.index()..POINTS).step_by(worker.peers()) {
                points.send(Update::upsert(point, position(point, round)));
            }
            points.advance_to(round + 1);
            // Timely has no backpressure, so wait for each round before feeding the next.
            while probe.less_than(points.time()) {
                worker.step_or_park(None);
            }
        }
        if worker.index() == 0 {
            let (changes, pairs) = totals.get();
            println!("{changes} changes in {ROUNDS} rounds leave {pairs} pairs of neighbours");
            assert_eq!(pairs as usize, POINTS * K);
        }
    })?;
    Ok(workers.join().into_iter().collect::<Result<(), String>>()?)
}
