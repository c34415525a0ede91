//! Gives the partitions' records to the sorter, always from the partition that is furthest behind in time.
//!
//! So few records wait in memory however the broker hands them over, and their order does not depend on that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::vec;

use anyhow::{Context, Result, bail, ensure};
use rdkafka::Offset;

use super::fetcher::{Fetcher, LOST, Order, Parcel, Report};
use super::links::{self, Briefing, spawn};
use super::messages::MessageReader;
use crate::clock::StampKind;
use crate::console::Interrupted;
use crate::kafka::{Survey, Topic};
use crate::source::order::bookmark::Bookmark;
use crate::source::order::entry::{Entry, Origin, Witness};
use crate::source::order::settings::BACKLOG_BYTES;
use crate::source::order::shared::SharedSorter;
use crate::source::order::sorter::Sorter;
use crate::table::{Sample, Schema};

const POLL: Duration = Duration::from_millis(50);
/// How often the topic is asked for new partitions.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// The job gets its turn with the sorter after so many records.
const STEPS_PER_ROUND: usize = 1_024;
/// A partition that holds the others back for this long is named.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// What was found when the topic was opened.
pub struct Start {
    pub topic: Arc<Topic>,
    pub survey: Survey,
    pub partitions: u32,
    /// Under `--until-end`.
    pub ends: Option<Vec<u64>>,
    pub sample: Sample,
    pub reader: MessageReader,
    pub schema: Schema,
}

struct Lane {
    /// Those that the sorter has not had all of, each beside its entries.
    parcels: VecDeque<(Parcel, vec::IntoIter<Entry>)>,
    /// The offset after the last parcel that has come.
    received: u64,
    /// When the last record came.
    heard: Instant,
    has_ended: bool,
}

struct Merger<'a> {
    shared: &'a SharedSorter,
    topic: Arc<Topic>,
    survey: Arc<Survey>,
    /// By process.
    fetchers: Vec<Sender<Order>>,
    lanes: Vec<Lane>,
    has_named_a_lane: bool,
}

