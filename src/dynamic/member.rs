//! Another process's handle on a running engine.

use super::engine::{misfit, narrowed, with_misfits};
use super::keys::{ByKeys, IdKey, with_keys};
use super::{Id, Job, Output, Position, Update};
use crate::{EngineError, Rejected, ShareTicket};

type Keyed<K, G> = crate::Member<K, K, Position, G>;

/// As the generic [`Member`](crate::Member), whose methods do the same.
pub struct Member {
    pub(super) job: Job,
    pub(super) keyed: ByKeys<Keyed<u64, ()>, Keyed<Id, Id>>,
    /// The points whose ids or groups the job's keys cannot hold.
    pub(super) misfits: Vec<Rejected<Id, Id>>,
}

impl Member {
    /// This process's time.
    pub fn time(&self) -> i128 {
        with_keys!(&self.keyed, |member| member.time())
    }

    /// Adds, moves or deletes a point. The update keeps its own sequence.
    pub fn send_point(&mut self, time: i128, point: Update) -> Result<(), EngineError> {
        let id = point.key;
        let sent = with_keys!(&mut self.keyed, |member| narrowed(&point, self.job.keys)
            .map(|point| member.send_lent_point(time, point)));
        sent.unwrap_or_else(|| self.send_time(time).map(|()| self.misfits.push(Rejected::Point(id, misfit()))))
    }

    /// Says that this process has no more points before `time`.
    pub fn send_time(&mut self, time: i128) -> Result<(), EngineError> {
        with_keys!(&mut self.keyed, |member| member.send_time(time))
    }

    /// Gives what the workers have completed, without waiting for them.
    pub fn receive(&mut self) -> Result<Output, EngineError> {
        Ok(with_misfits(with_keys!(&mut self.keyed, |member| IdKey::with_ids(member.receive()?)), &mut self.misfits))
    }

    /// Moves past this process's time, and waits for the output of that time.
    pub fn flush(&mut self) -> Result<Output, EngineError> {
        Ok(with_misfits(with_keys!(&mut self.keyed, |member| IdKey::with_ids(member.flush()?)), &mut self.misfits))
    }

    /// Writes this process's share of a snapshot.
    pub fn save(&mut self, ticket: ShareTicket, writer: &mut dyn std::io::Write) -> Result<(), EngineError> {
        with_keys!(&mut self.keyed, |member| member.save(ticket, writer))
    }

    /// Says that no more points will come, and hands `take` the output until process 0 stops the engine.
    pub fn finish(self, mut take: impl FnMut(Output)) -> Result<(), EngineError> {
        let Self { keyed, mut misfits, .. } = self;
        with_keys!(keyed, |member| member.finish(|output| take(with_misfits(IdKey::with_ids(output), &mut misfits))))
    }
}
