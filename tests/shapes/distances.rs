//! The distance itself, against the `geo` crate and the metrics on points.

use fastrand::Rng;
use geo::coordinate_position::{CoordPos, coord_pos_relative_to_ring};
use geo::{CoordsIter, Distance, Intersects, LinesIter};
use geo_types::{Coord, Geometry, Line, LineString, Point, Polygon, Rect};
use timely_knn::{Euclidean, Haversine, Metric, Shapes};

use crate::scenes::{SCENES, Scene};

pub fn metric(scene: &Scene) -> Shapes {
    if scene.globe { Shapes::globe() } else { Shapes::plane() }
}

fn polygons(shape: &Geometry) -> Vec<Polygon> {
    match shape {
        Geometry::Polygon(polygon) => vec![polygon.clone()],
        Geometry::MultiPolygon(polygons) => polygons.0.clone(),
        Geometry::Rect(rect) => vec![rect.to_polygon()],
        Geometry::Triangle(triangle) => vec![triangle.to_polygon()],
        _ => Vec::new(),
    }
}

fn edges(shape: &Geometry) -> Vec<Line> {
    match shape {
        Geometry::Point(_) | Geometry::MultiPoint(_) => shape.coords_iter().map(|at| Line::new(at, at)).collect(),
        Geometry::Line(line) => vec![*line],
        Geometry::LineString(line) => line.lines().collect(),
        Geometry::MultiLineString(lines) => lines.lines_iter().collect(),
        _ => polygons(shape).iter().flat_map(LinesIter::lines_iter).collect(),
    }
}

/// `geo` goes by winding numbers. A ring is the sum of a fan of triangles, and so is odd where an odd number of them are.
fn is_odd(ring: &LineString, place: Coord) -> bool {
    // It starts off the lattice, so that the place is on none of the fan's spokes.
    let scale = ring.coords().map(|at| (at.x - place.x).abs() + (at.y - place.y).abs()).fold(0.0, f64::max);
    let hub = place + Coord { x: 1.234_567_891, y: 2.713_579_246 } * scale;
    let holds = |edge: &Line| coord_pos_relative_to_ring(place, &LineString(vec![hub, edge.start, edge.end, hub]));
    ring.lines().filter(|edge| holds(edge) == CoordPos::Inside).count() % 2 == 1
}

fn holds(shape: &Geometry, place: Coord) -> bool {
    let rings = |polygon: &Polygon| {
        polygon.interiors().iter().chain([polygon.exterior()]).filter(|ring| is_odd(ring, place)).count()
    };
    edges(shape).iter().any(|edge| edge.intersects(&place)) || polygons(shape).iter().any(|one| rings(one) % 2 == 1)
}

#[test]
fn in_the_plane_it_is_what_geo_finds() {
    let (rng, mut held, mut touched) = (&mut Rng::with_seed(1), 0, 0);
    for scene in SCENES.iter().filter(|scene| !scene.globe).cycle().take(400) {
        let shape = scene.shape(rng);
        for _ in 0..25 {
            let point = scene.point(rng);
            let (distance, inside) = (Shapes::plane().distance(&shape, &point.into()), holds(&shape, point.0));
            assert_eq!(distance == 0.0, inside, "{shape:?}, {point:?}");
            assert_eq!(distance, Shapes::plane().distance(&point.into(), &shape));
            let nearest =
                edges(&shape).iter().map(|edge| geo::Euclidean.distance(&point, edge)).fold(f64::MAX, f64::min);
            assert!(inside || (distance - nearest).abs() <= 1e-10 * scene.side, "{shape:?}, {point:?}: {distance}");
            (held, touched) = (held + usize::from(inside), touched + usize::from(nearest == 0.0));
        }
    }
    assert!(held > 500 && touched > 100, "{held} points were held, {touched} on an edge");
}

