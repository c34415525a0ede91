//! Watches vans with two shapes: a depot with a hole in it, and a corridor of 60 m on each side of a route.

use timely_knn::geo_types::{Geometry, LineString, Point, Polygon};
use timely_knn::{Engine, EngineError, Limit, Plan, Query, Shapes, Update, Window};

fn main() -> Result<(), EngineError> {
    // Corners are (longitude, latitude).
    let yard = LineString::from(vec![(4.890, 52.370), (4.900, 52.370), (4.900, 52.376), (4.890, 52.376)]);
    let workshop = LineString::from(vec![(4.894, 52.372), (4.896, 52.372), (4.895, 52.374)]);
    let depot = Geometry::from(Polygon::new(yard, vec![workshop]));
    let route = Geometry::from(LineString::from(vec![(4.900, 52.373), (4.920, 52.373), (4.940, 52.360)]));

    let plan = Plan::builder(Shapes::globe()).build()?;
    let mut engine = Engine::builder(&plan, Window::time(60)?).start()?;
    let fences = [("depot", depot, 0.0), ("route", route, 60.0)];
    engine
        .watch(0, fences.map(|(name, shape, metres)| Query::upsert(name.to_owned(), shape, Limit::within(metres))))?;

    let fixes =
        [(10, 1, (4.892, 52.371)), (10, 2, (4.895, 52.373)), (30, 1, (4.910, 52.3733)), (40, 2, (4.898, 52.375))];
    for (second, van, place) in fixes {
        let output = engine.push(second, [Update::upsert(van, Geometry::from(Point::from(place)))])?;
        for (neighbor, time, diff) in output.changes {
            println!(
                "{time} s: {diff:+} van {} at {:.0} m from the {}",
                neighbor.point, neighbor.distance, neighbor.query
            );
        }
    }
    assert_eq!(engine.answer(&"depot".to_owned())?, Some(vec![(2, 0.0)]));
    assert_eq!(engine.answer(&"route".to_owned())?.unwrap()[0].1.round(), 33.0);
    Ok(())
}
