//! Random histories through every index, metric and instruction set.

pub(crate) mod history;
#[cfg(feature = "shapes")]
mod shapes;
mod sketches;

use std::sync::Arc;

use fastrand::Rng;

use super::{PointFacts, Role};
use crate::kernel::clouds::{Cloud, single};
use crate::kernel::{Isa, Pool};
use crate::metric::{Encoding, Sealed};
use crate::plan::Settings;
use crate::{Cosine, Dot, Euclidean, Haversine, Index, Levenshtein, Manhattan, Metric, Plan, Routing};
use history::Size;

const SMALL: Size = Size { points: 130, queries: 24, groups: 3, rounds: 8 };
/// Enough queries to split cells, and enough points to unbalance trees.
const LARGE: Size = Size { points: 900, queries: 500, groups: 2, rounds: 8 };
/// Many rounds, for what only ageing brings about: merged segments, dissolved leaves, refitted frames.
const LONG: Size = Size { points: 500, queries: 40, groups: 2, rounds: 60 };

/// Every point is seen, and ties do not matter.
pub(crate) struct NoFacts;

impl PointFacts for NoFacts {
    fn order(&self, a: u32, b: u32) -> std::cmp::Ordering {
        a.cmp(&b)
    }

    fn role(&self, _: u32, _: u32) -> Role {
        Role::Steady
    }

    fn wins_tie(&self, _: u32, _: u32) -> bool {
        true
    }
}

pub(crate) fn plan<M: Metric>(metric: M, index: Index, isa: Isa, threads: usize) -> Plan<M::Point> {
    let Encoding { space, codec } = metric.into_space(Sealed(isa)).unwrap();
    let pool = Pool::new(threads).unwrap();
    Plan {
        settings: Arc::new(Settings {
            has_payloads: false,
            space,
            condition: None,
            index,
            adapts: false,
            routing: Routing::Key,
            has_one_group: false,
            isa,
            pool,
            gpu: None,
        }),
        codec,
    }
}

/// Numbers the histories of one test, which seeds them.
struct Suite {
    index: Index,
    isa: Isa,
    seed: u64,
    hits: u64,
}

impl Suite {
    fn on_every_isa(index: Index, body: impl Fn(&mut Self)) {
        for (isa, seed) in Isa::available().zip([0, 10_000, 20_000]) {
            Self::on(index, isa, seed, &body);
        }
    }

    fn on(index: Index, isa: Isa, seed: u64, body: impl Fn(&mut Self)) {
        let mut suite = Self { index, isa, seed, hits: 0 };
        body(&mut suite);
        assert!(suite.hits > 100, "the histories hardly pushed anything");
    }

    fn check<M: Metric + Clone>(&mut self, metric: M, size: Size, name: &str, at: impl Fn(&mut Rng, f64) -> M::Point) {
        self.seed += 1;
        let plan = plan(metric.clone(), self.index, self.isa, 1 + (self.seed % 3 / 2) as usize);
        let (mut index, case) = (super::matcher(&plan.settings), format!("{}, {name}", std::any::type_name::<M>()));
        self.hits += history::check((&metric, &plan, &mut *index), &at, size, self.seed, &case).hits;
    }

    /// Every vector metric that the index serves, in both precisions between them.
    fn vectors(&mut self, cloud: Cloud, dims: usize, size: Size) {
        let name = &format!("{cloud:?} in {dims} dimensions");
        let double = |rng: &mut Rng, progress| cloud.point(rng, dims, progress);
        let single = |rng: &mut Rng, progress| single(cloud.point(rng, dims, progress));
        self.check(Euclidean::new(dims), size, name, double);
        self.check(Euclidean::new(dims), size, name, single);
        self.check(Manhattan::new(dims), size, name, single);
        self.check(Cosine::new(dims), size, name, single);
        if self.index == Index::Scan {
            self.check(Dot::new(dims), size, name, single);
        }
    }

    fn every_cloud(&mut self, dimensions: &[usize]) {
        let first = self.seed as usize / 10_000;
        for (cloud, &dims) in Cloud::ALL.into_iter().zip(dimensions.iter().cycle().skip(first)) {
            self.vectors(cloud, dims, SMALL);
        }
    }

    fn sphere(&mut self, size: Size) {
        let mut check = |name, at: fn(f64, f64) -> [f64; 2]| {
            self.check(Haversine::new(), size, name, |rng, _| at(rng.f64() - 0.5, rng.f64() - 0.5));
        };
        check("the globe", |a, b| [a * 180.0, b * 720.0]);
        check("a pole", |a, b| [90.0 + a.min(0.0) * 1e-4, b * 360.0]);
        check("centimetres at the date line", |a, b| [a * 1e-6, 180.0 + b * 1e-6]);
        check("antipodes", |a, b| [(a * 4.0).round() * 45.0, (b * 4.0).round() * 90.0]);
    }

