//! The bounded channel that carries an input's records from its reader to the job, many ticks to a batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Thread};
use std::vec;

use anyhow::Result;
use timely_knn::expression::Attributes;

use super::meter::Progress;
use crate::clock::Time;
use crate::table::{Change, Changes, LabelChange, Position, PositionType};

/// What a record is counted as, apart from its position and label, when a batch is filled.
const RECORD_BYTES: usize = 64;

/// Records of one input that take effect at one tick. A large tick has many runs.
pub struct Run {
    /// The whole batch's changes, of which `rows` are this run's.
    pub changes: Arc<Changes>,
    pub rows: Range<usize>,
    pub labels: Vec<LabelChange>,
    /// Lines for the rejects file.
    pub rejects: Vec<String>,
    /// Good records, heartbeats included.
    pub records: u64,
    /// Earlier ticks that were folded into this one.
    pub merged_ticks: u64,
}

/// How much of a batch's columns one run takes.
#[derive(Default)]
struct Counts {
    /// `Time::MIN` in an input that has no stamps of its own.
    tick: Time,
    changes: usize,
    labels: usize,
    rejects: usize,
    records: u64,
    merged_ticks: u64,
}

struct Batch {
    runs: vec::IntoIter<Counts>,
    changes: Arc<Changes>,
    labels: vec::IntoIter<LabelChange>,
    rejects: vec::IntoIter<String>,
    /// No run to come is before this.
    frontier: Time,
    progress: Progress,
    /// The records left out by `--skip`, up to the end of this batch.
    skipped: u64,
    end: Option<Result<()>>,
}

/// Both ends of a channel. The calling thread is woken by each batch.
pub fn channel(name: String, live: bool, position_type: PositionType, merge_ticks: bool) -> (BatchWriter, Feed) {
    // A pipe's batches are often of one record, so more of them may wait.
    let (slots, capacity) = if live { (32, 1 << 16) } else { (3, 1 << 19) };
    let (sender, receiver) = mpsc::sync_channel(slots);
    let mut writer = BatchWriter {
        sender,
        consumer: thread::current(),
        runs: Vec::new(),
        changes: Changes::new(position_type),
        labels: Vec::new(),
        rejects: Vec::new(),
        bytes: 0,
        capacity,
        merge_ticks,
        sent_tick: Time::MIN,
        skipped: 0,
    };
    let batch = writer.take(Time::MIN, Progress::default(), None);
    (writer, Feed { name, live, receiver, batch, next_row: 0 })
}

pub struct BatchWriter {
    sender: SyncSender<Batch>,
    consumer: Thread,
    runs: Vec<Counts>,
    changes: Changes,
    labels: Vec<LabelChange>,
    rejects: Vec<String>,
    bytes: usize,
    capacity: usize,
    /// Nothing is asked before the last tick, so records may take effect later than they are due, many ticks at once.
    merge_ticks: bool,
    sent_tick: Time,
    skipped: u64,
}

impl BatchWriter {
    /// Adds a record, which is a heartbeat if it has no change. Ticks never go back.
    #[inline]
    pub fn push(&mut self, tick: Time, change: Option<Change<Position>>, label: Option<Box<LabelChange>>) {
        let run = self.run_at(tick);
        run.records += 1;
        run.changes += usize::from(change.is_some());
        run.labels += usize::from(label.is_some());
        self.bytes += RECORD_BYTES;
        if let Some(change) = change {
            self.bytes += change.position.map_or(0, Position::bytes);
            self.changes.push(change);
        }
        if let Some(label) = label {
            self.bytes += label.bytes();
            self.labels.push(*label);
        }
    }

    /// For the upsert that was pushed last.
    pub fn attach(&mut self, attributes: Attributes) {
        let condition = attributes.condition.as_ref().map_or(0, |condition| condition.text().len());
        self.bytes += size_of::<Attributes>() + attributes.row.bytes() + condition;
        self.changes.attach(attributes);
    }