pub fn run(shared: &SharedSorter, start: Start) -> Result<()> {
    let Start { topic, survey, partitions, ends, sample, mut reader, schema } = start;
    let (settings, conventions) = (&shared.settings, shared.lock().state().conventions);
    let from = first_offsets(shared, &survey, partitions)?;
    if settings.timing.has_integers() {
        reader.kind = StampKind::Integer;
    }
    reader.records.set_conventions(conventions);
    let (briefing, (to_merger, reports)) = (Briefing { sample, kind: reader.kind, conventions }, mpsc::channel());

    let ((bell, orders), fetcher) = (mpsc::channel(), Fetcher::new(&topic, settings, reader, &schema)?);
    let (mut fetchers, own_reports) = (vec![bell.clone()], to_merger.clone());
    for socket in std::mem::take(&mut *topic.links.lock().expect("a panic ends the process")) {
        fetchers.push(links::connect(socket, fetchers.len(), &briefing, topic.settings.timeout, to_merger.clone())?);
    }
    let fetcher = spawn("fetcher", move || {
        fetcher.run(&orders, &bell, &mut |report| match report {
            Report::Alive => Ok(()),
            report => own_reports.send(report).ok().context("the merger has ended"),
        });
    })?;
    let survey = Arc::new(survey);
    if ends.is_none() {
        watch_partitions(Arc::clone(&survey), to_merger)?;
    }

    let mut merger = Merger { shared, topic, survey, fetchers, lanes: Vec::new(), has_named_a_lane: false };
    let outcome = merger.add_lanes(&from, ends.as_deref()).and_then(|()| merger.merge(&reports));
    merger.fetchers.iter().for_each(|fetcher| drop(fetcher.send(Order::Stop)));
    drop(fetcher.join());
    outcome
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

fn watch_partitions(survey: Arc<Survey>, merger: Sender<Report>) -> Result<()> {
    let watch = move || {
        while merger.send(survey.partitions().map_or(Report::Alive, Report::Partitions)).is_ok() {
            survey.listen(SURVEY_INTERVAL);
        }
    };
    spawn("partitions", watch).map(drop)
}

impl Merger<'_> {
    /// `from` has an offset for each new partition.
    fn add_lanes(&mut self, from: &[(u64, Option<Witness>)], ends: Option<&[u64]>) -> Result<()> {
        let mut sorter = self.shared.lock();
        sorter.enter(Entry::Awake((self.lanes.len() + from.len()) as u32))?;
        for &(from, witness) in from {
            let lane = self.lanes.len() as u32;
            sorter.enter(Entry::Reached(Origin { lane, line: from }))?;
            self.lanes.push(Lane { parcels: VecDeque::new(), received: from, heard: Instant::now(), has_ended: false });
            self.order(lane, Order::Read { lane, from, until: ends.map(|ends| ends[lane as usize]), witness });
        }
        Ok(())
    }

    /// A fetcher that has failed says so in a report.
    fn order(&self, lane: u32, order: Order) {
        drop(self.fetchers[lane as usize % self.fetchers.len()].send(order));
    }

    fn merge(&mut self, reports: &Receiver<Report>) -> Result<()> {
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

    fn receive(&mut self, report: Report) -> Result<()> {
        match report {
            Report::Parcel(mut parcel) => {
                let (lane, entries) = (&mut self.lanes[parcel.lane as usize], std::mem::take(&mut parcel.entries));
                lane.received = parcel.next;
                if !entries.is_empty() {
                    lane.heard = Instant::now();
                }
                lane.parcels.push_back((parcel, entries.into_iter()));
            }
            Report::Partitions(count) if count as usize > self.lanes.len() => {
                self.shared.settings.console.note(&format!("{} now has {count} partitions", self.shared.settings.name));
                self.add_lanes(&vec![(0, None); count as usize - self.lanes.len()], None)?;
            }
            Report::Outage => (0..self.lanes.len()).try_for_each(|lane| self.wake(lane))?,
            Report::Failed(cause) => bail!(cause),
            Report::Partitions(_) | Report::Alive => {}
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
            true => !lane.parcels.is_empty(),
            false => is_starved && lane.parcels.is_empty() && lane.heard.elapsed() >= patience,
        };
        if !self.lanes.iter().zip(&was_idle).any(may_change) {
            return Ok(());
        }
        let ends = self.survey.offsets(self.lanes.len() as u32, Offset::End).ok();
        let is_read = |(place, lane): (usize, &Lane)| {
            lane.parcels.is_empty() && ends.as_ref().is_some_and(|ends| ends[place] <= lane.received)
        };
        let is_read: Vec<_> = self.lanes.iter().enumerate().map(is_read).collect();
        // Those that wake come first, since time moves on when one falls idle.
        (0..self.lanes.len()).filter(|&lane| !is_read[lane]).try_for_each(|lane| self.wake(lane))?;
        let falls_idle =
            |&lane: &usize| !was_idle[lane] && self.lanes[lane].heard.elapsed() >= patience && is_read[lane];
        (0..self.lanes.len()).filter(falls_idle).try_for_each(|lane| self.shared.lock().enter(Entry::Idle(lane as u32)))
    }

    /// Returns whether it has to wait for a parcel.
    fn feed(&mut self, sorter: &mut Sorter) -> Result<bool> {
        for _ in 0..STEPS_PER_ROUND {
            let Some(place) = self.next_lane(sorter) else { return Ok(true) };
            let lane = &mut self.lanes[place];
            let Some((parcel, entries)) = lane.parcels.front_mut() else {
                self.name_if_slow(place);
                return Ok(true);
            };
            match entries.next() {
                Some(Entry::Record { origin, mut record, text }) => sorter.add(origin, &mut record.lend(), || text)?,
                Some(entry) => sorter.catch_up().and_then(|_| sorter.enter(entry))?,
                None => {}
            }
            if entries.len() > 0 {
                continue;
            }
            let Parcel { lane: number, conventions, next, is_last, .. } = *parcel;
            lane.parcels.pop_front();
            lane.has_ended = is_last;
            self.order(number, Order::More(number));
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
            return (0..self.lanes.len()).max_by_key(|&lane| self.lanes[lane].parcels.len());
        }
        let awake = sorter.lanes().iter().enumerate().filter(|(_, lane)| !lane.idle);
        awake.min_by_key(|(_, lane)| lane.latest).map(|(place, _)| place)
    }

    fn name_if_slow(&mut self, lane: usize) {
        let holds_others = self.lanes[lane].heard.elapsed() > LONG_WAIT
            && self.lanes.iter().any(|other| !other.parcels.is_empty())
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
