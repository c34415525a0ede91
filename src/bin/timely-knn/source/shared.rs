//! An input's sorter, as its reader and the job share it.
//!
//! A reader of a pipe may block at any moment, so the job takes what has gathered whenever it is ready for more. A
//! reader of a file keeps the sorter to itself, and sends full batches.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::checker::Checked;
use super::entry::Entry;
use super::journal::Journal;
use super::reader::ReaderSettings;
use super::sorter::Sorter;

/// How long a record that has had no effect yet may stay off the disk.
const SYNC_INTERVAL: Duration = Duration::from_millis(200);

pub struct SharedSorter {
    pub(super) settings: Arc<ReaderSettings>,
    sorter: Mutex<Sorter>,
    /// How much of the journal is on the disk. A sync that has failed may seem to succeed later, so its cause is kept.
    synced: Mutex<Result<u64, String>>,
    consumer: Thread,
}

impl SharedSorter {
    /// The calling thread is the job's.
    pub(super) fn new(settings: Arc<ReaderSettings>, sorter: Sorter) -> Arc<Self> {
        Arc::new(Self { settings, sorter: Mutex::new(sorter), synced: Mutex::new(Ok(0)), consumer: thread::current() })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Sorter> {
        self.sorter.lock().expect("a panic ends the process")
    }

    /// Lets go of the sorter, tells the job, and waits while that is `most` bytes behind.
    pub(super) fn hand_over(&self, mut sorter: MutexGuard<Sorter>, most: usize) {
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
    pub(super) fn replay(self: &Arc<Self>, most: usize, visit: &mut dyn FnMut(&Checked)) -> Result<()> {
        let Some(directory) = &self.settings.journal else { return Ok(()) };
        let from = self.lock().state().journal_offset;
        let journal = Journal::open(directory, from, &*self.settings.host, &mut |entry, offset| {
            if let Entry::Record { record, .. } = &entry {
                visit(record);
            }
            let mut sorter = self.lock();
            sorter.replay(entry, offset)?;
            if sorter.batches.has_sent {
                self.hand_over(sorter, most);
            }
            Ok(())
        })?;
        let mut sorter = self.lock();
        sorter.journal = Some(journal);
        sorter.raise_floor(self.settings.first_open_tick());
        if sorter.lanes().iter().any(|lane| lane.idle) {
            sorter.enter(Entry::Awake(1))?;
        }
        sorter.batches.has_news = true;
        self.hand_over(sorter, most);

        // A sync may take seconds on a busy disk, and a kill meanwhile must not lose what is in the buffer.
        self.repeat(|shared| shared.lock().journal.as_mut().is_some_and(|journal| journal.flush().is_ok()))?;
        self.repeat(|shared| shared.sync().is_ok())
    }

    /// On a thread of its own, until it fails. The job's next sync reports that.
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
        let Some(directory) = &self.settings.journal else { return Ok(()) };
        let mut synced = self.synced.lock().expect("a panic ends the process");
        let before = synced.clone().map_err(|cause| anyhow!(cause))?;
        let sync = || {
            let mut sorter = self.lock();
            if with_floor {
                sorter.journal_floor()?;
            }
            let Some(journal) = sorter.journal.as_mut().filter(|journal| journal.offset > before) else {
                return anyhow::Ok(before);
            };
            let (file, offset) = (journal.flush()?, journal.offset);
            drop(sorter);
            file.sync_data().with_context(|| format!("cannot sync the journal in {}", directory.display()))?;
            Ok(offset)
        };
        *synced = sync().map_err(|error| format!("{error:#}"));
        synced.clone().map(drop).map_err(|cause| anyhow!(cause))
    }
}
