//! Scores each sensor reading by the distance to its fifth nearest neighbour among the readings of the last 500 ticks.
//!
//! A reading sees only those before it. The faults here are in range on each axis, and odd only as a pair.

use std::sync::mpsc;

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Inspect, Probe};
use timely_knn::{ConfigError, Euclidean, Limit, Plan, Points, Update, Window, timely};

const K: usize = 5;
const WARM_UP: u64 = 200;
const THRESHOLD: f64 = 0.3;
const FAULTS: [u64; 3] = [700, 1234, 1900];

/// A healthy machine goes round a circle.
fn reading(tick: u64) -> [f64; 2] {
    let (sine, cosine) = (tick as f64 * 0.37).sin_cos();
    let amplitude = if FAULTS.contains(&tick) { 0.4 } else { 1.0 + 0.05 * (tick as f64 * 1.9).sin() };
    [amplitude * sine, amplitude * cosine]
}

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Euclidean::new(2)).build()?;
    let window = Window::time(500)?.append_only();
    let (sender, alarms) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let mut readings = InputHandleVec::new();
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let searches = readings.to_stream(scope).window(window, &plan).search_self(Limit::nearest(K))?;
            let scored = searches.answers.inspect(move |answer| {
                let score = answer.neighbors.get(K - 1).map_or(f64::INFINITY, |&(_, distance)| distance);
                if answer.query >= WARM_UP && score > THRESHOLD {
                    println!("reading {} scores {score:.2}", answer.query);
                    sender.send(answer.query).unwrap();
                }
            });
            Ok(scored.probe().0)
        })?;
        for tick in 0..2000 {
            readings.send(Update::upsert(tick, reading(tick)));
            readings.advance_to(tick + 1);
            worker.step_while(|| probe.less_than(readings.time()));
        }
        Ok(())
    })?;

    assert_eq!(Vec::from_iter(alarms), FAULTS);
    Ok(())
}
