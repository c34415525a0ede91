//! Shapes and their index, against the distance that goes through every edge.

#[path = "../../../tests/shapes/scenes.rs"]
mod scenes;

use fastrand::Rng;
use geo_types::{Geometry, Point};

use super::{Size, Suite};
use crate::kernel::Isa;
use crate::metric::shapes::{Bounds, Relation, Shape, Surface};
use crate::metric::{Codec, Metric};
use crate::{Index, Shapes};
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
