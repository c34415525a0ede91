//! The query index's memory, update cost and search cost: grid cells with KDB-trees, beside either alone.

use std::num::NonZero;
use std::time::Instant;

use kiddo::{ImmutableKdTree, SquaredEuclidean};
use timely_knn::internals::QueryIndex;

use crate::report::{mean, percentile};
use crate::workloads::clustered;

const NEVER: usize = usize::MAX / 4;
const QUERIES: usize = 100_000;
/// The most balls in a cell, and in a leaf.
const SIZES: [(usize, usize); 11] = [
    (32, NEVER),
    (128, NEVER),
    (256, NEVER),
    (NEVER, 32),
    (NEVER, 64),
    (256, 16),
    (256, 32),
    (256, 64),
    (1024, 32),
    (1024, 64),
    (4096, 32),
];

/// The plane workload's queries, each with the guard that holds 18 of a million points.
pub fn run() {
    let points: Vec<_> = clustered(1).take(1_000_000).collect();
    let tree: ImmutableKdTree<f64, 2> = ImmutableKdTree::new_from_slice(&points).unwrap();
    let guard = |at| {
        tree.query(&at).nearest_n::<SquaredEuclidean<f64>>(NonZero::new(18).unwrap()).execute()[17].distance.sqrt()
    };
    let balls: Vec<_> = clustered(2).take(2 * QUERIES).map(|at| (at, guard(at))).collect();
    let mut expected = None;
    for (cell, leaf) in SIZES {
        let mut index = QueryIndex::new(Some((cell, leaf)));
        (0..).zip(&balls[..QUERIES]).for_each(|(slot, &(at, radius))| index.set(slot, at, radius));
        let update = |(slot, &(at, radius))| {
            let start = Instant::now();
            index.set(slot, at, radius);
            start.elapsed()
        };
        let updates: Vec<_> = (0..).zip(&balls[QUERIES..]).map(update).collect();
        let start = Instant::now();
        let (tested, hits) = index.probe(&points);
        let search = start.elapsed() / points.len() as u32;
        assert_eq!(hits, *expected.get_or_insert(hits), "the sizes changed the hits");
        let name = |size| if size == NEVER { "any".into() } else { format!("{size}") };
        println!(
            "  cell {:>4}, leaf {:>3}: {:>4.1} MB; a move {:>6.2?}, at worst {:>6.1?}; a search {search:?} and {} balls",
            name(cell),
            name(leaf),
            index.bytes() as f64 / 1e6,
            mean(&updates),
            percentile(&updates, 100),
            tested / points.len() as u64,
        );
    }
}
