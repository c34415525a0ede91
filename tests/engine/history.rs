//! Makes random calls on an engine and the model, and compares all that comes back.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use timely_knn::{Engine, EngineBuilder, Limit, Output, Plan, Query, Snapshot, Update, Window};

use crate::model::{Extent, Model, Pairs, Place};

pub type TestEngine<P> = Engine<u32, u32, P, u8>;

pub struct World<P> {
    pub plan: Plan<P>,
    pub dimensions: usize,
    /// Coordinates are below this. A small one makes many points coincide.
    pub side: u8,
    /// What queries need, of the 0 to 99 that points have.
    pub needs: &'static [u8],
    pub position: fn(&Place) -> P,
}

struct History<'a, P> {
    world: &'a World<P>,
    rng: Rng,
    seed: u64,
    model: Model,
    engine: TestEngine<P>,
    /// What the changes so far add up to.
    held: Pairs,
    changes: usize,
}

const KEYS: u32 = 240;

fn limit(rng: &mut Rng, side: u8, dimensions: usize) -> Limit {
    let radius = (rng.f64() * f64::from(side) * (dimensions as f64).sqrt() / 3.0).round();
    match (rng.u8(..5), [1, 2, 5, 12][rng.usize(..4)]) {
        (0, _) => Limit::within(radius),
        (1, k) => Limit::nearest_within(k, radius),
        (_, k) => Limit::nearest(k),
    }
}

fn builder<P: 'static>(plan: &Plan<P>, model: &Model, rng: &mut Rng) -> EngineBuilder<u32, u32, P, u8> {
    let window = match model.extent {
        Extent::Time(width) => Window::time(width).unwrap(),
        Extent::Last(n) => Window::last(n).unwrap(),
        Extent::All => Window::all(),
    };
    let builder = Engine::builder(plan, window).workers([1, 1, 2, 3][rng.usize(..4)]);
    match model.self_join {
        Some(limit) => builder.self_join(limit),
        None => builder,
    }
}

/// Gives the number of changes that were checked.
pub fn check<P: Clone + Serialize + DeserializeOwned + 'static>(world: &World<P>, seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let extent = [Extent::Time(rng.i128(4..40)), Extent::Last(rng.u64(20..200)), Extent::All][rng.usize(..3)];
    let model = Model::new(extent, (seed % 5 == 4).then(|| limit(&mut rng, world.side / 2, world.dimensions)));
    let engine = builder(&world.plan, &model, &mut rng).start().unwrap();
    let mut history = History { world, rng, seed, model, engine, held: Pairs::new(), changes: 0 };
    history.watch(40);
    for _ in 0..if history.model.self_join.is_some() { 10 } else { 36 } {
        history.model.time += [0, 0, 1, 1, 2, 7][history.rng.usize(..6)];
        let count = [0, 1, 3, 30, 30, 300][history.rng.usize(..6)];
        match history.rng.u8(..14) {
            0..=5 => history.push(count),
            6 | 7 => history.watch(count / 8),
            8 | 9 => history.pipeline(),
            10 => history.search(count / 4),
            11 => history.search_then_push(count.min(20)),
            12 => history.read_answers(),
            _ => history.restore(),
        }
    }
    history.engine.stop().unwrap();
    history.changes
}

impl<P: Clone + Serialize + DeserializeOwned + 'static> History<'_, P> {
    fn place(&mut self) -> Place {
        let World { dimensions, side, needs, .. } = *self.world;
        // What points have drifts, so that a rare class becomes a common one and back.
        let least = if self.model.time.rem_euclid(60) < 45 { 0 } else { 90 };
        let has = self.rng.u8(least..100);
        Place {
            at: (0..dimensions).map(|_| self.rng.u8(..side).into()).collect(),
            group: u8::from(self.rng.u8(..8) == 0),
            // Points coincide only if their attributes do too.
            has: if side < 5 { has / 45 * 49 } else { has },
            needs: needs[self.rng.usize(..if side < 5 { needs.len().min(2) } else { needs.len() })],
        }
    }

    /// Queries form a class only if all their attributes are equal.
    fn query_place(&mut self) -> Place {
        Place { has: 0, ..self.place() }
    }

    fn point(&mut self) -> Update<u32, P, u8> {
        let (key, place) = (self.rng.u32(..KEYS), self.place());
        let mut place = (self.rng.u8(..8) > 0).then_some(place);
        // Some change their attributes alone.
        if let Some((place, (_, old))) = place.as_mut().zip(self.model.live().find(|&(live, _)| live == key))
            && self.rng.u8(..4) == 0
        {
            (place.at, place.group) = (old.at.clone(), old.group);
        }
        self.model.set_point(key, place.clone());
        let update = place.map(|place| Update::upsert_in(key, (self.world.position)(&place), place.group));
        // The order of the calls decides, whatever the sequences say.
        update.unwrap_or(Update::delete(key)).with_sequence(self.rng.u64(..))
    }

    fn query(&mut self) -> Query<u32, P, u8> {
        let (key, place) = (self.rng.u32(..60), self.query_place());
        if self.rng.u8(..6) == 0 {
            self.model.queries.remove(&key);
            return Query::delete(key);
        }
        let limit = limit(&mut self.rng, self.world.side, self.world.dimensions);
        self.model.queries.insert(key, (place.clone(), limit));
        Query::upsert_in(key, (self.world.position)(&place), limit, place.group)
    }

