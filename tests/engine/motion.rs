//! Closest approaches and crossings, against a search along each path.

use std::collections::BTreeMap;

use fastrand::Rng;
use timely_knn::dynamic::expression::Attributes;
use timely_knn::dynamic::{Id, Job, Metric, Place, Query, Update};
use timely_knn::{AlertKind, Limit, Reporting, Track};

use crate::dynamic::{restarted, start};

const HORIZON: i128 = 7;
const WINDOW: i128 = 6;

#[derive(Clone)]
struct Fix {
    at: Vec<f64>,
    time: i128,
    velocity: Vec<f64>,
}

#[derive(Clone, Copy)]
struct World {
    metric: Metric,
    dimensions: usize,
    /// How wide the points are spread, in coordinates and as a distance.
    span: (f64, f64),
    south: f64,
}

const PLANE: World = World { metric: Metric::Euclidean, dimensions: 2, span: (100.0, 100.0), south: 0.0 };
const SPACE: World = World { dimensions: 3, ..PLANE };
/// Across the antimeridian.
const GLOBE: World = World { metric: Metric::Haversine, dimensions: 2, span: (0.1, 8_000.0), south: 60.0 };
const ARCTIC: World = World { south: 84.0, ..GLOBE };

impl World {
    fn on_globe(self) -> bool {
        self.metric == Metric::Haversine
    }

    /// A longitude may be beyond 180°.
    fn anywhere(self, rng: &mut Rng) -> Vec<f64> {
        let corner = if self.on_globe() { [self.south, 179.95, 0.0] } else { [0.0; 3] };
        corner[..self.dimensions].iter().map(|least| least + self.span.0 * rng.f64()).collect()
    }

    fn place(self, at: &[f64]) -> Place {
        if self.on_globe() && at[1] > 180.0 { Place::doubles(&[at[0], at[1] - 360.0]) } else { Place::doubles(at) }
    }

    fn distance(self, a: &[f64], b: &[f64]) -> f64 {
        if !self.on_globe() {
            return a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        }
        let half = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let sum = half(a[0] - b[0]) + a[0].to_radians().cos() * b[0].to_radians().cos() * half(a[1] - b[1]);
        2.0 * 6_371_008.8 * sum.sqrt().asin()
    }

    fn tolerance(self, distance: f64) -> f64 {
        if self.on_globe() { 1.0 + 0.005 * distance } else { 1e-5 }
    }

    fn apart(self, a: &Fix, b: &Fix, time: f64) -> f64 {
        let at = |fix: &Fix| -> Vec<_> {
            fix.at.iter().zip(&fix.velocity).map(|(at, speed)| at + speed * (time - fix.time as f64)).collect()
        };
        self.distance(&at(a), &at(b))
    }

    /// The distance falls and then rises, so a third of the time can be ruled out at each step.
    fn least(self, a: &Fix, b: &Fix, length: i128) -> f64 {
        let mut from = a.time.max(b.time) as f64;
        let mut to = from + length as f64;
        for _ in 0..50 {
            let (early, late) = ((2.0 * from + to) / 3.0, (from + 2.0 * to) / 3.0);
            if self.apart(a, b, early) < self.apart(a, b, late) { to = late } else { from = early }
        }
        self.apart(a, b, from)
    }

    fn still(self, at: Vec<f64>) -> Fix {
        Fix { at, time: -1, velocity: vec![0.0; self.dimensions] }
    }
}

fn number(id: Id) -> u64 {
    id.number().unwrap()
}

fn query(id: u64, place: Place, limit: Limit) -> Query {
    Query::upsert_in(Id::from_number(id), place.with(Attributes::default()), limit, Id::default())
}

fn point(id: u64, place: Place) -> Update {
    Update::upsert_in(Id::from_number(id), place.with(Attributes::default()), Id::default())
}

