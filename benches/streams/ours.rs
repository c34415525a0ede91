//! Runs a workload through the operators, one tick at a time.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::operators::{Input, Inspect, Probe};
use timely_knn::timely::{self, Config, worker::Worker};
use timely_knn::{Counts, LOGGER, Limit, LogEvent, Plan, Points, Query, Update, Window};

use crate::report::fingerprint;
use crate::workloads::{K, Workload};

/// What happened after the warm-up.
#[derive(Default)]
pub struct Run {
    pub ticks: Vec<Duration>,
    pub points: usize,
    /// Of the final answers.
    pub fingerprint: u64,
    /// By worker, if they were counted.
    pub counts: Vec<Counts>,
}

pub fn run<P: Clone + Send + 'static>(workload: Workload<P>, plan: &Plan<P>, workers: usize, counted: bool) -> Run {
    let (plan, last, own) = (plan.clone(), workload.last, workload.queries.is_none());
    let (workload, warm) = (Mutex::new(Some(workload)), Arc::new(Mutex::new(false)));
    let guards = timely::execute(Config::process(workers), move |worker| {
        let (counts, sum) = (counted.then(|| count(worker, &warm)), Rc::new(Cell::new(0u64)));
        let (mut points, mut queries, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let ((points, updates), (queries, asked)) = (scope.new_input::<Vec<_>>(), scope.new_input::<Vec<_>>());
            let window = last.map_or(Window::all(), |last| Window::last(last).unwrap().append_only());
            let (live, sum) = (updates.window(window, &plan), Rc::clone(&sum));
            let answers = if own { live.knn_self(Limit::nearest(K)).unwrap() } else { live.knn(asked) };
            let changes = answers.changes.inspect(move |(pair, _, diff)| {
                sum.set(sum.get().wrapping_add(fingerprint(pair.query, pair.point).wrapping_mul(*diff as u64)));
            });
            (points, queries, changes.probe().0)
        });
        let mut run = Run::default();
        if worker.index() == 0 {
            let workload = workload.lock().unwrap().take().unwrap();
            let asked = (0..).zip(workload.queries.into_iter().flatten());
            asked.for_each(|(key, position)| queries.send(Query::upsert(key, position, Limit::nearest(K))));
            queries.close();
            for (time, tick) in (1..).zip(workload.ticks) {
                let (size, measured) = (tick.len(), time > workload.warm_up as u64);
                let mut updates: Vec<_> = (0..)
                    .zip(tick)
                    .map(|(sequence, (key, at))| Update::upsert(key, at).with_sequence(sequence))
                    .collect();
                *warm.lock().unwrap() = measured;
                let start = Instant::now();
                points.send_batch(&mut updates);
                points.advance_to(time);
                while probe.less_than(&time) {
                    worker.step_or_park(None);
                }
                run.ticks.extend(measured.then(|| start.elapsed()));
                run.points += if measured { size } else { 0 };
            }
        } else {
            queries.close();
        }
        points.close();
        while !probe.done() {
            worker.step_or_park(None);
        }
        worker.log_register().unwrap().flush();
        Run { fingerprint: sum.get(), counts: counts.iter().map(|counts| counts.get()).collect(), ..run }
    });
    let runs = guards.unwrap().join().into_iter().map(Result::unwrap);
    let merge = |mut all: Run, run: Run| {
        all.fingerprint = all.fingerprint.wrapping_add(run.fingerprint);
        all.counts.extend(run.counts);
        all
    };
    runs.reduce(merge).unwrap()
}

fn count(worker: &Worker, warm: &Arc<Mutex<bool>>) -> Rc<Cell<Counts>> {
    let total = Rc::new(Cell::new(Counts::default()));
    let (sum, warm) = (Rc::clone(&total), Arc::clone(warm));
    type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
    worker.log_register().unwrap().insert::<Events, _>(LOGGER, move |_, events| {
        for (_, event) in events.iter().flatten() {
            if let (LogEvent::Work { counts, .. }, true) = (event, *warm.lock().unwrap()) {
                let mut total = sum.get();
                total += *counts;
                sum.set(total);
            }
        }
    });
    total
}
