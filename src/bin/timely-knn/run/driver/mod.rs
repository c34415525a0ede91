//! Process 0's loop: merge the inputs by tick, feed the engine without outrunning it, and write what completes.
//!
//! It parks when it has nothing to do. A reader's news or the engine's output wakes it.

mod start;

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::clock::{Time, wall_clock};
use crate::run::closing::LastQueries;
use crate::run::crew::Order;
use crate::run::feeds::Feeds;
use crate::run::handover::Handover;
use crate::run::output::Output;
use crate::run::running::RunningJob;
use crate::run::saver::{Parts, Saver};
use crate::run::service::{Service, Status};
use crate::run::settings::RunSettings;
use crate::run::spec::JobSpec;
use crate::run::summary::Summary;
use crate::sink::Mode;
use crate::source::{Feed, Run};
use crate::table::{GroupCensus, Side};

/// How often a quiet job looks at the clock and for signals.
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
    job: RunningJob,
    feeds: Feeds,
    output: Output,
    saver: Option<Saver>,
    /// While a server replays what it reported under other terms.
    handover: Option<Handover>,
    /// No checkpoint is taken before this tick, since the one that there is vouches for more.
    saves_from: Time,
    service: Option<Box<dyn Service + 'a>>,
    census: GroupCensus,
    /// The size of the points' file, and how much of it was last shown as done.
    progress: Option<(u64, u64)>,
    summary: Summary,
    /// Queries without a time, until the tick at which they are asked.
    untimed: Vec<Run>,
    last_queries: LastQueries,
    /// The open tick's records wait outside the engine, which can then be saved or asked at any moment.
    stages: bool,
    staged: Vec<(Side, Run)>,
    /// The open tick, and how many records it has had.
    now: Time,
    records_now: u64,
    /// The tick that was open before it.
    ended: Time,
    /// Those that the engine has been fed and no checkpoint had before this run.
    records_fed: u64,
    /// Under `--stats`, or for a service: the ticks that are fed and not written, and when each had its last record.
    in_flight: VecDeque<(Time, Instant)>,
}

impl<'a> Driver<'a> {
    pub fn run(mut self) -> Result<Summary> {
        let outcome = self.feed_all().and_then(|()| self.saver.as_mut().map_or(Ok(()), |saver| saver.settle(true)));
        let has_read_all = outcome.is_ok() && !self.summary.interrupted && self.spec.resumed_at.is_none();
        self.warn_of_groups(has_read_all);
        let outcome = if has_read_all && self.service.is_none() {
            self.settings.points.columns.findings.check_awaited()
        } else {
            outcome
        };
        let (rejects, skipped) = self.service.as_ref().map(|service| service.left_out()).unwrap_or_default();
        self.summary.rejects += rejects;
        self.summary.skipped = self.feeds.points().skipped() + skipped;
        let kept = match self.summary.interrupted {
            true => self.feeds.all.drain(..).try_for_each(Feed::suspend),
            false => self.feeds.all.iter().try_for_each(|feed| feed.sorter.sync()),
        };
        if outcome.is_err() {
            self.job.release_members();
        }
        let parts = self.job.members.ask(|_| Order::Finish);
        outcome.and(kept).and(self.output.printer.finish())?;
        let rows = self.output.printer.rows + parts?.iter().map(|part| part.rows).sum::<u64>();
        self.job.engine.stop()?;
        Ok(Summary { ticks: self.summary.ticks + self.output.ticks, rows, ..self.summary })
    }

    fn warn_of_groups(&self, read_everything: bool) {
        self.census.take_warning(read_everything).iter().for_each(|warning| self.settings.console.warn(warning));
    }

    fn feed_all(&mut self) -> Result<()> {
        loop {
            self.feeds.pull();
            match self.feed()? {
                Pause::Busy => {
                    self.write(false)?;
                    if self.job.engine.is_behind() {
                        thread::park_timeout(POLL);
                        self.write(false)?;
                    }
                }
                Pause::Starved if self.stages && self.stops_early() => return self.finish(),
                Pause::Starved => self.wait_for_input()?,
                Pause::Ended => return self.finish(),
            }
        }
    }

