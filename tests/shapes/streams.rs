//! Random streams on several workers, with many times in flight, against trying every pair at every time.

use std::collections::BTreeMap;

use fastrand::Rng;
use geo_types::Geometry;
use timely_knn::{
    Engine, EngineBuilder, Index, Limit, Metric, Plan, PlanBuilder, Query, Routing, Shapes, Snapshot, Tagged, Update,
    Window,
};

use crate::distances::metric;
use crate::scenes::{SCENES, Scene};

/// A point fits a query if its number is at least the query's.
type Position = Tagged<Geometry, u8, u8>;
pub type TestEngine = Engine<u32, u32, Position, u8>;
/// The bits of the distance, by query and point.
type Pairs = BTreeMap<(u32, u32), u64>;

pub fn plan(builder: PlanBuilder<Shapes>) -> Plan<Position> {
    builder.condition(|needs: &u8, has: &u8| has >= needs).build().unwrap()
}

#[derive(Clone)]
struct Record {
    shape: Geometry,
    number: u8,
    group: u8,
    time: i128,
    /// Unique, so that a distance can be remembered.
    serial: u32,
}

struct Stream<P> {
    scene: Scene,
    rng: Rng,
    plan: Plan<P>,
    position: fn(Geometry, u8) -> P,
    workers: usize,
    self_join: Option<Limit>,
    /// Queries' numbers are at most this.
    needs: u8,
    time: i128,
    serial: u32,
    points: BTreeMap<u32, Record>,
    queries: BTreeMap<u32, (Record, Limit)>,
    distances: BTreeMap<(u32, u32), f64>,
}

const WINDOW: i128 = 9;

