//! The thread of a file or a pipe: it reads and checks each record, and gives it to the input's sorter.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use timely_knn::dynamic::Id;

use super::feed::Feed;
use super::fetching::RemoteFetcher;
use super::opened::{Opened, Reading};
use super::order::checked::Checked;
use super::order::checker::Checker;
use super::order::entry::{Entry, Origin};
use super::order::settings::{BACKLOG_BYTES, ReaderSettings};
use super::order::shared::SharedSorter;
use super::order::sorter::Sorter;
use super::pieces::{Sites, Source};
use crate::console::Interrupted;
use crate::fault::Fault;
use crate::table::{Change, Op, Position, Record, Records, Schema};

/// How far a pipe's reader gets ahead of the job, in bytes of batches. It is stopped far sooner, by not being read.
const PIPE_BACKLOG_BYTES: usize = 32 << 20;

/// Gives `None` for an input that has ended before its header.
pub type Open = Box<dyn FnOnce() -> Result<Option<Opened>> + Send>;

/// Who helps a reader.
pub struct Help {
    /// With a file.
    pub sites: Option<Arc<Sites>>,
    /// With a topic.
    pub fetchers: Vec<Arc<dyn RemoteFetcher>>,
}

/// Starts the thread, which calls `open` once it has replayed the journal.
pub fn start_reader(settings: ReaderSettings, open: Open, Help { sites, fetchers }: Help) -> Result<Feed> {
    start_thread(settings, move |shared| {
        let seen = shared.lock().state().seen;
        if shared.settings.live && !shared.settings.is_topic && shared.settings.saved.is_some() {
            let name = &shared.settings.name;
            shared
                .settings
                .console
                .note(&format!("{name} goes on after the {seen} records that earlier runs have read"));
        }
        let Some(Opened { reading, schema, .. }) = open()? else { return Ok(()) };
        match reading {
            Reading::One(mut split) => read_all(shared, &mut *split, &schema, sites),
            Reading::Many(mut merged) => read_all(shared, &mut *merged, &schema, sites),
            Reading::Own(enter) => enter(shared, fetchers),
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

fn read_all(
    shared: &SharedSorter,
    records: &mut impl Source,
    schema: &Schema,
    sites: Option<Arc<Sites>>,
) -> Result<()> {
    let settings = &shared.settings;
    settings.backlog.shorten();
    let (mut checker, mut record) = (Checker::new(settings, schema), Record::default());
    let start = shared.lock().state().clone();
    if settings.saved.is_some() {
        let cursor = start.cursor.filter(|_| settings.journal.is_none());
        if !settings.live && !cursor.map_or(Ok(false), |cursor| records.skip_to(cursor))? {
            records
                .pass_over(start.seen)
                .map_err(|fault| fault.at(records.line()))
                .with_context(|| settings.name.clone())?;
        }
        records.set_conventions(start.conventions);
    }
    if settings.is_shared() {
        let most = if settings.live { PIPE_BACKLOG_BYTES } else { BACKLOG_BYTES };
        loop {
            let outcome = records.read(&mut record);
            let mut sorter = shared.lock();
            if settings.journal.is_some() && sorter.state().conventions != records.conventions() {
                sorter.enter(Entry::Learned(records.conventions()))?;
            }
            if !take(outcome, &mut record, records, &mut checker, &mut sorter, settings)? {
                return Ok(());
            }
            shared.hand_over(sorter, most);
        }
    }
    sites.iter().for_each(|sites| records.share(sites, schema.axes));
    let (mut sorter, mut wants_bookmark) = (shared.lock(), false);
    loop {
        let mut outcome = read_past_bare(records, &mut record, &checker, &mut sorter);
        let is_parsed = matches!(outcome, Ok(true)) && record.op == Op::Parsed;
        if !is_parsed || !records.enter(&mut sorter)? {
            if is_parsed {
                outcome = records.reread(&mut record);
            }
            if !take(outcome, &mut record, records, &mut checker, &mut sorter, settings)? {
                break;
            }
        }
        if std::mem::take(&mut sorter.batches.has_sent) {
            wants_bookmark = true;
            settings.backlog.wait_until_parsed_below(BACKLOG_BYTES);
        }
        if wants_bookmark && !records.is_within_piece() {
            sorter.bookmark(records.cursor(), records.conventions());
            wants_bookmark = false;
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
    sorter.bookmark(records.cursor(), records.conventions());
    Ok(())
}

/// Reads the next record that the sorter has to look at. The bare ones before it, such as the rows of a matrix within one
/// tick, are passed on here, which takes half as long.
#[inline]
fn read_past_bare(
    records: &mut impl Records,
    record: &mut Record,
    checker: &Checker,
    sorter: &mut Sorter,
) -> Result<bool, Fault> {
    let outcome = records.read(record);
    let is_bare = matches!(outcome, Ok(true)) && record.is_bare();
    let Some((tick, mut numbers)) = is_bare.then(|| sorter.room_for_bare()).flatten() else { return outcome };
    let (mut count, mut line) = (0, 0);
    let outcome = loop {
        let Some(number) = numbers.next().filter(|_| !sorter.batches.is_full()) else { break Ok(true) };
        if let Err(fault) = checker.check_point(record) {
            break Err(fault);
        }
        let (id, position) = (Id::from_number(number), Some(Position::Doubles(&record.numbers)));
        sorter.batches.push_change(tick, Some(Change { id, position, group: record.group, limit: None }));
        (count, line) = (count + 1, records.line());
        match records.read(record) {
            Ok(true) if record.is_bare() => {}
            Ok(has_more) => break Ok(has_more),
            Err(fault) => break Err(fault),
        }
    };
    if count > 0 {
        sorter.count_bare(count, Origin { lane: 0, line });
    }
    outcome
}

/// Gives the sorter what a read has found, and returns `false` at the end.
#[inline]
fn take(
    outcome: Result<bool, Fault>,
    record: &mut Record,
    records: &impl Records,
    checker: &mut Checker,
    sorter: &mut Sorter,
    settings: &ReaderSettings,
) -> Result<bool> {
    if let Ok(false) = outcome {
        return Ok(false);
    }
    let (origin, text) = (Origin { lane: 0, line: records.line() }, |record: &Record| records.text_of(record));
    let add = |checked: &mut Checked<Position>, record: &Record| sorter.add(origin, checked, || text(record));
    match checker.sort_out((outcome.map(drop), record), origin, text, add).with_context(|| settings.place(origin))? {
        Ok(added) => added?,
        Err(entry) => sorter.catch_up().and_then(|_| sorter.enter(*entry))?,
    }
    Ok(true)
}
