//! Sums each worker's log events, and brings the sums to worker 0 when it ends the job.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::ProbeHandle;
use timely_knn::timely::dataflow::operators::{Input, Probe};
use timely_knn::timely::worker::Worker;
use timely_knn::{Backend, Counts, LOGGER, LogEvent, Stage};

use super::dataflow::{InputPort, gather};
use super::settings::RunSettings;
use crate::clock::Time;
use crate::host::Host;

/// What one worker did.
#[derive(Clone, Default, Serialize, Deserialize)]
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
    fn add(&mut self, event: &LogEvent, host: &dyn Host) {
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
            LogEvent::GpuFailed { ref error, .. } => {
                host.note(&format!("the GPU failed, and matching goes on on the CPU with nothing lost: {error}"));
            }
            _ => {}
        }
    }
}

/// A second dataflow, which outlasts the job's.
pub struct Stats {
    own: Rc<RefCell<Work>>,
    /// The job runs until every worker has let go of this, and worker 0 is the last.
    running: InputPort<()>,
    ended: ProbeHandle<Time>,
    report: InputPort<Work>,
    reports: Rc<RefCell<Vec<Work>>>,
}

impl Stats {
    pub fn install(worker: &mut Worker, settings: &RunSettings) -> Self {
        let own = Rc::new(RefCell::new(Work { worker: worker.index(), ..Work::default() }));
        if settings.stats || settings.backend != Backend::Cpu {
            let (sums, host) = (Rc::clone(&own), settings.host.clone());
            let mut loggers = worker.log_register().expect("workers have a clock");
            loggers.insert::<CapacityContainerBuilder<Vec<(Duration, LogEvent)>>, _>(LOGGER, move |_, events| {
                events.iter().flatten().for_each(|(_, event)| sums.borrow_mut().add(event, &*host));
            });
        }
        worker.dataflow(|scope| {
            let ((running, signal), (report, reports)) = (scope.new_input(), scope.new_input());
            Self { own, running, ended: signal.probe().0, report, reports: gather(reports).0 }
        })
    }

    /// Works until worker 0 has called this too, then drops the job's dataflow. Worker 0 gets every worker's sums.
    pub fn finish(self, worker: &mut Worker, job: usize) -> Vec<Work> {
        let Self { own, running, ended, mut report, reports } = self;
        drop(running);
        worker.step_or_park_while(None, || !ended.done());
        worker.drop_dataflow(job);
        worker.log_register().expect("workers have a clock").flush();
        report.send(own.take());
        drop(report);
        while worker.has_dataflows() {
            worker.step_or_park(None);
        }
        let mut reports = reports.take();
        reports.sort_by_key(|work| work.worker);
        reports
    }
}
