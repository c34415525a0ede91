//! The two inputs as one: how far both have come, and what to say when one holds the other back.

use std::time::{Duration, Instant};

use super::settings::RunSettings;
use crate::clock::Time;
use crate::mark::Mark;
use crate::source::{Feed, Run};

pub struct Feeds {
    pub points: Feed,
    pub queries: Option<Feed>,
    /// When the wait for an input began, unless it has been reported.
    waiting_since: Option<Instant>,
    /// The tick at which it began.
    waiting_at: Time,
}

impl Feeds {
    pub fn new(points: Feed, queries: Option<Feed>) -> Self {
        Self { points, queries, waiting_since: Some(Instant::now()), waiting_at: Time::MIN }
    }

    /// The earliest tick that the points may still have records for, and the queries.
    pub fn horizons(&mut self) -> (Option<Time>, Option<Time>) {
        (self.points.horizon(), self.queries.as_mut().and_then(Feed::horizon))
    }

    /// Between files a tick's points go first, so that the rejects have one order. A pipe is never left waiting.
    pub fn due_queries(&mut self, now: Time) -> Option<Run> {
        let points_done = self.points.live || self.points.horizon().is_none_or(|tick| tick > now);
        self.queries.as_mut().filter(|queries| queries.live || points_done)?.take_due(now)
    }

    /// How far each has been read.
    pub fn marks(&self) -> Vec<Mark> {
        [&self.points].into_iter().chain(&self.queries).map(|feed| feed.progress().mark).collect()
    }

    /// A bad record stops the run once the ticks before it are fed, or sooner if that would mean waiting on a pipe.
    pub fn failure(&self, now: Time) -> Option<String> {
        let until = |other_is_live| if other_is_live { Time::MAX } else { now };
        let of_points = self.points.failure_by(until(self.queries.as_ref().is_some_and(Feed::is_open_pipe)));
        of_points.or_else(|| self.queries.as_ref()?.failure_by(until(self.points.is_open_pipe())))
    }

    /// Says, once, which pipe the other input has been waiting on.
    pub fn report_waiting(&mut self, now: Time, timed_queries: bool, settings: &RunSettings) {
        if std::mem::replace(&mut self.waiting_at, now) != now {
            self.waiting_since = self.waiting_since.map(|_| Instant::now());
        }
        let (points_at, queries_at) = self.horizons();
        let Some(queries) = self.queries.as_ref().filter(|_| !settings.timing.arrival) else { return };
        let (points, queries) = ((&self.points.name, self.points.live), (&queries.name, queries.live));
        let ((slow, live), (ahead, _)) = match (points_at, queries_at) {
            (_, Some(_)) if !timed_queries => (queries, points),
            (Some(points_at), Some(queries_at)) if points_at < queries_at => (points, queries),
            (Some(points_at), Some(queries_at)) if queries_at < points_at => (queries, points),
            (None, Some(_)) => (queries, points),
            _ => return self.waiting_since = Some(Instant::now()),
        };
        if live && self.waiting_since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some() {
            let cure = match timed_queries {
                true => "a tick needs a later stamp from both; send heartbeats (op = tick)",
                false => "queries without a time are read to their end first; give them a time",
            };
            settings
                .host
                .note(&format!("waiting for {slow}, which holds back {ahead}: {cure}, or use --clock arrival"));
        }
    }
}
