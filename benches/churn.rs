//! The bytes allocated while points, queries and groups all turn over, under keys that never come back.
//!
//! Keys have a fixed width, as longer ones would take more memory.

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::Probe;
use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window};

#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, usize::MAX);

const TICKS_PER_WINDOW: u64 = 50;
const POINTS_PER_TICK: u64 = 4_000;
const QUERIES_PER_TICK: u64 = 400;

fn main() {
    println!("churn");
    let plan = Plan::builder(Euclidean::new(2)).build().unwrap();
    timely_knn::timely::execute_directly(move |worker| {
        let (mut points, mut queries) = (InputHandleVec::new(), InputHandleVec::new());
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let live = points.to_stream(scope).window(Window::time(TICKS_PER_WINDOW).unwrap(), &plan);
            live.knn(queries.to_stream(scope)).events().probe().0
        });
        let (mut rng, mut place_rng) = (fastrand::Rng::with_seed(0), fastrand::Rng::with_seed(1));
        let mut place = || [place_rng.f64(), place_rng.f64()];
        for time in 0..10 * TICKS_PER_WINDOW {
            let mut group = || format!("group {:05}", 20 * time + rng.u64(..1000));
            for number in time * POINTS_PER_TICK..(time + 1) * POINTS_PER_TICK {
                points.send(Update::upsert_in(format!("point {number:07}"), place(), group()));
                match number % 4 {
                    0 => points.send(Update::upsert_in(
                        format!("point {:07}", number.saturating_sub(9_999)),
                        place(),
                        group(),
                    )),
                    1 => points.send(Update::delete(format!("point {:07}", number.saturating_sub(29_999)))),
                    _ => {}
                }
            }
            for number in time * QUERIES_PER_TICK..(time + 1) * QUERIES_PER_TICK {
                queries.send(Query::upsert_in(number, place(), Limit::nearest(10), group()));
                number
                    .checked_sub(TICKS_PER_WINDOW * QUERIES_PER_TICK)
                    .inspect(|&old| queries.send(Query::delete(old)));
            }
            points.advance_to(time + 1);
            queries.advance_to(time + 1);
            worker.step_while(|| probe.less_equal(&time));
            if (time + 1) % TICKS_PER_WINDOW == 0 {
                println!(
                    "  after {} windows: {:.1} MB",
                    (time + 1) / TICKS_PER_WINDOW,
                    ALLOCATOR.allocated() as f64 / 1e6
                );
            }
        }
    });
}
