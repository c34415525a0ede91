//! The thread of a file or a pipe: it reads and checks each record, and gives it to the input's sorter.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use timely_knn::dynamic::Id;

use super::backlog::Backlog;
use super::bookmark::SavedInput;
use super::checker::Checker;
use super::entry::{Entry, Origin};
use super::feed::Feed;
use super::input::{Opened, Reading};
use super::meter::Meter;
use super::shared::SharedSorter;
use super::sorter::Sorter;
use crate::clock::{StampKind, Time, Timing};
use crate::fault::Fault;
use crate::host::{Host, Interrupted};
use crate::table::{
    Change, Checks, ConditionChoice, KeptColumns, Op, Position, PositionType, Record, Records, Schema, Side,
};

/// How far a reader gets ahead of the job, in bytes of batches. A pipe's is stopped far sooner, by not being read.
pub(super) const BACKLOG_BYTES: usize = 2 << 20;
const PIPE_BACKLOG_BYTES: usize = 32 << 20;

pub struct ReaderSettings {
    pub name: String,
    pub side: Side,
    /// It may pause, and cannot be read again.
    pub live: bool,
    pub is_topic: bool,
    /// Other threads hand it its records.
    pub is_posted: bool,
    /// Clients read the answers, so a restart has to reach all the ticks that an earlier run completed.
    pub is_served: bool,
    /// Its records take effect as they come, whatever their stamps.
    pub arrival: bool,
    pub timing: Arc<Timing>,
    pub checks: Checks,
    /// `None` if the job has no condition, so that records carry no attributes.
    pub conditions: Option<ConditionChoice>,
    pub position_type: PositionType,
    /// The job's positions start with the latitude, so a geometry's coordinates are swapped.
    pub latitude_first: bool,
    /// The job's positions are geometries, so a point's are swapped back once they have been checked.
    pub shapes: bool,
    /// A bad record goes to the rejects, and does not stop the run.
    pub keeps_rejects: bool,
    pub merge_ticks: bool,
    pub checkpointed: bool,
    /// The directory of its journal, if reading it again would not give the same.
    pub journal: Option<PathBuf>,
    /// A checkpoint has dealt with the records up to this tick.
    pub resumed_at: Option<Time>,
    /// A server has written the rows of the ticks before this, though no checkpoint may hold them.
    pub written_before: Time,
    pub kept: KeptColumns,
    pub saved: Option<SavedInput>,
    /// The checkpoint does not hold this input's records, so they are all passed on again.
    pub replay: bool,
    pub meter: Meter,
    pub backlog: Backlog,
    pub host: Arc<dyn Host>,
}

impl ReaderSettings {
    /// Whether the job may use the sorter while the input is being read.
    pub(super) fn is_shared(&self) -> bool {
        self.live || self.arrival
    }

    /// The first tick that earlier runs have not completed.
    pub(super) fn first_open_tick(&self) -> Time {
        let first = self.resumed_at.map_or(Time::MIN, |tick| tick + 1).max(self.written_before);
        if first == Time::MIN { first } else { self.timing.tick_of(first) }
    }

    pub(super) fn settle(&self, kind: StampKind) -> Result<()> {
        self.timing.settle(kind, &format!("{} has {}", self.name, kind.plural()))
    }

    /// For a message.
    pub(super) fn place(&self, Origin { lane, line }: Origin) -> String {
        match self.is_topic {
            true => format!("{}, partition {lane}, offset {line}", self.name),
            false => format!("{}, line {line}", self.name),
        }
    }
}

/// Gives `None` for an input that has ended before its header.
pub type Open = Box<dyn FnOnce() -> Result<Option<Opened>> + Send>;

/// Starts the thread, which calls `open` once it has replayed the journal.
pub fn start_reader(settings: ReaderSettings, open: Open) -> Result<Feed> {
    start_thread(settings, move |shared| {
        let seen = shared.lock().state().seen;
        if shared.settings.live && !shared.settings.is_topic && shared.settings.saved.is_some() {
            let name = &shared.settings.name;
            shared.settings.host.note(&format!("{name} goes on after the {seen} records that earlier runs have read"));
        }
        match open()? {
            Some(Opened { reading: Reading::Records(mut records), schema, .. }) => {
                read_all(shared, &mut *records, &schema)
            }
            Some(Opened { reading: Reading::Own(enter), .. }) => enter(shared),
            None => Ok(()),
        }
    })
}

/// Replays the journal, calls `read`, and tells the job how that ended.
fn start_thread(
    settings: ReaderSettings,
    read: impl FnOnce(&Arc<SharedSorter>) -> Result<()> + Send + 'static,
) -> Result<Feed> {
    let feed = Feed::new(settings)?;
    let shared = Arc::clone(&feed.sorter);
    let run = move || {
        let replayed = shared.replay(&mut |_, _| {}).map(|()| shared.end_loading());
        let end = match replayed.and_then(|()| read(&shared)) {
            // A signal ends a pipe as its writer would, unless a later run can go on with it.
            Err(error) if Interrupted::caused(&error) && !shared.settings.checkpointed => Ok(()),
            end => end,
        };
        let mut sorter = shared.lock();
        let end = end.and_then(|()| sorter.catch_up()).and_then(|_| sorter.enter(Entry::Ended));
        sorter.bookmark_journal();
        sorter.send(Some(end));
    };
    thread::Builder::new().name("reader".into()).spawn(run).context("cannot start a thread")?;
    Ok(feed)
}

