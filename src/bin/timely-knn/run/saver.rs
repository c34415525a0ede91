//! Decides when a checkpoint is due, and takes it.

use std::io::Write;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result};

use super::crew::Order;
use super::feeds::Feeds;
use super::output::Output;
use super::running::RunningJob;
use super::service::ServiceState;
use super::settings::Interval;
use crate::clock::Time;
use crate::source::Feed;
use crate::store::{Checkpoint, Shares, Store};

pub struct Saver {
    store: Arc<Store>,
    every: Interval,
    /// What all this run's checkpoints have in common.
    blank: Checkpoint,
    /// When the latest was taken, and the count of records then.
    latest: (Instant, u64),
    pub taken: Option<Instant>,
    writing: Option<JoinHandle<Result<()>>>,
}

impl Saver {
    pub fn new(store: Arc<Store>, every: Interval, blank: Checkpoint, records: u64) -> Self {
        Self { store, every, blank, latest: (Instant::now(), records), taken: None, writing: None }
    }

    /// Records what is asked and how the inputs are laid out, without which a journal would mean nothing.
    pub fn begin(&self, output: &mut Output) -> Result<()> {
        self.store.commit(&output.save(self.blank.clone())?, Box::new(|_| Ok(())))
    }

    /// `records` is a count that rises with the input.
    pub fn is_due(&self, records: u64) -> bool {
        match self.every {
            _ if self.writing.is_some() => false,
            Interval::Records(count) => records - self.latest.1 >= count,
            Interval::Time(time) => self.has_news(records) && self.latest.0.elapsed() >= time,
        }
    }

    pub fn has_news(&self, records: u64) -> bool {
        records > self.latest.1
    }

    /// Learns how a checkpoint in the background has ended. It `waits` for that, or else leaves one that has not.
    pub fn settle(&mut self, waits: bool) -> Result<()> {
        if let Some(writing) = self.writing.take_if(|writing| waits || writing.is_finished()) {
            writing.join().expect("a panic ends the process")?;
            self.taken = Some(self.latest.0);
        }
        Ok(())
    }

    /// The engine has been fed exactly the ticks up to `tick`, and their rows are written.
    pub fn save(&mut self, tick: Time, records: u64, parts: Parts) -> Result<()> {
        let Parts { job, feeds, output, service } = parts;
        self.settle(true)?;
        let (service, sync) = service.map(|ServiceState { bytes, sync }| (bytes, sync)).unzip();
        let service = service.unwrap_or_default();
        let inputs = feeds.all.iter().map(|feed| feed.progress().mark).collect();
        let mut checkpoint = Checkpoint { tick, inputs, service, ..self.blank.clone() };
        checkpoint.reading.inputs = feeds.all.iter_mut().map(|feed| feed.save(tick)).collect();
        // The files reach the disk before the checkpoint that vouches for them.
        let mut checkpoint = output.save(checkpoint)?;
        if let Some(sync) = sync {
            // Clients wait for every tick, so this is written while the job goes on. That takes a copy in memory.
            let (store, write) = (Arc::clone(&self.store), job.engine.save_later()?);
            let commit = move || sync().and_then(|()| store.commit(&checkpoint, Box::new(|writer| Ok(write(writer)?))));
            let started = thread::Builder::new().name("checkpoint".into()).spawn(commit);
            self.writing = Some(started.context("cannot start a thread")?);
        } else {
            let others = &output.writers;
            let shares = output.has_shared_folder().then(|| Shares::new(others.len())).transpose()?;
            let write = |writer: &mut dyn Write| {
                let Some(shares) = shares else { return Ok(job.engine.save(writer, &[])?) };
                let ticket = job.engine.save_in_shares(writer, &[])?;
                others.ask(|_| Order::SaveShare(shares, ticket)).map(drop)
            };
            checkpoint.reading.shares = shares;
            self.store.commit(&checkpoint, Box::new(write))?;
            self.taken = Some(Instant::now());
        }
        // This keeps what the checkpoint before needs, so the new one need not be whole yet.
        feeds.all.iter_mut().try_for_each(Feed::cut_journal)?;
        self.latest = (Instant::now(), records);
        Ok(())
    }
}

/// All that has state to save.
pub struct Parts<'a> {
    pub job: &'a mut RunningJob,
    pub feeds: &'a mut Feeds,
    pub output: &'a mut Output,
    pub service: Option<ServiceState>,
}