fn check_looking_ahead(world: World, own: Option<Limit>, seed: u64) {
    let (mut job, rng) = (Job::new(world.metric, world.dimensions), &mut Rng::with_seed(seed));
    (job.ahead, job.window, job.self_join) = (Some(HORIZON), Some(WINDOW), own);
    let (mut engine, mut pairs_seen) = (start(&job), 0);
    let (mut live, mut standing) = (BTreeMap::<u64, Fix>::new(), BTreeMap::new());
    let mut reported = BTreeMap::<u64, BTreeMap<u64, f64>>::new();
    for time in 0..14 {
        live.retain(|_, fix| fix.time > time - 1 - WINDOW);
        let before = live.clone();
        for _ in 0..20 {
            let (id, at) = (rng.u64(..if own.is_some() { 40 } else { 150 }), world.anywhere(rng));
            let pace = world.span.0 * if rng.u8(..20) == 0 { 0.3 } else { 0.02 };
            let stated = (rng.u8(..4) > 0).then(|| at.iter().map(|_| pace * (rng.f64() - 0.5)).collect::<Vec<_>>());
            let since = |old: &Fix| at.iter().zip(&old.at).map(|(a, b)| (a - b) / (time - old.time) as f64).collect();
            let velocity = stated.clone().or(before.get(&id).map(since)).unwrap_or(vec![0.0; at.len()]);
            let track = stated.iter().fold(Track::fix(world.place(&at), time), |fix, it| fix.with_velocity(it));
            engine.send_point(time, point(id, Place::Track(Box::new(track)))).unwrap();
            live.insert(id, Fix { at, time, velocity });
        }
        for _ in 0..if own.is_some() { 0 } else { 3 } {
            let (id, at, radius) = (rng.u64(..12), world.anywhere(rng), 0.2 * world.span.1 * rng.f64());
            let limit = [Limit::nearest(4), Limit::within(radius), Limit::nearest_within(2, radius)][rng.usize(..3)];
            engine.send_query(time, query(id, world.place(&at), limit)).unwrap();
            standing.insert(id, (world.still(at), limit));
        }
        live.retain(|_, fix| fix.time > time - WINDOW);
        if let Some(limit) = own {
            standing = live.iter().map(|(&id, fix)| (id, (fix.clone(), limit))).collect();
        }

        let output = engine.flush().unwrap();
        assert_eq!((output.rejected.len(), output.closest_at.len()), (0, output.changes.len()));
        for ((pair, _, diff), moment) in output.changes.iter().zip(output.closest_at) {
            let (query, point) = (number(pair.query), number(pair.point));
            let held = reported.entry(query).or_default();
            assert_eq!(
                if *diff > 0 { held.insert(point, pair.distance) } else { held.remove(&point) }.is_none(),
                *diff > 0
            );
            assert_eq!(moment.is_some(), *diff > 0);
            if let Some(moment) = moment.map(|moment| moment as f64) {
                let (asker, slack) = (&standing[&query].0, 2.0 * world.tolerance(pair.distance));
                let nearby =
                    (0..=200).map(|step| world.apart(asker, &live[&point], moment - 0.5 + f64::from(step) / 200.0));
                assert!(nearby.fold(f64::INFINITY, f64::min) <= pair.distance + slack + 0.01 * world.span.1);
            }
        }
        reported.retain(|_, held| !held.is_empty());
        assert!(reported.keys().all(|query| standing.contains_key(query)));
        for (id, (asker, limit)) in &standing {
            let held = reported.get(id).cloned().unwrap_or_default();
            let farthest = held.values().copied().fold(0.0, f64::max);
            assert!(
                held.len() <= limit.k().unwrap_or(usize::MAX) && Some(farthest) <= limit.radius().or(Some(farthest))
            );
            let reach = if Some(held.len()) == limit.k() { farthest } else { limit.radius().unwrap_or(f64::INFINITY) };
            assert!(held.keys().all(|point| live.contains_key(point)));
            for (point, fix) in live.iter().filter(|(point, _)| own.is_none() || *point != id) {
                let least = world.least(asker, fix, HORIZON);
                let is_right = match held.get(point) {
                    Some(distance) => (distance - least).abs() <= world.tolerance(least),
                    None => least >= reach - world.tolerance(least),
                };
                assert!(is_right, "seed {seed}, time {time}: {point} comes to {least} of {id}, which has {held:?}");
            }
            pairs_seen += held.len();
        }
        if time == 8 {
            engine = restarted(&mut engine, 3);
        }
    }
    assert!(pairs_seen > 100);
}

#[test]
fn standing_queries_have_the_closest_approaches() {
    (0..).zip([PLANE, SPACE, GLOBE, ARCTIC]).for_each(|(seed, world)| check_looking_ahead(world, None, seed));
}

#[test]
fn a_self_join_has_the_closest_approaches() {
    for (seed, world) in (0..).zip([PLANE, SPACE, GLOBE]) {
        let limit = if seed == 1 { Limit::nearest(3) } else { Limit::within(0.1 * world.span.1) };
        check_looking_ahead(world, Some(limit), seed);
    }
}

#[test]
fn a_path_that_jumps_a_range_crosses_it() {
    for (seed, world) in (0..).zip([PLANE, SPACE, GLOBE]) {
        let (mut job, rng) = (Job::new(world.metric, world.dimensions), &mut Rng::with_seed(seed));
        (job.crossings, job.report) = (true, Reporting::Events);
        let (mut engine, mut live, mut crossed) = (start(&job), BTreeMap::<u64, Vec<f64>>::new(), 0);
        let ranges: Vec<_> =
            (0..10).map(|_| (world.still(world.anywhere(rng)), 0.15 * world.span.1 * rng.f64())).collect();
        for (id, (centre, radius)) in (0..).zip(&ranges) {
            engine.send_query(0, query(id, world.place(&centre.at), Limit::within(*radius))).unwrap();
        }
        for time in 0..20 {
            let before = live.clone();
            for _ in 0..12 {
                let (id, at) = (rng.u64(..25), world.anywhere(rng));
                engine.send_point(time, point(id, world.place(&at))).unwrap();
                live.insert(id, at);
            }
            let alerts = engine.flush().unwrap().alerts.into_iter().filter(|(alert, _)| alert.kind == AlertKind::Cross);
            let pairs = alerts.map(|(alert, _)| alert.neighbor);
            let mut found: BTreeMap<_, _> = pairs.map(|it| ([it.query, it.point].map(number), it.distance)).collect();
            crossed += found.len();
            for ((id, (centre, radius)), (point, from)) in
                (0..).zip(&ranges).flat_map(|it| before.iter().map(move |old| (it, old)))
            {
                let velocity = live[point].iter().zip(from).map(|(to, from)| to - from).collect();
                let least = world.least(centre, &Fix { at: from.clone(), time: 0, velocity }, 1);
                let stays_out = [from, &live[point]].iter().all(|at| world.distance(&centre.at, at) > *radius);
                let is_right = match found.remove(&[id, *point]) {
                    Some(distance) => {
                        stays_out && distance <= *radius && (distance - least).abs() <= world.tolerance(least)
                    }
                    None => !stays_out || least >= radius - world.tolerance(least),
                };
                assert!(is_right, "seed {seed}, time {time}: {point} comes to {least} of {id}, within {radius}");
            }
            assert!(found.is_empty(), "a new point has no path: {found:?}");
            if time == 11 {
                engine = restarted(&mut engine, 1);
            }
        }
        assert!(crossed > 20, "{crossed}");
    }
}