    /// A skipped record belongs to no tick.
    pub fn count_skipped(&mut self) {
        self.skipped += 1;
    }

    pub fn push_reject(&mut self, tick: Time, line: String) {
        self.run_at(tick).rejects += 1;
        self.bytes += line.len();
        self.rejects.push(line);
    }

    #[inline]
    fn run_at(&mut self, tick: Time) -> &mut Counts {
        match self.runs.last_mut() {
            Some(run) if run.tick == tick => {}
            // The rest of a tick that was partly sent stays at that tick, so that a checkpoint has all of it or none.
            Some(run) if self.merge_ticks && run.tick != self.sent_tick => {
                run.merged_ticks += u64::from(run.records > 0);
                run.tick = tick;
            }
            _ => {
                self.runs.push(Counts { tick, ..Counts::default() });
                self.bytes += size_of::<Counts>();
            }
        }
        self.runs.last_mut().expect("a run was started")
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= self.capacity
    }

    /// Sends the batch, with the promise that no run to come is before `frontier`. Waits while the job is behind.
    pub fn send(&mut self, frontier: Time, progress: Progress, end: Option<Result<()>>) {
        let batch = self.take(frontier, progress, end);
        // The job stops listening after Ctrl-C, and the process then ends without waiting for its readers.
        drop(self.sender.send(batch));
        self.consumer.unpark();
    }

    fn take(&mut self, frontier: Time, progress: Progress, end: Option<Result<()>>) -> Batch {
        self.sent_tick = self.runs.last().map_or(self.sent_tick, |run| run.tick);
        self.bytes = 0;
        let room = Vec::with_capacity(self.runs.len());
        Batch {
            runs: std::mem::replace(&mut self.runs, room).into_iter(),
            changes: Arc::new(self.changes.take()),
            labels: std::mem::take(&mut self.labels).into_iter(),
            rejects: std::mem::take(&mut self.rejects).into_iter(),
            frontier,
            progress,
            skipped: self.skipped,
            end,
        }
    }
}

pub struct Feed {
    pub name: String,
    pub live: bool,
    receiver: Receiver<Batch>,
    /// What is left of the latest batch.
    batch: Batch,
    next_row: usize,
}

impl Feed {
    /// Covers every run received so far.
    pub fn progress(&self) -> Progress {
        self.batch.progress
    }

    pub fn skipped(&self) -> u64 {
        self.batch.skipped
    }

    fn next_tick(&self) -> Option<Time> {
        self.batch.runs.as_slice().first().map(|run| run.tick)
    }

    /// The earliest tick that this input may still have records for, or `None` once it has given them all.
    pub fn horizon(&mut self) -> Option<Time> {
        while self.next_tick().is_none()
            && let Ok(batch) = self.receiver.try_recv()
        {
            (self.batch, self.next_row) = (batch, 0);
        }
        let ended = matches!(self.batch.end, Some(Ok(())));
        self.next_tick().or((!ended).then_some(self.batch.frontier))
    }

    pub fn take_due(&mut self, now: Time) -> Option<Run> {
        self.horizon();
        self.next_tick().filter(|&tick| tick <= now)?;
        let Counts { changes, labels, rejects, records, merged_ticks, .. } = self.batch.runs.next()?;
        self.next_row += changes;
        Some(Run {
            changes: Arc::clone(&self.batch.changes),
            rows: self.next_row - changes..self.next_row,
            labels: self.batch.labels.by_ref().take(labels).collect(),
            rejects: self.batch.rejects.by_ref().take(rejects).collect(),
            records,
            merged_ticks,
        })
    }

    pub fn is_open_pipe(&self) -> bool {
        self.live && self.batch.end.is_none()
    }

    /// Why the input stopped short, if it did so and has nothing after `tick`.
    pub fn failure_by(&self, tick: Time) -> Option<String> {
        let error = self.batch.end.as_ref()?.as_ref().err().filter(|_| self.batch.frontier <= tick)?;
        (self.next_tick().is_none() || tick == Time::MAX).then(|| format!("{error:#}"))
    }
}
