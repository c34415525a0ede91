//! Every kind of update together, for each metric, index and routing.

use std::ops::Range;

use fastrand::Rng;
use timely_knn::timely::Config;
use timely_knn::{Backend, Dot, Euclidean, Index, Levenshtein, Manhattan, Metric, Plan, Routing};

use crate::oracle::Oracle;
use crate::run::{Job, Mode};
use crate::script::{Script, Shape};

const MODES: [Mode; 6] = [Mode::Knn, Mode::KnnSelf, Mode::Search, Mode::Knn, Mode::SearchSelf, Mode::Filter];

fn assert_same<R: PartialEq + std::fmt::Debug>(got: &[R], expected: &[R], context: &str) {
    let first = (0..=got.len()).find(|&place| got.get(place) != expected.get(place));
    assert_eq!(first.map(|place| (got.get(place), expected.get(place))), None, "{context}");
}

fn check<P: Clone + Send + Sync + 'static>(
    seeds: Range<u64>,
    plan: &Plan<P>,
    shape: &Shape<P>,
    distance: fn(&P, &P) -> f64,
) {
    check_scripts(seeds, plan, |seed| Script::random(seed, shape), distance);
}

/// From a span for each time to spans as long as they may be.
const PACES: [&[usize]; 5] = [&[0, 0, 1, 3, 30], &[0], &[1], &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9], &[12]];

/// Runs each history whole on 1, 2 and 3 workers, and then from a snapshot on another number.
pub fn check_scripts<P: Clone + Send + Sync + 'static>(
    seeds: Range<u64>,
    plan: &Plan<P>,
    script: impl Fn(u64) -> Script<P>,
    distance: fn(&P, &P) -> f64,
) {
    let mut rows = 0;
    for seed in seeds {
        let (mode, mut script) = (MODES[seed as usize % MODES.len()], script(seed));
        if mode == Mode::Filter {
            script.queries.retain(|step| step.wish.k.is_none() || step.position.is_none());
        }
        let oracle = Oracle { script: &script, distance, own: matches!(mode, Mode::KnnSelf | Mode::SearchSelf) };
        let (mut expected, mut events) = match mode {
            Mode::Knn | Mode::KnnSelf => oracle.changes(),
            Mode::Filter => (oracle.changes().0, Vec::new()),
            Mode::Search | Mode::SearchSelf => (oracle.searches(), Vec::new()),
        };
        rows += expected.len();
        let (stop, mut snapshots) = (seed % 23 * script.end / 30, Vec::new());
        for workers in 1..=3 {
            let steps = PACES[(seed as usize + workers) % PACES.len()];
            let output =
                Job { snapshot_at: Some(stop), steps, ..Job::new(&script, plan, mode) }.run(Config::process(workers));
            let context = format!("seed {seed}, {mode:?}, {:?}, {workers} workers, {plan:?}", script.extent);
            assert_same(&output.rows, &expected, &context);
            assert_same(&output.events, &events, &context);
            snapshots.push(output.snapshot);
        }
        let (resume, workers) = (Some(snapshots.swap_remove(seed as usize / 2 % 3)), 1 + seed as usize / 7 % 3);
        let output = Job { resume, ..Job::new(&script, plan, mode) }.run(Config::process(workers));
        expected.retain(|row| row.0 > stop);
        events.retain(|row| row.0 > stop);
        assert_same(&output.rows, &expected, &format!("seed {seed}, {mode:?}, resumed on {workers} workers"));
        assert_same(&output.events, &events, &format!("seed {seed}, {mode:?}, resumed on {workers} workers"));
    }
    assert!(rows > 1000, "the histories are too quiet to show anything");
}

pub fn plan<M: Metric>(metric: M, index: Index, routing: Routing) -> Plan<M::Point> {
    Plan::builder(metric).index(index).routing(routing).backend(Backend::Cpu).build().unwrap()
}

/// Whole numbers make many ties, and sums that are exact in any order.
pub fn lattice(rng: &mut Rng, dimensions: usize, side: u32, offset: u64) -> Vec<f64> {
    (0..dimensions).map(|_| f64::from(rng.u32(..side)) + offset as f64).collect()
}

