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
pub struct Inlet(Arc<SharedSorter>);

#[allow(dead_code)]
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

    /// Journals the records, and gives the one tick at which they all take effect.
    pub fn push(&self, records: Vec<Checked>) -> Result<Time> {
        self.0.settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        let mut sorter = self.0.lock();
        ensure!(!self.0.settings.host.interrupted(), "the run is stopping");
        let tick = sorter.catch_up()?;
        for (line, record) in (1..).zip(records) {
            sorter.enter(Entry::Record { origin: Origin { lane: 0, line }, record, text: String::new() })?;
        }
        self.0.hand_over(sorter, usize::MAX);
        Ok(tick)
    }

    /// Returns once all that was pushed would survive a power cut, if there is a journal.
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }
}
