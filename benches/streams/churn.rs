//! Memory while points, queries and groups all turn over, under keys that never come back.

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::Probe;
use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};

use crate::report::megabytes;
use crate::workloads::{K, clustered};

const TICKS_PER_WINDOW: u64 = 50;
const POINTS_PER_TICK: u64 = 4_000;
const QUERIES_PER_TICK: u64 = 400;

pub fn run() {
    let plan = Plan::builder(Euclidean::new(2)).build().unwrap();
    timely_knn::timely::execute_directly(move |worker| {
        let (mut points, mut queries) = (InputHandleVec::new(), InputHandleVec::new());
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let live = points.to_stream(scope).window(Window::time(TICKS_PER_WINDOW).unwrap(), &plan);
            live.knn(queries.to_stream(scope)).events().probe().0
        });
        let (mut places, mut rng) = (clustered(1), fastrand::Rng::with_seed(0));
        for time in 0..10 * TICKS_PER_WINDOW {
            let mut group = || format!("group {}", 20 * time + rng.u64(..1000));
            for number in time * POINTS_PER_TICK..(time + 1) * POINTS_PER_TICK {
                points.send(Update::upsert_in(format!("point {number}"), places.next().unwrap(), group()));
                match number % 4 {
                    0 => points.send(Update::upsert_in(
                        format!("point {}", number.saturating_sub(9_999)),
                        places.next().unwrap(),
                        group(),
                    )),
                    1 => points.send(Update::delete(format!("point {}", number.saturating_sub(29_999)))),
                    _ => {}
                }
            }
            for number in time * QUERIES_PER_TICK..(time + 1) * QUERIES_PER_TICK {
                queries.send(Query::upsert_in(number, places.next().unwrap(), Limit::nearest(K), group()));
                number
                    .checked_sub(TICKS_PER_WINDOW * QUERIES_PER_TICK)
                    .inspect(|&old| queries.send(Query::delete(old)));
            }
            points.advance_to(time + 1);
            queries.advance_to(time + 1);
            worker.step_while(|| probe.less_equal(&time));
            if (time + 1) % TICKS_PER_WINDOW == 0 {
                println!(
                    "  after {} windows: {} MB",
                    (time + 1) / TICKS_PER_WINDOW,
                    megabytes("VmRSS").unwrap_or_default()
                );
            }
        }
    });
}
