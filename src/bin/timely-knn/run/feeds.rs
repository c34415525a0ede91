//! The inputs as one: how far all have come, and what to say when one holds another back.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::settings::RunSettings;
use crate::clock::Time;
use crate::source::{Feed, Run};
use crate::table::Side;

pub struct Feeds {
    /// The points, and then any inputs of queries.
    pub all: Vec<Feed>,
    /// When the wait for an input began, unless it has been reported.
    waiting_since: Option<Instant>,
    /// The tick at which it began.
    waiting_at: Time,
}

impl Feeds {
    pub fn new(all: Vec<Feed>) -> Self {
        Self { all, waiting_since: Some(Instant::now()), waiting_at: Time::MIN }
    }

    pub fn points(&self) -> &Feed {
        &self.all[0]
    }

    /// The input of `--queries`.
    pub fn queries(&mut self) -> Option<&mut Feed> {
        self.all.get_mut(1).filter(|feed| !feed.settings.is_inlet)
    }

    /// Returns whether any has news.
    pub fn pull(&mut self) -> bool {
        self.all.iter_mut().map(Feed::pull).filter(|&has_news| has_news).count() > 0
    }

    /// The earliest tick that any may still have records for, or `None` if none holds anything back.
    pub fn horizon(&mut self) -> Option<Time> {
        self.all.iter_mut().filter_map(Feed::horizon).min()
    }

    /// Whether all have ended but those that other threads write to.
    pub fn have_ended(&self) -> bool {
        self.all.iter().all(|feed| feed.has_ended() || feed.settings.is_inlet)
    }

    /// Whether a journal or a file of queries has records that are not taken yet. What was posted does not count while
    /// the job `is_starved`, since a quiet input may hold it back for any time.
    pub fn are_catching_up(&mut self, is_starved: bool) -> bool {
        let has_records = |feed: &mut Feed| feed.settings.is_inlet && !is_starved && feed.horizon().is_some();
        self.all.iter_mut().any(|feed| has_records(feed) || feed.is_replaying())
    }

    /// Tells each that the job goes from `now` to `next`. Returns `false` if one has news that comes first.
    pub fn pass(&mut self, now: Time, next: Time) -> bool {
        self.all.iter_mut().all(|feed| feed.pass(now, next))
    }

    /// Between files a tick's points go first, so that the rejects have one order. A pipe is never left waiting.
    pub fn take_due(&mut self, now: Time) -> Option<(Side, Run)> {
        let (points, queries) = self.all.split_first_mut().expect("there are points");
        if let Some(run) = points.take_due(now) {
            return Some((Side::Points, run));
        }
        let points_done = points.settings.live || points.horizon().is_none_or(|tick| tick > now);
        let mut ready = queries.iter_mut().filter(|queries| queries.settings.live || points_done);
        Some((Side::Queries, ready.find_map(|queries| queries.take_due(now))?))
    }

    pub fn seen(&self) -> u64 {
        self.all.iter().map(Feed::seen).sum()
    }

    /// A bad record stops the run once the ticks before it are fed, or sooner if that would mean waiting on a pipe.
    pub fn failure(&self, now: Time) -> Option<String> {
        let until = if self.all.iter().any(Feed::is_open) { Time::MAX } else { now };
        self.all.iter().find_map(|feed| feed.failure_by(until))
    }

    /// Queries without a time are waited for however long they take.
    pub fn idle_after(&mut self, patience: Duration, timed_queries: bool) -> Result<()> {
        let mut timed = self.all.iter_mut().filter(|feed| timed_queries || feed.settings.side == Side::Points);
        timed.try_for_each(|feed| feed.idle_after(patience))
    }

    /// Says, once, which pipe the other input has been waiting on.
    pub fn report_waiting(&mut self, now: Time, timed_queries: bool, settings: &RunSettings) {
        if std::mem::replace(&mut self.waiting_at, now) != now {
            self.waiting_since = self.waiting_since.map(|_| Instant::now());
        }
        let [points, queries, ..] = &mut self.all[..] else { return };
        if queries.settings.arrival || settings.idle.is_some() && timed_queries {
            return;
        }
        let (slow, ahead) = match (points.horizon(), queries.horizon()) {
            (_, Some(_)) if !timed_queries => (queries, points),
            (Some(points_at), Some(queries_at)) if points_at < queries_at => (points, queries),
            (Some(points_at), Some(queries_at)) if queries_at < points_at => (queries, points),
            (None, Some(_)) => (queries, points),
            _ => return self.waiting_since = Some(Instant::now()),
        };
        let is_long = |since: &mut Instant| since.elapsed() > Duration::from_secs(1);
        if slow.settings.live && self.waiting_since.take_if(is_long).is_some() {
            let cure = match timed_queries {
                true => "a tick needs a later stamp from both; send heartbeats (op = tick), or use --idle",
                false => "queries without a time are read to their end first; give them a time",
            };
            let clock = if slow.settings.side == Side::Queries { "--query-clock" } else { "--clock" };
            let (slow, ahead) = (&slow.settings.name, &ahead.settings.name);
            settings
                .console
                .note(&format!("waiting for {slow}, which holds back {ahead}: {cure}, or use {clock} arrival"));
        }
    }
}
