//! Gives the partitions' records to the sorter, always from the partition that is furthest behind in time.
//!
//! So few records wait in memory however the broker hands them over, and their order does not depend on that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::Offset;

use super::fetcher::LOST;
use super::fetchers::Fetchers;
use crate::clock::StampKind;
use crate::console::Interrupted;
use crate::kafka::{Survey, Topic};
use crate::source::fetching::{Briefing, Delivery, FetchOrder, FetchReport, RemoteFetcher};
use crate::source::opened::InputSettings;
use crate::source::order::bookmark::Bookmark;
use crate::source::order::entry::{Entry, Origin, Witness};
use crate::source::order::settings::BACKLOG_BYTES;
use crate::source::order::shared::SharedSorter;
use crate::source::order::sorter::Sorter;
use crate::source::steps::{Step, StepKind};
use crate::table::{GroupCensus, Sample};

const POLL: Duration = Duration::from_millis(50);
/// How often the topic is asked for new partitions.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// The job gets its turn with the sorter after so many records.
const RECORDS_PER_ROUND: u64 = 1_024;
/// A partition that holds the others back for this long is named.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// What was found when the topic was opened.
pub struct Start {
    pub topic: Arc<Topic>,
    pub input: InputSettings,
    pub census: GroupCensus,
    pub survey: Survey,
    pub partitions: u32,
    /// Under `--until-end`.
    pub ends: Option<Vec<u64>>,
    pub sample: Sample,
    /// That of the sample's own stamp.
    pub kind: StampKind,
}

struct Lane {
    /// The deliveries that still have steps for the sorter.
    deliveries: VecDeque<Box<Delivery>>,
    /// The offset after the last delivery that has come.
    received: u64,
    /// When the last record came.
    heard: Instant,
    has_ended: bool,
}

struct Merger<'a> {
    shared: &'a SharedSorter,
    topic: Arc<Topic>,
    survey: Arc<Survey>,
    /// The fetchers of this process, and those of the others in their order.
    own: Fetchers,
    others: Vec<Arc<dyn RemoteFetcher>>,
    lanes: Vec<Lane>,
    has_named_a_lane: bool,
}

pub fn run(shared: &SharedSorter, start: Start, others: Vec<Arc<dyn RemoteFetcher>>) -> Result<()> {
    let Start { topic, input, census, survey, partitions, ends, sample, kind } = start;
    let (settings, conventions) = (&shared.settings, shared.lock().state().conventions);
    let from = first_offsets(shared, &survey, partitions)?;
    let kind = if settings.timing.has_integers() { StampKind::Integer } else { kind };
    let (briefing, (to_merger, reports)) = (Briefing { sample, kind, conventions }, mpsc::channel());

    others.iter().for_each(|other| other.start(briefing.clone(), to_merger.clone()));
    let own_reports = to_merger.clone();
    let own = Fetchers::new((&input, settings), census, briefing, move |report| drop(own_reports.send(report)));
    let survey = Arc::new(survey);
    if ends.is_none() {
        watch_partitions(Arc::clone(&survey), to_merger)?;
    }

    let mut merger = Merger { shared, topic, survey, own, others, lanes: Vec::new(), has_named_a_lane: false };
    let outcome = merger.add_lanes(&from, ends.as_deref()).and_then(|()| merger.merge(&reports));
    let stopped = (0..=merger.others.len()).try_for_each(|process| merger.order(process as u32, FetchOrder::Stop));
    merger.own.join();
    outcome.and(stopped)
}

/// Where earlier runs left each partition, or else its beginning. Each has its witness, unless retention has taken that.
fn first_offsets(shared: &SharedSorter, survey: &Survey, partitions: u32) -> Result<Vec<(u64, Option<Witness>)>> {
    let (settings, Bookmark { next: saved, witnesses, .. }) = (&shared.settings, shared.lock().state().clone());
    let (name, had) = (&settings.name, saved.len());
    ensure!(
        had <= partitions as usize,
        "{name} has {partitions} partitions, and had {had}: it is not the checkpoint's topic"
    );
    let starts = survey.insist(|survey| survey.offsets(partitions, Offset::Beginning))?;
    let mut offsets: Vec<_> = starts.iter().map(|&start| (start, None)).collect();
    let ends = survey.insist(|survey| survey.offsets(partitions, Offset::End))?;
    for (lane, line) in saved.into_iter().enumerate().filter_map(|(lane, line)| Some((lane, line?))) {
        let place = settings.place(Origin { lane: lane as u32, line });
        ensure!((starts[lane]..=ends[lane]).contains(&line), "{place}: {LOST}");
        offsets[lane] = (line, witnesses.get(&(lane as u32)).copied().filter(|witness| witness.offset >= starts[lane]));
    }
    Ok(offsets)
}

