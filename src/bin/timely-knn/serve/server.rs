//! The server's part on the driver's thread: it follows the ticks, and has the questions answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use foldhash::HashSet;
use timely_knn::Cause;
use timely_knn::dynamic::Position;

use super::bodies::Inlets;
use super::events::{Delivery, Log};
use super::fixes::Fixes;
use super::locks::lock;
use super::pending::Sender;
use super::query_file::FileRecord;
use super::questions::Questions;
use super::shared::{Phase, Shared};
use super::view::View;
use crate::clock::Time;
use crate::run::{Inputs, JobSpec, Posted, RunningJob, Service, ServiceState, Status};
use crate::sink::Printer;
use crate::source::{Checked, Load};
use crate::table::{Schema, Side};

/// The longest that the start waits for the wall clock to end a tick.
const SHORT_TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Loading,
    /// All the saved records have been taken in, and the last of them takes effect at this tick.
    Loaded(Time),
    /// The live points are to be counted. From then on, their changes keep the count.
    Counting,
    Running,
}

pub struct Server {
    shared: Arc<Shared>,
    questions: Arc<Questions>,
    /// The points' schema, if they are posted.
    schema: Option<Schema>,
    stage: Stage,
    /// The state is from a release that stored no findings, so they are rebuilt from the live points.
    lacks_findings: bool,
    started: Instant,
    /// These three are from the latest round's [`Status`].
    now: Time,
    last_tick: Time,
    complete_before: Time,
    /// The driver's counts, as far as they have been added to the metrics.
    rejects: u64,
    skipped: u64,
}

impl Server {
    pub fn new(shared: Arc<Shared>, questions: Arc<Questions>, schema: Option<Schema>) -> Self {
        let (stage, started, [now, last_tick, complete_before]) = (Stage::Loading, Instant::now(), [Time::MIN; 3]);
        Self {
            shared,
            questions,
            schema,
            stage,
            lacks_findings: false,
            started,
            now,
            last_tick,
            complete_before,
            rejects: 0,
            skipped: 0,
        }
    }

    fn measure(&mut self, status: &Status) {
        let (run, mut metrics) = (&self.shared.run, lock(&self.shared.metrics));
        metrics.points += status.point_changes.iter().filter(|(_, cause, _)| *cause == Cause::New).count();
        metrics.points -= status.point_changes.iter().filter(|(_, cause, _)| !is_live(*cause)).count();
        metrics.queries = if run.output.self_join { metrics.points } else { status.queries };
        (metrics.records, metrics.rows) = (status.records, status.rows);
        metrics.rejected += status.rejects - std::mem::replace(&mut self.rejects, status.rejects);
        metrics.skipped += status.skipped - std::mem::replace(&mut self.skipped, status.skipped);
        let is_date = run.timing.has_dates() && status.last_tick > Time::MIN;
        metrics.watermark = is_date.then_some(status.last_tick as f64 / 1e9);
        metrics.checkpointed = run.checkpoint.as_ref().map(|_| status.checkpointed.unwrap_or(self.started));
        status.latencies.iter().for_each(|&latency| metrics.add_latency(latency));
    }

    fn start_running(&mut self, job: &mut RunningJob) -> Result<()> {
        let mut live = HashSet::default();
        job.engine.points(&mut |point| {
            live.insert(*point.key());
            if self.lacks_findings {
                let attributes = point.position().and_then(Position::point_attributes);
                self.shared.run.points.columns.findings.add_stored_point(*point.key(), attributes);
            }
        })?;
        self.shared.inlets().save_findings()?;
        lock(&self.shared.fixes).start(&live, self.now);
        let mut metrics = lock(&self.shared.metrics);
        metrics.points = live.len();
        metrics.queries = if self.shared.run.output.self_join { live.len() } else { job.engine.query_count() };
        self.stage = Stage::Running;
        self.shared.phase.send_replace(Phase::Running(self.complete_before));
        Ok(())
    }
}

fn is_live(cause: Cause) -> bool {
    matches!(cause, Cause::New | Cause::Moved)
}

impl Service for Server {
    fn posted(&self) -> Posted {
        // A posted query takes whatever form the points have.
        Posted { points: self.schema.clone(), queries: Some(Schema { single: true, ..Schema::default() }) }
    }

