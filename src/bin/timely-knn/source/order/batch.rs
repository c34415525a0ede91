//! The channel that carries an input's records to the job, many ticks to a batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};
use std::vec;

use anyhow::Result;
use timely_knn::dynamic::expression::Attributes;

use super::bookmark::Bookmark;
use super::checked::Checked;
use super::parcel::Parcel;
use super::settings::ReaderSettings;
use crate::clock::Time;
use crate::source::bytes::meter::Progress;
use crate::table::{Change, Changes, HeldPosition, LabelChange, Position, PositionType};

/// What a record is counted as, apart from its position and label, when a batch is filled.
const RECORD_BYTES: usize = 64;

/// Records of one input that take effect at one tick. A large tick has many runs.
pub struct Run {
    /// The whole batch's changes, of which `rows` are this run's.
    pub changes: Arc<Changes>,
    pub rows: Range<usize>,
    /// More changes, which come after those.
    pub parcel: Option<Box<Parcel>>,
    pub labels: Vec<LabelChange>,
    /// Lines for the rejects file.
    pub rejects: Vec<String>,
    /// Good records, heartbeats included.
    pub records: u64,
    /// Earlier ticks that were folded into this one.
    pub merged_ticks: u64,
}

impl Run {
    /// A copy of one record's change, outside any input.
    pub fn of(record: &Checked, position_type: PositionType) -> Self {
        let mut changes = Changes::new(position_type);
        if let Some(change) = &record.change {
            changes.push(change.map(HeldPosition::view));
            record.attributes.iter().for_each(|attributes| changes.attach(attributes.clone()));
        }
        let (rows, labels, rejects) = (0..changes.len(), Vec::new(), Vec::new());
        Self { changes: Arc::new(changes), rows, parcel: None, labels, rejects, records: 1, merged_ticks: 0 }
    }
}

/// How much of a batch's columns one run takes.
#[derive(Default)]
struct Counts {
    /// `Time::MIN` in an input that has no stamps of its own.
    tick: Time,
    changes: usize,
    parcel: Option<Box<Parcel>>,
    labels: usize,
    rejects: usize,
    records: u64,
    merged_ticks: u64,
}

/// Where an input stands after a batch.
pub struct Standing {
    /// No run to come is before this.
    pub frontier: Time,
    /// Otherwise the job may move on without this input, once it has said so.
    pub holds_back: bool,
    /// More of its journal is to come.
    pub replaying: bool,
    pub seen: u64,
    pub rejected: u64,
    pub end: Option<Result<()>>,
}

pub struct Batch {
    runs: vec::IntoIter<Counts>,
    changes: Arc<Changes>,
    next_row: usize,
    labels: vec::IntoIter<LabelChange>,
    pub rejects: vec::IntoIter<String>,
    /// Its share of the input's backlog.
    pub bytes: usize,
    pub standing: Standing,
    /// A place in or before this batch.
    pub bookmark: Option<Bookmark>,
    pub progress: Progress,
    /// The records left out by `--skip`, up to the end of this batch.
    pub skipped: u64,
}

impl Batch {
    pub fn next_tick(&self) -> Option<Time> {
        self.runs.as_slice().first().map(|run| run.tick)
    }

    pub fn take_run(&mut self) -> Option<Run> {
        let Counts { changes, parcel, labels, rejects, records, merged_ticks, .. } = self.runs.next()?;
        self.next_row += changes;
        Some(Run {
            changes: Arc::clone(&self.changes),
            rows: self.next_row - changes..self.next_row,
            parcel,
            labels: self.labels.by_ref().take(labels).collect(),
            rejects: self.rejects.by_ref().take(rejects).collect(),
            records,
            merged_ticks,
        })
    }
}

/// Both ends of a channel. The calling thread is woken by each batch, and the input's backlog bounds their number.
pub fn channel(settings: &Arc<ReaderSettings>) -> (BatchWriter, Receiver<Batch>) {
    let (sender, receiver) = mpsc::channel();
    let writer = BatchWriter {
        settings: Arc::clone(settings),
        sender,
        consumer: thread::current(),
        runs: Vec::new(),
        changes: Changes::new(settings.position_type),
        labels: Vec::new(),
        rejects: Vec::new(),
        bytes: 0,
        capacity: if settings.live { 1 << 17 } else { 1 << 19 },
        merge_ticks: settings.merge_ticks,
        sent_tick: Time::MIN,
        skipped: 0,
        bookmark: None,
        has_news: false,
        has_sent: false,
    };
    (writer, receiver)
}

