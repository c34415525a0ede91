//! The operators behind a plain handle, for programs that are not timely jobs.
//!
//! ```text
//! caller's thread:  Engine -> Intake -> Link -- commands --> worker 0 -> the dataflow, on every worker
//!                   Output <- Inbox <-- Link <-- notices ---------------------+
//! ```

mod adaptation;
mod builder;
mod dataflow;
mod inbox;
mod intake;
mod link;
#[cfg(feature = "cluster")]
mod member;
mod moment;
mod outlet;
mod output;
mod part;
mod reading;
mod restore;
mod rows;
mod save;
mod snapshot;
mod spin;
mod terms;
mod worker;

pub use adaptation::Detector;
pub use builder::EngineBuilder;
#[cfg(feature = "cluster")]
pub use member::Member;
pub use output::{Detail, Output, Reporting};
pub use part::Part;
#[cfg(feature = "cluster")]
pub use save::ShareTicket;
pub use snapshot::Snapshot;

use std::borrow::Borrow;

use crate::operators::Extent;
use crate::runtime::EngineError;
use crate::window::{Order, Resize};
use crate::{ConfigError, Key, Limit, Query, Reason, Rejected, Update, Window};
use adaptation::Adaptation;
use intake::Intake;
use link::Link;
use moment::Moment;
use worker::Command;

/// Records go to the workers when a time ends with this load packed, or at any record with the second.
const LOADS: (usize, usize) = (1024, 16_384);

/// Standing queries with keys `Q` over points with keys `K`, positions `P` and groups `G`, on timely workers of its own.
///
/// Calls apply in order, and so do the records of one call, whatever their sequences. Times are integers in any unit. A
/// time may repeat, and may not go back. Bad records come back in [`Output::rejected`].
///
/// [`push`](Self::push), [`watch`](Self::watch) and [`advance`](Self::advance) wait for their changes. For throughput,
/// or to give each record its own time, use the `send` calls instead. Those wait only while the workers are behind, and
/// [`receive`](Self::receive) or [`flush`](Self::flush) collects what they caused.
///
/// Dropping the engine ends its threads.
///
/// ```
/// use timely_knn::{Engine, Euclidean, Limit, Neighbor, Plan, Query, Update, Window};
///
/// let plan = Plan::builder(Euclidean::new(2)).build()?;
/// let mut engine = Engine::builder(&plan, Window::time(60)?).workers(2).start()?;
/// engine.watch(0, [Query::upsert('a', [0.0, 0.0], Limit::nearest(1))])?;
///
/// let output = engine.push(10, [Update::upsert(1, [3.0, 4.0]), Update::upsert(2, [9.0, 9.0])])?;
/// assert_eq!(output.changes, [(Neighbor::new('a', 1, 5.0), 10, 1)]);
/// assert_eq!(engine.answer(&'a')?, Some(vec![(1, 5.0)]));
/// assert_eq!(engine.advance(100)?.changes, [(Neighbor::new('a', 1, 5.0), 70, -1)]);
/// # Ok::<(), timely_knn::EngineError>(())
/// ```
pub struct Engine<Q, K, P, G = ()> {
    intake: Intake<Q, K, P, G>,
    link: Link<Q, K, G>,
    terms: terms::Terms,
    /// Under a self-join, its limit, and the point that a query's key is.
    self_join: Option<crate::answers::Own<Q, K>>,
    searches_self: bool,
    keeps_holders: bool,
    extras: Option<builder::ReadExtras<Q, K, P>>,
    adaptation: Option<Box<Adaptation<Q, K, P>>>,
}

impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// The latest time that a call has named. Before the first, it is `i128::MIN`.
    pub fn time(&self) -> i128 {
        self.intake.now.time()
    }

    /// Adds, moves and deletes points at `time`, and gives all that has happened up to then and was not given before.
    pub fn push(
        &mut self,
        time: i128,
        points: impl IntoIterator<Item = Update<K, P, G>>,
    ) -> Result<Output<Q, K>, EngineError> {
        self.send_time(time)?;
        points.into_iter().try_for_each(|point| self.send_point(time, point))?;
        self.flush()
    }

    /// As [`push`](Self::push), for standing queries.
    pub fn watch(
        &mut self,
        time: i128,
        queries: impl IntoIterator<Item = Query<Q, P, G>>,
    ) -> Result<Output<Q, K>, EngineError> {
        self.send_time(time)?;
        queries.into_iter().try_for_each(|query| self.send_query(time, query))?;
        self.flush()
    }

    /// As [`push`](Self::push), with no records. Points expire only as time moves.
    pub fn advance(&mut self, time: i128) -> Result<Output<Q, K>, EngineError> {
        self.push(time, [])
    }

    /// Answers each query once, from the points that are live now. The results are in [`Output::answers`], one for each
    /// key.
    pub fn search(&mut self, queries: impl IntoIterator<Item = Query<Q, P, G>>) -> Result<Output<Q, K>, EngineError> {
        queries.into_iter().try_for_each(|query| self.send_search(self.time(), query))?;
        self.flush()
    }

    /// Gives the window another size from `time` on, and is otherwise as [`advance`](Self::advance). Points keep their
    /// ages, and what has expired stays gone. The window must be of the same kind, and later snapshots have its size.
    pub fn resize(&mut self, time: i128, window: &Window<i128>) -> Result<Output<Q, K>, EngineError> {
        let size = match (self.terms.window, window.extent) {
            (Extent::Time(_), Extent::Time(width)) => width,
            (Extent::Last(_), Extent::Last(count)) => count.into(),
            _ => return Err(ConfigError::Choice("a window can change its size, and not its kind").into()),
        };
        // The points that are due at that time go first.
        self.send_time(time)?;
        self.end_call();
        self.intake.order_all(Order::Resize(Resize::To(size)));
        self.terms.window = window.extent;
        self.adaptation.iter_mut().for_each(|adaptation| adaptation.most = size as u64);
        self.flush()
    }

    /// Sends one update to a point, without waiting for its changes.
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
        self.send_time(time)?;
        if self.adaptation.is_some() {
            self.catch_up_on_votes()?;
            return self.send_watched(point, self.searches_self.then_some(self.intake.now));
        }
        let sent = self.intake.point(point);
        self.sent(sent, Rejected::Point)
    }

    /// Leaves room among this engine's records for `count` points that [members](Member) send at `time`, and gives the
    /// first of their sequences. They then apply in the order that they would have had here.
    #[cfg(feature = "cluster")]
    pub fn reserve(&mut self, time: i128, count: u64) -> Result<u64, EngineError> {
        self.send_time(time)?;
        let first = self.intake.sequence + 1;
        self.intake.sequence = self.intake.sequence.saturating_add(count).min(u64::MAX / 2);
        self.intake.load += count.min(LOADS.1 as u64) as usize;
        self.dispatch_from(LOADS.1).map(|()| first)
    }

    /// For a window that may adapt, and a point that may have searched.
    fn send_watched(
        &mut self,
        point: Update<K, impl Borrow<P>, G>,
        searched_at: Option<Moment>,
    ) -> Result<(), EngineError> {
        let watched = self.adaptation.as_ref().zip(point.position());
        let sample =
            watched.map(|(adaptation, position)| adaptation.sample(point.key(), position.borrow(), searched_at));
        let sent = self.intake.point(point);
        if let Some((adaptation, sample)) = self.adaptation.as_mut().zip(sample).filter(|_| sent.is_ok()) {
            adaptation.add(sample);
        }
        self.sent(sent, Rejected::Point)
    }

    fn catch_up_on_votes(&mut self) -> Result<(), EngineError> {
        if self.adaptation.as_ref().is_some_and(|adaptation| adaptation.is_due(self.intake.now)) {
            self.dispatch()?;
            if self.wait_until_idle()? {
                self.adaptation.iter_mut().for_each(|adaptation| adaptation.tell());
            }
        }
        Ok(())
    }

    /// Gives false if the wait was interrupted.
    fn wait_until_idle(&mut self) -> Result<bool, EngineError> {
        let is_idle = self.link.wait_while(|link| !link.is_idle())?;
        if let Some(adaptation) = self.adaptation.as_mut().filter(|_| is_idle) {
            adaptation.judge(&std::mem::take(&mut self.link.inbox.votes));
        }
        Ok(is_idle)
    }

    /// As [`send_point`](Self::send_point), for a standing query.
    pub fn send_query(&mut self, time: i128, query: Query<Q, P, G>) -> Result<(), EngineError> {
        self.send_time(time)?;
        let sent = self.intake.query(query);
        self.sent(sent, Rejected::Query)
    }

    /// As [`send_point`](Self::send_point), for a one-shot search. It sees all that is sent at its time before the next
    /// [`flush`](Self::flush).
    pub fn send_search(&mut self, time: i128, query: Query<Q, P, G>) -> Result<(), EngineError> {
        self.send_lent_search(time, query)
    }

    pub(crate) fn send_lent_search(
        &mut self,
        time: i128,
        query: Query<Q, impl Borrow<P>, G>,
    ) -> Result<(), EngineError> {
        self.send_time(time)?;
        let sent = self.intake.search(query);
        self.sent(sent, Rejected::Query)
    }

    /// Moves to `time` with no record, which completes the times before it.
    #[inline]
    pub fn send_time(&mut self, time: i128) -> Result<(), EngineError> {
        let latest = self.time();
        if time < latest {
            return Err(EngineError::TimeWentBack { time, latest });
        }
        if time > latest {
            self.move_to(Moment::start_of(time));
            self.dispatch_from(LOADS.0)?;
        }
        Ok(())
    }

    /// Starts the workers on all that has been sent, and gives what they have completed. It does not wait for them.
    pub fn receive(&mut self) -> Result<Output<Q, K>, EngineError> {
        self.link.poll()?;
        if !self.link.is_behind() {
            self.dispatch()?;
        }
        Ok(self.link.inbox.take())
    }

    /// Whether the next `send` calls may have to wait. It changes only when one of this engine's methods is called.
    pub fn is_behind(&self) -> bool {
        self.link.is_behind()
    }

    /// Completes all that has been sent, at the latest time too, and gives what has not been given before. More may
    /// still be sent at that time.
    pub fn flush(&mut self) -> Result<Output<Q, K>, EngineError> {
        self.finish()?;
        Ok(self.link.inbox.take())
    }

    /// As dropping the engine, but it says whether the job had failed.
    pub fn stop(mut self) -> Result<(), EngineError> {
        self.link.stop()
    }

    #[inline]
    fn sent<R>(
        &mut self,
        sent: Result<(), (R, Reason)>,
        rejected: fn(R, Reason) -> Rejected<Q, K>,
    ) -> Result<(), EngineError> {
        if let Err((key, reason)) = sent {
            self.link.inbox.ready.rejected.push(rejected(key, reason));
        }
        self.dispatch_from(LOADS.1)
    }

    /// What is sent from now on comes after all that was sent before, even at the same time.
    fn end_call(&mut self) {
        self.move_to(self.intake.now.next());
    }

    #[inline]
    fn move_to(&mut self, moment: Moment) {
        if let Some(kept) = self.adaptation.as_mut().and_then(|adaptation| adaptation.take_cut()) {
            self.intake.order_all(Order::Resize(Resize::Cut(kept)));
        }
        self.intake.now = moment;
    }

    #[inline]
    fn dispatch_from(&mut self, load: usize) -> Result<(), EngineError> {
        if self.intake.load >= load { self.dispatch() } else { Ok(()) }
    }

    fn dispatch(&mut self) -> Result<(), EngineError> {
        let Some((command, load)) = self.intake.take() else { return Ok(()) };
        // No time of a fixed collection completes before the whole of it is in.
        self.send_command(command, Some(self.intake.now).filter(|_| !self.intake.is_fixed), load)
    }

    fn send_command(
        &mut self,
        command: Command<Q, K, G>,
        awaits: Option<Moment>,
        load: usize,
    ) -> Result<(), EngineError> {
        // After an interrupt the command goes all the same, so that no record is lost.
        self.link.wait_while(Link::is_behind)?;
        self.link.send(command, awaits, load)
    }

    /// Ends the call, and waits until the workers have nothing left to do.
    fn finish(&mut self) -> Result<(), EngineError> {
        self.end_call();
        self.dispatch()?;
        if self.intake.is_fixed {
            self.send_command(Command::ClosePoints, Some(self.intake.now), 0)?;
        }
        self.wait_until_idle()?.then(|| self.intake.settle()).ok_or(EngineError::Interrupted)
    }
}

