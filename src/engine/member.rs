//! The handle that the other processes of a cluster have on process 0's engine.

use std::borrow::Borrow;

use super::moment::Moment;
use super::{Engine, Output, ShareTicket};
use crate::{ConfigError, EngineError, Key, Rejected, Update};

/// Another process's handle on the [`Engine`] in process 0. It sends points straight to the workers, and under
/// [`receive_everywhere`](crate::EngineBuilder::receive_everywhere) it gets its share of the rows.
///
/// Each process has its own time, and **a time is complete once all of them have passed it**. So a call that waits in
/// process 0, a restore too, returns only when every member has moved past its time. Queries and searches stay in process 0.
///
/// End it with [`finish`](Self::finish). Dropping it before the engine has stopped fails the job, since its points and
/// rows would be lost.
///
/// ```no_run
/// use timely_knn::{Cluster, Engine, Euclidean, Plan, Update, Window};
///
/// let cluster = Cluster::builder(["127.0.0.1:2101", "127.0.0.1:2102"], 1).connect()?;
/// let plan = Plan::builder(Euclidean::new(2)).build()?;
/// let builder = Engine::<char, i32, _>::builder(&plan, Window::all()).cluster(cluster);
/// let mut member = builder.receive_everywhere().join()?;
/// member.send_point(0, Update::upsert(1, [0.0, 0.0]))?;
/// member.finish(|output| println!("{:?}", output.changes))?;
/// # Ok::<(), timely_knn::EngineError>(())
/// ```
pub struct Member<Q, K, P, G = ()> {
    engine: Engine<Q, K, P, G>,
    /// The time of its first point.
    first: Option<i128>,
}

impl<Q: Key, K: Key, P: 'static, G: Key> Member<Q, K, P, G> {
    pub(super) fn new(engine: Engine<Q, K, P, G>) -> Self {
        Self { engine, first: None }
    }

    /// This process's time. Before the first call, it is `i128::MIN`.
    pub fn time(&self) -> i128 {
        self.engine.time()
    }

    /// As [`Engine::send_point`], but the update keeps its own sequence. Of a key's updates at one time, the greatest
    /// counts, and of equals the last one sent by the last process. See [`Engine::reserve`].
    #[inline]
    pub fn send_point(&mut self, time: i128, point: Update<K, P, G>) -> Result<(), EngineError> {
        self.send_lent_point(time, point)
    }

    #[inline]
    pub(crate) fn send_lent_point(
        &mut self,
        time: i128,
        point: Update<K, impl Borrow<P>, G>,
    ) -> Result<(), EngineError> {
        if self.engine.adaptation.is_some() {
            return Err(ConfigError::Choice("a window that adapts takes its points from process 0 alone").into());
        }
        self.engine.send_time(time)?;
        self.first.get_or_insert(time);
        let sent = self.engine.intake.point_with_own_sequence(point);
        self.engine.sent(sent, Rejected::Point)
    }

    /// Says that this process has no more points before `time`. The workers learn of it at the next other call.
    pub fn send_time(&mut self, time: i128) -> Result<(), EngineError> {
        self.engine.send_time(time)
    }

    /// As [`Engine::receive`].
    pub fn receive(&mut self) -> Result<Output<Q, K>, EngineError> {
        let output = self.engine.receive()?;
        self.check_first().map(|()| output)
    }

    /// Moves past this process's time, waits until the others have too or process 0 has flushed it, and gives what has
    /// not been given before.
    pub fn flush(&mut self) -> Result<Output<Q, K>, EngineError> {
        let time = self.time();
        self.engine.send_time(time.saturating_add(1))?;
        self.engine.dispatch()?;
        self.engine.link.wait_while(|link| link.inbox.completed <= Moment::start_of(time))?;
        self.check_first().map(|()| self.engine.link.inbox.take())
    }

    /// Writes this process's share of what [`Engine::save_in_shares`] has saved. Call it once for each ticket, before
    /// the engine saves again. [`Snapshot::with_share`](crate::Snapshot::with_share) reads it.
    pub fn save(&mut self, ticket: ShareTicket, writer: impl std::io::Write) -> Result<(), EngineError>
    where
        P: serde::Serialize,
    {
        self.engine.save_share(ticket, writer)
    }

    /// Says that no more points will come, and hands `take` the output until process 0 stops the engine.
    pub fn finish(mut self, mut take: impl FnMut(Output<Q, K>)) -> Result<(), EngineError> {
        let mut outcome = self.engine.send_time(i128::MAX).and_then(|()| self.engine.dispatch());
        while outcome.is_ok() {
            let before = self.engine.link.inbox.completed;
            outcome = self.engine.link.wait_while(|link| link.inbox.completed == before).map(drop);
            self.check_first()?;
            take(self.engine.link.inbox.take());
        }
        outcome.or_else(|error| if let EngineError::Stopped = error { Ok(()) } else { Err(error) })
    }

    /// A point from before a restore would be part of its silent moment.
    fn check_first(&self) -> Result<(), EngineError> {
        match self.first.zip(self.engine.link.inbox.restored_at.map(Moment::time)) {
            Some((time, restored)) if time <= restored => Err(EngineError::TimeWentBack { time, latest: restored + 1 }),
            _ => Ok(()),
        }
    }
}

impl<Q, K, P, G> Drop for Member<Q, K, P, G> {
    fn drop(&mut self) {
        self.engine.link.fail("a member has left the engine without finishing");
    }
}
