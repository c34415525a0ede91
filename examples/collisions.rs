//! Warns of ships that will pass within 200 m of each other in the next ten minutes, and says when.

use std::sync::mpsc;

use timely_knn::timely::dataflow::operators::{Input, Inspect};
use timely_knn::{Ahead, ConfigError, Haversine, Limit, Plan, Points, Track, Update, Window, timely};

/// In metres a second. Times here are seconds.
const KNOT: f64 = 1852.0 / 3600.0;

fn main() -> Result<(), ConfigError> {
    let (plan, window) = (Plan::builder(Ahead::new(Haversine::new(), 600)).build()?, Window::time(600)?);
    let (sender, warnings) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let mut input = worker.dataflow::<u64, _, _>(|scope| {
            let (input, fixes) = scope.new_input::<Vec<Update<String, Track<[f64; 2]>>>>();
            let answers = fixes.window(window, &plan).knn_self(Limit::within(200.0))?;
            // Each ship of a pair has the other in its answer, and one warning is enough.
            answers.closest_at().inspect(move |(pair, moment)| {
                if pair.query < pair.point {
                    println!("{} and {} will be {:.0} m apart at {moment} s", pair.query, pair.point, pair.distance);
                    sender.send((pair.query.clone(), pair.point.clone())).unwrap();
                }
            });
            Ok::<_, ConfigError>(input)
        })?;

        // The ferry and the tanker are 3 km apart, and head for one spot. The tug is nearer, and goes away.
        for (time, name, place, knots, course) in [
            (0, "ferry", [40.660, -74.060], 12.0, 90.0),
            (20, "tug", [40.662, -74.065], 8.0, 300.0),
            (30, "tanker", [40.643, -74.035], 12.0, 0.0),
        ] {
            input.advance_to(time);
            input.send(Update::upsert(
                name.to_owned(),
                Track::fix(place, time.into()).with_course(knots * KNOT, course),
            ));
        }
        Ok::<_, ConfigError>(())
    })?;

    assert!(warnings.into_iter().eq([("ferry".to_owned(), "tanker".to_owned())]));
    Ok(())
}