    fn wait_for_input(&mut self) -> Result<()> {
        if let Some(message) = self.feeds.failure(self.now) {
            self.job.flush(&mut self.output, self.now)?;
            bail!(message);
        }
        self.write(true)?;
        if self.stages {
            self.save_if(Saver::is_due, self.last_complete())?;
        }
        if let Some(patience) = self.settings.idle {
            self.feeds.idle_after(patience, self.spec.timed_queries)?;
        }
        self.feeds.report_waiting(self.now, self.spec.timed_queries, self.settings);
        if self.feeds.points().settings.live {
            self.warn_of_groups(false);
        }
        // A wait for the engine may have used up the wake-up that came with news.
        if !self.feeds.pull() && !self.service.as_mut().is_some_and(|service| service.has_questions()) {
            thread::park_timeout(self.patience());
        }
        Ok(())
    }

    /// Whether a signal has come, and the inputs are not to be followed to their end. A pipe ends at a signal, and
    /// without a checkpoint all that was read of it has to take effect now.
    fn stops_early(&self) -> bool {
        self.settings.console.interrupted() && (self.saver.is_some() || !self.feeds.points().settings.live)
    }

    /// Takes runs from the inputs in tick order, and moves time on when all have passed a tick.
    fn feed(&mut self) -> Result<Pause> {
        let fed_before = self.summary.records + self.summary.rejects;
        while self.summary.records + self.summary.rejects - fed_before < RECORDS_PER_ROUND {
            if self.summary.records == 0 && !self.stages && self.stops_early() {
                return Ok(Pause::Ended);
            }
            if !self.gather_untimed()? {
                return Ok(Pause::Starved);
            }
            if self.job.engine.is_behind() {
                return Ok(Pause::Busy);
            }
            let Some(next) = self.next_tick() else { return Ok(Pause::Ended) };
            let moves_on = next > self.now;
            if moves_on && !self.feeds.pass(self.now, next) {
                continue;
            }
            if moves_on && !self.move_to(next)? {
                return Ok(Pause::Ended);
            }
            match self.feeds.take_due(self.now) {
                Some((side, run)) => self.take_in(side, run)?,
                None if !moves_on || self.settings.timing.arrival => return Ok(Pause::Starved),
                None => {}
            }
        }
        Ok(Pause::Busy)
    }

    /// The earliest tick that is not complete, or `None` at the end.
    fn next_tick(&mut self) -> Option<Time> {
        let (horizon, timing) = (self.feeds.horizon(), &self.settings.timing);
        let have_ended = horizon.is_none() && self.feeds.have_ended();
        if have_ended && (self.service.is_none() || self.settings.console.interrupted()) {
            return None;
        }
        Some(match horizon {
            _ if timing.arrival => horizon.unwrap_or(Time::MAX).min(timing.tick_of(wall_clock())),
            Some(tick) => tick,
            // Queries alone must not age the points.
            None if (timing.window.is_some() || timing.dwell.is_some())
                && self.staged.iter().all(|(side, _)| *side == Side::Queries) =>
            {
                self.now
            }
            // No stamp will ever end this tick.
            None if have_ended && self.records_now > 0 && self.now > Time::MIN => self.now + timing.slide,
            None => self.now,
        })
    }

    /// Ends the open tick. Returns `false` if the run stops here.
    fn move_to(&mut self, next: Time) -> Result<bool> {
        self.end_tick()?;
        if let Some(handover) = self.handover.take_if(|handover| next >= handover.due) {
            self.hand_over(handover, next)?;
        }
        let stops = self.summary.records > 0 && self.stops_early();
        // A later tick is known to come, so a resumed run always has a last tick of its own.
        self.save_if(if stops { Saver::has_news } else { Saver::is_due }, self.now)?;
        if stops && self.saver.is_none() {
            return Ok(false);
        }
        self.ended = self.now;
        self.now = if stops { next.min(self.now + self.settings.timing.slide) } else { next };
        self.job.make_room(&mut self.output)?;
        self.job.move_to(if self.stages || stops { self.now - 1 } else { next })?;
        Ok(!stops)
    }

