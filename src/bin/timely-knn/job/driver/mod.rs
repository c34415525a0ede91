//! Worker 0's loop: merge the inputs by tick, feed the dataflow without outrunning it, and write what completes.

mod feeding;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use timely_knn::timely::worker::Worker;
use timely_knn::{Plan, Query, Update};

use super::Setup;
use super::dataflow::Dataflow;
use super::inputs::Inputs;
use super::summary::Summary;
use crate::checkpoint::Checkpoint;
use crate::drill::Step;
use crate::id::IdKey;
use crate::input::{Feed, Run};
use crate::output::{Parcel, Printer};
use crate::position::Position;
use crate::settings::Settings;
use crate::time::Time;
use crate::{console, shutdown};

/// How often a quiet job looks at the clock and for Ctrl-C.
const POLL: Duration = Duration::from_millis(100);

/// Why feeding stopped.
enum Pause {
    Step,
    /// The dataflow is behind.
    Full,
    Starved,
    Ended,
}

/// A tick whose input is complete, and whose output is not.
struct InFlight {
    tick: Time,
    records: u64,
    since: Instant,
}

pub struct Driver<K: IdKey, P: Position, G: IdKey> {
    settings: Arc<Settings>,
    setup: Setup,
    dataflow: Dataflow<K, P, G>,
    printer: Printer,
    summary: Summary,
    resumed: Option<Checkpoint>,
    points: Feed<Update<K, P, G>>,
    queries: Option<Feed<Query<K, P, G>>>,
    /// Queries without a time, until the tick at which they are asked.
    untimed: Vec<Run<Query<K, P, G>>>,
    /// Timed queries under `--emit final`, of which only the last state matters.
    standing: BTreeMap<K, Query<K, P, G>>,
    /// The tick being fed, and how many records it has had.
    now: Time,
    records_now: u64,
    records_unsaved: u64,
    in_flight: VecDeque<InFlight>,
    /// When a run last came from the input that is awaited, unless the wait has been reported.
    waiting_since: Option<Instant>,
}

impl<K: IdKey, P: Position, G: IdKey> Driver<K, P, G> {
    pub fn start(
        dataflow: Dataflow<K, P, G>,
        inputs: Inputs,
        settings: &Arc<Settings>,
        setup: Setup,
        plan: &Plan<P>,
    ) -> Result<Self> {
        let Inputs { points, queries, store, mut resumed } = inputs;
        Ok(Self {
            printer: Printer::open(settings, store, resumed.as_mut())?,
            summary: Summary::new(setup.resumed_at),
            points: points.start(settings, setup, plan)?,
            queries: queries.map(|queries| queries.start(settings, setup, plan)).transpose()?,
            settings: Arc::clone(settings),
            setup,
            dataflow,
            resumed,
            untimed: Vec::new(),
            standing: BTreeMap::new(),
            now: Time::MIN,
            records_now: 0,
            records_unsaved: 0,
            in_flight: VecDeque::new(),
            waiting_since: Some(Instant::now()),
        })
    }

    pub fn run(&mut self, worker: &mut Worker) -> Result<()> {
        if let Some(checkpoint) = self.resumed.take() {
            self.restore(checkpoint, worker).context("cannot decode the checkpoint")?;
        }
        loop {
            match self.feed()? {
                Pause::Step => self.step(worker, Duration::ZERO)?,
                Pause::Full => self.step(worker, POLL)?,
                Pause::Starved => {
                    self.fail_if_an_input_did(worker)?;
                    self.report_waiting();
                    self.step(worker, self.patience())?;
                }
                Pause::Ended => return self.finish(worker),
            }
        }
    }

    pub fn summary(self) -> Summary {
        Summary { ticks: self.summary.ticks + self.printer.ticks, rows: self.printer.rows, ..self.summary }
    }

    fn restore(&mut self, checkpoint: Checkpoint, worker: &mut Worker) -> Result<()> {
        self.advance(checkpoint.tick);
        let mut restored = self.dataflow.restored.take().expect("a resumed job has this input");
        restored.advance_to(checkpoint.tick);
        for chunk in checkpoint.points {
            restored.send_batch(&mut bincode::deserialize(&chunk)?);
            worker.step();
            Step::Restoring.reach();
        }
        for chunk in checkpoint.queries {
            self.dataflow.queries.send_batch(&mut bincode::deserialize(&chunk)?);
        }
        Ok(())
    }

    fn step(&mut self, worker: &mut Worker, patience: Duration) -> Result<()> {
        worker.step_or_park(Some(patience));
        for (tick, parcel) in self.dataflow.arrived.borrow_mut().drain(..) {
            if !matches!(&parcel, Parcel::Liveness(points) if points.is_empty()) {
                self.printer.at(tick).parcels.push(parcel);
            }
        }
        let frontier = self.frontier();
        self.printer.write_before(frontier)?;
        while let Some(done) = self.in_flight.pop_front_if(|oldest| oldest.tick < frontier) {
            if done.records > 0 && self.settings.args.output.stats {
                self.summary.add_latency(done.since.elapsed());
            }
        }
        Ok(())
    }

    /// Every tick before this is complete.
    fn frontier(&self) -> Time {
        self.dataflow.probe.with_frontier(|frontier| frontier.first().map_or(self.now, |&least| least.min(self.now)))
    }

    /// Called only when a later tick is known to come, so that a resumed run always has a last tick of its own.
    fn request_checkpoint(&mut self, after_records: u64) {
        let Some(snapshots) = self.dataflow.snapshots.as_mut().filter(|_| self.records_unsaved >= after_records) else {
            return;
        };
        snapshots.send(());
        let inputs = [self.points.mark].into_iter().chain(self.queries.as_ref().map(|queries| queries.mark)).collect();
        let rejects = self.printer.rejects.as_ref().map(|file| file.mark).unwrap_or_default();
        self.printer.at(self.now).checkpoint =
            Some(Box::new(Checkpoint::new(&self.settings, self.now, inputs, rejects)));
        self.records_unsaved = 0;
    }

    fn advance(&mut self, next: Time) {
        let records = std::mem::take(&mut self.records_now);
        self.in_flight.push_back(InFlight { tick: self.now, records, since: Instant::now() });
        self.now = next;
        let Dataflow { points, queries, snapshots, last_tick, .. } = &mut self.dataflow;
        points.advance_to(next);
        queries.advance_to(next);
        snapshots.iter_mut().chain(last_tick).for_each(|requests| requests.advance_to(next));
        console::show_progress(self.points.mark.bytes);
    }

    fn finish(&mut self, worker: &mut Worker) -> Result<()> {
        self.summary.interrupted = shutdown::interrupted();
        // An interrupted run that can resume leaves its last answers to the run that finishes.
        let resumes = self.summary.interrupted && self.dataflow.snapshots.is_some();
        if self.now > Time::MIN && !resumes && self.setup.asks_at_the_end(&self.settings) {
            self.ask_held_queries();
            self.dataflow.last_tick.iter_mut().for_each(|request| request.send(()));
        }
        self.summary.last_tick = (self.now > Time::MIN).then_some(self.now);
        self.advance(self.now + 1);
        self.drain(worker)
    }

    fn drain(&mut self, worker: &mut Worker) -> Result<()> {
        if self.setup.is_fixed(&self.settings) {
            drop(std::mem::take(&mut self.dataflow.points));
        }
        self.step(worker, Duration::ZERO)?;
        while self.frontier() < self.now {
            self.step(worker, POLL)?;
        }
        Ok(())
    }
}
