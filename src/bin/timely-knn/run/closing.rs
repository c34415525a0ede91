//! Asks the queries that have waited for the last tick. They go in batches, since each takes far more memory in the
//! engine than here.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use timely_knn::dynamic::{Id, Pairs, Query};

use super::output::Output;
use super::running::RunningJob;
use crate::clock::Time;
use crate::sink::{Mode, TickLabels};
use crate::source::Run;

/// A batch has at most this many queries, and about this many neighbours. Larger ones share more of their searches.
const QUERIES: usize = 1 << 17;
const NEIGHBORS: usize = 1 << 21;

#[derive(Default)]
pub struct LastQueries {
    /// The last state of each query that has a time.
    timed: BTreeMap<Id, Query>,
}

impl LastQueries {
    pub fn hold(&mut self, queries: impl Iterator<Item = Query>) {
        for query in queries {
            match query.position() {
                Some(_) => self.timed.insert(*query.key(), query),
                None => self.timed.remove(query.key()),
            };
        }
    }

    /// Writes the last tick, which the job has been fed, with the answers in the order of their queries' ids.
    pub fn answer(self, mut untimed: Vec<Run>, job: &mut RunningJob, output: &mut Output, tick: Time) -> Result<()> {
        job.flush(output, tick + 1)?;
        let labels = untimed.iter_mut().flat_map(|run| run.labels.drain(..)).collect();
        output.printer.begin_tick(tick, TickLabels { queries: labels, ..TickLabels::default() });
        let rows = (0..).zip(&untimed).flat_map(|(number, run)| run.rows.clone().map(move |row| (number, row as u32)));
        let id = |&(run, row): &(u32, u32)| untimed[run as usize].changes.get(row as usize).id;
        // Reversed, so that the record that is kept of each id is its last.
        let mut rows: Vec<_> = rows.collect();
        if !rows.iter().map(id).is_sorted_by(|a, b| a < b) {
            rows.reverse();
            rows.sort_by_cached_key(id);
            rows.dedup_by_key(|row| id(row));
        }
        let reader = job.reader.clone();
        let untimed = rows.iter().map(|&(run, row)| reader.query(&untimed[run as usize], row as usize));
        let mut queries = untimed.chain(self.timed.into_values()).filter(|query| query.position().is_some()).peekable();
        let mut count = QUERIES / 16;
        while queries.peek().is_some() {
            let found = job.search_all(queries.by_ref().take(count))?;
            let neighbors = found.answers.iter().map(|(answer, _)| answer.neighbors.len()).sum::<usize>();
            count = (count * NEIGHBORS / neighbors.max(1)).clamp(QUERIES / 64, QUERIES);
            for (place, (answer, _)) in found.answers.iter().enumerate() {
                output.write_answer(tick, (answer, found.details_of(place)))?;
            }
        }
        let mut written = Ok(());
        // Searching for each point takes far less memory than keeping every answer current.
        if job.mode == Mode::Final && job.engine.job().self_join.is_some() {
            job.engine.answers(None, Pairs::InRange, &mut |found| {
                written = output.write_answer(tick, found);
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        written.and_then(|()| output.mark_last_tick(tick))
    }
}