    /// Takes in the queries that have no time, and says whether they are all there.
    fn gather_untimed(&mut self) -> Result<bool> {
        while let Some(queries) = self.feeds.queries().filter(|_| !self.spec.timed_queries) {
            let Some(horizon) = queries.horizon() else { break };
            let Some(run) = queries.take_due(horizon) else { return Ok(queries.horizon().is_none()) };
            self.account(&run)?;
            self.untimed.extend((run.records > 0).then_some(run));
        }
        Ok(true)
    }

    fn account(&mut self, run: &Run) -> Result<()> {
        self.summary.records += run.records;
        self.summary.rejects += run.rejects.len() as u64;
        self.summary.ticks += run.merged_ticks;
        match &mut self.output.rejects {
            Some(file) if !run.rejects.is_empty() && self.now >= self.output.silent_before => {
                file.write((run.rejects.join("\n") + "\n").as_bytes())
            }
            _ => Ok(()),
        }
    }

    fn take_in(&mut self, side: Side, run: Run) -> Result<()> {
        self.account(&run)?;
        if run.records == 0 {
            return Ok(());
        }
        if self.now == Time::MIN && !self.spec.asks_at_the_end(self.settings) {
            self.untimed.push(run);
            return Ok(());
        }
        // Queries that are read again after a checkpoint are no progress.
        if Some(self.now) > self.spec.resumed_at {
            self.records_now += run.records;
        }
        if self.stages {
            self.staged.push((side, run));
            return Ok(());
        }
        self.send(side, run)
    }

    /// The first records start the untimed queries.
    fn send(&mut self, side: Side, mut run: Run) -> Result<()> {
        let at_the_end = self.spec.asks_at_the_end(self.settings);
        if !self.untimed.is_empty() && !at_the_end {
            self.ask_untimed()?;
        }
        self.job.make_room(&mut self.output)?;
        self.output.add_labels(self.now, side, &mut run.labels);
        match side {
            Side::Points => self.job.send_points(&run)?,
            Side::Queries if at_the_end => self.last_queries.hold(self.job.queries_in(&run)),
            Side::Queries => self.job.send_queries(&run)?,
        }
        Ok(())
    }

    fn ask_untimed(&mut self) -> Result<()> {
        for mut run in self.untimed.drain(..) {
            self.job.send_queries(&run)?;
            self.output.add_labels(self.now, Side::Queries, &mut run.labels);
        }
        Ok(())
    }

    /// The engine then has all of the open tick.
    fn end_tick(&mut self) -> Result<()> {
        self.job.make_room(&mut self.output)?;
        self.job.move_to(self.now)?;
        std::mem::take(&mut self.staged).into_iter().try_for_each(|(side, run)| self.send(side, run))?;
        self.records_fed += self.records_now;
        if std::mem::take(&mut self.records_now) > 0 && (self.settings.stats || self.service.is_some()) {
            self.in_flight.push_back((self.now, Instant::now()));
        }
        Ok(())
    }

    /// While the open tick is staged, this is the tick that the engine stands at.
    fn last_complete(&self) -> Time {
        self.now.saturating_sub(self.settings.timing.slide).max(self.ended)
    }

    /// Starts the engine on what has been fed, and writes what is complete.
    fn write(&mut self, is_starved: bool) -> Result<()> {
        let is_asked = self.service.as_mut().is_some_and(|service| service.has_questions());
        // Where every integer is a tick, there is no time between the staged tick and the one before to move to.
        let end = if is_asked || self.stages && is_starved && self.settings.timing.slide == 1 {
            self.job.flush(&mut self.output, self.now).map(|()| self.now)?
        } else {
            self.job.receive(&mut self.output)?
        };
        let status = self.service.is_some().then(|| self.status(end, is_starved));
        self.note_written(end);
        if let Some((service, status)) = self.service.as_mut().zip(status) {
            service.completed(status);
            if is_asked {
                service.answer(&mut self.job, &self.output.printer)?;
            }
        }
        let done = self.feeds.points().progress().bytes;
        if let Some((length, shown)) = self.progress.as_mut().filter(|(_, shown)| *shown != done) {
            *shown = done;
            self.settings.console.progress(done, *length);
        }
        Ok(())
    }

