//! An input's sorter, as its reader and the job share it.
//!
//! A reader of a pipe may block at any moment, so the job takes what has gathered whenever it is ready for more. A
//! reader of a file keeps the sorter to itself, and sends full batches.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result};

use super::checked::Checked;
use super::entry::Entry;
use super::settings::{BACKLOG_BYTES, ReaderSettings};
use super::sorter::Sorter;
use crate::clock::Time;
use crate::journal::Journal;

/// How long a record that has had no effect yet may stay off the disk.
const SYNC_INTERVAL: Duration = Duration::from_millis(200);

pub struct SharedSorter {
    pub(in crate::source) settings: Arc<ReaderSettings>,
    sorter: Mutex<Sorter>,
    /// How much of the journal is on the disk.
    synced: Mutex<u64>,
    consumer: Thread,
}

impl SharedSorter {
    /// The calling thread is the job's.
    pub(in crate::source) fn new(settings: Arc<ReaderSettings>, sorter: Sorter) -> Arc<Self> {
        Arc::new(Self { settings, sorter: Mutex::new(sorter), synced: Mutex::new(0), consumer: thread::current() })
    }

    pub(in crate::source) fn lock(&self) -> MutexGuard<'_, Sorter> {
        self.sorter.lock().expect("a panic ends the process")
    }

    /// Lets go of the sorter, tells the job, and waits while that is `most` bytes behind.
    pub(in crate::source) fn hand_over(&self, mut sorter: MutexGuard<Sorter>, most: usize) {
        let has_sent = std::mem::take(&mut sorter.batches.has_sent);
        if has_sent {
            sorter.bookmark_journal();
        }
        drop(sorter);
        self.consumer.unpark();
        if has_sent {
            self.settings.backlog.wait_until_parsed_below(most);
        }
    }

    /// Enters what the journal holds after the checkpoint, if there is one, and journals from then on.
    ///
    /// `visit` sees each record, with the tick that one without a stamp takes effect at.
    pub(in crate::source) fn replay(self: &Arc<Self>, visit: &mut dyn FnMut(&Checked, Time)) -> Result<()> {
        let Some(directory) = &self.settings.journal else { return Ok(()) };
        let (from, kept) = (self.lock().state().journal_offset, &self.settings.kept);
        let journal = Journal::<Entry>::open(directory, from, &*self.settings.console, &mut |mut entry, offset| {
            let mut sorter = self.lock();
            if let Entry::Record { record, .. } = &mut entry {
                record.relabel(sorter.state().kept.as_ref().unwrap_or(&kept.earlier), &kept.now);
                visit(record, sorter.state().floor);
            }
            sorter.replay(entry, offset)?;
            if sorter.batches.has_sent {
                self.hand_over(sorter, BACKLOG_BYTES);
            }
            Ok(())
        })?;
        let mut sorter = self.lock();
        sorter.journal = Some(journal);
        sorter.raise_floor(self.settings.first_open_tick());
        if sorter.lanes().iter().any(|lane| lane.idle) {
            sorter.enter(Entry::Awake(1))?;
        }
        if self.settings.journals_ticks && sorter.state().kept.as_ref() != Some(&kept.now) {
            sorter.enter(Entry::Kept(kept.now.clone()))?;
        }
        drop(sorter);

        // A sync may take seconds on a busy disk, and a kill meanwhile must not lose what is in the buffer.
        self.repeat(|shared| shared.lock().journal.as_mut().is_some_and(|journal| journal.flush().is_ok()))?;
        self.repeat(|shared| shared.sync().is_ok())
    }

    /// Lets the job move on without this input, once all that it had before the start has been entered.
    pub(in crate::source) fn end_loading(&self) {
        let mut sorter = self.lock();
        (sorter.is_loading, sorter.batches.has_news) = (false, true);
        self.hand_over(sorter, BACKLOG_BYTES);
    }

    /// On a thread of its own, until it fails. The journal then tells the job why.
    fn repeat(self: &Arc<Self>, step: fn(&Self) -> bool) -> Result<()> {
        let shared = Arc::clone(self);
        let run = move || {
            while step(&shared) {
                thread::sleep(SYNC_INTERVAL);
            }
        };
        thread::Builder::new().name("journal".into()).spawn(run).map(drop).context("cannot start a thread")
    }

    /// Puts the journal on the disk, if there is one.
    pub fn sync(&self) -> Result<()> {
        self.sync_entries(false)
    }

    /// As `sync`, before rows are written. No later run then gives a record a tick that those have passed.
    pub fn sync_with_floor(&self) -> Result<()> {
        self.sync_entries(true)
    }

    fn sync_entries(&self, with_floor: bool) -> Result<()> {
        if self.settings.journal.is_none() {
            return Ok(());
        }
        let (mut synced, mut sorter) = (self.synced.lock().expect("a panic ends the process"), self.lock());
        if with_floor {
            sorter.journal_floor()?;
        }
        let Some(journal) = &mut sorter.journal else { return Ok(()) };
        let (file, offset) = (journal.flush()?, journal.offset);
        drop(sorter);
        if offset > *synced {
            // A sync that has failed may seem to succeed later, so the journal remembers it.
            let outcome = file.sync_data();
            self.lock().journal.as_mut().expect("it stays open").record(outcome)?;
            *synced = offset;
        }
        Ok(())
    }
}
