//! The running engine, as the driver uses it: runs of records in, and ticks out to the output.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use timely_knn::dynamic::meaning::speeds::PER_NANOSECOND;
use timely_knn::dynamic::{self, Engine, Metric, Place, Position, Query, Update};
use timely_knn::{Rejected, Track};

use super::output::Output;
use super::settings::RunSettings;
use crate::clock::{Time, Timing};
use crate::sink::Mode;
use crate::source::Run;
use crate::table;

/// The engine wakes whoever waits for it, so this only bounds a wait that would otherwise be lost.
const LONGEST_PARK: Duration = Duration::from_millis(100);

/// Records take effect at the tick that was last moved to.
pub struct RunningJob {
    pub engine: Engine,
    pub mode: Mode,
    /// No tick is complete before the flush.
    is_fixed: bool,
    timing: Arc<Timing>,
    pub reader: RowReader,
    /// How many records of queries have been sent.
    pub query_records: u64,
}

/// Turns the rows of runs into the engine's records.
#[derive(Clone, Copy)]
pub struct RowReader {
    /// A point among shapes is held as a geometry is written.
    is_longitude_first: bool,
}

impl RowReader {
    #[inline(always)]
    fn position(self, run: &Run, row: usize, held: table::Position) -> Position {
        self.place(held).with(run.changes.attributes(row))
    }

    #[inline(always)]
    fn place(self, held: table::Position) -> Place {
        match held {
            table::Position::Doubles(&[x, y]) if self.is_longitude_first => Place::doubles(&[y, x]),
            table::Position::Doubles(numbers) => Place::doubles(numbers),
            table::Position::Singles(numbers) => Place::Singles(numbers.to_vec()),
            table::Position::Text(text) => Place::Text(text.to_owned()),
            table::Position::Shape(shape) => Place::Shape(Box::new(shape.0.clone())),
        }
    }

    #[inline]
    pub fn query(self, run: &Run, row: usize) -> Query {
        let change = run.changes.get(row);
        match change.position.zip(change.limit) {
            Some((held, limit)) => Query::upsert_in(change.id, self.position(run, row, held), limit, change.group),
            None => Query::delete(change.id),
        }
    }
}

impl RunningJob {
    pub fn new(engine: Engine, settings: &RunSettings, is_fixed: bool) -> Self {
        let (mode, timing) = (settings.output.mode, Arc::clone(&settings.timing));
        let is_longitude_first = engine.job().has_shapes && engine.job().metric == Metric::Haversine;
        Self { engine, mode, is_fixed, timing, reader: RowReader { is_longitude_first }, query_records: 0 }
    }

    /// A time that has been passed changes nothing.
    pub fn move_to(&mut self, tick: Time) -> Result<()> {
        Ok(self.engine.send_time(tick.max(self.engine.time()))?)
    }

    pub fn send_points(&mut self, run: &Run) -> Result<()> {
        let tick = self.engine.time();
        for row in run.rows.clone() {
            let change = run.changes.get(row);
            let update = match change.position {
                Some(table::Position::Doubles(numbers)) if let Some(&stamp) = run.changes.stamps.get(row) => {
                    Update::upsert_in(
                        change.id,
                        self.track(numbers, stamp).with(run.changes.attributes(row)),
                        change.group,
                    )
                }
                Some(held) => Update::upsert_in(change.id, self.reader.position(run, row, held), change.group),
                None => Update::delete(change.id),
            };
            self.engine.send_point(tick, update)?;
        }
        Ok(())
    }

    fn track(&self, numbers: &[f64], stamp: Time) -> Place {
        let (job, per_unit) = (self.engine.job(), if self.timing.has_dates() { PER_NANOSECOND } else { 1.0 });
        let (coordinates, stated) = numbers.split_at(job.dimensions);
        let fix = Track::fix(self.reader.place(table::Position::Doubles(coordinates)), stamp);
        Place::Track(Box::new(match *stated {
            [] => fix,
            [speed, course] if job.metric == Metric::Haversine => fix.with_course(speed * per_unit, course),
            _ => fix.with_velocity(
                &[0, 1, 2].map(|axis| stated.get(axis).map_or(0.0, |part| part * per_unit))[..stated.len()],
            ),
        }))
    }

    /// The run's records, as the engine takes queries.
    pub fn queries_in<'a>(&self, run: &'a Run) -> impl Iterator<Item = Query> + use<'a> {
        let reader = self.reader;
        run.rows.clone().map(move |row| reader.query(run, row))
    }

    pub fn send_queries(&mut self, run: &Run) -> Result<()> {
        self.query_records += run.records;
        let (tick, send) =
            (self.engine.time(), if self.mode.ranks() { Engine::send_search } else { Engine::send_query });
        Ok(self.queries_in(run).try_for_each(|query| send(&mut self.engine, tick, query))?)
    }

    /// Answers each query once, in the order of their ids.
    pub fn search_all(&mut self, queries: impl Iterator<Item = Query>) -> Result<dynamic::Output> {
        let found = self.engine.ask(queries)?;
        if let Some(Rejected::Query(_, reason)) = found.rejected.first() {
            anyhow::bail!("internal error: a search that was checked has been refused: {reason}");
        }
        Ok(found)
    }

    /// Writes ticks until the engine can take more. A send would wait too, but would let all their rows pile up.
    pub fn make_room(&mut self, output: &mut Output) -> Result<()> {
        if self.engine.is_behind() { self.write_while(output, |engine, _| engine.is_behind()) } else { Ok(()) }
    }

    /// Writes the ticks that are complete, and gives the first that is not.
    pub fn receive(&mut self, output: &mut Output) -> Result<Time> {
        let results = self.engine.receive()?;
        let end = results.complete_before;
        output.write(results, end).map(|()| end)
    }

    /// Waits for all that was sent, and writes the ticks before `end`.
    pub fn flush(&mut self, output: &mut Output, end: Time) -> Result<()> {
        if !self.is_fixed {
            self.write_while(output, |engine, complete_before| complete_before < engine.time())?;
        }
        output.write(self.engine.flush()?, end)
    }

    /// Writes ticks as they complete, while `is_busy` holds of the engine and the first tick that is not complete.
    fn write_while(&mut self, output: &mut Output, is_busy: fn(&Engine, Time) -> bool) -> Result<()> {
        loop {
            let complete_before = self.receive(output)?;
            if !is_busy(&self.engine, complete_before) {
                return Ok(());
            }
            thread::park_timeout(LONGEST_PARK);
        }
    }
}
