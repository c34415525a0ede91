//! What an engine's workers do: build the dataflow, and step it until the caller lets go. The first of a
//! process also feeds it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, TrySendError};
use std::time::Duration;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Input, Inspect, Probe};
use timely::progress::Timestamp;
use timely::worker::Worker;

use super::dataflow::{self, Blueprint, Chunks, Inlets, Orders};
use super::moment::Moment;
use super::rows::Rows;
use super::spin::Spinner;
use crate::batch::Saved;
use crate::{Key, LOGGER, LogEvent, SavedAlert};

/// A worker takes at most this many commands between steps.
const COMMANDS_PER_STEP: usize = 16;

pub(super) enum Command<Q, K, G> {
    /// Records, and the promise that none before `frontier` will follow.
    Feed {
        points: Chunks<K, G>,
        queries: Chunks<Q, G>,
        searches: Chunks<Q, G>,
        orders: Orders<K>,
        frontier: Moment,
    },
    Restore(Moment, Vec<(usize, Saved<Moment, K, G>)>),
    RestoreAlerts(Moment, Vec<SavedAlert<Moment, Q, K>>),
    /// Tells the other processes the moment that is being restored.
    Restoring(Moment),
    ClosePoints,
}

pub(super) enum Notice<Q, K, G> {
    Rows(Rows<Q, K, G>),
    /// All rows before `frontier` have been sent, and this many commands taken.
    Progress {
        frontier: Moment,
        commands: u64,
    },
}

impl<Q: Key, K: Key, G> Notice<Q, K, G> {
    pub fn is_large(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.is_large())
    }
}

pub(super) type Waker = Arc<dyn Fn() + Send + Sync>;
pub(super) type LogListener = Arc<dyn Fn(usize, &LogEvent) + Send + Sync>;

/// The workers' end of the channel to the caller. It is bounded, so a caller that is slow holds them up.
pub(super) struct Notifier<Q, K, G> {
    pub notices: SyncSender<Notice<Q, K, G>>,
    /// Each large batch takes a place here first, which the caller frees.
    pub large_places: SyncSender<()>,
    pub waker: Waker,
}

impl<Q, K, G> Clone for Notifier<Q, K, G> {
    fn clone(&self) -> Self {
        Self { notices: self.notices.clone(), large_places: self.large_places.clone(), waker: Arc::clone(&self.waker) }
    }
}

impl<Q: Key, K: Key, G> Notifier<Q, K, G> {
    /// Once the caller has gone, there is nobody to tell.
    fn send(&self, notice: Notice<Q, K, G>) {
        if notice.is_large() && self.large_places.try_send(()).is_err() {
            (self.waker)();
            _ = self.large_places.send(());
        }
        if let Err(TrySendError::Full(notice)) = self.notices.try_send(notice) {
            (self.waker)();
            drop(self.notices.send(notice));
        }
    }
}

/// What one worker is started with. Only a process with a caller has a notifier, and only its first worker has
/// the commands.
pub(super) struct WorkerEnds<Q, K, G> {
    pub notifier: Option<Notifier<Q, K, G>>,
    pub commands: Option<Receiver<Command<Q, K, G>>>,
    pub log: Option<LogListener>,
    /// Workers in a process.
    pub local: usize,
}

pub(super) fn work<Q: Key, K: Key, G: Key>(
    worker: &mut Worker,
    blueprint: &Blueprint<Q, K, G>,
    ends: WorkerEnds<Q, K, G>,
) {
    let WorkerEnds { notifier, commands, log, local } = ends;
    if let (Some(log), index) = (log, worker.index()) {
        type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
        worker.log_register().expect("workers have a clock").insert::<Events, _>(LOGGER, move |_, events| {
            events.iter().flatten().for_each(|(_, event)| log(index, event));
        });
    }
    // The job runs until every worker has let go of this. Worker 0 first says how far it has seen the job come.
    let last = Rc::new(Cell::new(None));
    let (mut running, ended) = worker.dataflow::<Moment, _, _>(|scope| {
        let ((running, signal), last) = (scope.new_input::<Vec<Moment>>(), Rc::clone(&last));
        (running, signal.broadcast().inspect(move |&moment| last.set(Some(moment))).probe().0)
    });
    let (job, own_notifier) = (worker.next_dataflow_index(), notifier.clone());
    let deliver =
        move |rows| own_notifier.iter().zip([rows]).for_each(|(notifier, rows)| notifier.send(Notice::Rows(rows)));
    let (inlets, probe) = worker.dataflow(|scope| dataflow::build(scope, blueprint, local, deliver));
    let feeder = commands.zip(notifier).map(|(commands, notifier)| {
        let (is_fixed, spinner) = (blueprint.fixed.is_some(), blueprint.spins.then(Spinner::default));
        let mut feeder = Feeder { inlets, probe, commands, notifier, is_fixed, spinner };
        let reached = feeder.run(worker, &last);
        if worker.index() == 0 {
            running.send(reached);
        }
        feeder
    });
    drop(running);
    worker.step_or_park_while(None, || !ended.done());
    worker.drop_dataflow(job);
    // Its inputs stay open until the dataflow is gone, since closing them would drain the window.
    drop(feeder);
    worker.log_register().expect("workers have a clock").flush();
}

