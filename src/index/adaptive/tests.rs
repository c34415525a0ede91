//! The choice of index, and histories in which it keeps changing.

use fastrand::Rng;

use super::AdaptiveIndex;
use crate::batch::Rows;
use crate::index::tests::history::{self, Size};
use crate::index::tests::plan;
use crate::index::{Changed, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::kernel::Isa;
use crate::kernel::clouds::{Cloud, nearly_flat, single};
use crate::metric::Side;
use crate::{Cosine, Counts, Euclidean, Index, Manhattan, Metric};

#[test]
fn the_grid_takes_flat_points_if_there_are_many_queries_among_them() {
    let (plan, mut rng) = (plan(Euclidean::<Vec<f64>>::new(12), Index::Scan, Isa::best(), 1), Rng::with_seed(1));
    // The noise off the plane for points and for queries, and the pairs for each arrival.
    for (noises, others, expected) in
        [([0.0, 0.0], 50_000, true), ([1.0, 1.0], 50_000, false), ([0.0, 1.0], 50_000, false), ([0.0, 0.0], 100, false)]
    {
        let (mut index, mut rows) = (AdaptiveIndex::new(&plan.settings).unwrap(), Rows::default());
        for slot in 0..520 {
            let at = nearly_flat(&mut rng, 12, 2, noises[slot / 500]);
            plan.encode(&at, Side::Point, &mut rows).unwrap();
            if slot >= 500 {
                index.insert_query(slot as u32, 0, rows.get(slot));
            }
        }
        index.insert_points(&Vec::from_iter(0..500), &[0; 500], &rows);
        index.review(1_000_000, others);
        assert_eq!(index.is_grid(), expected, "{noises:?}, {others}");
    }
}

/// Replaces the index at random: before a pull, and between a pull and its guards.
struct Fickle(AdaptiveIndex, Rng);

impl Fickle {
    fn waver(&mut self) {
        if self.1.u8(..5) == 0 {
            self.0.replace_index();
        }
    }
}

impl Matcher for Fickle {
    fn remove_points(&mut self, slots: &[u32]) {
        self.0.remove_points(slots);
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        self.0.insert_points(slots, groups, rows);
    }

    fn settle(&mut self) {
        self.0.settle();
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        self.0.insert_query(slot, group, row);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.0.set_guard(slot, guard);
    }

    fn remove_query(&mut self, slot: u32) {
        self.0.remove_query(slot);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        // The push then has a trial, which ends as the points deserve.
        self.0.pairs = if self.1.bool() { 1 << 40 } else { 0 };
        self.0.push(changed, keys, pushed, counts);
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        self.waver();
        self.0.pull(pulls, keys, reply, counts);
        self.waver();
    }
}

fn hits<M: Metric<Point = Vec<f32>> + Clone>(metric: M, dims: usize, seed: u64) -> u64 {
    let plan = plan(metric.clone(), Index::Scan, Isa::best(), 1);
    let mut index = Fickle(AdaptiveIndex::new(&plan.settings).unwrap(), Rng::with_seed(seed));
    // Whole numbers make compact rows, which are shorter than the others.
    let source = |rng: &mut Rng, progress: f64| match (progress * 4.0) as u8 {
        0 | 2 => single(nearly_flat(rng, dims, 2, 0.0)),
        1 => single(Cloud::Lattice.point(rng, dims, 0.0)),
        _ => single(Cloud::Uniform.point(rng, dims, 0.0)),
    };
    let size = Size { points: 270, queries: 16, groups: 2, rounds: 16 };
    history::check_with_floods((&metric, &plan, &mut index), &source, size, seed, "moves").hits
}

#[test]
fn histories_are_exact_across_moves() {
    let hits = hits(Euclidean::new(9), 9, 1) + hits(Cosine::new(33), 33, 2) + hits(Manhattan::new(12), 12, 3);
    assert!(hits > 100, "the histories hardly pushed anything");
}
