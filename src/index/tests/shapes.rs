//! Shapes and their index, against the distance that goes through every edge.

#[path = "../../../tests/shapes/scenes.rs"]
mod scenes;

use fastrand::Rng;
use geo_types::{Geometry, Point};

use super::{NoFacts, Size, Suite};
use crate::batch::Rows;
use crate::index::{Changed, Pushed, matcher};
use crate::kernel::Isa;
use crate::metric::shapes::{Bounds, Relation, Shape, Surface};
use crate::metric::{Codec, Metric, Side};
use crate::slots::put;
use crate::{Counts, Index, Shapes};
use scenes::{SCENES, Scene};

fn metric(scene: &Scene) -> (Shapes, Surface) {
    if scene.globe { (Shapes::globe(), Surface::Globe) } else { (Shapes::plane(), Surface::Plane) }
}

#[test]
fn fences_in_every_scene() {
    Suite::on(Index::Grid, Isa::best(), 0, |suite| {
        for scene in SCENES {
            let size = Size { points: if scene.is_polar() { 40 } else { 140 }, queries: 10, groups: 2, rounds: 5 };
            suite.check(metric(&scene).0, size, &format!("{scene:?}"), |rng, _| match rng.u8(..4) {
                0 => scene.point(rng).into(),
                _ => scene.shape(rng),
            });
        }
    });
}

#[test]
fn a_prepared_shape_agrees_with_its_outline() {
    let (rng, mut verdicts) = (&mut Rng::with_seed(3), [0; 3]);
    for scene in SCENES.iter().cycle().take(24 * SCENES.len()) {
        let ((metric, surface), geometry, mut row) = (metric(scene), scene.shape(rng), Vec::new());
        metric.encode(&geometry, &mut row);
        // Attributes may follow.
        assert_eq!(metric.decode(&[&row[..], &[u64::MAX; 3]].concat()), geometry);
        let shape = Shape::new(surface, &row);
        for _ in 0..if scene.is_polar() { 4 } else { 16 } {
            let (point, radius) = (scene.point(rng), scene.radius(rng));
            let (given, distance) = ([point.x(), point.y()], metric.distance(&geometry, &point.into()));
            for bound in [0.0, radius, distance, distance.next_down().max(0.0), f64::INFINITY] {
                let expected = (distance <= bound).then_some(distance);
                assert_eq!(shape.distance_within(given, bound), expected, "{geometry:?}, {point:?}, {bound}");
            }
            let place = surface.wrap(given);
            let boxes = surface.surroundings(&shape.outline().bounds, distance);
            assert_eq!(boxes.iter().filter(|bounds| bounds.holds(place)).count(), 1, "{geometry:?}, {point:?}");

            let (other, share) = (surface.wrap(scene.point(rng).into()), [0.0, 0.03, 0.2][rng.usize(..3)]);
            let corner = [0, 1].map(|axis| place[axis] + share * (other[axis] - place[axis]));
            let bounds = Bounds::around(&[place, corner]);
            assert_ne!(shape.relation(&bounds, distance), Relation::Beyond, "{geometry:?}, {bounds:?}");
            let relation = shape.relation(&bounds, radius);
            verdicts[relation as usize] += 1;
            let distance = metric.distance(&geometry, &Geometry::Point(Point::from(corner)));
            match relation {
                Relation::Inside => assert_eq!(distance, 0.0, "{geometry:?}, {bounds:?}"),
                Relation::Beyond => assert!(distance > radius, "{geometry:?}, {bounds:?}"),
                Relation::Unclear => {}
            }
        }
    }
    assert!(verdicts.iter().all(|&count| count > 100), "{verdicts:?}");
}