impl<P: Clone + serde::Serialize + serde::de::DeserializeOwned + 'static> Stream<P> {
    fn new(scene: Scene, seed: u64, plan: Plan<P>, position: fn(Geometry, u8) -> P) -> Self {
        let (rng, workers, (points, queries, distances)) =
            (Rng::with_seed(seed), 1 + seed as usize % 3, <_>::default());
        let (self_join, needs, time, serial) = (None, 0, 0, 0);
        Self { scene, rng, plan, position, workers, self_join, needs, time, serial, points, queries, distances }
    }

    fn builder(&self) -> EngineBuilder<u32, u32, P, u8> {
        let builder = Engine::builder(&self.plan, Window::time(WINDOW).unwrap()).workers(self.workers);
        if let Some(limit) = self.self_join { builder.self_join(limit) } else { builder }
    }

    fn record(&mut self, shape: Geometry, most: u8) -> Record {
        self.serial += 1;
        let (number, group) = (self.rng.u8(..=most), u8::from(self.rng.u8(..8) == 0));
        Record { shape, number, group, time: self.time, serial: self.serial }
    }

    fn point(&mut self) -> Update<u32, P, u8> {
        let key = self.rng.u32(..if self.self_join.is_some() { 50 } else { 250 });
        if self.rng.u8(..10) == 0 {
            self.points.remove(&key);
            return Update::delete(key);
        }
        // Many share one place, which makes a stack of them.
        let at = if self.rng.u8(..4) == 0 { self.scene.centre.into() } else { self.scene.point(&mut self.rng) };
        let record = self.record(at.into(), self.needs.min(2));
        self.points.insert(key, record.clone());
        Update::upsert_in(key, (self.position)(record.shape, record.number), record.group)
    }

    fn fence(&mut self, key: u32) -> (Query<u32, P, u8>, (Record, Limit)) {
        let (shape, radius) = (self.scene.shape(&mut self.rng), self.scene.radius(&mut self.rng));
        let (record, k) = (self.record(shape, self.needs), [1, 3, 12][self.rng.usize(..3)]);
        let limit = [Limit::within(radius), Limit::nearest(k), Limit::nearest_within(k, radius)][self.rng.usize(..3)];
        let position = (self.position)(record.shape.clone(), record.number);
        (Query::upsert_in(key, position, limit, record.group), (record, limit))
    }

    fn query(&mut self) -> Query<u32, P, u8> {
        let key = self.rng.u32(..16);
        if self.rng.u8(..8) == 0 {
            self.queries.remove(&key);
            return Query::delete(key);
        }
        let (query, fence) = self.fence(key);
        self.queries.insert(key, fence);
        query
    }

    fn search(&mut self, query: &Record, limit: Limit) -> Vec<(u32, f64)> {
        let mut found = Vec::new();
        for (&key, point) in &self.points {
            if point.group == query.group && point.number >= query.number && point.serial != query.serial {
                let distance = || metric(&self.scene).distance(&query.shape, &point.shape);
                found.push((key, *self.distances.entry((query.serial, point.serial)).or_insert_with(distance)));
            }
        }
        found.retain(|&(_, distance)| limit.radius().is_none_or(|radius| distance <= radius));
        found.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        found.truncate(limit.k().unwrap_or(usize::MAX));
        found
    }

    fn pairs(&mut self) -> Pairs {
        self.points.retain(|_, point| self.time < point.time + WINDOW);
        let queries = match self.self_join {
            Some(limit) => self.points.iter().map(|(&key, point)| (key, (point.clone(), limit))).collect(),
            None => self.queries.clone(),
        };
        let mut pairs = Pairs::new();
        for (key, (query, limit)) in queries {
            pairs.extend(self.search(&query, limit).into_iter().map(|(point, to)| ((key, point), to.to_bits())));
        }
        pairs
    }

    /// Gives the number of changes that were checked.
    fn check(mut self) -> usize {
        let case = format!("{:?}, {:?}, {} workers", self.scene, self.plan, self.workers);
        let (mut engine, mut held, mut checked) = (self.builder().start().unwrap(), Pairs::new(), 0);
        for round in 0..if self.scene.is_polar() { 4 } else { 10 } {
            let mut expected = Vec::new();
            for _ in 0..self.rng.usize(1..7) {
                self.time += 1;
                engine.send_time(self.time).unwrap();
                for _ in 0..[0, 2, 8, 8, 60][self.rng.usize(..5)] {
                    engine.send_point(self.time, self.point()).unwrap();
                }
                let queries = if self.time == 1 { 20 } else { self.rng.usize(..5) / 3 };
                for _ in 0..if self.self_join.is_some() { 0 } else { queries } {
                    engine.send_query(self.time, self.query()).unwrap();
                }
                expected.push((self.time, self.pairs()));
            }
            let mut changes = engine.flush().unwrap().changes.into_iter().peekable();
            for (time, pairs) in expected {
                while let Some((neighbor, _, diff)) = changes.next_if(|change| change.1 == time) {
                    let (pair, bits) = ((neighbor.query, neighbor.point), neighbor.distance.to_bits());
                    let before = if diff > 0 { held.insert(pair, bits) } else { held.remove(&pair) };
                    assert_eq!(before, (diff < 0).then_some(bits), "{case}: {pair:?} at {time}");
                    checked += 1;
                }
                assert!(held == pairs, "{case}: the answers at {time} are wrong");
            }
            let (query, (record, limit)) = self.fence(0);
            let answers = engine.search([query]).unwrap().answers;
            assert_eq!(answers[0].0.neighbors, self.search(&record, limit), "{case}: a search");
            if round == 1 {
                let mut bytes = Vec::new();
                engine.save(&mut bytes, &[]).unwrap();
                self.workers = 1 + self.workers % 3;
                engine = self.builder().restore(Snapshot::open(&bytes[..]).unwrap()).unwrap();
            }
        }
        engine.stop().unwrap();
        checked
    }
}

fn builders(scene: &Scene) -> [PlanBuilder<Shapes>; 3] {
    let builder = || Plan::builder(metric(scene));
    [builder().routing(Routing::Cell), builder().routing(Routing::Key), builder().index(Index::Scan)]
}

#[test]
fn every_scene_under_every_index_and_routing() {
    for (seed, scene) in (0..).zip(SCENES) {
        let count = if seed % 3 == 1 && !scene.is_polar() { 3 } else { 2 };
        let streams = (seed..)
            .zip(builders(&scene))
            .take(count)
            .map(|(seed, builder)| Stream::new(scene, seed, builder.build().unwrap(), |shape, _| shape).check());
        assert!(streams.sum::<usize>() > 50, "{scene:?}");
    }
}

#[test]
fn with_conditions() {
    for (seed, scene) in (100..).zip(SCENES) {
        let builder = builders(&scene).into_iter().nth(seed as usize / 2 % 2).unwrap();
        let stream = Stream { needs: 3, ..Stream::new(scene, seed, plan(builder), Tagged::point) };
        assert!(stream.check() > 20, "{scene:?}");
    }
}

#[test]
fn self_joins() {
    for (seed, scene) in (200..).zip(SCENES.into_iter().step_by(3)) {
        let plan = Plan::builder(metric(&scene)).routing(Routing::Cell).build().unwrap();
        let stream = Stream { self_join: Some(Limit::nearest(2)), ..Stream::new(scene, seed, plan, |shape, _| shape) };
        assert!(stream.check() > 100, "{scene:?}");
    }
}