/// Tries places along the edge, and then more around the best of them.
fn metres_to(edge: &Line, point: Point) -> f64 {
    let metres = |share: f64| geo::Haversine.distance(point, Point(edge.start + edge.delta() * share.clamp(0.0, 1.0)));
    let (mut best, mut step) = (0.5, 1.0 / 60.0);
    for reach in [30, 4, 4, 4, 4, 4, 4, 4, 4] {
        let tried = (-reach..=reach).map(|steps| best + step * f64::from(steps)).map(|share| (metres(share), share));
        (best, step) = (tried.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1.clamp(0.0, 1.0), step / 4.0);
    }
    metres(best)
}

#[test]
fn on_the_globe_it_is_within_half_a_percent_of_what_geo_finds() {
    let (rng, mut held, mut near) = (&mut Rng::with_seed(2), 0, 0);
    let high = Scene { globe: true, centre: [0.0, 79.5], side: 1.0, lattice: None };
    for scene in SCENES.iter().filter(|scene| scene.globe).chain([&high]).cycle().take(270) {
        let shape = scene.shape(rng);
        for _ in 0..8 {
            let point = scene.point(rng);
            let distance = Shapes::globe().distance(&shape, &point.into());
            let wrapped = point.x() - 360.0 * ((point.x() + 180.0) / 360.0).floor();
            let inside = [-360.0, 0.0, 360.0].iter().any(|turn| holds(&shape, Coord { x: wrapped + turn, ..point.0 }));
            let at_its_pole = point.y().abs() == 90.0 && shape.coords_iter().any(|corner| corner.y == point.y());
            if !matches!(shape, Geometry::Point(_)) {
                assert_eq!(distance == 0.0, inside || at_its_pole, "{shape:?}, {point:?}");
            }
            held += usize::from(inside);
            if !inside {
                let truth = edges(&shape).iter().map(|edge| metres_to(edge, point)).fold(f64::MAX, f64::min);
                // The search along a long edge stops short of its nearest place.
                let slack =
                    edges(&shape).iter().map(|edge| edge.dx().abs() + edge.dy().abs()).fold(1e-6, f64::max) / 50.0;
                assert!(distance >= truth - slack || truth > 1e6, "{shape:?}, {point:?}: {distance} < {truth}");
                assert!(distance <= truth * 1.005 + 1e-6 || truth > 50e3, "{shape:?}, {point:?}: {distance} > {truth}");
                near += usize::from(truth <= 50e3);
            }
        }
    }
    assert!(held > 100 && near > 1000, "{held} points were held, {near} near");
}

#[test]
fn between_points_it_has_the_bits_of_the_plain_metrics() {
    let rng = &mut Rng::with_seed(3);
    for scene in SCENES.iter().cycle().take(3000) {
        let (a, b) = (scene.point(rng), scene.point(rng));
        let plain = match scene.globe {
            true => Haversine::new().distance(&[a.y(), a.x()], &[b.y(), b.x()]),
            false => Euclidean::new(2).distance(&[a.x(), a.y()], &[b.x(), b.y()]),
        };
        assert_eq!(metric(scene).distance(&a.into(), &b.into()).to_bits(), plain.to_bits(), "{a:?}, {b:?}");
    }
}

#[test]
fn the_antimeridian_and_the_poles_are_no_seams() {
    let metres = |shape: Rect, x, y| Shapes::globe().distance(&shape.into(), &Point::new(x, y).into());
    let (across, up_to) = (Rect::new((170.0, -1.0), (190.0, 1.0)), Rect::new((170.0, -1.0), (180.0, 1.0)));
    assert_eq!([175.0, -175.0, 185.0, -170.0, 545.0].map(|x| metres(across, x, 0.0)), [0.0; 5]);
    assert_eq!([180.0, -180.0, -179.0].map(|x| metres(up_to, x, 0.0).round()), [0.0, 0.0, 111_195.0]);
    let wedge = Rect::new((0.0, 80.0), (10.0, 90.0));
    assert_eq!([90.0, 89.0].map(|y| metres(wedge, -175.0, y).round()), [0.0, 111_195.0]);
}