struct Feeder<Q: Key, K: Key, G: Key> {
    inlets: Inlets<Q, K, G>,
    probe: ProbeHandle<Moment>,
    commands: Receiver<Command<Q, K, G>>,
    notifier: Notifier<Q, K, G>,
    is_fixed: bool,
    spinner: Option<Spinner>,
}

impl<Q: Key, K: Key, G: Key> Feeder<Q, K, G> {
    /// Goes on until the caller lets go, or has been told of all before the `last` moment. Gives how far it has told.
    fn run(&mut self, worker: &mut Worker, last: &Cell<Option<Moment>>) -> Moment {
        let (mut commands, mut told) = (0, (Moment::minimum(), 0));
        let mut has_caught_up = false;
        while last.get().is_none_or(|last| told.0 < last) {
            let before = commands;
            if let Some(spinner) = self.spinner.as_mut().filter(|_| std::mem::take(&mut has_caught_up))
                && let Some(command) = spinner.poll(|| self.commands.try_recv().ok())
            {
                self.apply(command);
                commands += 1;
            }
            for _ in 0..COMMANDS_PER_STEP {
                match self.commands.try_recv() {
                    Ok(command) => self.apply(command),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return told.0,
                }
                commands += 1;
            }
            worker.step_or_park((commands > before).then_some(Duration::ZERO));
            let fed = *self.inlets.searches.time();
            let frontier = self.probe.with_frontier(|frontier| frontier.first().map_or(fed, |&least| least.min(fed)));
            // A command that waits for the frontier is news only once that moves.
            if frontier != told.0 || commands != told.1 && (frontier == fed || self.is_fixed) {
                (told, has_caught_up) = ((frontier, commands), frontier == fed);
                self.notifier.send(Notice::Progress { frontier, commands });
                (self.notifier.waker)();
            }
        }
        told.0
    }

    fn apply(&mut self, command: Command<Q, K, G>) {
        let Inlets {
            points: point_inlet,
            queries: query_inlet,
            searches: search_inlet,
            restored,
            restored_alerts,
            restored_at,
            orders: order_inlet,
        } = &mut self.inlets;
        match command {
            Command::Feed { mut points, mut queries, mut searches, mut orders, frontier } => {
                if let Some(inlet) = point_inlet {
                    inlet.send_batch(&mut points);
                    inlet.advance_to(frontier);
                }
                query_inlet.send_batch(&mut queries);
                query_inlet.advance_to(frontier);
                search_inlet.send_batch(&mut searches);
                search_inlet.advance_to(frontier);
                order_inlet.iter_mut().for_each(|inlet| {
                    inlet.send_batch(&mut orders);
                    inlet.advance_to(frontier);
                });
                restored.take_if(|inlet| *inlet.time() < frontier);
                restored_alerts.take_if(|inlet| *inlet.time() < frontier);
                *restored_at = None;
            }
            Command::Restore(moment, mut saved) => {
                let inlet = restored.as_mut().expect("restoring comes first");
                inlet.advance_to(moment);
                inlet.send_batch(&mut saved);
            }
            // An engine without alerts has no use for them.
            Command::RestoreAlerts(moment, mut saved) => restored_alerts.iter_mut().for_each(|inlet| {
                inlet.advance_to(moment);
                inlet.send_batch(&mut saved);
            }),
            Command::Restoring(moment) => restored_at.iter_mut().for_each(|inlet| inlet.send(moment)),
            Command::ClosePoints => *point_inlet = None,
        }
    }
}
