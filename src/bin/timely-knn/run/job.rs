//! A running engine behind a trait, so that the loop which drives it is compiled once.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use timely_knn::{Engine, Limit, Query, SavedPoint};

use super::output::Output;
use super::position::{Position, queries, updates};
use super::settings::RunSettings;
use crate::clock::Time;
use crate::id::IdKey;
use crate::sink::Mode;
use crate::source::Run;

/// The final answers of a self-join are searched for in batches of at most this many queries, and about this many rows.
const SELF_BATCH: (usize, usize) = (16_384, 1 << 18);

/// Records take effect at the tick that was last moved to.
pub trait Job {
    /// A time that has been passed changes nothing.
    fn move_to(&mut self, tick: Time) -> Result<()>;
    fn send_points(&mut self, run: &Run) -> Result<()>;
    fn send_queries(&mut self, run: &Run) -> Result<()>;
    /// Keeps the last state of each query for [`finish`](Self::finish).
    fn hold_queries(&mut self, run: &Run);
    fn is_behind(&self) -> bool;
    /// Writes the ticks that are complete, and gives the first that is not.
    fn receive(&mut self, output: &mut Output) -> Result<Time>;
    /// Waits for all that was sent, and writes the ticks before `end`.
    fn flush(&mut self, output: &mut Output, end: Time) -> Result<()>;
    /// Asks what was left for the last tick, and writes that tick.
    fn finish(&mut self, output: &mut Output) -> Result<()>;
    fn save(&mut self, writer: &mut dyn Write) -> Result<()>;
    fn stop(self: Box<Self>) -> Result<()>;
}

pub struct Typed<K, P, G> {
    engine: Engine<K, K, P, G>,
    /// Queries are asked once.
    searches: bool,
    /// What each point asks at the last tick.
    final_self_join: Option<Limit>,
    held: BTreeMap<K, Query<K, P, G>>,
}

impl<K: IdKey, P: Position, G: IdKey> Typed<K, P, G> {
    pub fn new(engine: Engine<K, K, P, G>, settings: &RunSettings) -> Self {
        let output = &settings.output;
        let final_self_join = (output.self_join && output.mode == Mode::Final).then(|| settings.limit.limit());
        Self { engine, searches: output.mode.ranks(), final_self_join, held: BTreeMap::new() }
    }

    /// Each live point searches for one more than it wants, since it finds itself. That needs far less memory than
    /// keeping every answer current.
    fn join_self(&mut self, limit: Limit, output: &mut Output) -> Result<()> {
        let (tick, mut points) = (self.engine.time(), Vec::new());
        let place = |point: &SavedPoint<Time, K, P, G>| {
            let update = point.update();
            Some((*update.key(), update.position()?.clone(), *update.group()?))
        };
        self.engine.points(|batch| points.extend(batch.iter().filter_map(place)))?;
        points.sort_unstable_by_key(|&(key, ..)| key);
        let wider = match (limit.k().map(|k| points.len().min(k + 1)), limit.radius()) {
            (Some(k), Some(radius)) => Limit::nearest_within(k, radius),
            (Some(k), None) => Limit::nearest(k),
            (None, _) => limit,
        };
        for batch in points.chunks((SELF_BATCH.1 / wider.k().unwrap_or(64).max(1)).clamp(1, SELF_BATCH.0)) {
            let ask = |(key, position, group): &(K, P, G)| Query::upsert_in(*key, position.clone(), wider, *group);
            let mut found = self.engine.search(batch.iter().map(ask))?;
            for (answer, _) in &mut found.answers {
                answer.neighbors.retain(|(point, _)| *point != answer.query);
                answer.neighbors.truncate(limit.k().unwrap_or(usize::MAX));
            }
            output.write(found, tick + 1)?;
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

    fn is_behind(&self) -> bool {
        self.engine.is_behind()
    }

    fn receive(&mut self, output: &mut Output) -> Result<Time> {
        let results = self.engine.receive()?;
        let end = results.complete_before;
        output.write(results, end).map(|()| end)
    }

    fn flush(&mut self, output: &mut Output, end: Time) -> Result<()> {
        output.write(self.engine.flush()?, end)
    }

    fn finish(&mut self, output: &mut Output) -> Result<()> {
        let tick = self.engine.time();
        std::mem::take(&mut self.held).into_values().try_for_each(|query| self.engine.send_search(tick, query))?;
        self.flush(output, tick + 1)?;
        self.final_self_join.map_or(Ok(()), |limit| self.join_self(limit, output))
    }

    fn save(&mut self, writer: &mut dyn Write) -> Result<()> {
        Ok(self.engine.save(writer, &[])?)
    }

    fn stop(self: Box<Self>) -> Result<()> {
        Ok(self.engine.stop()?)
    }
}
