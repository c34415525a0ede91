//! Process 0's loop: merge the inputs by tick, feed the engine without outrunning it, and write what completes.
//!
//! It parks when it has nothing to do. A reader's batch or the engine's output wakes it.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::feeds::Feeds;
use super::inputs::Inputs;
use super::job::Job;
use super::launch::Launch;
use super::output::Output;
use super::settings::RunSettings;
use super::spec::JobSpec;
use super::summary::Summary;
use crate::clock::{Time, wall_clock};
use crate::source::Run;
use crate::store::{Checkpoint, Store};
use crate::table::GroupCensus;

/// How often a quiet job looks at the clock and for Ctrl-C.
const POLL: Duration = Duration::from_millis(100);
/// Results are written after about this many records, if nothing else has stopped the feeding.
const RECORDS_PER_ROUND: u64 = 16_384;

/// Why feeding stopped.
enum Pause {
    /// To write results. The engine may be behind too.
    Busy,
    Starved,
    Ended,
}

pub struct Driver<'a> {
    settings: &'a RunSettings,
    spec: JobSpec,
    job: Box<dyn Job>,
    feeds: Feeds,
    output: Output,
    store: Option<Store>,
    census: GroupCensus,
    /// The size of the points' file, and how much of it was last shown as done.
    progress: Option<(u64, u64)>,
    summary: Summary,
    /// Queries without a time, until the tick at which they are asked.
    untimed: Vec<Run>,
    /// The tick being fed, and how many records it has had.
    now: Time,
    records_now: u64,
    records_unsaved: u64,
    /// Under `--stats`: the ticks that are fed and not written, and when each had its last record.
    in_flight: VecDeque<(Time, Instant)>,
}

impl<'a> Driver<'a> {
    pub fn start(launch: Box<dyn Launch>, inputs: Inputs, settings: &'a RunSettings, spec: JobSpec) -> Result<Self> {
        let Inputs { points, queries, length, kept_types, census, store, resumed } = inputs;
        let (checkpoint, contents) = resumed.unzip();
        let output = Output::open(settings, &kept_types, checkpoint)?;
        let summary = Summary::new(spec.resumed_at);
        let points = points.start(settings, spec)?;
        let queries = queries.map(|queries| queries.start(settings, spec)).transpose()?;
        Ok(Self {
            job: launch.start(settings, spec.resumed_at.zip(contents))?,
            feeds: Feeds::new(points, queries),
            progress: length.map(|length| (length, 0)),
            untimed: Vec::new(),
            now: spec.resumed_at.unwrap_or(Time::MIN),
            records_now: 0,
            records_unsaved: 0,
            in_flight: VecDeque::new(),
            settings,
            spec,
            output,
            store,
            census,
            summary,
        })
    }

    pub fn run(mut self) -> Result<Summary> {
        let outcome = self.feed_all();
        self.warn_of_groups(outcome.is_ok() && !self.summary.interrupted && self.spec.resumed_at.is_none());
        outcome.and(self.output.printer.finish())?;
        self.job.stop()?;
        self.summary.skipped = self.feeds.points.skipped();
        Ok(Summary { ticks: self.summary.ticks + self.output.ticks, rows: self.output.printer.rows, ..self.summary })
    }

    fn warn_of_groups(&self, read_everything: bool) {
        self.census.take_warning(read_everything).iter().for_each(|warning| self.settings.host.warn(warning));
    }

    fn feed_all(&mut self) -> Result<()> {
        loop {
            match self.feed()? {
                Pause::Busy => {
                    self.write()?;
                    if self.job.is_behind() {
                        thread::park_timeout(POLL);
                        self.write()?;
                    }
                }
                Pause::Starved => {
                    if let Some(message) = self.feeds.failure(self.now) {
                        self.job.flush(&mut self.output, self.now)?;
                        bail!(message);
                    }
                    self.write()?;
                    self.feeds.report_waiting(self.now, self.spec.timed_queries, self.settings);
                    if self.feeds.points.live {
                        self.warn_of_groups(false);
                    }
                    thread::park_timeout(self.patience());
                }
                Pause::Ended => return self.finish(),
            }
        }
    }

    /// Takes runs from the two inputs in tick order, and moves time on when both have passed a tick.
    fn feed(&mut self) -> Result<Pause> {
        let fed_before = self.summary.records + self.summary.rejects;
        while self.summary.records + self.summary.rejects - fed_before < RECORDS_PER_ROUND {
            if self.summary.records == 0 && !self.feeds.points.live && self.settings.host.interrupted() {
                return Ok(Pause::Ended);
            }
            if !self.gather_untimed()? {
                return Ok(Pause::Starved);
            }
            if self.job.is_behind() {
                return Ok(Pause::Busy);
            }
            let horizons = self.feeds.horizons();
            let Some(mut next) = horizons.0.into_iter().chain(horizons.1).min() else { return Ok(Pause::Ended) };
            if self.settings.timing.arrival {
                next = self.settings.timing.tick_of(wall_clock());
            }
            if next > self.now {
                self.end_tick();
                if self.summary.records > 0 && self.settings.host.interrupted() {
                    self.checkpoint_after(1)?;
                    return Ok(Pause::Ended);
                }
                self.checkpoint_after(self.settings.checkpoint_every)?;
                self.now = next;
                self.job.move_to(next)?;
            }
            if let Some(run) = self.feeds.points.take_due(self.now) {
                self.feed_points(run)?;
            } else if let Some(run) = self.feeds.due_queries(self.now) {
                self.feed_queries(run)?;
            } else if self.feeds.horizons() == horizons {
                return Ok(Pause::Starved);
            }
        }
        Ok(Pause::Busy)
    }

