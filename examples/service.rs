//! The engine in a program that is not a timely job: push a batch, and read what it changed.

use timely_knn::{Engine, EngineError, Haversine, Limit, Plan, Query, Update, Window};

fn main() -> Result<(), EngineError> {
    let plan = Plan::builder(Haversine::new()).build()?;
    // A van that has not reported for 60 seconds is forgotten.
    let mut engine = Engine::builder(&plan, Window::time(60)?).workers(2).start()?;
    engine.watch(0, [Query::upsert("station".to_owned(), [52.3791, 4.9003], Limit::nearest(1))])?;

    let batches =
        [(10, [(1, [52.3600, 4.8852]), (2, [52.3660, 4.9165])]), (25, [(1, [52.3731, 4.8913]), (3, [52.3, 4.9])])];
    for (second, vans) in batches {
        let output = engine.push(second, vans.map(|(van, position)| Update::upsert(van, position)))?;
        for (neighbor, time, diff) in output.changes {
            println!(
                "{time} s: {diff:+} van {} at {:.0} m from the {}",
                neighbor.point, neighbor.distance, neighbor.query
            );
        }
    }
    assert_eq!(engine.answer(&"station".to_owned())?.unwrap()[0].0, 1);
    Ok(())
}
