//! Conditions, on every index, with classes that are common, rare and impossible.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use timely_knn::{
    Backend, ConfigError, Engine, EngineError, Euclidean, Index, Limit, Plan, Query, Reason, Rejected, Routing, Tagged,
    Update, Window,
};

use crate::history::{TestEngine, World, check};

type Position = Tagged<Vec<f64>, (u8, u8)>;

fn world(dimensions: usize, side: u8, plan: Plan<Position>) -> World<Position> {
    let position = |place: &crate::model::Place| Tagged::point(place.at.clone(), (place.has, place.needs));
    World { plan, dimensions, side, needs: &[95, 0, 100, 50, 80, 95, 98], position }
}

fn check_seeds(world: World<Position>, seeds: std::ops::Range<u64>) {
    assert!(seeds.map(|seed| check(&world, seed)).sum::<usize>() > 500);
}

fn plan(dimensions: usize, index: Index, routing: Routing, backend: Backend) -> Result<Plan<Position>, ConfigError> {
    let builder = Plan::builder(Euclidean::new(dimensions)).index(index).routing(routing).backend(backend);
    builder.condition(|query: &(u8, u8), point: &(u8, u8)| point.0 >= query.1).build()
}

#[test]
fn the_grid_agrees_with_brute_force() {
    for (side, routing, seeds) in [(60, Routing::Cell, 0..10), (60, Routing::Key, 10..15), (3, Routing::Auto, 15..20)] {
        check_seeds(world(2, side, plan(2, Index::Grid, routing, Backend::Cpu).unwrap()), seeds);
    }
}

#[test]
fn scans_and_trees_agree_with_brute_force() {
    let cases = [(13, 6, Index::Scan, 0..6), (2, 3, Index::Scan, 6..10), (3, 20, Index::Sat, 10..15)];
    for (dimensions, side, index, seeds) in cases {
        check_seeds(world(dimensions, side, plan(dimensions, index, Routing::Key, Backend::Cpu).unwrap()), seeds);
    }
}

#[cfg(feature = "vulkan")]
#[test]
fn vulkan_agrees_with_brute_force() {
    match plan(16, Index::Scan, Routing::Key, Backend::Vulkan) {
        Ok(plan) => check_seeds(world(16, 6, plan), 0..2),
        Err(error) => assert!(std::env::var_os("TIMELY_KNN_REQUIRE_VULKAN").is_none(), "{error}"),
    }
}

#[test]
fn an_impossible_condition_is_tested_about_once_for_each_arrival() {
    for (index, queries_first) in [(Index::Grid, true), (Index::Grid, false), (Index::Scan, true), (Index::Sat, false)]
    {
        let (tests, rng) = (Arc::new(AtomicUsize::new(0)), &mut fastrand::Rng::with_seed(1));
        let counter = Arc::clone(&tests);
        let plan = Plan::builder(Euclidean::new(2)).index(index).condition(move |needs: &u32, has: &u8| {
            counter.fetch_add(1, Relaxed);
            u32::from(*has) >= *needs
        });
        let mut engine: TestEngine<_> = Engine::builder(&plan.build().unwrap(), Window::all()).start().unwrap();
        let queries = (0..200).map(|key| Query::upsert_in(key, Tagged::query([0.5; 2], 9), Limit::nearest(3), 0));
        let mut points = |keys: std::ops::Range<u32>| -> Vec<_> {
            keys.map(|key| Update::upsert_in(key, Tagged::point([rng.f64(), rng.f64()], 4), 0)).collect()
        };
        engine.watch(0, queries.clone().filter(|_| queries_first)).unwrap();
        engine.push(1, points(0..2000)).unwrap();
        engine.watch(2, queries.filter(|_| !queries_first)).unwrap();
        (3..23).for_each(|time| drop(engine.push(time.into(), points(time * 1000..time * 1000 + 100)).unwrap()));
        assert!(tests.load(Relaxed) < 3 * 4000, "{index:?}: {tests:?} tests for 4,000 points");
        let van = Update::upsert_in(7, Tagged::point([0.5; 2], 9), 0);
        assert_eq!(engine.push(30, [van]).unwrap().changes.len(), 200);
    }
}

#[test]
fn attributes_of_the_wrong_side_are_refused() {
    let plan = Plan::builder(Euclidean::new(1)).condition(|name: &String, has: &u8| name.len() == usize::from(*has));
    let plan = plan.build().unwrap();
    let mut engine: TestEngine<_> = Engine::builder(&plan, Window::all()).start().unwrap();
    let output = engine.push(0, [Update::upsert_in(1, Tagged::query([0.0], String::new()), 0)]).unwrap();
    assert_eq!(output.rejected, [Rejected::Point(1, Reason::Attributes)]);
    let output = engine.watch(0, [Query::upsert_in(1, Tagged::point([0.0], 0), Limit::nearest(1), 0)]).unwrap();
    assert_eq!(output.rejected, [Rejected::Query(1, Reason::Attributes)]);
    let self_join = TestEngine::builder(&plan, Window::all()).self_join(Limit::nearest(1)).start();
    assert!(matches!(self_join, Err(EngineError::Config(ConfigError::Condition(_)))));
}

#[test]
fn a_plan_takes_one_condition() {
    let builder = Plan::builder(Euclidean::<[f64; 1]>::new(1)).condition(|a: &u8, b: &u8| a < b);
    assert!(matches!(builder.condition(|a: &u8, b: &u8| a != b).build(), Err(ConfigError::Condition(_))));
}
