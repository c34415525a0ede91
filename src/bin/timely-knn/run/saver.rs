//! Decides when a checkpoint is due, and takes it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::feeds::Feeds;
use super::job::Job;
use super::output::Output;
use super::settings::Interval;
use crate::clock::Time;
use crate::source::Feed;
use crate::store::{Checkpoint, Store};

pub struct Saver {
    store: Arc<Store>,
    every: Interval,
    /// What all this run's checkpoints have in common.
    blank: Checkpoint,
    /// When the latest was taken, and the count of records then.
    latest: (Instant, u64),
    pub taken: Option<Instant>,
}

impl Saver {
    pub fn new(store: Arc<Store>, every: Interval, blank: Checkpoint, records: u64) -> Self {
        Self { store, every, blank, latest: (Instant::now(), records), taken: None }
    }

    /// Records what is asked and how the inputs are laid out, without which a journal would mean nothing.
    pub fn begin(&self, output: &mut Output) -> Result<()> {
        self.store.commit(&output.save(self.blank.clone())?, &mut |_| Ok(()))
    }

    /// `records` is a count that rises with the input.
    pub fn is_due(&self, records: u64) -> bool {
        match self.every {
            Interval::Records(count) => records - self.latest.1 >= count,
            Interval::Time(time) => self.has_news(records) && self.latest.0.elapsed() >= time,
        }
    }

    pub fn has_news(&self, records: u64) -> bool {
        records > self.latest.1
    }

    /// The engine has been fed exactly the ticks up to `tick`.
    pub fn save(&mut self, tick: Time, records: u64, parts: Parts) -> Result<()> {
        let Parts { job, feeds, output, guest } = parts;
        job.flush(output, tick + 1)?;
        let inputs = feeds.all.iter().map(|feed| feed.progress().mark).collect();
        let mut checkpoint = Checkpoint { tick, inputs, guest, ..self.blank.clone() };
        checkpoint.reading.inputs = feeds.all.iter_mut().map(|feed| feed.save(tick)).collect();
        // The files reach the disk before the checkpoint that vouches for them.
        self.store.commit(&output.save(checkpoint)?, &mut |writer| job.save(writer))?;
        feeds.all.iter_mut().try_for_each(Feed::cut_journal)?;
        self.latest = (Instant::now(), records);
        self.taken = Some(self.latest.0);
        Ok(())
    }
}

/// All that has state to save.
pub struct Parts<'a> {
    pub job: &'a mut dyn Job,
    pub feeds: &'a mut Feeds,
    pub output: &'a mut Output,
    pub guest: Vec<u8>,
}
