//! An input as the job sees it: runs of records in the order of their ticks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::bytes::meter::Progress;
use super::order::batch::{self, Batch, Run};
use super::order::bookmark::{Bookmark, SavedInput};
use super::order::entry::Entry;
use super::order::settings::ReaderSettings;
use super::order::shared::SharedSorter;
use super::order::sorter::Sorter;
use crate::clock::Time;
use crate::console::Interrupted;

pub struct Feed {
    pub settings: Arc<ReaderSettings>,
    pub sorter: Arc<SharedSorter>,
    receiver: Receiver<Batch>,
    /// What is left of the latest batch.
    batch: Batch,
    /// The places to resume from that may still be wanted, oldest first.
    bookmarks: VecDeque<Bookmark>,
    /// Where the latest checkpoint starts in the journal.
    journal_kept: u64,
    /// When a record was last seen, and how many had been by then.
    last_heard: (Instant, u64),
}

impl Feed {
    /// The calling thread is woken when there is news.
    pub(super) fn new(settings: ReaderSettings) -> Result<Self> {
        let settings = Arc::new(settings);
        let (batches, receiver) = batch::channel(&settings);
        let mut sorter = Sorter::new(&settings, batches)?;
        sorter.send(None);
        let bookmark = settings.saved.as_ref().map(|saved| saved.bookmark.clone()).unwrap_or_default();
        Ok(Self {
            sorter: SharedSorter::new(Arc::clone(&settings), sorter),
            settings,
            batch: receiver.recv()?,
            receiver,
            journal_kept: bookmark.journal_offset,
            bookmarks: [bookmark].into(),
            last_heard: (Instant::now(), 0),
        })
    }

    /// Covers every run received so far.
    pub fn progress(&self) -> Progress {
        self.batch.progress
    }

    pub fn skipped(&self) -> u64 {
        self.batch.skipped
    }

    /// The records up to the end of the latest batch, those of earlier runs included.
    pub fn seen(&self) -> u64 {
        self.batch.standing.seen.max(self.settings.saved.as_ref().map_or(0, |saved| saved.seen))
    }

    /// Moves to the next batch while this one is used up, and returns whether it did.
    fn receive(&mut self) -> bool {
        let mut has_moved = false;
        while self.batch.next_tick().is_none()
            && let Ok(mut batch) = self.receiver.try_recv()
        {
            self.settings.backlog.add_parsed(-(batch.bytes as isize));
            if let Some(bookmark) = batch.bookmark.take() {
                self.bookmarks.pop_back_if(|last| last.needs == bookmark.needs);
                self.bookmarks.push_back(bookmark);
            }
            (self.batch, has_moved) = (batch, true);
        }
        has_moved
    }

    /// Takes what has gathered if nothing else is at hand, and returns whether there is news.
    pub fn pull(&mut self) -> bool {
        let has_moved = self.receive();
        if self.settings.is_shared() && self.batch.next_tick().is_none() {
            send_news(&mut self.sorter.lock());
        }
        self.receive() || has_moved
    }

    /// The earliest tick that this input may still have records for, or `None` if it holds nothing back.
    pub fn horizon(&mut self) -> Option<Time> {
        self.receive();
        let standing = &self.batch.standing;
        let holds_back = standing.end.as_ref().map_or(standing.holds_back, Result::is_err);
        self.batch.next_tick().or(holds_back.then_some(standing.frontier))
    }

    pub fn take_due(&mut self, now: Time) -> Option<Run> {
        self.receive();
        self.batch.next_tick().filter(|&tick| tick <= now)?;
        self.batch.take_run()
    }

    /// Tells the input that the job goes from `now` to `next`. Returns `false` if it has news that comes first.
    pub fn pass(&mut self, now: Time, next: Time) -> bool {
        self.drop_bookmarks(now.saturating_sub(1));
        if !self.settings.is_shared() || self.batch.standing.holds_back && self.batch.standing.end.is_none() {
            return true;
        }
        let shared = Arc::clone(&self.sorter);
        let mut sorter = shared.lock();
        if self.batch.next_tick().is_none() {
            send_news(&mut sorter);
        }
        let is_clear = self.horizon().is_none_or(|tick| tick >= next);
        if is_clear || self.settings.arrival {
            sorter.raise_floor(next);
        }
        is_clear
    }