    fn join(&mut self, inputs: &mut Inputs, spec: JobSpec) -> Result<()> {
        let (run, shared) = (&self.shared.run, Arc::clone(&self.shared));
        self.shared.phase.send_replace(Phase::Loading);
        if let Some(store) = &inputs.store {
            let Shared { settings, history, delivery, .. } = &*self.shared;
            history.go_on_from(Log::open(store, settings.retain, &*run.console)?);
            if let Some(webhook) = settings.webhook.clone() {
                let started =
                    Delivery::start(webhook, Arc::clone(history), store.webhook_note(), Arc::clone(&run.console))?;
                delivery.get_or_init(|| started);
            }
        }
        *lock(&self.shared.fixes) = Fixes::restore(inputs.service_state())?;
        let note_fix = Box::new(move |record: &Checked, tick| lock(&shared.fixes).note(record, tick));
        let points = self.schema.is_some().then(|| inputs.inlet((Side::Points, None), run, spec, note_fix, None));
        let points = points.transpose()?;
        let pend = |sender| {
            let shared = Arc::clone(&self.shared);
            Box::new(move |record: &Checked, tick| lock(&shared.pending).add(record, spec, (tick, sender)))
        };
        let record = Arc::new(FileRecord::open(inputs.store.as_ref().map(|store| store.file_queries_note()))?);
        // The file has its inlet even in a run without one, whose journal may still hold an earlier run's queries.
        if !inputs.has_live_queries() {
            let (file, record) = (inputs.query_file.take(), Arc::clone(&record));
            let (name, edited) = (file.as_ref().map(|file| file.opened.name.clone()), pend(Sender::File));
            let (columns, has_k) = (self.shared.settings.of_queries.clone(), run.limit.k.is_some());
            let load: Load =
                Box::new(move |inlet| file.map_or(Ok(()), |file| record.load(file, inlet, &columns, has_k, edited)));
            inputs.inlet((Side::Queries, name), run, spec, pend(Sender::File), Some(load))?;
        }
        let queries = inputs.inlet((Side::Queries, None), run, spec, pend(Sender::Client), None)?;
        let note = inputs.store.as_ref().map(|store| store.findings_note());
        self.lacks_findings = inputs.resumed.as_ref().is_some_and(|(checkpoint, _)| checkpoint.version == 2);
        if let Some(note) = note.as_ref().filter(|_| inputs.resumed.is_some())
            && let Some(earlier) = note.read()?
        {
            let restored = run.points.columns.findings.restore(earlier);
            restored.map_err(|reason| anyhow!("an input does not fit the state: {reason}"))?;
        }
        let inlets = Inlets::new(points, queries, note, record, spec, &self.shared.settings, run);
        self.shared.inlets.get_or_init(|| inlets);
        Ok(())
    }

    fn completed(&mut self, status: Status) {
        (self.now, self.last_tick, self.complete_before) = (status.now, status.last_tick, status.complete_before);
        *lock(&self.shared.last_round) = Instant::now();
        self.shared.history.trim(Instant::now());
        if !status.has_unasked {
            lock(&self.shared.pending).forget_before(status.now);
        }
        let mut arrivals = lock(&self.shared.arrivals);
        for &(id, cause, tick) in &status.point_changes {
            _ = if is_live(cause) { arrivals.insert(id, tick) } else { arrivals.remove(&id) };
        }
        drop(arrivals);
        let timing = &self.shared.run.timing;
        let ends_soon = timing.arrival && timing.slide <= SHORT_TICK.as_nanos() as Time;
        match self.stage {
            Stage::Loading if !status.is_catching_up => self.stage = Stage::Loaded(status.now),
            Stage::Loaded(tick) if status.now > tick || !ends_soon => self.stage = Stage::Counting,
            Stage::Running => {
                self.measure(&status);
                let changes = status.point_changes.iter().map(|&(id, cause, _)| (id, is_live(cause)));
                lock(&self.shared.fixes).follow(changes, status.complete_before);
                // Last, so that a client whose write is acknowledged finds it in the metrics.
                let phase = Phase::Running(status.complete_before);
                self.shared.phase.send_if_modified(|old| std::mem::replace(old, phase) != phase);
            }
            _ => {}
        }
    }

    fn has_questions(&mut self) -> bool {
        self.stage == Stage::Counting || !self.questions.is_empty()
    }

    fn answer(&mut self, job: &mut RunningJob, printer: &Printer) -> Result<()> {
        if self.stage == Stage::Counting {
            return self.start_running(job);
        }
        let mut view = View::new(&self.shared, job, printer, self.last_tick);
        self.questions.take().into_iter().for_each(|question| question(&mut view));
        Ok(())
    }

    fn heard_until(&self) -> Option<Time> {
        self.shared.history.log()?.earlier
    }

    fn save(&mut self) -> ServiceState {
        let log = self.shared.history.log().cloned();
        let sync = Box::new(move || log.map_or(Ok(()), |log| log.sync()));
        ServiceState { bytes: lock(&self.shared.fixes).save(), sync }
    }

    fn left_out(&self) -> (u64, u64) {
        let metrics = lock(&self.shared.metrics);
        (metrics.rejected - self.rejects, metrics.skipped - self.skipped)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.phase.send_replace(Phase::Stopped);
        self.questions.close();
    }
}