fn read_all(shared: &SharedSorter, records: &mut dyn Records, schema: &Schema) -> Result<()> {
    let settings = &shared.settings;
    settings.backlog.shorten();
    let (mut checker, mut record) = (Checker::new(settings, schema), Record::default());
    let start = shared.lock().state().clone();
    if settings.saved.is_some() {
        let cursor = start.cursor.filter(|_| settings.journal.is_none());
        if !settings.live && !cursor.map_or(Ok(false), |cursor| records.skip_to(cursor))? {
            pass_over(records, start.seen).with_context(|| settings.name.clone())?;
        }
        records.set_habits(start.habits);
    }
    if settings.is_shared() {
        let most = if settings.live { PIPE_BACKLOG_BYTES } else { BACKLOG_BYTES };
        loop {
            let outcome = records.read(&mut record);
            let mut sorter = shared.lock();
            if settings.journal.is_some() && sorter.state().habits != records.habits() {
                sorter.enter(Entry::Learned(records.habits()))?;
            }
            if !take(outcome, &mut record, records, &mut checker, &mut sorter, settings)? {
                return Ok(());
            }
            shared.hand_over(sorter, most);
        }
    }
    let mut sorter = shared.lock();
    loop {
        let outcome = read_past_bare(records, &mut record, &checker, &mut sorter);
        if !take(outcome, &mut record, records, &mut checker, &mut sorter, settings)? {
            break;
        }
        if std::mem::take(&mut sorter.batches.has_sent) {
            sorter.bookmark(records.cursor(), records.habits());
            settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        }
    }
    // Under --sort this is all of the input, which would otherwise be in memory twice.
    while settings.timing.sort && settings.timing.max_jump.is_none() && sorter.release_one(true) {
        if std::mem::take(&mut sorter.batches.has_sent) {
            settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        }
    }
    sorter.catch_up()?;
    sorter.enter(Entry::Ended)?;
    sorter.bookmark(records.cursor(), records.habits());
    Ok(())
}

/// Reads the next record that the sorter has to look at. The bare ones before it, such as the rows of a matrix within one
/// tick, are passed on here, which takes half as long.
#[inline]
fn read_past_bare(
    records: &mut dyn Records,
    record: &mut Record,
    checker: &Checker,
    sorter: &mut Sorter,
) -> Result<bool, Fault> {
    let is_bare = |outcome: &Result<_, _>, record: &Record| matches!(outcome, Ok(true)) && record.is_bare();
    let (mut outcome, mut count, mut line) = (records.read(record), 0, 0);
    let Some((tick, numbers)) = is_bare(&outcome, record).then(|| sorter.room_for_bare()).flatten() else {
        return outcome;
    };
    for id in numbers.map(Id::from_number) {
        if !is_bare(&outcome, record) || sorter.batches.is_full() {
            break;
        }
        if let Err(fault) = checker.check_point(record) {
            outcome = Err(fault);
            break;
        }
        let position = Some(Position::Doubles(&record.numbers));
        sorter.batches.push_change(tick, Some(Change { id, position, group: record.group, limit: None }));
        (count, line) = (count + 1, records.line());
        outcome = records.read(record);
    }
    if count > 0 {
        sorter.count_bare(count, Origin { lane: 0, line });
    }
    outcome
}

/// For a format that has no cursor.
fn pass_over(records: &mut dyn Records, count: u64) -> Result<()> {
    let mut record = Record::default();
    for _ in 0..count {
        if let Err(fault @ Fault::Fatal(_)) = records.read(&mut record) {
            return Err(fault.at(records.line()));
        }
    }
    Ok(())
}

/// Gives the sorter what a read has found, and returns `false` at the end.
#[inline]
fn take(
    outcome: Result<bool, Fault>,
    record: &mut Record,
    records: &dyn Records,
    checker: &mut Checker,
    sorter: &mut Sorter,
    settings: &ReaderSettings,
) -> Result<bool> {
    let origin = Origin { lane: 0, line: records.line() };
    let entry = match outcome {
        Ok(false) => return Ok(false),
        Ok(true) if record.op == Op::Skip => Ok(Entry::Skipped(origin)),
        Ok(true) => {
            let added = checker
                .check_in_place(record, |checked, record| sorter.add(origin, checked, || records.text_of(record)));
            match added {
                Ok(added) => return added.map(|()| true),
                Err(fault) => Err(fault),
            }
        }
        Err(fault) => Err(fault),
    };
    let entry = match entry {
        Ok(entry) => entry,
        Err(Fault::Bad(reason)) => Entry::Bad { origin, reason, text: records.text_of(record) },
        Err(Fault::Fatal(error)) => return Err(error.context(settings.place(origin))),
    };
    sorter.catch_up()?;
    sorter.enter(entry).map(|()| true)
}