    /// `expected` has the pairs after some of the times.
    fn apply(&mut self, output: Output<u32, u32>, expected: BTreeMap<i128, Pairs>) {
        let seed = self.seed;
        assert!(output.rejected.is_empty() && output.changes.is_sorted_by_key(|change| change.1), "seed {seed}");
        self.changes += output.changes.len();
        let mut changes = output.changes.into_iter().peekable();
        for (time, pairs) in expected {
            while let Some((neighbor, _, diff)) = changes.next_if(|change| change.1 <= time) {
                let (pair, bits) = ((neighbor.query, neighbor.point), neighbor.distance.to_bits());
                let before = if diff > 0 { self.held.insert(pair, bits) } else { self.held.remove(&pair) };
                assert_eq!(before, (diff < 0).then_some(bits), "seed {seed}: {pair:?} at {time}");
            }
            assert!(self.held == pairs, "seed {seed}: the answers at {time} are wrong");
        }
        assert!(changes.next().is_none(), "seed {seed}: a change from the future");
    }

    fn apply_now(&mut self, output: Output<u32, u32>) {
        self.apply(output, [(self.model.time, self.model.pairs())].into());
    }

    fn push(&mut self, count: usize) {
        let points: Vec<_> = (0..count).map(|_| self.point()).collect();
        let output = self.engine.push(self.model.time, points).unwrap();
        self.apply_now(output);
    }

    fn watch(&mut self, count: usize) {
        let queries: Vec<_> = (0..count).map(|_| self.query()).collect();
        let output = self.engine.watch(self.model.time, queries).unwrap();
        self.apply_now(output);
    }

    /// Many times at once, which the workers take as spans.
    fn pipeline(&mut self) {
        let (mut expected, mut output) = (BTreeMap::new(), Output::default());
        for _ in 0..self.rng.usize(1..8) {
            self.model.time += 1;
            self.engine.send_time(self.model.time).unwrap();
            for _ in 0..self.rng.usize(..12) {
                let point = self.point();
                self.engine.send_point(self.model.time, point).unwrap();
            }
            if self.rng.u8(..3) == 0 {
                let query = self.query();
                self.engine.send_query(self.model.time, query).unwrap();
            }
            if self.rng.u8(..6) == 0 {
                output.changes.extend(self.engine.receive().unwrap().changes);
            }
            expected.insert(self.model.time, self.model.pairs());
        }
        output.changes.extend(self.engine.flush().unwrap().changes);
        self.apply(output, expected);
    }

    fn search(&mut self, count: usize) {
        self.push(0);
        let limit = limit(&mut self.rng, self.world.side, self.world.dimensions);
        let asked: Vec<_> = (0..count as u32).map(|key| (key, self.query_place())).collect();
        let query =
            |(key, place): &(u32, Place)| Query::upsert_in(*key, (self.world.position)(place), limit, place.group);
        let answers = self.engine.search(asked.iter().map(query)).unwrap().answers;
        let expected = asked.iter().map(|(key, place)| (*key, self.model.search(place, limit, None)));
        let found = answers.into_iter().map(|(answer, _)| (answer.query, answer.neighbors));
        assert!(found.eq(expected), "seed {}: a search is wrong", self.seed);
    }

    fn search_then_push(&mut self, count: usize) {
        let limit = limit(&mut self.rng, self.world.side, self.world.dimensions);
        let (mut rows, mut expected) = (Vec::new(), Vec::new());
        self.push(0);
        for _ in 0..count {
            self.model.time += self.rng.i128(0..2);
            let (key, place) = (self.rng.u32(..KEYS), self.place());
            expected.push((key, self.model.search(&place, limit, None), self.model.time));
            rows.push((self.model.time, Update::upsert_in(key, (self.world.position)(&place), place.group)));
            self.model.set_point(key, Some(place));
        }
        let mut output = self.engine.search_then_push(rows, limit).unwrap();
        let found = output.answers.drain(..).map(|(answer, time)| (answer.query, answer.neighbors, time));
        assert!(found.eq(expected), "seed {}: a row saw the wrong window", self.seed);
        self.apply_now(output);
    }

    fn read_answers(&mut self) {
        self.push(0);
        for key in [0; 4].map(|_| self.rng.u32(..60)) {
            let expected = self.model.queries.get(&key).map(|(place, limit)| self.model.search(place, *limit, None));
            let point = self.model.live().find(|(other, _)| *other == key).zip(self.model.self_join);
            let expected = expected.or(point.map(|((_, place), limit)| self.model.search(place, limit, Some(key))));
            assert_eq!(self.engine.answer(&key).unwrap(), expected, "seed {}", self.seed);
        }
    }

    fn restore(&mut self) {
        self.push(0);
        let mut bytes = Vec::new();
        self.engine.save(&mut bytes, b"offset").unwrap();
        let snapshot = Snapshot::open(&bytes[..]).unwrap();
        assert_eq!((snapshot.time(), snapshot.extra()), (self.model.time, &b"offset"[..]));
        self.engine = builder(&self.world.plan, &self.model, &mut self.rng).restore(snapshot).unwrap();
        self.read_answers();
    }
}