    fn status(&mut self, end: Time, is_starved: bool) -> Status {
        let written = self.in_flight.iter().take_while(|(tick, _)| *tick < end);
        Status {
            complete_before: end,
            now: self.now,
            last_tick: self.last_complete(),
            records: self.summary.records,
            rejects: self.summary.rejects,
            skipped: self.feeds.points().skipped(),
            rows: self.output.printer.rows,
            queries: self.job.engine.query_count(),
            checkpointed: self.saver.as_ref().and_then(|saver| saver.taken),
            is_catching_up: self.feeds.are_catching_up(is_starved),
            has_unasked: !self.untimed.is_empty(),
            point_changes: self.output.point_changes.as_mut().map(std::mem::take).unwrap_or_default(),
            latencies: written.map(|(_, since)| since.elapsed()).collect(),
        }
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

    /// Takes a checkpoint of `tick`, which is the last that the engine has been fed, if it is `wanted`.
    fn save_if(&mut self, wanted: fn(&Saver, u64) -> bool, tick: Time) -> Result<()> {
        let Some(saver) = &mut self.saver else { return Ok(()) };
        saver.settle(false)?;
        // A journal grows with bad and skipped records too, and with the wall clock's marks.
        let has_marks = self.settings.timing.arrival && self.settings.output.marks_ticks;
        let marks = if has_marks { self.output.ticks } else { 0 };
        let records = if self.stages { self.feeds.seen() + marks } else { self.records_fed };
        let has_unasked = !self.untimed.is_empty() && !self.spec.asks_at_the_end(self.settings);
        if tick < self.saves_from || self.handover.is_some() || has_unasked || !wanted(saver, records) {
            return Ok(());
        }
        self.job.flush(&mut self.output, tick + 1)?;
        let service = self.service.as_mut().map(|service| service.save());
        saver.save(
            tick,
            records,
            Parts { job: &mut self.job, feeds: &mut self.feeds, output: &mut self.output, service },
        )
    }

    fn finish(&mut self) -> Result<()> {
        self.summary.interrupted = self.settings.console.interrupted();
        // An interrupted run that can resume leaves its open tick and its last answers to a later one.
        if self.summary.interrupted && self.saver.is_some() {
            let tick = self.last_complete();
            self.summary.last_tick = (tick > Time::MIN).then_some(tick);
            self.job.flush(&mut self.output, self.now)?;
            return if self.stages { self.save_if(Saver::has_news, tick) } else { Ok(()) };
        }
        // Every query gets a score, even if no point came to make a tick.
        if self.now == Time::MIN && self.settings.output.mode == Mode::Scores && !self.untimed.is_empty() {
            self.now = 0;
        }
        self.summary.last_tick = (self.now > Time::MIN).then_some(self.now);
        self.end_tick()?;
        if self.now > Time::MIN && self.spec.asks_at_the_end(self.settings) {
            let (queries, untimed) = (std::mem::take(&mut self.last_queries), std::mem::take(&mut self.untimed));
            queries.answer(untimed, &mut self.job, &mut self.output, self.now)?;
        } else if self.now > Time::MIN {
            self.feeds.pass(self.now, self.now + self.settings.timing.slide);
            self.job.flush(&mut self.output, self.now + 1)?;
            // It records that the inputs have ended, so that a later run finds these ticks complete.
            self.save_if(|_, _| true, self.now)?;
        }
        self.note_written(Time::MAX);
        self.output.drop_stale()
    }
}