fn watch_partitions(survey: Arc<Survey>, merger: Sender<FetchReport>) -> Result<()> {
    let watch = move || {
        while merger.send(FetchReport::Partitions(survey.partitions().unwrap_or(0))).is_ok() {
            survey.listen(SURVEY_INTERVAL);
        }
    };
    thread::Builder::new().name("partitions".into()).spawn(watch).map(drop).context("cannot start a thread")
}

impl Merger<'_> {
    /// `from` has an offset for each new partition.
    fn add_lanes(&mut self, from: &[(u64, Option<Witness>)], ends: Option<&[u64]>) -> Result<()> {
        let mut sorter = self.shared.lock();
        sorter.enter(Entry::Awake((self.lanes.len() + from.len()) as u32))?;
        for &(from, witness) in from {
            let lane = self.lanes.len() as u32;
            sorter.enter(Entry::Reached(Origin { lane, line: from }))?;
            self.lanes.push(Lane {
                deliveries: VecDeque::new(),
                received: from,
                heard: Instant::now(),
                has_ended: false,
            });
            self.order(lane, FetchOrder::Read { lane, from, until: ends.map(|ends| ends[lane as usize]), witness })?;
        }
        Ok(())
    }

    /// Gives the order to the lane's fetcher. One that has failed says so in a report.
    fn order(&mut self, lane: u32, order: FetchOrder) -> Result<()> {
        match lane as usize % (1 + self.others.len()) {
            0 => self.own.order(order)?,
            process => self.others[process - 1].order(order),
        }
        Ok(())
    }

    fn merge(&mut self, reports: &Receiver<FetchReport>) -> Result<()> {
        let mut is_starved = false;
        while !self.lanes.iter().all(|lane| lane.has_ended) {
            if self.shared.settings.console.interrupted() {
                return Err(Interrupted::error());
            }
            let first = if is_starved { reports.recv_timeout(POLL).ok() } else { None };
            first.into_iter().chain(reports.try_iter()).try_for_each(|report| self.receive(report))?;
            if let Some(patience) = self.topic.settings.idle.filter(|_| !self.shared.settings.arrival) {
                self.judge_idleness(patience, is_starved)?;
            }
            let mut sorter = self.shared.lock();
            is_starved = self.feed(&mut sorter)?;
            if sorter.batches.has_news || sorter.batches.has_sent {
                self.shared.hand_over(sorter, BACKLOG_BYTES);
            }
        }
        Ok(())
    }

    fn receive(&mut self, report: FetchReport) -> Result<()> {
        match report {
            FetchReport::Delivery(delivery) => {
                let lane = &mut self.lanes[delivery.lane as usize];
                lane.received = delivery.next;
                if !delivery.steps.list.is_empty() {
                    lane.heard = Instant::now();
                }
                lane.deliveries.push_back(delivery);
            }
            FetchReport::Partitions(count) if count as usize > self.lanes.len() => {
                self.shared.settings.console.note(&format!("{} now has {count} partitions", self.shared.settings.name));
                self.add_lanes(&vec![(0, None); count as usize - self.lanes.len()], None)?;
            }
            FetchReport::Outage => (0..self.lanes.len()).try_for_each(|lane| self.wake(lane))?,
            FetchReport::Failed(cause) => bail!(cause),
            FetchReport::Partitions(_) => {}
        }
        Ok(())
    }

    fn wake(&mut self, lane: usize) -> Result<()> {
        let mut sorter = self.shared.lock();
        self.lanes[lane].heard = Instant::now();
        match sorter.lanes()[lane].idle && !self.lanes[lane].has_ended {
            true => sorter.enter(Entry::Woken(lane as u32)),
            false => Ok(()),
        }
    }

    /// The broker is asked before any partition falls idle or wakes, since one with unread records is never idle.
    fn judge_idleness(&mut self, patience: Duration, is_starved: bool) -> Result<()> {
        let was_idle: Vec<_> = self.shared.lock().lanes().iter().map(|lane| lane.idle).collect();
        let may_change = |(lane, &was_idle): (&Lane, &bool)| match was_idle {
            true => !lane.deliveries.is_empty(),
            false => is_starved && lane.deliveries.is_empty() && lane.heard.elapsed() >= patience,
        };
        if !self.lanes.iter().zip(&was_idle).any(may_change) {
            return Ok(());
        }
        let ends = self.survey.offsets(self.lanes.len() as u32, Offset::End).ok();
        let is_read = |(place, lane): (usize, &Lane)| {
            lane.deliveries.is_empty() && ends.as_ref().is_some_and(|ends| ends[place] <= lane.received)
        };
        let is_read: Vec<_> = self.lanes.iter().enumerate().map(is_read).collect();
        // Those that wake come first, since time moves on when one falls idle.
        (0..self.lanes.len()).filter(|&lane| !is_read[lane]).try_for_each(|lane| self.wake(lane))?;
        let falls_idle =
            |&lane: &usize| !was_idle[lane] && self.lanes[lane].heard.elapsed() >= patience && is_read[lane];
        (0..self.lanes.len()).filter(falls_idle).try_for_each(|lane| self.shared.lock().enter(Entry::Idle(lane as u32)))
    }

    /// Returns whether it has to wait for a delivery.
    fn feed(&mut self, sorter: &mut Sorter) -> Result<bool> {
        let end = sorter.state().seen + RECORDS_PER_ROUND;
        while sorter.state().seen < end {
            let Some(place) = self.next_lane(sorter) else { return Ok(true) };
            let lane = &mut self.lanes[place];
            let Some(delivery) = lane.deliveries.front_mut() else {
                self.name_if_slow(place);
                return Ok(true);
            };
            enter_step(delivery, sorter)?;
            let Some(done) = lane.deliveries.pop_front_if(|delivery| delivery.steps.list.is_empty()) else { continue };
            let Delivery { lane: number, conventions, next, is_last, .. } = *done;
            lane.has_ended = is_last;
            self.order(number, FetchOrder::More(number))?;
            let known = sorter.state().conventions;
            let news = [
                (known.or(conventions) != known).then_some(Entry::Learned(known.or(conventions))),
                (sorter.state().next[place] < Some(next))
                    .then_some(Entry::Reached(Origin { lane: number, line: next })),
                is_last.then_some(Entry::LaneEnded(number)),
            ];
            news.into_iter().flatten().try_for_each(|entry| sorter.enter(entry))?;
        }
        Ok(false)
    }

    fn next_lane(&self, sorter: &Sorter) -> Option<usize> {
        if self.shared.settings.arrival {
            return (0..self.lanes.len()).max_by_key(|&lane| self.lanes[lane].deliveries.len());
        }
        let awake = sorter.lanes().iter().enumerate().filter(|(_, lane)| !lane.idle);
        awake.min_by_key(|(_, lane)| lane.latest).map(|(place, _)| place)
    }

    fn name_if_slow(&mut self, lane: usize) {
        let holds_others = self.lanes[lane].heard.elapsed() > LONG_WAIT
            && self.lanes.iter().any(|other| !other.deliveries.is_empty())
            && self.topic.settings.idle.is_none();
        if holds_others && !std::mem::replace(&mut self.has_named_a_lane, true) {
            let settings = &self.shared.settings;
            settings.console.note(&format!(
                "waiting for partition {lane} of {}: a tick needs a later stamp from every partition; send heartbeats \
                 (op = tick), or use --idle",
                settings.name
            ));
        }
    }
}

