//! What the supersteps cost, by their own counts.

use std::collections::BTreeMap;

use fastrand::Rng;
use timely_knn::{Dealing, LogEvent, Supersteps};

use crate::exact::TAXICAB;
use crate::harness::{Ask, Case, Run, Spot};

const POINTS: usize = 4000;
const WORKERS: usize = 4;

fn uniform(k: Option<usize>, radius: Option<f64>) -> Case<Spot> {
    let rng = &mut Rng::with_seed(1);
    let points = (0..POINTS).map(|_| ((rng.f64(), rng.f64()), 0)).collect();
    Case { points, asks: (0..2000).map(|_| Ask { time: 0, group: 0, at: (rng.f64(), rng.f64()), k, radius }).collect() }
}

/// Each worker's distances and limit, by superstep.
fn supersteps(run: &Run) -> BTreeMap<u32, [(u64, Option<u64>); WORKERS]> {
    let mut steps = BTreeMap::<_, [_; WORKERS]>::new();
    for (worker, event) in &run.events {
        if let LogEvent::Superstep { step, distances, limit, .. } = *event {
            steps.entry(step).or_default()[*worker] = (distances, limit);
        }
    }
    steps
}

fn distances(run: &Run) -> u64 {
    supersteps(run).values().flatten().map(|work| work.0).sum()
}

fn efficiency(run: &Run) -> f64 {
    let slowest: u64 = supersteps(run).values().filter_map(|step| step.iter().map(|work| work.0).max()).sum();
    distances(run) as f64 / (WORKERS as u64 * slowest) as f64
}

#[test]
fn a_range_search_costs_the_same_however_it_is_spread() {
    let (case, plain) = (uniform(None, Some(0.05)), Supersteps::default());
    let alone = distances(&case.run(TAXICAB, 1, Some(plain)));
    assert!((1..case.asks.len() * POINTS / 10).contains(&(alone as usize)));
    for supersteps in [plain, plain.limit(false), plain.dealing(Dealing::Subtrees)] {
        assert_eq!(distances(&case.run(TAXICAB, WORKERS, Some(supersteps))), alone, "{supersteps:?}");
    }
}

#[test]
fn a_nearest_neighbour_search_prunes_on_many_workers_too() {
    let case = uniform(Some(3), None);
    let [alone, spread] =
        [1, WORKERS].map(|workers| distances(&case.run(TAXICAB, workers, Some(Supersteps::default()))));
    assert!(spread < 3 * alone, "{spread} distances against {alone}");
}

#[test]
fn round_robin_balances_better_than_subtrees() {
    let (case, free) = (uniform(None, Some(0.1)), Supersteps::default().limit(false));
    let [dealt, subtrees] = [free, free.dealing(Dealing::Subtrees)]
        .map(|supersteps| efficiency(&case.run(TAXICAB, WORKERS, Some(supersteps))));
    assert!(dealt > 0.85 && dealt > subtrees, "{dealt} against {subtrees}");
}

#[test]
fn the_limit_is_shared_is_kept_and_follows_the_load() {
    let mut case = uniform(None, Some(0.01));
    case.asks[..1000].iter_mut().for_each(|ask| ask.radius = Some(0.3));
    let steps = supersteps(&case.run(TAXICAB, WORKERS, Some(Supersteps::default().batch(16).period(4))));
    let mut limits = Vec::new();
    for step in steps.values() {
        let Some(limit) = step.iter().find_map(|work| work.1) else { continue };
        // A worker finishes the node that it is on.
        assert!(step.iter().all(|&(spent, own)| spent < limit + 32 && (spent == 0 || own == Some(limit))), "{step:?}");
        limits.push(limit);
    }
    let (early, late) = (limits[limits.len() / 4], limits[limits.len() * 3 / 4]);
    assert!(early.max(late) > 5 * early.min(late), "{limits:?}");

    let free = supersteps(&case.run(TAXICAB, WORKERS, Some(Supersteps::default().limit(false))));
    assert!(free.values().flatten().all(|work| work.1.is_none()));
}

#[test]
fn a_worker_keeps_only_its_share() {
    let run = uniform(None, Some(0.0)).run(TAXICAB, WORKERS, Some(Supersteps::default()));
    let size = |(_, event): &(usize, LogEvent)| match *event {
        LogEvent::IndexSize { points, .. } => Some(points),
        _ => None,
    };
    let shares: Vec<_> = run.events.iter().filter_map(size).collect();
    assert_eq!(shares.len(), WORKERS);
    assert!(shares.iter().sum::<usize>() >= POINTS && shares.iter().all(|&share| share < POINTS / 3), "{shares:?}");
}