    /// Takes in the queries that have no time, and says whether they are all there.
    fn gather_untimed(&mut self) -> Result<bool> {
        while let Some(queries) = self.feeds.queries.as_mut().filter(|_| !self.spec.timed_queries) {
            let Some(horizon) = queries.horizon() else { break };
            let Some(run) = queries.take_due(horizon) else { return Ok(queries.horizon().is_none()) };
            self.account(&run)?;
            self.untimed.push(run);
        }
        Ok(true)
    }

    fn account(&mut self, run: &Run) -> Result<()> {
        self.summary.records += run.records;
        self.summary.rejects += run.rejects.len() as u64;
        self.summary.ticks += run.merged_ticks;
        match &mut self.output.rejects {
            Some(file) if !run.rejects.is_empty() => file.write((run.rejects.join("\n") + "\n").as_bytes()),
            _ => Ok(()),
        }
    }

    /// Counts a run into the current tick, and returns whether it has records. The first such starts the untimed queries.
    fn take_in(&mut self, run: &Run) -> Result<bool> {
        self.account(run)?;
        // Queries that are read again after a checkpoint are no progress.
        if Some(self.now) > self.spec.resumed_at {
            self.records_now += run.records;
            self.records_unsaved += run.records;
        }
        if run.records > 0 && !self.untimed.is_empty() && !self.spec.asks_at_the_end(self.settings) {
            self.ask_untimed()?;
        }
        Ok(run.records > 0)
    }

    fn feed_points(&mut self, mut run: Run) -> Result<()> {
        if self.take_in(&run)? {
            self.job.send_points(&run)?;
            self.output.labels_at(self.now).points.append(&mut run.labels);
        }
        Ok(())
    }

    fn feed_queries(&mut self, mut run: Run) -> Result<()> {
        if self.take_in(&run)? {
            match self.spec.asks_at_the_end(self.settings) {
                true => self.job.hold_queries(&run),
                false => self.job.send_queries(&run)?,
            }
            self.output.labels_at(self.now).queries.append(&mut run.labels);
        }
        Ok(())
    }

    fn ask_untimed(&mut self) -> Result<()> {
        for mut run in self.untimed.drain(..) {
            self.job.send_queries(&run)?;
            self.output.labels_at(self.now).queries.append(&mut run.labels);
            self.records_now += run.records;
        }
        Ok(())
    }

    fn end_tick(&mut self) {
        if std::mem::take(&mut self.records_now) > 0 && self.settings.stats {
            self.in_flight.push_back((self.now, Instant::now()));
        }
    }

    /// Starts the engine on what has been fed, and writes what is complete. It does not wait.
    fn write(&mut self) -> Result<()> {
        let end = self.job.receive(&mut self.output)?;
        self.note_written(end);
        let done = self.feeds.points.progress().bytes;
        if let Some((length, shown)) = self.progress.as_mut().filter(|(_, shown)| *shown != done) {
            *shown = done;
            self.settings.host.progress(done, *length);
        }
        Ok(())
    }

    fn note_written(&mut self, end: Time) {
        while let Some((_, since)) = self.in_flight.pop_front_if(|(tick, _)| *tick < end) {
            self.summary.add_latency(since.elapsed());
        }
    }

    /// How long to sleep for want of input. Under the wall clock, a tick also ends by itself.
    fn patience(&self) -> Duration {
        if !self.settings.timing.arrival {
            return POLL;
        }
        let left = self.now.saturating_sub(wall_clock()).clamp(1_000, POLL.as_nanos() as Time);
        let left = Duration::from_nanos(left as u64);
        if self.records_now > 0 { left } else { left.max(POLL / 5) }
    }

    /// Called only when a later tick is known to come, so that a resumed run always has a last tick of its own.
    fn checkpoint_after(&mut self, records: u64) -> Result<()> {
        let Some(store) = self.store.as_ref().filter(|_| self.records_unsaved >= records) else { return Ok(()) };
        self.job.flush(&mut self.output, self.now + 1)?;
        // The files reach the disk before the checkpoint that vouches for them.
        let checkpoint = Checkpoint::new(&self.settings.flags, self.now, self.spec.keys, self.feeds.marks());
        store.commit(&self.output.save(checkpoint)?, &mut |writer| self.job.save(writer))?;
        self.records_unsaved = 0;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.summary.interrupted = self.settings.host.interrupted();
        self.summary.last_tick = (self.now > Time::MIN).then_some(self.now);
        // An interrupted run that can resume leaves its last answers to the run that finishes.
        let resumes = self.summary.interrupted && self.store.is_some();
        if self.now > Time::MIN && !resumes && self.spec.asks_at_the_end(self.settings) {
            self.ask_untimed()?;
            self.end_tick();
            self.job.finish(&mut self.output)?;
        } else {
            self.end_tick();
            self.job.flush(&mut self.output, self.now + 1)?;
        }
        self.note_written(Time::MAX);
        Ok(())
    }
}
