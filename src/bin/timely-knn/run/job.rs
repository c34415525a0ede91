//! A running engine behind a trait, so that the loop which drives it is compiled once.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use timely_knn::{Engine, EngineError, Limit, Query, SavedPoint};

use super::inspect::Inspect;
use super::output::Output;
use super::position::{Position, queries, updates};
use super::settings::RunSettings;
use super::terms::Terms;
use crate::clock::Time;
use crate::id::IdKey;
use crate::sink::Mode;
use crate::source::Run;

/// How many queries with this `k` to search for at once, so that their answers take little memory.
pub(super) fn search_batch(k: Option<usize>) -> usize {
    const ROWS: usize = 1 << 18;
    (ROWS / k.unwrap_or(64).max(1)).clamp(1, 16_384)
}

/// The engine wakes whoever waits for it, so this only bounds a wait that would otherwise be lost.
const LONGEST_PARK: Duration = Duration::from_millis(100);

pub type WriteLater = Box<dyn FnOnce(&mut dyn Write) -> Result<(), EngineError> + Send>;

/// Records take effect at the tick that was last moved to.
pub trait Job: Inspect {
    /// A time that has been passed changes nothing.
    fn move_to(&mut self, tick: Time) -> Result<()>;
    fn send_points(&mut self, run: &Run) -> Result<()>;
    fn send_queries(&mut self, run: &Run) -> Result<()>;
    /// Keeps the last state of each query for [`finish`](Self::finish).
    fn hold_queries(&mut self, run: &Run);
    /// How many queries stand, and how many records of queries have been sent.
    fn query_counts(&self) -> (usize, u64);
    fn is_behind(&self) -> bool;
    /// Writes ticks until the engine can take more. A send would wait too, but would let all their rows pile up.
    fn make_room(&mut self, output: &mut Output) -> Result<()>;
    /// Writes the ticks that are complete, and gives the first that is not.
    fn receive(&mut self, output: &mut Output) -> Result<Time>;
    /// Waits for all that was sent, and writes the ticks before `end`.
    fn flush(&mut self, output: &mut Output, end: Time) -> Result<()>;
    /// Asks what was left for the last tick, and writes that tick.
    fn finish(&mut self, output: &mut Output) -> Result<()>;
    fn save(&mut self, writer: &mut dyn Write) -> Result<()>;
    /// As `save`, from a copy that another thread can write.
    fn save_later(&mut self) -> Result<WriteLater>;
    fn stop(self: Box<Self>) -> Result<()>;
}

pub struct Typed<K, P, G> {
    pub(super) engine: Engine<K, K, P, G>,
    /// Queries are asked once.
    searches: bool,
    /// What each point asks, under `--self`.
    pub(super) self_join: Option<Limit>,
    /// The points ask only at the last tick.
    joins_at_the_end: bool,
    pub(super) exit_margin: Option<f64>,
    /// No tick is complete before the flush.
    is_fixed: bool,
    query_records: u64,
    held: BTreeMap<K, Query<K, P, G>>,
}

impl<K: IdKey, P: Position, G: IdKey> Typed<K, P, G> {
    pub fn new(engine: Engine<K, K, P, G>, settings: &RunSettings, terms: Terms, is_fixed: bool) -> Self {
        let output = &settings.output;
        Self {
            engine,
            searches: output.mode.ranks(),
            self_join: output.self_join.then(|| settings.limit.limit()),
            joins_at_the_end: output.mode == Mode::Final,
            exit_margin: terms.exit_margin,
            is_fixed,
            query_records: 0,
            held: BTreeMap::new(),
        }
    }

    /// Writes ticks as they complete, while `is_busy` holds of the engine and the first tick that is not complete.
    fn write_while(&mut self, output: &mut Output, is_busy: fn(&Engine<K, K, P, G>, Time) -> bool) -> Result<()> {
        loop {
            let complete_before = self.receive(output)?;
            if !is_busy(&self.engine, complete_before) {
                return Ok(());
            }
            thread::park_timeout(LONGEST_PARK);
        }
    }

