//! The host's share of a tick on the Vulkan backend, as the workers' CPU time.
//!
//! That leaves out the wait for the device, and a software device's own threads, so lavapipe will do.

use std::collections::BTreeMap;
use std::fs;
use std::sync::mpsc;

use timely_knn::{Backend, Cosine, Plan};

use crate::ours;
use crate::workloads::{Workload, embeddings_by};

const WINDOW: usize = 20_000;
const SLIDE: usize = 1_000;
/// After the window has filled, so that points are leaving too.
const UNTIMED: usize = 4;
const TIMED: usize = 10;

pub fn run(worker_counts: &[usize]) {
    let plan = match Plan::builder(Cosine::new(384)).backend(Backend::Vulkan).build() {
        Ok(plan) => plan,
        Err(error) => return println!("  {error}"),
    };
    let mut fingerprints = Vec::new();
    for &workers in worker_counts {
        let (workload, (sender, readings)) = (embeddings_by(WINDOW, SLIDE, UNTIMED + TIMED + 1), mpsc::channel());
        // The ticks are made beforehand, since a worker draws them. It does that when the tick before is complete.
        let ticks: Vec<_> = workload.ticks.collect();
        let ticks = Box::new(ticks.into_iter().inspect(move |_| sender.send(nanoseconds_by_worker()).unwrap()));
        fingerprints.push(ours::run(Workload { ticks, ..workload }, &plan, workers, false).fingerprint);
        let readings: Vec<_> = readings.try_iter().skip(WINDOW / SLIDE + UNTIMED).collect();
        let spent = readings[TIMED].iter().map(|(name, after)| (after - readings[0][name]) as f64 / 1e6 / TIMED as f64);
        let (busiest, all) = (spent.clone().fold(0.0, f64::max), spent.sum::<f64>());
        println!("  {workers} workers: {busiest:.2} ms a tick on the busiest, {all:.2} ms on all");
    }
    assert!(fingerprints.iter().all(|&other| other == fingerprints[0]), "the worker count changed the answers");
}

/// The thread that drives the device for a worker bears that worker's name.
fn nanoseconds_by_worker() -> BTreeMap<String, u64> {
    let mut times = BTreeMap::new();
    for thread in fs::read_dir("/proc/self/task").unwrap().flatten() {
        let read = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let (name, statistics) = (read("comm"), read("schedstat"));
        if let Some((running, _)) = statistics.split_once(' ').filter(|_| name.starts_with("timely:work")) {
            *times.entry(name).or_default() += running.parse::<u64>().unwrap();
        }
    }
    times
}
