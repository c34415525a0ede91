//! An input that other threads hand records to. They take effect at the next tick that is not complete.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::checker::{Checked, Checker};
use super::entry::{Entry, Origin};
use super::feed::Feed;
use super::reader::ReaderSettings;
use super::shared::SharedSorter;
use crate::clock::Time;
use crate::table::Schema;

/// Callers wait while the job is so many bytes behind.
const BACKLOG_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct BadRecord {
    pub line: u64,
    pub reason: String,
    pub text: String,
}

#[derive(Clone)]
pub struct Inlet(Arc<SharedSorter>);

impl Inlet {
    /// Shows `replayed` each record that the journal has after the checkpoint. The calling thread is the job's.
    pub fn open(settings: ReaderSettings, replayed: &mut dyn FnMut(&Checked)) -> Result<(Self, Feed)> {
        let feed = Feed::new(settings)?;
        feed.sorter.replay(usize::MAX, replayed)?;
        Ok((Self(Arc::clone(&feed.sorter)), feed))
    }

    /// For the records of one body, which has this schema.
    pub fn checker(&self, schema: &Schema) -> Checker {
        Checker::new(&self.0.settings, schema)
    }

    /// Journals the records, and gives the one tick at which they all take effect. Bad ones go to the rejects file.
    ///
    /// `records` is told that tick. Calls to it do not overlap, and their order is that of the journal.
    pub fn push(&self, records: impl FnOnce(Time) -> Vec<Checked>, bad: &[BadRecord]) -> Result<Time> {
        self.0.settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        let mut sorter = self.0.lock();
        ensure!(!self.0.settings.host.interrupted(), "the run is stopping");
        let tick = sorter.catch_up()?;
        for (line, record) in (1..).zip(records(tick)) {
            sorter.enter(Entry::Record { origin: Origin { lane: 0, line }, record, text: String::new() })?;
        }
        for BadRecord { line, reason, text } in bad.iter().filter(|_| self.0.settings.keeps_rejects).cloned() {
            sorter.enter(Entry::Bad { origin: Origin { lane: 0, line }, reason, text })?;
        }
        self.0.hand_over(sorter, usize::MAX);
        Ok(tick)
    }

    /// No record so far takes effect after this.
    pub fn latest_tick(&self) -> Time {
        self.0.lock().state().floor
    }

    /// Returns once all that was pushed would survive a power cut, if there is a journal.
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }
}