    /// Lets an input that has been silent for `patience` hold nothing back. A topic that is being read does so itself.
    pub fn idle_after(&mut self, patience: Duration) -> Result<()> {
        if !self.is_open() || !self.batch.standing.holds_back {
            return Ok(());
        }
        let mut sorter = self.sorter.lock();
        let (seen, is_replaying) = (sorter.state().seen, self.batch.standing.replaying);
        if seen != self.last_heard.1 || is_replaying || self.settings.backlog.hides_records() {
            self.last_heard = (Instant::now(), seen);
        } else if self.last_heard.0.elapsed() >= patience && sorter.holds_back() {
            (0..sorter.lanes().len() as u32).try_for_each(|lane| sorter.enter(Entry::Idle(lane)))?;
        }
        Ok(())
    }

    /// Whether it is live, and more may come.
    pub fn is_open(&self) -> bool {
        self.settings.live && self.batch.standing.end.is_none()
    }

    pub fn is_replaying(&self) -> bool {
        self.batch.standing.replaying && self.batch.standing.end.is_none()
    }

    /// Whether it has given all its records.
    pub fn has_ended(&self) -> bool {
        matches!(self.batch.standing.end, Some(Ok(()))) && self.batch.next_tick().is_none()
    }

    /// Why the input stopped short, if it did so and has nothing after `tick`. A signal is no failure.
    pub fn failure_by(&self, tick: Time) -> Option<String> {
        let journal = self.settings.journal.as_ref().and_then(|_| self.sorter.lock().journal.as_ref()?.check().err());
        if let Some(error) = journal {
            return Some(format!("{error:#}"));
        }
        let standing = &self.batch.standing;
        let error = standing.end.as_ref()?.as_ref().err().filter(|_| standing.frontier <= tick)?;
        let is_due = self.batch.next_tick().is_none() || tick == Time::MAX;
        (is_due && !Interrupted::caused(error)).then(|| format!("{error:#}"))
    }

    /// Leaves first the latest that serves a checkpoint of `tick`.
    fn drop_bookmarks(&mut self, tick: Time) {
        while self.bookmarks.get(1).is_some_and(|bookmark| bookmark.needs <= tick) {
            self.bookmarks.pop_front();
        }
    }

    /// Call it once all the runs up to `tick` have been taken.
    pub fn save(&mut self, tick: Time) -> SavedInput {
        self.drop_bookmarks(tick);
        if self.has_ended() && self.bookmarks[0].seen == self.seen() {
            self.bookmarks[0].floor = self.bookmarks[0].floor.max(tick + self.settings.timing.slide);
        }
        let rejected = self.batch.standing.rejected - self.batch.rejects.len() as u64;
        let rejected = rejected.max(self.settings.saved.as_ref().map_or(0, |saved| saved.rejected));
        SavedInput { bookmark: self.bookmarks[0].clone(), seen: self.seen(), ended: self.has_ended(), rejected }
    }

    /// After a checkpoint. What the one before it needs stays too, in case this one is damaged.
    pub fn cut_journal(&mut self) -> Result<()> {
        if self.settings.journal.is_none() {
            return Ok(());
        }
        let kept = std::mem::replace(&mut self.journal_kept, self.bookmarks[0].journal_offset);
        self.sorter
            .lock()
            .journal
            .as_mut()
            .map_or(Ok(()), |journal| journal.start_segment().and_then(|()| journal.drop_before(kept)))
    }

    /// After a signal: waits until all that was read is in the journal, for the next run.
    pub fn suspend(mut self) -> Result<()> {
        while self.settings.journal.is_some() && self.is_open() && !self.settings.is_inlet {
            self.batch = self.receiver.recv()?;
            self.settings.backlog.add_parsed(-(self.batch.bytes as isize));
        }
        self.sorter.sync()
    }
}

fn send_news(sorter: &mut Sorter) {
    if sorter.batches.has_news {
        let has_sent = sorter.batches.has_sent;
        sorter.bookmark_journal();
        sorter.send(None);
        // This batch is taken at once, so it is no reason for the reader to wait.
        sorter.batches.has_sent = has_sent;
    }
}
