//! The query index's memory, update cost and search cost: grid cells with KDB-trees, beside either alone.

use std::num::NonZero;
use std::time::{Duration, Instant};

use kiddo::{ImmutableKdTree, SquaredEuclidean};
use timely_knn::internals::QueryIndex;

use crate::report::{mean, percentile};
use crate::workloads::{Place, clustered};

const NEVER: usize = usize::MAX / 4;
const QUERIES: usize = 100_000;
const ROUNDS: usize = 7;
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
    // The sizes take turns, so that a busy spell on the machine does not favour one.
    let rounds = [(); ROUNDS].map(|()| SIZES.map(|sizes| measure(sizes, &balls, &points)));
    for (row, (cell, leaf)) in SIZES.into_iter().enumerate() {
        let least = |time: fn(&Costs) -> Duration| rounds.iter().map(|round| time(&round[row])).min().unwrap();
        let Costs { bytes, tested, hits, .. } = rounds[0][row];
        assert_eq!(hits, rounds[0][0].hits, "the sizes changed the hits");
        let name = |size| if size == NEVER { "any".into() } else { format!("{size}") };
        println!(
            "  cell {:>4}, leaf {:>3}: {:>4.1} MB; a move {:.2?}, at worst {:.1?}; a search {:?} and {} balls",
            name(cell),
            name(leaf),
            bytes as f64 / 1e6,
            least(|costs| costs.mean_move),
            least(|costs| costs.worst_move),
            least(|costs| costs.search),
            tested / points.len() as u64,
        );
    }
}

struct Costs {
    bytes: usize,
    mean_move: Duration,
    worst_move: Duration,
    search: Duration,
    tested: u64,
    hits: usize,
}

/// Indexes the first half of the balls, moves each to its place in the second half, and then searches.
fn measure(sizes: (usize, usize), balls: &[(Place, f64)], points: &[Place]) -> Costs {
    let mut index = QueryIndex::new(Some(sizes));
    (0..).zip(&balls[..QUERIES]).for_each(|(slot, &(at, radius))| index.set(slot, at, radius));
    let update = |(slot, &(at, radius))| {
        let start = Instant::now();
        index.set(slot, at, radius);
        start.elapsed()
    };
    let moves: Vec<_> = (0..).zip(&balls[QUERIES..]).map(update).collect();
    let start = Instant::now();
    let (tested, hits) = index.probe(points);
    let search = start.elapsed() / points.len() as u32;
    Costs { bytes: index.bytes(), mean_move: mean(&moves), worst_move: percentile(&moves, 100), search, tested, hits }
}
