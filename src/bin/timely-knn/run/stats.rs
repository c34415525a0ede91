//! Sums the log events of each of this process's workers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use timely_knn::{Backend, Counts, LogEvent, Stage};

use super::settings::RunSettings;
use crate::drill::Step;

/// What one worker did.
#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub worker: usize,
    pub stages: BTreeMap<Stage, (Duration, Counts)>,
    /// The size of its index at the end.
    pub points: usize,
    pub queries: usize,
    pub supersteps: u64,
    pub migrations: u64,
}

impl Work {
    fn add(&mut self, event: &LogEvent) {
        match *event {
            LogEvent::Work { stage, elapsed, counts, .. } => {
                let sums = self.stages.entry(stage).or_default();
                sums.0 += elapsed;
                sums.1 += counts;
            }
            LogEvent::IndexSize { points, queries, .. } => (self.points, self.queries) = (points, queries),
            LogEvent::Superstep { messages, .. } => {
                self.supersteps += 1;
                self.migrations += messages;
            }
            _ => {}
        }
    }
}

/// Empty without `--stats`.
pub struct Stats(Arc<[Mutex<Work>]>);

impl Stats {
    pub fn new(settings: &RunSettings) -> Self {
        let (first, workers) = (settings.cluster.process * settings.cluster.workers, settings.cluster.workers);
        let own = (first..first + workers).filter(|_| settings.stats);
        Self(own.map(|worker| Mutex::new(Work { worker, ..Work::default() })).collect())
    }

    /// What the workers should call with their events, if anything needs them.
    pub fn listener(&self, settings: &RunSettings) -> Option<impl Fn(usize, &LogEvent) + Send + Sync + use<>> {
        let (sums, console, cluster) = (Arc::clone(&self.0), Arc::clone(&settings.console), &settings.cluster);
        let (local, last) = (cluster.workers, cluster.workers * cluster.processes - 1);
        let listener = move |worker: usize, event: &LogEvent| {
            if worker == last {
                Step::LastWorker.reach();
            }
            if let LogEvent::GpuFailed { error, .. } = event {
                console.note(&format!("the GPU failed, and matching goes on on the CPU with nothing lost: {error}"));
            }
            if let Some(work) = sums.get(worker % local) {
                work.lock().expect("a panic ends the process").add(event);
            }
        };
        (settings.stats || settings.backend != Backend::Cpu || Step::LastWorker.is_drilled()).then_some(listener)
    }

    /// Call it once the workers have ended.
    pub fn take(&self) -> Vec<Work> {
        self.0.iter().map(|work| std::mem::take(&mut *work.lock().expect("a panic ends the process"))).collect()
    }
}