#[expect(clippy::ptr_arg, reason = "the position type is a vector")]
pub fn euclidean(a: &Vec<f64>, b: &Vec<f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

pub const PLANE: Shape<Vec<f64>> =
    Shape { size: 160, groups: 2, radius: 8.0, position: |rng, _| lattice(rng, 2, 20, 0) };

#[test]
fn the_plane_by_key() {
    check(0..36, &plan(Euclidean::new(2), Index::Grid, Routing::Key), &PLANE, euclidean);
}

#[test]
fn the_plane_by_cell() {
    check(100..136, &plan(Euclidean::new(2), Index::Grid, Routing::Cell), &PLANE, euclidean);
}

#[test]
fn a_drifting_cloud_redraws_the_cells() {
    let shape = Shape { size: 400, groups: 1, radius: 30.0, position: |rng, time| lattice(rng, 2, 60, 15 * time) };
    check(200..224, &plan(Euclidean::new(2), Index::Grid, Routing::Cell), &shape, euclidean);
}

#[test]
fn coincident_points() {
    let shape = Shape { size: 100, groups: 1, radius: 1.0, position: |rng, _| lattice(rng, 2, 2, 0) };
    check(260..306, &plan(Euclidean::new(2), Index::Grid, Routing::Cell), &shape, euclidean);
    check(306..312, &plan(Euclidean::new(2), Index::Scan, Routing::Key), &shape, euclidean);
}

#[test]
fn manhattan_on_every_index() {
    let shape = Shape { size: 120, groups: 3, radius: 12.0, position: |rng, _| lattice(rng, 3, 10, 0) };
    for (first, index) in [(400, Index::Grid), (420, Index::Scan), (440, Index::Sat)] {
        let plan = plan(Manhattan::new(3), index, Routing::Auto);
        check(first..first + 12, &plan, &shape, |a, b| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum());
    }
}

#[test]
fn many_dimensions() {
    let shape = Shape { size: 160, groups: 2, radius: 16.0, position: |rng, _| lattice(rng, 20, 8, 0) };
    check(500..518, &plan(Euclidean::new(20), Index::Auto, Routing::Auto), &shape, euclidean);
    let dot = |a: &Vec<f64>, b: &Vec<f64>| 0.0 - a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    check(520..526, &plan(Dot::new(20), Index::Auto, Routing::Auto), &shape, dot);
}

#[test]
fn words() {
    fn edits(a: &str, b: &str) -> f64 {
        let mut row: Vec<_> = (0..=b.chars().count()).collect();
        for (i, a) in a.chars().enumerate() {
            let mut diagonal = std::mem::replace(&mut row[0], i + 1);
            for (j, b) in b.chars().enumerate() {
                let best = (diagonal + usize::from(a != b)).min(row[j] + 1).min(row[j + 1] + 1);
                diagonal = std::mem::replace(&mut row[j + 1], best);
            }
        }
        row[row.len() - 1] as f64
    }
    let word = |rng: &mut Rng, _| (0..rng.u8(..7)).map(|_| ['a', 'b', 'ñ', '字'][rng.usize(..4)]).collect::<String>();
    let shape = Shape { size: 100, groups: 2, radius: 3.0, position: word };
    check(600..612, &plan(Levenshtein::new(), Index::Auto, Routing::Auto), &shape, |a, b| edits(a, b));
}

#[test]
fn a_metric_of_the_users_own() {
    struct Hamming;
    impl Metric for Hamming {
        type Point = String;

        fn distance(&self, a: &String, b: &String) -> f64 {
            a.bytes().zip(b.bytes()).filter(|(a, b)| a != b).count() as f64
        }

        fn obeys_triangle_inequality(&self) -> bool {
            true
        }
    }
    let bits = |rng: &mut Rng, _| format!("{:012b}", rng.u16(..1 << 12));
    let shape = Shape { size: 400, groups: 1, radius: 3.0, position: bits };
    check(700..712, &plan(Hamming, Index::Auto, Routing::Auto), &shape, |a, b| Hamming.distance(a, b));
}
