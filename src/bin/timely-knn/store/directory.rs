//! The checkpoint directory. Wherever a commit is cut short, it holds a whole checkpoint if it held one before.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use super::checkpoint::{Checkpoint, VERSION};
use super::contents::Contents;
use super::notes::{FileQueries, Note, WrittenNote};
use super::sealed::{self, unseal};
use super::shares::Shares;
use crate::console::Console;
use crate::disk;
use crate::drill::Step;
use crate::table::Found;

const CURRENT: &str = "current";
const PREVIOUS: &str = "previous";
const NEXT: &str = "next";
const JOURNALS: &str = "journals";

/// Writes the engine's part of a checkpoint.
type SaveEngine<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;

pub struct Store {
    directory: PathBuf,
    /// An earlier run has left a checkpoint.
    pub was_begun: bool,
    /// Those of the current checkpoint.
    shares: Mutex<Option<Shares>>,
    /// The system releases the lock however the process ends.
    _lock: File,
}

impl Store {
    pub fn lock(directory: &Path) -> Result<Self> {
        disk::create_directory(directory)?;
        let lock = File::create(directory.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {
                Ok(Self { directory: directory.to_owned(), was_begun: false, shares: Mutex::default(), _lock: lock })
            }
            Err(TryLockError::WouldBlock) => bail!("another run has locked it"),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// The directory of the journal of the input in this place.
    pub fn journal(&self, place: usize) -> PathBuf {
        self.directory.join(JOURNALS).join(place.to_string())
    }

    pub fn written_note(&self) -> Result<WrittenNote> {
        WrittenNote::open(self.directory.join("written"))
    }

    pub fn file_queries_note(&self) -> Note<FileQueries> {
        Note(self.directory.join("file-queries"), PhantomData)
    }

    /// The directory of the journal of a server's rows, and the note of where its last segment starts.
    pub fn events<V>(&self) -> (PathBuf, Note<V>) {
        (self.directory.join("events"), Note(self.directory.join("events-tail"), PhantomData))
    }

    pub fn webhook_note<V>(&self) -> Note<V> {
        Note(self.directory.join("webhook"), PhantomData)
    }

    pub fn findings_note(&self) -> Note<Found> {
        Note(self.directory.join("findings"), PhantomData)
    }

    /// The newest whole checkpoint. `None` means that none was ever committed.
    pub fn load(&mut self, console: &dyn Console) -> Result<Option<(Checkpoint, Contents)>> {
        let mut damaged = Vec::new();
        for name in [CURRENT, PREVIOUS] {
            let path = self.directory.join(name);
            let unsealed = match File::open(&path).and_then(unseal) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                unsealed => unsealed.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let Some((version, body)) = unsealed else {
                damaged.push(path.display().to_string());
                continue;
            };
            let (checkpoint, contents) = Checkpoint::read(version, body).context("its contents cannot be decoded")?;
            let shares = checkpoint.reading.shares.map_or(Ok(Some(Vec::new())), |shares| shares.open(&self.directory));
            let Some(shares) = shares.context("cannot read its shares")? else {
                damaged.push(format!("a share of {}", path.display()));
                continue;
            };
            if let Some(current) = damaged.first() {
                console.note(&format!("the checkpoint {current} is damaged: going back to the previous one"));
                // Otherwise the next commit would put it in the place of the good one.
                fs::remove_file(self.directory.join(CURRENT))?;
            }
            (self.was_begun, self.shares) = (true, Mutex::new(checkpoint.reading.shares));
            return Ok(Some((checkpoint, Contents { shares, ..contents })));
        }
        ensure!(damaged.is_empty(), "it is damaged (the checksum fails in {})", damaged.join(" and "));
        // A journal has no entry until there is a checkpoint.
        let journals = fs::read_dir(self.directory.join(JOURNALS)).into_iter().flatten().flatten();
        let mut segments = journals.flat_map(|journal| fs::read_dir(journal.path())).flatten().flatten();
        let is_used = |segment: fs::DirEntry| segment.metadata().is_ok_and(|file| file.len() > 0);
        ensure!(!segments.any(is_used), "it has a journal, and the checkpoint that goes with it is missing");
        Ok(None)
    }

    pub fn commit(&self, checkpoint: &Checkpoint, save_engine: SaveEngine) -> Result<()> {
        self.replace(checkpoint, save_engine)
            .with_context(|| format!("cannot write the checkpoint in {}", self.directory.display()))
    }

    fn replace(&self, checkpoint: &Checkpoint, save_engine: SaveEngine) -> Result<()> {
        let [current, previous, next] = [CURRENT, PREVIOUS, NEXT].map(|name| self.directory.join(name));
        Step::CommitBegun.reach();
        checkpoint.reading.shares.iter().try_for_each(|shares| shares.prepare(&self.directory))?;
        sealed::write(&next, VERSION, |writer| {
            bincode::serialize_into(&mut *writer, checkpoint)?;
            save_engine(writer)
        })?;
        Step::CommitWritten.reach();
        if current.exists() {
            fs::rename(&current, previous)?;
        }
        Step::CommitRotated.reach();
        fs::rename(next, &current)?;
        disk::sync_name(&current)?;
        let shares = checkpoint.reading.shares;
        let earlier = std::mem::replace(&mut *self.shares.lock().expect("a panic ends the process"), shares);
        Shares::remove_all_but([earlier, shares], &self.directory);
        Step::CommitDone.reach();
        Ok(())
    }
}
