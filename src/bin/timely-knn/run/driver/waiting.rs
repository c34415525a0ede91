//! What the driver does when the input that it needs has nothing to give.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use timely_knn::timely::worker::Worker;

use super::{Driver, POLL};
use crate::clock::{Time, wall_clock};
use crate::id::IdKey;
use crate::run::position::Position;
use crate::source::Feed;

impl<K: IdKey, P: Position, G: IdKey> Driver<K, P, G> {
    /// A bad record stops the run once the ticks before it are out, or sooner if that would mean waiting on a pipe.
    pub(super) fn fail_if_an_input_did(&mut self, worker: &mut Worker) -> Result<()> {
        let until = |other_is_live| if other_is_live { Time::MAX } else { self.now };
        let of_points = self.points.failure_by(until(self.queries.as_ref().is_some_and(Feed::is_open_pipe)));
        let of_queries =
            self.queries.as_ref().and_then(|queries| queries.failure_by(until(self.points.is_open_pipe())));
        if let Some(message) = of_points.or(of_queries) {
            self.drain(worker)?;
            bail!(message);
        }
        Ok(())
    }

    /// Says which pipe the other input has been waiting on.
    pub(super) fn report_waiting(&mut self) {
        let (points_at, queries_at) = self.horizons();
        let Some(queries) = self.queries.as_ref().filter(|_| !self.settings.timing.arrival) else { return };
        let (points, queries) = ((&self.points.name, self.points.live), (&queries.name, queries.live));
        let ((slow, live), (ahead, _)) = match (points_at, queries_at) {
            (_, Some(_)) if !self.spec.timed_queries => (queries, points),
            (Some(points_at), Some(queries_at)) if points_at < queries_at => (points, queries),
            (Some(points_at), Some(queries_at)) if queries_at < points_at => (queries, points),
            (None, Some(_)) => (queries, points),
            _ => return self.waiting_since = Some(Instant::now()),
        };
        if live && self.waiting_since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some() {
            let cure = match self.spec.timed_queries {
                true => "a tick needs a later stamp from both; send heartbeats (op = tick)",
                false => "queries without a time are read to their end first; give them a time",
            };
            self.settings
                .host
                .note(&format!("waiting for {slow}, which holds back {ahead}: {cure}, or use --clock arrival"));
        }
    }

    /// How long to sleep for want of input. Under the wall clock, a tick also ends by itself.
    pub(super) fn patience(&self) -> Duration {
        if !self.settings.timing.arrival {
            return POLL;
        }
        let left = Duration::from_nanos((self.now - wall_clock()).clamp(1_000, POLL.as_nanos() as Time) as u64);
        if self.records_now > 0 { left } else { left.max(POLL / 5) }
    }
}
