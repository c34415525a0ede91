//! Takes runs from the two inputs in tick order, and moves time on when both have passed a tick.

use std::time::Instant;

use anyhow::Result;

use super::{Driver, Pause};
use crate::clock::{Time, wall_clock};
use crate::id::IdKey;
use crate::run::position::{Position, queries, updates};
use crate::source::{Feed, Run};

/// Two ticks in flight keep several workers busy. Tiny ticks need more, to hide the latency of a network.
const TICKS_IN_FLIGHT: usize = 2;
const TINY_TICKS_IN_FLIGHT: usize = 64;
const TINY_TICKS_RECORDS: u64 = 256;
/// The dataflow takes a step after about this many records, so that a huge tick is packed as it is read.
const RECORDS_PER_STEP: u64 = 16_384;

impl<K: IdKey, P: Position, G: IdKey> Driver<K, P, G> {
    pub(super) fn feed(&mut self) -> Result<Pause> {
        let fed_before = self.summary.records + self.summary.rejects;
        while self.summary.records + self.summary.rejects - fed_before < RECORDS_PER_STEP {
            if self.settings.host.interrupted() && self.summary.records == 0 && !self.points.live {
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
                if self.settings.host.interrupted() && self.summary.records > 0 {
                    self.request_checkpoint(1);
                    return Ok(Pause::Ended);
                }
                self.request_checkpoint(self.settings.checkpoint_every);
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

    pub(super) fn horizons(&mut self) -> (Option<Time>, Option<Time>) {
        (self.points.horizon(), self.queries.as_mut().and_then(Feed::horizon))
    }

    fn is_full(&self) -> bool {
        let (ticks, records) = (self.in_flight.len(), self.in_flight.iter().map(|tick| tick.records));
        // No tick of a fixed collection completes before the whole of it is in.
        !self.spec.is_fixed(&self.settings)
            && (ticks >= TINY_TICKS_IN_FLIGHT || ticks >= TICKS_IN_FLIGHT && records.sum::<u64>() >= TINY_TICKS_RECORDS)
    }

    /// Takes in the queries that have no time, and says whether they are all there.
    fn gather_untimed(&mut self) -> Result<bool> {
        while let Some(queries) = self.queries.as_mut().filter(|_| !self.spec.timed_queries) {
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
        if run.records > 0 && !self.spec.asks_at_the_end(&self.settings) {
            self.ask_held_queries();
        }
        Ok(run.records > 0)
    }

    fn feed_points(&mut self, mut run: Run) -> Result<()> {
        if self.take_in(&run)? {
            self.updates.extend(updates(&run));
            self.dataflow.points.send_batch(&mut self.updates);
            self.output.at(self.now).results.point_labels.append(&mut run.labels);
        }
        Ok(())
    }

    fn feed_queries(&mut self, mut run: Run) -> Result<()> {
        if !self.take_in(&run)? {
            return Ok(());
        }
        self.output.at(self.now).results.query_labels.append(&mut run.labels);
        if !self.spec.asks_at_the_end(&self.settings) {
            self.dataflow.queries.send_batch(&mut queries(&run).collect());
            return Ok(());
        }
        for query in queries::<K, P, G>(&run) {
            match query.position() {
                Some(_) => self.standing.insert(*query.key(), query),
                None => self.standing.remove(query.key()),
            };
        }
        Ok(())
    }

    pub(super) fn ask_held_queries(&mut self) {
        for mut run in self.untimed.drain(..) {
            self.dataflow.queries.send_batch(&mut queries(&run).collect());
            self.output.at(self.now).results.query_labels.append(&mut run.labels);
            self.records_now += run.records;
        }
        std::mem::take(&mut self.standing).into_values().for_each(|query| self.dataflow.queries.send(query));
    }
}