/// Gives the sorter the delivery's next step. It stops after a row that moves its lane's time on, since another lane may
/// then be behind.
fn enter_step(Delivery { lane, steps, places, texts, .. }: &mut Delivery, sorter: &mut Sorter) -> Result<()> {
    let (mut rows, stamp, line) = match steps.list.pop_front() {
        Some(Step { kind: StepKind::Rows(rows), stamp, line }) => (rows, stamp, line),
        Some(Step { kind: StepKind::Other(entry), .. }) => return sorter.catch_up().and_then(|_| sorter.enter(*entry)),
        None => return Ok(()),
    };
    let origin = |row: usize| Origin { lane: *lane, line: places[row].0 };
    let text = |row: usize| texts[row.checked_sub(1).map_or(0, |before| places[before].1)..places[row].1].to_owned();
    let latest = |sorter: &Sorter| sorter.lanes()[*lane as usize].latest;
    let before = latest(sorter);
    let end = if stamp.map(|(_, stamp)| stamp) > before { rows.start + 1 } else { rows.end };
    if let Some(parcel) = steps.parcel(rows.start..end) {
        let stamp = stamp.context("internal error: rows without a stamp were held back")?;
        match sorter.refusal(origin(rows.start), stamp)? {
            Some(reason) => (rows.start..end).try_for_each(|row| {
                sorter.enter(Entry::Bad { origin: origin(row), reason: reason.clone(), text: text(row) })
            })?,
            None => ensure!(sorter.add_parcel(origin(end - 1), stamp, parcel)?, "internal error: rows have no tick"),
        }
        rows.start = end;
    } else {
        while latest(sorter) == before
            && let Some(row) = rows.next()
        {
            let mut record = steps.record(row, stamp, sorter.settings());
            sorter.add(origin(row), &mut record, || text(row))?;
        }
    }
    if !rows.is_empty() {
        steps.list.push_front(Step { stamp, line, kind: StepKind::Rows(rows) });
    }
    Ok(())
}
