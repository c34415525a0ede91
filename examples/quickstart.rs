//! Keeps the two points nearest to the origin, among those of the last ten ticks, and prints each change.

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Inspect, Probe};
use timely_knn::{ConfigError, Euclidean, Limit, Plan, Points, Query, Update, Window, timely};

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Euclidean::new(2)).build()?;
    let window = Window::time(10)?;

    timely::execute_directly(move |worker| {
        let (mut points, mut queries) = (InputHandleVec::new(), InputHandleVec::new());
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let answers = points.to_stream(scope).window(window, &plan).knn(queries.to_stream(scope));
            let printed = answers.changes.inspect(|(neighbor, time, diff)| {
                println!("time {time}: {diff:+} point {} at distance {}", neighbor.point, neighbor.distance);
            });
            printed.probe().0
        });

        queries.send(Query::upsert(0, [0.0, 0.0], Limit::nearest(2)));
        queries.close();
        for (key, position) in [(1, [3.0, 4.0]), (2, [6.0, 8.0]), (3, [0.0, 1.0])] {
            points.send(Update::upsert(key, position));
            points.advance_to(points.time() + 1);
            worker.step_while(|| probe.less_than(points.time()));
        }
        // Dropping `points` closes it, and the points then expire one by one.
    });
    Ok(())
}
