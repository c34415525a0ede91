//! Standing queries on one worker beside kiddo, rstar and differential, and the work that many workers count.
//!
//! `cargo bench --features internals --bench streams -- [SCENARIO]` runs one scenario, or each in a process of its own.

mod cliffs;
mod conditions;
#[cfg(feature = "vulkan")]
mod host;
mod index_costs;
mod ours;
mod peers;
mod replay;
mod report;
mod workloads;

use std::time::Duration;

use timely_knn::{Backend, Cosine, Counts, Euclidean, Plan, Routing};

use report::{latencies, mean, peak_memory, percentile};
use workloads::{Place, Workload, drift, embeddings, fleet, plane, plane_by};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MILLION: usize = 1_000_000;
const TREES: &[Peer] = &[("kiddo", peers::kiddo), ("rstar", peers::rstar)];

type Peer = (&'static str, fn(Workload<Place>) -> (Duration, u64));

const SCENARIOS: &[(&str, fn())] = &[
    ("plane", || compare(|| plane(MILLION, 10_000, 200), TREES)),
    ("trickle", || compare(|| plane(MILLION, 1_000, 1_000), TREES)),
    ("fleet", || compare(|| fleet(MILLION, 10_000, Some(100_000), 200), TREES)),
    ("drift", || compare(drift, TREES)),
    ("self-join", || compare(|| fleet(100_000, 100_000, None, 20), TREES)),
    ("small", || compare(|| plane(10_000, 100, 20), &[("differential", peers::differential)])),
    ("one-record", || [10_000, MILLION].into_iter().for_each(one_record)),
    ("ten-million", || compare(|| plane(10 * MILLION, 100_000, 100), &[])),
    ("cliffs", cliffs::run),
    #[cfg(feature = "cluster")]
    ("two-processes", cliffs::two_processes),
    ("plane-conditions", || conditions::run(Euclidean::new(2), || plane(MILLION / 4, 2_500, 40), &[8, 1_000])),
    ("embeddings-conditions", || conditions::run(Cosine::new(384), embeddings, &[8, 1_000])),
    ("instruction-sets", instruction_sets),
    #[cfg(feature = "vulkan")]
    ("gpu-host", || host::run(&[1, 2, 4])),
    ("index-costs", index_costs::run),
    ("plane-workers", || spread_by_routing(|| plane(MILLION, 10_000, 30))),
    ("fleet-workers", || spread_by_routing(|| fleet(MILLION, 10_000, Some(100_000), 30))),
    ("embeddings-workers", || {
        spread(embeddings, &Plan::builder(Cosine::new(384)).backend(Backend::Cpu).build().unwrap())
    }),
];

fn compare(workload: fn() -> Workload<Place>, peers: &[Peer]) {
    let run = ours::run(workload(), &Plan::builder(Euclidean::new(2)).build().unwrap(), 1, false);
    println!("  timely-knn: {}; {}", latencies(&run.ticks), peak_memory());
    for (name, peer) in peers {
        let (time, fingerprint) = peer(workload());
        assert_eq!(fingerprint, run.fingerprint, "{name} has other answers");
        println!("  {name}: mean {time:.3?}, {:.1}x ours, the same answers", time.div_duration_f64(mean(&run.ticks)));
    }
}

/// A tick of embeddings with each of this CPU's kernels, apart from the portable one where there is another.
fn instruction_sets() {
    let plans = timely_knn::internals::plans_by_instruction_set(Cosine::new(384));
    for (name, plan) in &plans[usize::from(plans.len() > 1)..] {
        println!("  {name}: {:.3?}", conditions::tick(plan, embeddings));
    }
}

/// Spells of ticks with one record and with none take turns, so that both meet the same state of the machine.
fn one_record(window: usize) {
    const SPELL: usize = 1_000;
    let slides = (0..200).flat_map(|spell| [spell % 2; SPELL]);
    let run = ours::run(plane_by(window, slides), &Plan::builder(Euclidean::new(2)).build().unwrap(), 1, false);
    let [none, one] = [0, 1].map(|first| run.ticks.chunks(SPELL).skip(first).step_by(2).collect::<Vec<_>>().concat());
    println!("  {window} points\n    no record: {}\n    one record: {}", latencies(&none), latencies(&one));
    println!("    ratio of the medians: {:.1}", percentile(&one, 50).div_duration_f64(percentile(&none, 50)));
}

fn spread_by_routing(workload: fn() -> Workload<Place>) {
    for routing in [Routing::Cell, Routing::Key] {
        println!("  by {routing:?}");
        spread(workload, &Plan::builder(Euclidean::new(2)).routing(routing).build().unwrap());
    }
}

fn spread<P: Clone + Send + 'static>(workload: fn() -> Workload<P>, plan: &Plan<P>) {
    let [one, many] = [1, 16].map(|workers| ours::run(workload(), plan, workers, true));
    assert_eq!(one.fingerprint, many.fingerprint, "the worker count changed the answers");
    let work = |counts: &Counts| counts.pairs + counts.index_updates + counts.answer_updates;
    let (alone, busiest) = (work(&one.counts[0]), many.counts.iter().map(work).max().unwrap());
    let bytes: u64 = many.counts.iter().map(|counts| counts.bytes).sum();
    println!("    one worker: {} units of work a point; {:?}", alone / one.points as u64, one.counts[0]);
    println!(
        "    busiest of 16: 1/{:.1} of that; {} bytes exchanged a point",
        alone as f64 / busiest as f64,
        bytes / many.points as u64
    );
}

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let Some(wanted) = wanted else {
        for (name, _) in SCENARIOS {
            assert!(std::process::Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
        }
        return;
    };
    let names: Vec<_> = SCENARIOS.iter().map(|(name, _)| name).collect();
    let (name, scenario) =
        SCENARIOS.iter().find(|(name, _)| *name == wanted).unwrap_or_else(|| panic!("choose from {names:?}"));
    println!("{name}");
    scenario();
}
