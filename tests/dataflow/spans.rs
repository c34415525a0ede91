//! Histories in which most records have a time of their own, so that the operators take many times in one pass.

use fastrand::Rng;
use timely_knn::{Cosine, Dot, Euclidean, Haversine, Index, Levenshtein, Metric, Plan, Routing};

use crate::histories::{check_scripts, euclidean, lattice, plan};
use crate::script::{Script, Shape};

fn check<P: Clone + Send + Sync + 'static>(
    first: u64,
    count: u64,
    plan: &Plan<P>,
    shape: &Shape<P>,
    distance: fn(&P, &P) -> f64,
) {
    check_scripts(first..first + count, plan, |seed| Script::fine(seed, shape), distance);
}

#[test]
fn the_plane() {
    let shape = Shape { size: 48, groups: 2, radius: 8.0, position: |rng, time| lattice(rng, 2, 20, time) };
    check(1000, 6, &plan(Euclidean::new(2), Index::Grid, Routing::Key), &shape, euclidean);
    check(1020, 12, &plan(Euclidean::new(2), Index::Grid, Routing::Cell), &shape, euclidean);
}

#[test]
fn heavy_ties() {
    let depot = |rng: &mut Rng, _| if rng.bool() { lattice(rng, 2, 2, 4) } else { lattice(rng, 2, 9, 0) };
    let shape = Shape { size: 70, groups: 1, radius: 4.0, position: depot };
    check(1100, 12, &plan(Euclidean::new(2), Index::Grid, Routing::Cell), &shape, euclidean);
    check(1120, 12, &plan(Euclidean::new(2), Index::Scan, Routing::Key), &shape, euclidean);
    check(1140, 6, &plan(Euclidean::new(2), Index::Sat, Routing::Key), &shape, euclidean);
}

#[test]
fn whole_number_distances_between_distinct_words() {
    let shape =
        Shape { size: 70, groups: 1, radius: 3.0, position: |rng, _| (0..3).map(|_| rng.char('a'..='k')).collect() };
    check(1200, 6, &plan(Levenshtein::new(), Index::Auto, Routing::Auto), &shape, |a, b| {
        Levenshtein::new().distance(a, b)
    });
}

#[test]
fn the_globe() {
    let position = |rng: &mut Rng, _| vec![f64::from(rng.i32(80..=90)), f64::from(rng.i32(-18..=18) * 10)];
    let shape = Shape { size: 48, groups: 1, radius: 600_000.0, position };
    check(1300, 6, &plan(Haversine::new(), Index::Auto, Routing::Auto), &shape, |a, b| Haversine::new().distance(a, b));
}

#[test]
fn cosine_and_dot() {
    let shape = Shape { size: 48, groups: 1, radius: 1.2, position: |rng, _| lattice(rng, 3, 4, 1) };
    check(1400, 6, &plan(Cosine::new(3), Index::Auto, Routing::Auto), &shape, |a, b| Cosine::new(3).distance(a, b));
    check(1420, 6, &plan(Dot::new(3), Index::Auto, Routing::Auto), &shape, |a, b| Dot::new(3).distance(a, b));
    let shape = Shape { position: |rng, _| lattice(rng, 12, 3, 1), ..shape };
    check(1440, 6, &plan(Cosine::new(12), Index::Auto, Routing::Auto), &shape, |a, b| Cosine::new(12).distance(a, b));
}