    fn words(&mut self, size: Size) {
        let word = |rng: &mut Rng, alphabet: &[char], lengths: std::ops::Range<usize>| -> String {
            (0..rng.usize(lengths)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        let letters: Vec<_> = ('a'..='z').chain("Añ漢".chars()).collect();
        self.check(Levenshtein::new(), size, "few letters", |rng, _| word(rng, &letters[..3], 0..8));
        self.check(Levenshtein::new(), size, "many letters", |rng, _| word(rng, &letters, 2..12));
        self.check(Levenshtein::new(), size, "a few long words", |rng, _| {
            let stem = if rng.u32(..30) == 0 { "ab".repeat(126) } else { String::new() };
            stem + &word(rng, &letters[..6], 0..7)
        });
    }
}

#[derive(Clone)]
struct OwnBits;

impl Metric for OwnBits {
    type Point = u16;

    fn distance(&self, a: &u16, b: &u16) -> f64 {
        (a ^ b).count_ones().into()
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }
}

/// Numbers on seven islands, which are infinitely far apart.
#[derive(Clone)]
struct Islands;

impl Metric for Islands {
    type Point = u16;

    fn distance(&self, a: &u16, b: &u16) -> f64 {
        if a % 7 == b % 7 { a.abs_diff(*b).into() } else { f64::INFINITY }
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }
}

#[test]
fn grid_on_every_cloud() {
    Suite::on_every_isa(Index::Grid, |suite| {
        suite.every_cloud(&[2, 3, 1, 8, 2, 5, 20]);
        suite.sphere(SMALL);
    });
}

#[test]
fn grid_with_enough_queries_to_split_cells() {
    Suite::on(Index::Grid, Isa::best(), 0, |suite| {
        let clouds = [Cloud::Uniform, Cloud::Clustered, Cloud::Lattice, Cloud::FarOff, Cloud::Drifting];
        for (cloud, dims) in clouds.into_iter().zip([2, 3, 2, 2, 2]).chain([(Cloud::Uniform, 6)]) {
            suite.check(Euclidean::new(dims), LARGE, &format!("{cloud:?}"), |rng, at| cloud.point(rng, dims, at));
        }
        suite.check(Haversine::new(), LARGE, "a city", |rng, _| [52.0 + rng.f64() / 9.0, rng.f64() / 9.0]);
    });
}

#[test]
fn grid_as_its_trees_age() {
    Suite::on(Index::Grid, Isa::best(), 0, |suite| {
        for cloud in [Cloud::Drifting, Cloud::JumpInScale, Cloud::Coincident, Cloud::EveryScale] {
            suite.check(Euclidean::new(2), LONG, &format!("{cloud:?}"), |rng, at| cloud.point(rng, 2, at));
        }
        // Each point lies beyond all before it, which makes the tree lean as far as it may.
        let last = std::cell::Cell::new(0.0);
        let size = Size { points: 3000, queries: 10, ..LONG };
        suite.check(Euclidean::new(2), size, "a line", |_, _| [last.replace(last.get() + 1.0), 0.0]);
    });
}

#[test]
fn scan_on_every_cloud() {
    Suite::on_every_isa(Index::Scan, |suite| suite.every_cloud(&[8, 33, 3, 65, 24]));
}

#[test]
fn scan_with_many_panels_and_a_moving_frame() {
    Suite::on_every_isa(Index::Scan, |suite| {
        let size = Size { points: 150, queries: 150, groups: 1, rounds: 2 };
        suite.check(Euclidean::new(4300), size, "long", |rng, at| single(Cloud::Clustered.point(rng, 4300, at)));
        for cloud in [Cloud::Drifting, Cloud::JumpInScale] {
            let size = Size { rounds: 16, ..LONG };
            suite.check(Euclidean::new(12), size, &format!("{cloud:?}"), |rng, at| cloud.point(rng, 12, at));
        }
    });
}

#[test]
fn scan_on_words_and_other_metrics() {
    Suite::on_every_isa(Index::Scan, |suite| suite.words(Size { points: 400, rounds: 5, ..SMALL }));
    Suite::on(Index::Scan, Isa::best(), 0, |suite| {
        suite.check(
            Levenshtein::new(),
            Size { points: 2500, queries: 12, groups: 1, rounds: 3 },
            "blocks",
            |rng, _| (0..rng.usize(4..7)).map(|_| rng.lowercase()).collect(),
        );
        suite.sphere(SMALL);
        suite.check(OwnBits, SMALL, "bits", |rng, _| rng.u16(..));
        suite.check(Islands, SMALL, "islands", |rng, _| rng.u16(..));
    });
}

#[test]
fn sat_on_every_metric() {
    // A tree is built only once many queries have scanned its members.
    let size = Size { points: 120, queries: 90, groups: 2, rounds: 6 };
    Suite::on(Index::Sat, Isa::best(), 0, |suite| {
        for (cloud, dims) in Cloud::ALL.into_iter().zip([2, 9, 3].into_iter().cycle()) {
            suite.vectors(cloud, dims, size);
        }
        suite.sphere(size);
        suite.words(size);
    });
}

#[test]
fn sat_as_its_segments_age() {
    Suite::on(Index::Sat, Isa::best(), 0, |suite| {
        for size in [LONG, Size { points: 200, queries: 400, groups: 2, rounds: 16 }] {
            suite.check(OwnBits, size, "bits", |rng, _| rng.u16(..));
            suite.check(Islands, size, "islands", |rng, _| rng.u16(..));
            suite.check(Euclidean::new(2), size, "drift", |rng, at| Cloud::Drifting.point(rng, 2, at));
        }
    });
}
