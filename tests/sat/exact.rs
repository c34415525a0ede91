//! The trees, local and distributed, against brute force.

use fastrand::Rng;
use timely_knn::{Construction, Cosine, Dealing, Levenshtein, Metric, Supersteps};

use crate::harness::{Ask, Case, Rule, Spot};

pub const TAXICAB: Rule = Rule(|a, b| (a.0 - b.0).abs() + (a.1 - b.1).abs());

fn random_supersteps(rng: &mut Rng) -> Supersteps {
    Supersteps::default()
        .construction([Construction::Distal, Construction::Nearest][rng.usize(..2)])
        .dealing(if rng.u8(..4) == 0 { Dealing::Subtrees } else { Dealing::RoundRobin })
        .limit(rng.u8(..4) > 0)
        .period([1, 2, 8, u32::MAX][rng.usize(..4)])
        .batch([1, 5, 64, u32::MAX][rng.usize(..4)])
}

/// Radii are distances to points, so that the boundary is always in play. Group 2 is always empty.
fn random_case<M: Metric>(rng: &mut Rng, metric: &M, size: usize, draw: fn(&mut Rng) -> M::Point) -> Case<M::Point> {
    let groups = rng.u8(1..=2);
    let points: Vec<_> = (0..size).map(|_| (draw(rng), rng.u8(..groups))).collect();
    let ask = |index: u64| {
        let at = draw(rng);
        let radius = points.iter().take(30).map(|point| metric.distance(&at, &point.0)).reduce(f64::min);
        let k = [1, 1, 3, 10, 200, size + 1][rng.usize(..6)];
        let (k, radius) = [(Some(k), None), (None, radius), (Some(k), radius), (None, Some(0.0))][rng.usize(..4)];
        Ask { time: index / 70 * 3, group: if rng.u8(..20) == 0 { 2 } else { rng.u8(..groups) }, at, k, radius }
    };
    Case { asks: (0..150).map(ask).collect(), points }
}

fn check<M: Metric + Clone>(metric: M, draw: fn(&mut Rng) -> M::Point) {
    for (seed, size) in (0..).zip([0, 1, 2, 40, 300, 900, 1500]) {
        let rng = &mut Rng::with_seed(seed);
        let case = random_case(rng, &metric, size, draw);
        let expected = case.brute_force(&metric);
        for workers in 1..=4 {
            let supersteps = random_supersteps(rng);
            let run = case.run(metric.clone(), workers, Some(supersteps));
            assert!(run.answers == expected, "seed {seed}, {workers} workers, {supersteps:?}");
        }
        assert!(case.run(metric.clone(), 1 + size % 3, None).answers == expected, "seed {seed}, local trees");
    }
}

#[test]
fn scattered_points() {
    check(Rule(|a, b| (a.0 - b.0).hypot(a.1 - b.1)), |rng| (rng.f64(), rng.f64()));
}

#[test]
fn many_ties() {
    check(TAXICAB, |rng| (rng.u8(..25).into(), rng.u8(..25).into()));
}

#[test]
fn floods_of_duplicates() {
    check(TAXICAB, |rng| if rng.u8(..10) > 0 { (rng.u8(..2).into(), 0.0) } else { (rng.f64(), rng.f64()) });
}

#[test]
fn degenerate_chains() {
    check(TAXICAB, |rng| (rng.u16(..2000).into(), 0.0));
    check(TAXICAB, |rng| (2f64.powi(rng.i32(-400..400)), 0.0));
}

#[test]
fn all_points_equally_far_apart() {
    check(Rule(|a, b| f64::from(a != b)), |rng| (rng.u16(..1000).into(), 0.0));
}

#[test]
fn islands_infinitely_far_apart() {
    let metric = Rule(|a: &Spot, b: &Spot| if a.1 == b.1 { (a.0 - b.0).abs() } else { f64::INFINITY });
    check(metric, |rng| (rng.f64(), rng.u8(..4).into()));
}

#[test]
fn words() {
    check(Levenshtein::new(), |rng| (0..rng.usize(..9)).map(|_| ['a', 'b', 'ñ', '語'][rng.usize(..4)]).collect());
}

#[test]
fn cosine_which_is_not_itself_a_metric() {
    check(Cosine::<[f64; 3]>::new(3), |rng| [rng.i8(1..6).into(), rng.i8(-5..6).into(), rng.i8(-5..6).into()]);
}
