//! Worker 0's loop: merge the inputs by tick, feed the dataflow without outrunning it, and write what completes.

mod feeding;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use timely_knn::timely::worker::Worker;
use timely_knn::{Query, Update};

use super::dataflow::Dataflow;
use super::inputs::Inputs;
use super::output::Output;
use super::position::Position;
use super::settings::RunSettings;
use super::spec::JobSpec;
use super::summary::Summary;
use crate::clock::Time;
use crate::drill::Step;
use crate::id::IdKey;
use crate::source::{Feed, Run};
use crate::store::Checkpoint;
use crate::table::GroupCensus;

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
    settings: Arc<RunSettings>,
    spec: JobSpec,
    dataflow: Dataflow<K, P, G>,
    output: Output,
    census: GroupCensus,
    /// The size of the points' file, and how much of it was last shown as done.
    progress: Option<(u64, u64)>,
    updates: Vec<Update<K, P, G>>,
    summary: Summary,
    resumed: Option<Checkpoint>,
    points: Feed,
    queries: Option<Feed>,
    /// Queries without a time, until the tick at which they are asked.
    untimed: Vec<Run>,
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
        settings: &Arc<RunSettings>,
        spec: JobSpec,
    ) -> Result<Self> {
        let Inputs { points, queries, length, kept_types, census, store, mut resumed } = inputs;
        Ok(Self {
            output: Output::open(settings, &kept_types, store, resumed.as_mut())?,
            census,
            progress: length.map(|length| (length, 0)),
            updates: Vec::new(),
            summary: Summary::new(spec.resumed_at),
            points: points.start(settings, spec)?,
            queries: queries.map(|queries| queries.start(settings, spec)).transpose()?,
            settings: Arc::clone(settings),
            spec,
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
        let outcome = self.feed_all(worker);
        self.warn_of_groups(outcome.is_ok() && !self.summary.interrupted && self.spec.resumed_at.is_none());
        outcome.and(self.output.printer.finish())
    }

    fn warn_of_groups(&self, read_everything: bool) {
        self.census.take_warning(read_everything).iter().for_each(|warning| self.settings.host.warn(warning));
    }

    fn feed_all(&mut self, worker: &mut Worker) -> Result<()> {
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
                    if self.points.live {
                        self.warn_of_groups(false);
                    }
                    self.step(worker, self.patience())?;
                }
                Pause::Ended => return self.finish(worker),
            }
        }
    }

    pub fn summary(self) -> Summary {
        Summary { ticks: self.summary.ticks + self.output.ticks, rows: self.output.printer.rows, ..self.summary }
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
            self.output.add(tick, parcel);
        }
        let frontier = self.frontier();
        self.output.write_before(frontier)?;
        while let Some(done) = self.in_flight.pop_front_if(|oldest| oldest.tick < frontier) {
            if done.records > 0 && self.settings.stats {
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
        let inputs = [self.points.progress().mark]
            .into_iter()
            .chain(self.queries.as_ref().map(|queries| queries.progress().mark))
            .collect();
        let rejects = self.output.rejects.as_ref().map(|file| file.mark).unwrap_or_default();
        self.output.at(self.now).checkpoint =
            Some(Box::new(Checkpoint::new(&self.settings.flags, self.now, inputs, rejects)));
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
        let done = self.points.progress().bytes;
        if let Some((length, shown)) = self.progress.as_mut().filter(|(_, shown)| *shown != done) {
            *shown = done;
            self.settings.host.progress(done, *length);
        }
    }

    fn finish(&mut self, worker: &mut Worker) -> Result<()> {
        self.summary.interrupted = self.settings.host.interrupted();
        // An interrupted run that can resume leaves its last answers to the run that finishes.
        let resumes = self.summary.interrupted && self.dataflow.snapshots.is_some();
        if self.now > Time::MIN && !resumes && self.spec.asks_at_the_end(&self.settings) {
            self.ask_held_queries();
            self.dataflow.last_tick.iter_mut().for_each(|request| request.send(()));
        }
        self.summary.last_tick = (self.now > Time::MIN).then_some(self.now);
        self.advance(self.now + 1);
        self.drain(worker)
    }

    fn drain(&mut self, worker: &mut Worker) -> Result<()> {
        if self.spec.is_fixed(&self.settings) {
            drop(std::mem::take(&mut self.dataflow.points));
        }
        self.step(worker, Duration::ZERO)?;
        while self.frontier() < self.now {
            self.step(worker, POLL)?;
        }
        Ok(())
    }
}