    /// Each live point searches for one more than it wants, since it finds itself. That needs far less memory than
    /// keeping every answer current.
    pub(super) fn join_self(
        &mut self,
        limit: Limit,
        only: Option<K>,
        take: &mut dyn FnMut(timely_knn::Output<K, K>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (mut count, mut points) = (0, Vec::new());
        let place = |point: &SavedPoint<Time, K, P, G>| {
            let update = Some(point.update()).filter(|update| only.is_none_or(|key| key == *update.key()))?;
            Some((*update.key(), update.position()?.clone(), *update.group()?))
        };
        self.engine.points(|batch| {
            count += batch.len();
            points.extend(batch.iter().filter_map(place));
        })?;
        points.sort_unstable_by_key(|&(key, ..)| key);
        let wider = match (limit.k().map(|k| count.min(k + 1)), limit.radius()) {
            (Some(k), Some(radius)) => Limit::nearest_within(k, radius),
            (Some(k), None) => Limit::nearest(k),
            (None, _) => limit,
        };
        for batch in points.chunks(search_batch(wider.k())) {
            let ask = |(key, position, group): &(K, P, G)| Query::upsert_in(*key, position.clone(), wider, *group);
            let mut found = self.engine.search(batch.iter().map(ask).collect::<Vec<_>>())?;
            for (answer, _) in &mut found.answers {
                answer.neighbors.retain(|(point, _)| *point != answer.query);
                answer.neighbors.truncate(limit.k().unwrap_or(usize::MAX));
            }
            if take(found)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl<K: IdKey, P: Position, G: IdKey> Job for Typed<K, P, G> {
    fn move_to(&mut self, tick: Time) -> Result<()> {
        Ok(self.engine.send_time(tick.max(self.engine.time()))?)
    }

    fn send_points(&mut self, run: &Run) -> Result<()> {
        let tick = self.engine.time();
        Ok(updates(run).try_for_each(|update| self.engine.send_point(tick, update))?)
    }

    fn send_queries(&mut self, run: &Run) -> Result<()> {
        self.query_records += run.records;
        let (tick, send) = (self.engine.time(), if self.searches { Engine::send_search } else { Engine::send_query });
        Ok(queries(run).try_for_each(|query| send(&mut self.engine, tick, query))?)
    }

    fn hold_queries(&mut self, run: &Run) {
        for query in queries::<K, P, G>(run) {
            match query.position() {
                Some(_) => self.held.insert(*query.key(), query),
                None => self.held.remove(query.key()),
            };
        }
    }

    fn query_counts(&self) -> (usize, u64) {
        (self.engine.standing_count(), self.query_records)
    }

    fn is_behind(&self) -> bool {
        self.engine.is_behind()
    }

    fn make_room(&mut self, output: &mut Output) -> Result<()> {
        if self.is_behind() { self.write_while(output, |engine, _| engine.is_behind()) } else { Ok(()) }
    }

    fn receive(&mut self, output: &mut Output) -> Result<Time> {
        let results = self.engine.receive()?;
        let end = results.complete_before;
        output.write(results, end).map(|()| end)
    }

    fn flush(&mut self, output: &mut Output, end: Time) -> Result<()> {
        if !self.is_fixed {
            self.write_while(output, |engine, complete_before| complete_before < engine.time())?;
        }
        output.write(self.engine.flush()?, end)
    }

    fn finish(&mut self, output: &mut Output) -> Result<()> {
        let tick = self.engine.time();
        std::mem::take(&mut self.held).into_values().try_for_each(|query| self.engine.send_search(tick, query))?;
        self.flush(output, tick + 1)?;
        let Some(limit) = self.self_join.filter(|_| self.joins_at_the_end) else { return Ok(()) };
        self.join_self(limit, None, &mut |found| output.write(found, tick + 1).map(ControlFlow::Continue))
    }

    fn save(&mut self, writer: &mut dyn Write) -> Result<()> {
        Ok(self.engine.save(writer, &[])?)
    }

    fn save_later(&mut self) -> Result<WriteLater> {
        Ok(self.engine.save_later()?)
    }

    fn stop(self: Box<Self>) -> Result<()> {
        Ok(self.engine.stop()?)
    }
}