impl<K: Key, P: Clone + 'static, G: Key> Engine<K, K, P, G> {
    /// Has each point search the window as it is just before that point comes, and then adds it. With
    /// [`Window::last(n)`](crate::Window::last), it sees the `n` rows before it, however the rows are split into calls.
    ///
    /// [`Output::answers`] has one for each upsert that was not rejected, in their order. A time that goes back is an
    /// error, and the rows before it stay.
    pub fn search_then_push(
        &mut self,
        rows: impl IntoIterator<Item = (i128, Update<K, P, G>)>,
        limit: Limit,
    ) -> Result<Output<K, K>, EngineError> {
        self.intake.plan.check_self_queries(limit)?;
        rows.into_iter().try_for_each(|(time, point)| self.send_search_then_point(time, point, limit))?;
        self.flush()
    }

    pub(crate) fn send_search_then_point(
        &mut self,
        time: i128,
        point: Update<K, P, G>,
        limit: Limit,
    ) -> Result<(), EngineError> {
        self.intake.plan.check_self_queries(limit)?;
        self.send_time(time)?;
        self.catch_up_on_votes()?;
        let searched_at = self.intake.now;
        // The point's own rejection tells of a bad position.
        drop(self.intake.search(Query { update: point.clone(), limit }));
        self.end_call();
        self.send_watched(point, Some(searched_at))?;
        self.dispatch_from(LOADS.0)
    }
}

#[cfg(feature = "dynamic")]
impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// The standing query with this key, or all of them in no order. An engine without copies has none.
    pub(crate) fn standing(&self, key: Option<&Q>) -> impl Iterator<Item = Query<Q, P, G>> + use<'_, Q, K, P, G> {
        self.intake.standing(key)
    }

    pub(crate) fn standing_keys(&self) -> impl Iterator<Item = &Q> {
        self.intake.standing_keys()
    }

    pub(crate) fn standing_count(&self) -> usize {
        self.intake.standing_count()
    }

    /// Has its snapshots hold this description of its job.
    pub(crate) fn describe(&mut self, job: Vec<u8>) {
        self.terms.job = job;
    }
}

impl<Q, K, P, G> std::fmt::Debug for Engine<Q, K, P, G> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Intake { plan, now, workers, .. } = &self.intake;
        f.debug_struct("Engine")
            .field("plan", plan)
            .field("workers", workers)
            .field("time", &now.time())
            .finish_non_exhaustive()
    }
}