pub struct BatchWriter {
    settings: Arc<ReaderSettings>,
    sender: Sender<Batch>,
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
    /// A skipped record belongs to no tick.
    pub skipped: u64,
    pub bookmark: Option<Bookmark>,
    /// Something has changed since the last batch.
    pub has_news: bool,
    /// A batch has gone since this was last cleared.
    pub has_sent: bool,
}

impl BatchWriter {
    /// Ticks never go back.
    #[inline]
    pub fn push(&mut self, tick: Time, Checked { change, label, attributes, .. }: &mut Checked<Position>) {
        self.push_change(tick, *change);
        if let Some(label) = label.take() {
            self.run_at(tick).labels += 1;
            self.bytes += label.bytes();
            self.labels.push(*label);
        }
        if let Some(attributes) = attributes.as_mut().map(std::mem::take) {
            let condition = attributes.condition.as_ref().map_or(0, |condition| condition.text().len());
            self.bytes += size_of::<Attributes>() + attributes.row.bytes() + condition;
            self.changes.attach(attributes);
        }
    }

    /// A heartbeat has no change.
    #[inline(always)]
    pub fn push_change(&mut self, tick: Time, change: Option<Change<Position>>) {
        let run = self.run_at(tick);
        run.records += 1;
        run.changes += usize::from(change.is_some());
        self.bytes += RECORD_BYTES;
        if let Some(change) = change {
            self.bytes += change.position.map_or(0, Position::bytes);
            self.changes.push(change);
        }
    }

    pub fn push_parcel(&mut self, tick: Time, mut parcel: Parcel) {
        let (count, first_label) = (parcel.rows.len(), self.labels.len());
        self.labels.append(&mut parcel.labels);
        let last = self.runs.last_mut().filter(|run| run.tick == tick).and_then(|run| run.parcel.as_mut());
        match last.filter(|last| Arc::ptr_eq(&last.holder, &parcel.holder) && last.rows.end == parcel.rows.start) {
            Some(last) => last.rows.end = parcel.rows.end,
            None => self.run_at(tick).parcel = Some(Box::new(parcel)),
        }
        self.bytes += count * RECORD_BYTES + self.labels[first_label..].iter().map(LabelChange::bytes).sum::<usize>();
        let run = self.runs.last_mut().expect("it has the parcel");
        run.records += count as u64;
        run.labels += self.labels.len() - first_label;
    }

    /// For the change that was pushed last.
    pub fn push_stamp(&mut self, stamp: Time) {
        self.changes.stamps.push(stamp);
    }

    pub fn push_reject(&mut self, tick: Time, line: String) {
        self.run_at(tick).rejects += 1;
        self.bytes += line.len();
        self.rejects.push(line);
    }

    #[inline]
    fn run_at(&mut self, tick: Time) -> &mut Counts {
        match self.runs.last_mut() {
            Some(run) if run.tick == tick && run.parcel.is_none() => {}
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

    pub fn send(&mut self, standing: Standing) {
        self.sent_tick = self.runs.last().map_or(self.sent_tick, |run| run.tick);
        let room = Vec::with_capacity(self.runs.len());
        let batch = Batch {
            runs: std::mem::replace(&mut self.runs, room).into_iter(),
            changes: Arc::new(self.changes.take()),
            next_row: 0,
            labels: std::mem::take(&mut self.labels).into_iter(),
            rejects: std::mem::take(&mut self.rejects).into_iter(),
            bytes: std::mem::take(&mut self.bytes),
            standing,
            bookmark: self.bookmark.take(),
            progress: *self.settings.meter.progress(),
            skipped: self.skipped,
        };
        (self.has_news, self.has_sent) = (false, true);
        self.settings.backlog.add_parsed(batch.bytes as isize);
        // The job stops listening after a signal, and the process then ends without waiting for its readers.
        drop(self.sender.send(batch));
        self.consumer.unpark();
    }
}
