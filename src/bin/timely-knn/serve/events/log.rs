//! The rows on the disk, as far back as `--retain` and the limit on their size allow.
//!
//! A tick is written before its writes are acknowledged, and synced within a second. What a power cut takes is made
//! again, byte for byte, when the inputs' journals are replayed.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::part::{Boundary, Entry, Part};
use crate::clock::Time;
use crate::console::Console;
use crate::journal::Journal;
use crate::serve::limits;
use crate::serve::locks::lock;
use crate::store::{Note, Store};

const SEGMENT_BYTES: u64 = 16 << 20;
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Whole segments are dropped, so a row may outlast `--retain` by about one such share of it.
const SHARES: u32 = 8;

/// Where the log ends. The note stores where it ended when the last segment was begun.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tail {
    pub place: Boundary,
    /// The latest tick that has rows, or `Time::MIN`.
    pub tick: Time,
}

pub struct Log {
    state: Mutex<State>,
    /// The offset up to which the log has been synced.
    synced: Mutex<u64>,
    note: Note<Tail>,
    retain: Duration,
    /// The last tick that earlier runs logged, if they kept a log.
    pub earlier: Option<Time>,
}

struct State {
    journal: Journal<Entry>,
    tail: Tail,
    /// No reader gets the parts before this offset, which is between ticks.
    first: u64,
}

impl State {
    /// The segment that has this offset, if readers may still have it.
    fn segment_at(&self, offset: u64) -> Option<(PathBuf, Range<u64>)> {
        self.journal.segments().find(|(_, offsets)| offset >= self.first && offsets.contains(&offset))
    }
}

impl Log {
    pub fn open(store: &Store, retain: Duration, console: &dyn Console) -> Result<Arc<Self>> {
        let (directory, note) = store.events();
        let noted = note.read()?;
        let mut tail = noted.unwrap_or(Tail { place: Boundary::start(), tick: Time::MIN });
        if noted.is_none() {
            ensure!(
                !directory.exists(),
                "{} has lost the note of its end: restore the state from a backup, or remove that folder to go on \
                 without the rows that it holds",
                directory.display()
            );
            note.replace(&tail)?;
        }
        let from = tail.place.offset;
        let mut journal = Journal::open(&directory, from, console, &mut |Entry::Part(part), _| {
            tail = if part.ends_tick() { Tail { place: part.after, tick: part.tick } } else { tail };
            Ok(())
        })?;
        // A kill may have left only the first parts of a tick.
        journal.truncate(tail.place.offset)?;
        let first = journal.segments().next().map_or(0, |(_, offsets)| offsets.start);
        let (state, synced) = (Mutex::new(State { journal, tail, first }), Mutex::new(tail.place.offset));
        let log = Arc::new(Self { state, synced, note, retain, earlier: noted.map(|_| tail.tick) });
        log.drop_old(from)?;
        let own = Arc::clone(&log);
        let maintain = move || {
            let failure = own.maintain(from).expect_err("it goes on until it fails");
            // The next tick then ends the run.
            drop(lock(&own.state).journal.record(Err(io::Error::other(format!("{failure:#}")))));
        };
        thread::Builder::new().name("events".into()).spawn(maintain).context("cannot start a thread")?;
        Ok(log)
    }

    pub fn end(&self) -> Boundary {
        lock(&self.state).tail.place
    }

    pub fn first(&self) -> u64 {
        lock(&self.state).first
    }

    /// Appends the entries of one tick.
    pub fn append(&self, entries: &[Entry]) -> Result<()> {
        let state = &mut *lock(&self.state);
        entries.iter().try_for_each(|entry| state.journal.append(entry))?;
        state.journal.flush()?;
        entries.last().inspect(|Entry::Part(part)| state.tail = Tail { place: part.after, tick: part.tick });
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        let (mut synced, mut state) = (lock(&self.synced), lock(&self.state));
        let (file, offset) = (state.journal.flush()?, state.journal.offset);
        drop(state);
        if offset > *synced {
            let outcome = file.sync_data();
            lock(&self.state).journal.record(outcome)?;
            *synced = offset;
        }
        Ok(())
    }

    /// `None` if no part starts there, or it is no longer kept.
    pub fn read(&self, offset: u64) -> io::Result<Option<Part>> {
        let Some((path, offsets)) = lock(&self.state).segment_at(offset) else { return Ok(None) };
        match Journal::read(&path, offset - offsets.start) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(read?.map(|Entry::Part(part)| part).filter(|part| part.offsets.start == offset)),
        }
    }

    /// Withholds a damaged segment, and all before it, from readers. Says whether they could have it until now.
    pub fn give_up(&self, offset: u64) -> bool {
        let state = &mut *lock(&self.state);
        state.segment_at(offset).map(|(_, offsets)| state.first = offsets.end).is_some()
    }

    /// Syncs, starts segments and drops old ones, for ever. `noted` is the offset that the note has.
    fn maintain(&self, mut noted: u64) -> Result<std::convert::Infallible> {
        let mut begun = Instant::now();
        loop {
            thread::sleep((self.retain / SHARES).clamp(SYNC_INTERVAL / 20, SYNC_INTERVAL));
            self.sync()?;
            let mut state = lock(&self.state);
            let (tail, bytes) = (state.tail, state.tail.place.offset - noted);
            if bytes >= SEGMENT_BYTES || bytes > 0 && begun.elapsed() >= self.retain / SHARES {
                state.journal.start_segment()?;
                drop(state);
                self.note.replace(&tail)?;
                (noted, begun) = (tail.place.offset, Instant::now());
            } else {
                drop(state);
            }
            self.drop_old(noted)?;
        }
    }

    fn drop_old(&self, noted: u64) -> Result<()> {
        let state = &mut *lock(&self.state);
        let is_old = |path: &Path| {
            let written = path.metadata().and_then(|file| file.modified());
            written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > self.retain))
        };
        let end = state.journal.offset;
        let old = (state.journal.segments()).take_while(|(path, offsets)| {
            offsets.end <= noted && (end - offsets.start > limits::LOG_BYTES || is_old(path))
        });
        let kept = old.last().map_or(0, |(_, offsets)| offsets.end);
        state.first = state.first.max(kept);
        state.journal.drop_before(kept)
    }
}
