//! The running engine, as the driver uses it: runs of records in, and ticks out to the output.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use timely_knn::Rejected;
use timely_knn::dynamic::{self, Engine, Query};

use super::crew::{Crew, Order};
use super::output::Output;
use super::row_reader::RowReader;
use super::settings::RunSettings;
use crate::clock::{Time, Timing};
use crate::sink::Mode;
use crate::source::Run;

/// The engine wakes whoever waits for it, so this only bounds a wait that would otherwise be lost, and the time until a
/// topic's failure is seen.
pub const LONGEST_PARK: Duration = Duration::from_millis(100);

/// Records take effect at the tick that was last moved to.
pub struct RunningJob {
    pub engine: Engine,
    pub mode: Mode,
    /// No tick is complete before the flush.
    is_fixed: bool,
    timing: Arc<Timing>,
    pub reader: RowReader,
    /// The processes that are members of the engine, and so have to follow its time.
    pub members: Crew,
    /// How many records of queries have been sent.
    pub query_records: u64,
}

impl RunningJob {
    pub fn new(engine: Engine, settings: &RunSettings, is_fixed: bool) -> Self {
        let (mode, timing) = (settings.output.mode, Arc::clone(&settings.timing));
        let reader = RowReader::new(engine.job(), &timing);
        Self { engine, mode, is_fixed, timing, reader, members: Crew::default(), query_records: 0 }
    }

    /// A time that has been passed changes nothing.
    pub fn move_to(&mut self, tick: Time) -> Result<()> {
        if tick > self.engine.time() {
            self.members.tell(|_| Order::Time(tick, self.timing.kind()));
            self.engine.send_time(tick)?;
        }
        Ok(())
    }

    pub fn send_points(&mut self, run: &Run) -> Result<()> {
        let tick = self.engine.time();
        for row in run.rows.clone() {
            self.engine.send_point(tick, self.reader.point(&run.changes, row))?;
        }
        if let Some(parcel) = &run.parcel {
            parcel.holder.feed(parcel.rows.clone(), tick, self.engine.reserve(tick, parcel.rows.len() as u64)?);
        }
        Ok(())
    }

    /// The run's records, as the engine takes queries.
    pub fn queries_in<'a>(&self, run: &'a Run) -> impl Iterator<Item = Query> + use<'a> {
        let reader = self.reader.clone();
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
        self.members.tell(|_| Order::Flush { time: self.engine.time(), end });
        if !self.is_fixed {
            self.write_while(output, |engine, complete_before| complete_before < engine.time())?;
        }
        output.write(self.engine.flush()?, end)
    }

    /// After a failure. A member that waits for this process's workers would never come to its last order.
    pub fn release_members(&mut self) {
        if !self.members.is_empty() {
            self.members.tell(|_| Order::Flush { time: self.engine.time(), end: Time::MIN });
            drop(self.engine.flush());
        }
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
