//! A failure anywhere comes back as an error.

use std::sync::Arc;

use timely_knn::{ConfigError, Engine, EngineError, Limit, Metric, Plan, Query, Update, Window};

use crate::history::TestEngine;

/// It panics at a negative position. Its count of references tells whether any worker is left.
struct Fragile(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Metric for Fragile {
    type Point = i32;

    fn distance(&self, a: &i32, b: &i32) -> f64 {
        assert!(*a >= 0 && *b >= 0, "off the map");
        a.abs_diff(*b).into()
    }
}

fn assert_fails_off_the_map(mut engine: TestEngine<i32>) {
    engine.watch(0, [Query::upsert_in(0, 0, Limit::nearest(9), 0)]).unwrap();
    let output = engine.push(1, (1..9).map(|key| Update::upsert_in(key, key as i32, 0))).unwrap();
    assert_eq!(output.changes.len(), 8);
    let failed = engine.push(2, [Update::upsert_in(1, -1, 0)]).unwrap_err();
    assert!(matches!(&failed, EngineError::Failed(cause) if cause.contains("off the map")), "{failed}");
    assert!(matches!(engine.advance(3), Err(EngineError::Failed(_))));
    assert!(engine.stop().is_err());
}

#[test]
fn a_panic_in_a_worker_is_an_error() {
    for workers in [1, 3] {
        let plan = Plan::builder(Fragile(Arc::default())).build().unwrap();
        assert_fails_off_the_map(Engine::builder(&plan, Window::all()).workers(workers).start().unwrap());
    }
}

#[test]
fn dropping_an_engine_ends_its_workers() {
    let users = Arc::new(());
    let plan = Plan::builder(Fragile(Arc::clone(&users))).build().unwrap();
    let mut engine: TestEngine<_> = Engine::builder(&plan, Window::time(9).unwrap()).workers(3).start().unwrap();
    engine.send_point(0, Update::upsert_in(1, 1, 0)).unwrap();
    drop((plan, engine));
    assert_eq!(Arc::strong_count(&users), 1);
}

#[test]
fn no_workers_is_a_bad_setting() {
    let started = TestEngine::builder(&crate::calls::plane(), Window::all()).workers(0).start();
    assert!(matches!(started, Err(EngineError::Config(ConfigError::Workers(0)))));
}

#[cfg(feature = "cluster")]
#[test]
fn a_panic_in_a_cluster_is_an_error_in_every_process() {
    let addresses = [(); 2].map(|()| crate::ports::free_address());
    let builder = |process| {
        let cluster = timely_knn::Cluster::builder(addresses.clone(), process).workers(2).secret("test");
        let plan = Plan::builder(Fragile(Arc::default())).build().unwrap();
        TestEngine::builder(&plan, Window::all()).cluster(cluster.connect().unwrap())
    };
    std::thread::scope(|scope| {
        let assistant = scope.spawn(|| builder(1).assist());
        assert_fails_off_the_map(builder(0).start().unwrap());
        assert!(matches!(assistant.join().unwrap(), Err(EngineError::Failed(_))));
    });
}
