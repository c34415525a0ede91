//! Bad shapes and bad settings.

use geo_types::{Geometry, GeometryCollection, LineString, MultiPoint, MultiPolygon, Point, Polygon};
use timely_knn::{ConfigError, Index, Limit, Plan, Query, Reason, Rejected, Shapes, Tagged, Update, Window};

use crate::streams::{TestEngine, plan};

fn polygon(ring: &[[f64; 2]], holes: &[&[[f64; 2]]]) -> Polygon {
    Polygon::new(ring.to_vec().into(), holes.iter().map(|hole| hole.to_vec().into()).collect())
}

const TRIANGLE: [[f64; 2]; 3] = [[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]];

#[test]
fn a_bad_shape_names_its_cause() {
    let line = |corners: &[[f64; 2]]| Geometry::from(LineString::from(corners.to_vec()));
    let too_many = Reason::Corners { found: Shapes::MAX_CORNERS + 1, most: Shapes::MAX_CORNERS };
    let cases = [
        (polygon(&TRIANGLE[..2], &[]).into(), Reason::ShortRing),
        (polygon(&TRIANGLE, &[&TRIANGLE[..1]]).into(), Reason::ShortRing),
        (polygon(&[], &[]).into(), Reason::EmptyShape),
        (MultiPolygon(vec![polygon(&TRIANGLE, &[]), polygon(&[], &[])]).into(), Reason::EmptyShape),
        (MultiPoint(Vec::new()).into(), Reason::EmptyShape),
        (line(&TRIANGLE[..1]), Reason::ShortLine),
        (line(&[[0.0, 0.0], [1.0, f64::NAN]]), Reason::NotFinite { axis: 1 }),
        (line(&[[0.0, 0.0], [1e200, 0.0]]), Reason::Magnitude),
        (line(&[[0.0, 0.0], [0.0, -90.5]]), Reason::Latitude),
        (line(&[[0.0, 0.0], [360.5, 0.0]]), Reason::Longitude),
        (LineString(vec![Default::default(); Shapes::MAX_CORNERS + 1]).into(), too_many),
        (Geometry::GeometryCollection(GeometryCollection(vec![line(&TRIANGLE)])), Reason::Collection),
    ];
    let plan = Plan::builder(Shapes::globe()).build().unwrap();
    for (shape, reason) in cases {
        assert_eq!(plan.check(&shape), Err(reason));
    }
    assert_eq!(Plan::builder(Shapes::plane()).build().unwrap().check(&line(&[[0.0, 0.0], [400.0, 400.0]])), Ok(()));
}

#[test]
fn a_rejected_record_changes_nothing() {
    let plan = plan(Plan::builder(Shapes::plane()));
    let mut engine = TestEngine::builder(&plan, Window::all()).start().unwrap();
    let fence = |ring| Query::upsert_in(7, Tagged::query(polygon(ring, &[]).into(), 0), Limit::within(0.0), 0);
    let point = |at: Geometry| Update::upsert_in(1, Tagged::point(at, 0), 0);
    engine.watch(0, [fence(&TRIANGLE)]).unwrap();
    engine.push(0, [point(Point::new(2.0, 2.0).into())]).unwrap();
    let output = engine.push(1, [point(polygon(&TRIANGLE, &[]).into())]).unwrap();
    assert!(matches!(output.rejected[..], [Rejected::Point(1, Reason::NotAPoint)]));
    let output = engine.watch(2, [fence(&TRIANGLE[..2])]).unwrap();
    assert!(matches!(output.rejected[..], [Rejected::Query(7, Reason::ShortRing)]));
    assert_eq!(engine.answer(&7).unwrap(), Some(vec![(1, 0.0)]));
}

#[test]
fn a_tree_by_the_triangle_inequality_is_refused() {
    let plan = Plan::builder(Shapes::plane()).index(Index::Sat).build();
    assert!(matches!(plan, Err(ConfigError::Index { index: Index::Sat, .. })));
}
