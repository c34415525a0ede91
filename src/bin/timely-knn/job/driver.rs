//! Worker 0's loop: merge the inputs by tick, feed the dataflow without outrunning it, and write what completes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use timely_knn::timely::worker::Worker;
use timely_knn::{Plan, Query, Update};

use super::Setup;
use super::dataflow::Dataflow;
use super::inputs::Inputs;
use super::summary::Summary;
use crate::checkpoint::Checkpoint;
use crate::id::IdKey;
use crate::input::{Feed, Run};
use crate::output::{Parcel, Printer};
use crate::position::Position;
use crate::settings::Settings;
use crate::time::{Time, wall_clock};
use crate::{console, shutdown};

/// Two ticks in flight keep several workers busy. Tiny ticks need more, to hide the latency of a network.
const TICKS_IN_FLIGHT: usize = 2;
const TINY_TICKS_IN_FLIGHT: usize = 64;
const TINY_TICKS_RECORDS: u64 = 256;
/// The dataflow takes a step after about this many records, so that a huge tick is packed as it is read.
const RECORDS_PER_STEP: u64 = 16_384;
/// How often a quiet job looks at the clock and for Ctrl-C.
const POLL: Duration = Duration::from_millis(100);

/// Why feeding stopped.
#[derive(PartialEq)]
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
            shutdown::crash_point("restoring");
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

    fn feed(&mut self) -> Result<Pause> {
        let fed_before = self.summary.records + self.summary.rejects;
        while self.summary.records + self.summary.rejects - fed_before < RECORDS_PER_STEP {
            if shutdown::interrupted() && self.summary.records == 0 && !self.points.live {
                return Ok(Pause::Ended);
            }
            if !self.gather_untimed()? {
                return Ok(Pause::Starved);
            }
            if self.is_full() {
                return Ok(Pause::Full);
            }
            let points_at = self.points.horizon();
            let queries_at = self.queries.as_mut().and_then(Feed::horizon);
            let Some(mut next) = points_at.into_iter().chain(queries_at).min() else { return Ok(Pause::Ended) };
            if self.settings.timing.arrival {
                next = self.settings.timing.tick_of(wall_clock());
            }
            if next > self.now {
                if shutdown::interrupted() && self.summary.records > 0 {
                    self.request_checkpoint(1);
                    return Ok(Pause::Ended);
                }
                self.request_checkpoint(self.settings.args.output.checkpoint_every);
                self.advance(next);
                self.waiting_since = self.waiting_since.map(|_| Instant::now());
                if self.is_full() {
                    return Ok(Pause::Full);
                }
            }
            if let Some(run) = self.points.take_due(self.now) {
                self.feed_points(run)?;
                continue;
            }
            // Between files a tick's points go first, so that the rejects have one order. A pipe is never left waiting.
            let points_done = self.points.live || self.points.horizon().is_none_or(|tick| tick > self.now);
            let queries = self.queries.as_mut().filter(|queries| queries.live || points_done);
            match queries.and_then(|queries| queries.take_due(self.now)) {
                Some(run) => self.feed_queries(run)?,
                None if self.horizons() != (points_at, queries_at) => {}
                None => return Ok(Pause::Starved),
            }
        }
        Ok(Pause::Step)
    }

    fn horizons(&mut self) -> (Option<Time>, Option<Time>) {
        (self.points.horizon(), self.queries.as_mut().and_then(Feed::horizon))
    }

    fn is_full(&self) -> bool {
        self.in_flight.len() >= TINY_TICKS_IN_FLIGHT
            || self.in_flight.len() >= TICKS_IN_FLIGHT
                && self.in_flight.iter().map(|tick| tick.records).sum::<u64>() >= TINY_TICKS_RECORDS
    }

    /// Takes in the queries that have no time, and says whether they are all there.
    fn gather_untimed(&mut self) -> Result<bool> {
        while let Some(queries) = self.queries.as_mut().filter(|_| !self.setup.timed_queries) {
            let Some(horizon) = queries.horizon() else { break };
            let Some(mut run) = queries.take_due(horizon) else { return Ok(queries.horizon().is_none()) };
            self.account(&mut run)?;
            self.untimed.push(run);
        }
        Ok(true)
    }

    fn account<D>(&mut self, run: &mut Run<D>) -> Result<()> {
        self.summary.records += run.records;
        self.summary.rejects += run.rejects.len() as u64;
        self.summary.ticks += run.merged_ticks;
        match &mut self.printer.rejects {
            Some(file) if !run.rejects.is_empty() => file.write((run.rejects.join("\n") + "\n").as_bytes()),
            _ => Ok(()),
        }
    }

    /// Counts a run into the current tick, and returns whether it has records. The first such starts the untimed queries.
    fn take_in<D>(&mut self, run: &mut Run<D>) -> Result<bool> {
        self.account(run)?;
        // Queries that are read again after a checkpoint are no progress.
        if Some(self.now) > self.setup.resumed_at {
            self.records_now += run.records;
            self.records_unsaved += run.records;
        }
        if run.records > 0 && !self.setup.asks_at_the_end(&self.settings) {
            self.ask_held_queries();
        }
        Ok(run.records > 0)
    }

    fn feed_points(&mut self, mut run: Run<Update<K, P, G>>) -> Result<()> {
        if self.take_in(&mut run)? {
            self.dataflow.points.send_batch(&mut run.changes);
            self.printer.at(self.now).point_labels.append(&mut run.labels);
        }
        Ok(())
    }

    fn feed_queries(&mut self, mut run: Run<Query<K, P, G>>) -> Result<()> {
        if !self.take_in(&mut run)? {
            return Ok(());
        }
        self.printer.at(self.now).query_labels.append(&mut run.labels);
        if !self.setup.asks_at_the_end(&self.settings) {
            self.dataflow.queries.send_batch(&mut run.changes);
            return Ok(());
        }
        for query in run.changes {
            match query.position() {
                Some(_) => self.standing.insert(*query.key(), query),
                None => self.standing.remove(query.key()),
            };
        }
        Ok(())
    }

    fn ask_held_queries(&mut self) {
        for mut run in self.untimed.drain(..) {
            self.dataflow.queries.send_batch(&mut run.changes);
            self.printer.at(self.now).query_labels.append(&mut run.labels);
            self.records_now += run.records;
        }
        std::mem::take(&mut self.standing).into_values().for_each(|query| self.dataflow.queries.send(query));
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
        self.step(worker, Duration::ZERO)?;
        while self.frontier() < self.now {
            self.step(worker, POLL)?;
        }
        Ok(())
    }

    /// A bad record stops the run once the ticks before it are out, or sooner if that would mean waiting on a pipe.
    fn fail_if_an_input_did(&mut self, worker: &mut Worker) -> Result<()> {
        let any_live = self.points.live || self.queries.as_ref().is_some_and(|queries| queries.live);
        let until = if any_live || self.settings.timing.arrival { Time::MAX } else { self.now };
        if let Some(message) = self.points.failure_by(until).or_else(|| self.queries.as_ref()?.failure_by(until)) {
            self.drain(worker)?;
            bail!(message);
        }
        Ok(())
    }

    /// Says which pipe the other input has been waiting on.
    fn report_waiting(&mut self) {
        let (points_at, queries_at) = self.horizons();
        let Some(queries) = self.queries.as_ref().filter(|_| !self.settings.timing.arrival) else { return };
        let (points, queries) = ((&self.points.name, self.points.live), (&queries.name, queries.live));
        let ((slow, live), (ahead, _)) = match (points_at, queries_at) {
            (_, Some(_)) if !self.setup.timed_queries => (queries, points),
            (Some(points_at), Some(queries_at)) if points_at < queries_at => (points, queries),
            (Some(points_at), Some(queries_at)) if queries_at < points_at => (queries, points),
            (None, Some(_)) => (queries, points),
            (Some(_), None) if self.setup.timed_queries => (points, queries),
            _ => return self.waiting_since = Some(Instant::now()),
        };
        if live && self.waiting_since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some() {
            let cure = match self.setup.timed_queries {
                true => "a tick needs a later stamp from both; send heartbeats (op = tick)",
                false => "queries without a time are read to their end first; give them a time",
            };
            console::note(format_args!("waiting for {slow}, which holds back {ahead}: {cure}, or use --clock arrival"));
        }
    }

    /// How long to sleep for want of input. Under the wall clock, a tick also ends by itself.
    fn patience(&self) -> Duration {
        if !self.settings.timing.arrival {
            return POLL;
        }
        let left = Duration::from_nanos((self.now - wall_clock()).clamp(1_000, POLL.as_nanos() as Time) as u64);
        if self.records_now > 0 { left } else { left.max(POLL / 5) }
    }
}
