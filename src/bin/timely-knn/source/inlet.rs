//! An input that other threads hand records to. They take effect at the next tick that is not complete.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::feed::Feed;
use super::order::checked::Checked;
use super::order::checker::Checker;
use super::order::entry::{Entry, Origin};
use super::order::settings::ReaderSettings;
use super::order::shared::SharedSorter;
use crate::clock::Time;
use crate::table::Schema;

/// Callers wait while the job is so many bytes behind.
const BACKLOG_BYTES: usize = 8 << 20;
/// The time from one round of a push to the next, in nanoseconds.
const ROUND: Time = 1_000;

#[derive(Clone)]
pub struct BadRecord {
    pub line: u64,
    pub reason: String,
    pub text: String,
}

/// Sees each record that the journal has after the checkpoint, with its tick.
pub type Replayed = Box<dyn FnMut(&Checked, Time) + Send>;
/// Pushes all that an inlet will have in this run. The job waits for it.
pub type Load = Box<dyn FnOnce(&Inlet) -> Result<()> + Send>;

/// Replays an inlet's journal, and then loads it, as fast as the job takes the records.
pub struct Replay(Box<dyn FnOnce() + Send>);

impl Replay {
    /// A journal may be written only once there is a checkpoint that says what it means.
    pub fn start(self) -> Result<()> {
        thread::Builder::new().name("replay".into()).spawn(self.0).map(drop).context("cannot start a thread")
    }
}

#[derive(Clone)]
pub struct Inlet(Arc<SharedSorter>);

impl Inlet {
    /// The calling thread is the job's.
    pub fn open(settings: ReaderSettings, mut replayed: Replayed, load: Option<Load>) -> Result<(Self, Feed, Replay)> {
        let feed = Feed::new(settings)?;
        let inlet = Self(Arc::clone(&feed.sorter));
        let own = inlet.clone();
        let start = move || {
            let is_closed = load.is_some();
            match own.0.replay(&mut replayed).and_then(|()| load.map_or(Ok(()), |load| load(&own))) {
                Ok(()) => {
                    own.0.lock().is_closed = is_closed;
                    own.0.end_loading();
                }
                failed => own.0.lock().send(Some(failed)),
            }
        };
        Ok((inlet, feed, Replay(Box::new(start))))
    }

    pub fn settings(&self) -> &ReaderSettings {
        &self.0.settings
    }

    /// For the records of one body, which has this schema.
    pub fn checker(&self, schema: &Schema) -> Checker {
        Checker::new(&self.0.settings, schema)
    }

    /// Journals the records, and gives the tick of the last. Bad ones go to the rejects file.
    ///
    /// Each comes with its round. Rounds never fall, and each is a tick of its own, just after the one before.
    /// `admit` is told each record's tick, in the journal's order, and may leave it out.
    pub fn push(
        &self,
        records: impl IntoIterator<Item = (u32, Checked)>,
        mut admit: impl FnMut(&Checked, Time) -> bool,
        bad: &[BadRecord],
    ) -> Result<Time> {
        let settings = &self.0.settings;
        settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        let mut sorter = self.0.lock();
        ensure!(!settings.console.interrupted() || sorter.is_loading, "the run is stopping");
        let first = sorter.catch_up()?;
        for (line, (round, record)) in (1..).zip(records) {
            let tick = first + Time::from(round) * ROUND.min(settings.timing.slide);
            if admit(&record, tick) {
                sorter.raise_floor(tick);
                sorter.enter(Entry::Record { origin: Origin { lane: 0, line }, record, text: String::new() })?;
            }
        }
        for BadRecord { line, reason, text } in bad.iter().filter(|_| settings.keeps_rejects).cloned() {
            sorter.enter(Entry::Bad { origin: Origin { lane: 0, line }, reason, text })?;
        }
        let last = sorter.state().floor;
        self.0.hand_over(sorter, usize::MAX);
        Ok(last)
    }

    /// How many records it has had, in this run and earlier ones.
    pub fn seen(&self) -> u64 {
        self.0.lock().state().seen.max(self.0.settings.saved.as_ref().map_or(0, |saved| saved.seen))
    }

    /// Returns once all that was pushed would survive a power cut, if there is a journal.
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }
}
