//! The running engine, as the driver uses it: runs of records in, and ticks out to the output.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use timely_knn::dynamic::{Engine, Id, Metric, Pairs, Place, Position, Query, Update};

use super::output::Output;
use crate::clock::Time;
use crate::sink::Mode;
use crate::source::Run;
use crate::table;

/// The engine wakes whoever waits for it, so this only bounds a wait that would otherwise be lost.
const LONGEST_PARK: Duration = Duration::from_millis(100);

/// Records take effect at the tick that was last moved to.
pub struct RunningJob {
    /// All that was sent has to be flushed before its answers are read.
    pub engine: Engine,
    mode: Mode,
    /// No tick is complete before the flush.
    is_fixed: bool,
    /// The readers hold a point among shapes as a geometry is written, with the longitude first.
    is_longitude_first: bool,
    /// How many records of queries have been sent.
    pub query_records: u64,
    held: BTreeMap<Id, Query>,
}

#[inline(always)]
fn position(run: &Run, row: usize, held: table::Position, is_longitude_first: bool) -> Position {
    let place = match held {
        table::Position::Doubles(&[x, y]) if is_longitude_first => Place::doubles(&[y, x]),
        table::Position::Doubles(numbers) => Place::doubles(numbers),
        table::Position::Singles(numbers) => Place::Singles(numbers.to_vec()),
        table::Position::Text(text) => Place::Text(text.to_owned()),
        table::Position::Shape(shape) => Place::Shape(Box::new(shape.0.clone())),
    };
    place.with(run.changes.attributes(row))
}

impl RunningJob {
    pub fn new(engine: Engine, mode: Mode, is_fixed: bool) -> Self {
        let is_longitude_first = engine.job().has_shapes && engine.job().metric == Metric::Haversine;
        Self { engine, mode, is_fixed, is_longitude_first, query_records: 0, held: BTreeMap::new() }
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
                Some(held) => {
                    Update::upsert_in(change.id, position(run, row, held, self.is_longitude_first), change.group)
                }
                None => Update::delete(change.id),
            };
            self.engine.send_point(tick, update)?;
        }
        Ok(())
    }

    /// The run's records, as the engine takes queries.
    pub fn queries_in<'a>(&self, run: &'a Run) -> impl Iterator<Item = Query> + use<'a> {
        let is_longitude_first = self.is_longitude_first;
        run.rows.clone().map(move |row| {
            let change = run.changes.get(row);
            match change.position.zip(change.limit) {
                Some((held, limit)) => {
                    Query::upsert_in(change.id, position(run, row, held, is_longitude_first), limit, change.group)
                }
                None => Query::delete(change.id),
            }
        })
    }

    pub fn send_queries(&mut self, run: &Run) -> Result<()> {
        self.query_records += run.records;
        let (tick, send) =
            (self.engine.time(), if self.mode.ranks() { Engine::send_search } else { Engine::send_query });
        Ok(self.queries_in(run).try_for_each(|query| send(&mut self.engine, tick, query))?)
    }

    /// Keeps the last state of each query for [`finish`](Self::finish).
    pub fn hold_queries(&mut self, run: &Run) {
        for query in self.queries_in(run) {
            match query.position() {
                Some(_) => self.held.insert(*query.key(), query),
                None => self.held.remove(query.key()),
            };
        }
    }

    /// Answers the first query of the run once.
    #[cfg(feature = "serve")]
    pub fn search(&mut self, run: &Run) -> Result<timely_knn::dynamic::Neighbors> {
        let mut found = self.engine.search(self.queries_in(run).take(1))?;
        if let Some(timely_knn::Rejected::Query(_, reason)) = found.rejected.first() {
            anyhow::bail!("internal error: a search that was checked has been refused: {reason}");
        }
        Ok(found.answers.pop().map(|(answer, _)| answer.neighbors).unwrap_or_default())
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

    /// Asks what was left for the last tick, and writes that tick.
    pub fn finish(&mut self, output: &mut Output) -> Result<()> {
        let (tick, mut written) = (self.engine.time(), Ok(()));
        std::mem::take(&mut self.held).into_values().try_for_each(|query| self.engine.send_search(tick, query))?;
        self.flush(output, tick + 1)?;
        // Searching for each point takes far less memory than keeping every answer current.
        if self.mode == Mode::Final && self.engine.job().self_join.is_some() {
            self.engine.answers(None, Pairs::InRange, &mut |query, neighbors| {
                written = output.write_late_answer(tick, query, neighbors);
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        written.and_then(|()| output.printer.flush())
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