/// The boxes lie around the middle of an edge, where lattices put many places on the line or a hair beside it.
#[test]
fn a_border_agrees_with_its_outline() {
    let (rng, mut verdicts) = (&mut Rng::with_seed(5), [0; 2]);
    for scene in SCENES.iter().filter(|scene| !scene.is_polar()).cycle().take(400) {
        let ((metric, surface), geometry, mut row) = (metric(scene), scene.shape(rng), Vec::new());
        metric.encode(&geometry, &mut row);
        let (shape, Geometry::Polygon(polygon)) = (Shape::new(surface, &row), &geometry) else { continue };
        for edge in polygon.exterior().lines().take(6) {
            let (middle, step) = ((edge.start + edge.end) / 2.0, scene.side / [64.0, 1024.0][rng.usize(..2)]);
            let grid =
                (0..9).map(|at| [middle.x + step * f64::from(at % 3 - 1), middle.y + step * f64::from(at / 3 - 1)]);
            let beside = [[middle.x.next_up(), middle.y], [middle.x, middle.y.next_down()]];
            let places: Vec<_> = grid.chain(beside).map(|place| surface.wrap(place)).collect();
            assert!(shape.relation_or_border(&Bounds::around(&places), step).1.is_none(), "a radius has no border");
            let (_, Some(border)) = shape.relation_or_border(&Bounds::around(&places), 0.0) else { continue };
            for place in places {
                let holds = metric.distance(&geometry, &Point::from(place).into()) == 0.0;
                assert_eq!(border.holds(place), holds, "{geometry:?}, {place:?}");
                verdicts[usize::from(holds)] += 1;
            }
        }
    }
    assert!(verdicts.iter().all(|&count| count > 300), "{verdicts:?}");
}

/// Fences stand still for long enough to get a fine atlas, and one of them then changes.
#[test]
fn fences_that_seldom_change() {
    let (rng, mut counts, mut checked) = (&mut Rng::with_seed(4), Counts::default(), 0);
    for scene in SCENES {
        let (metric, count) = (metric(&scene).0, if scene.is_polar() { 16 } else { 120 });
        let plan = super::plan(metric, Index::Grid, Isa::best(), 1);
        let (mut index, mut fences, mut points) = (matcher(&plan.settings), Vec::new(), Rows::default());
        // The same few places again and again, so that sheets get as small as they can.
        let places: Vec<Geometry> = (0..count).map(|_| scene.point(rng).into()).collect();
        places.iter().for_each(|place| plan.encode(place, Side::Point, &mut points).unwrap());
        let groups: Vec<_> = (0..count).map(|_| u32::from(rng.u8(..5) == 0)).collect();
        let changed = Changed { arrived: (0..count).collect(), ..Changed::default() };
        for query in [0, 1, 2, 3, 1, 0] {
            let (shape, group, mut row) = (scene.shape(rng), u32::from(query == 3), Rows::default());
            let guard = if rng.bool() { 0.0 } else { scene.radius(rng) };
            plan.encode(&shape, Side::Query, &mut row).unwrap();
            if fences.len() > query as usize {
                index.remove_query(query);
            }
            index.insert_query(query, group, row.get(0));
            index.set_guard(query, Some(guard));
            let pairs = (0..).zip(&places).map(|(point, place)| (query, point, metric.distance(&shape, place)));
            let hits = pairs.filter(|&(_, point, distance)| distance <= guard && groups[point as usize] == group);
            put(&mut fences, query, hits.collect::<Vec<_>>());
            for _ in 0..if query == 2 { 1 } else { 14 } {
                let mut pushed = Pushed::default();
                index.insert_points(&changed.arrived, &groups, &points);
                index.push(&changed, &NoFacts, &mut pushed, &mut counts);
                index.remove_points(&changed.arrived);
                pushed.arrived.sort_unstable_by_key(|(query, hit)| (*query, hit.point));
                let found: Vec<_> =
                    pushed.arrived.iter().map(|(query, hit)| (*query, hit.point, hit.distance)).collect();
                assert_eq!(found, fences.concat(), "{scene:?}");
                checked += found.len();
            }
        }
    }
    assert!(checked > 10_000, "{checked} hits");
}
