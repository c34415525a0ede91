//! The caller's end of the channels to the workers. It bounds the work in flight.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use timely::progress::Timestamp;

use super::dataflow::Blueprint;
use super::inbox::Inbox;
use super::moment::Moment;
use super::spin::Spinner;
use super::worker::{Command, LogListener, Notice, Notifier, Waker, WorkerEnds, work};
use crate::Key;
use crate::kernel::Pool;
use crate::runtime::{EngineError, Running, Site};

/// Batches of rows that may wait for the caller.
const NOTICES: usize = 256;
/// How many of those may be large. Rows are made faster than a disk takes them.
const LARGE_NOTICES: usize = 4;
/// The workers are behind when this many commands are in flight, and they hold this load. So several workers have two
/// large times to overlap, and small times have enough to fill spans.
const BUSY: (usize, usize) = (3, 8192);
const MOST_COMMANDS: usize = 1024;
/// The longest wait between two looks at the [`Interrupt`].
const INTERRUPT_PERIOD: Duration = Duration::from_millis(50);

/// Says whether the caller has stopped waiting.
pub(super) type Interrupt = Box<dyn Fn() -> bool + Send>;

type Channels<Q, K, G> = (Sender<Command<Q, K, G>>, Receiver<Notice<Q, K, G>>);

struct InFlight {
    /// It is done when the frontier has reached this.
    awaits: Moment,
    load: usize,
}

pub(super) struct Link<Q, K, G> {
    /// Dropping these ends the job. They are absent once that has happened.
    channels: Option<Channels<Q, K, G>>,
    large_places: Option<Receiver<()>>,
    running: Option<Running<()>>,
    failure: Option<String>,
    in_flight: VecDeque<InFlight>,
    load: usize,
    /// Commands that are no longer in flight.
    done: u64,
    /// This process's number. Process 0 may end the job.
    pub process: usize,
    interrupt: Option<Interrupt>,
    spinner: Option<Spinner>,
    waker: Waker,
    pub inbox: Inbox<Q, K, G>,
}

/// Starts this process's workers. The first gets the `commands`.
fn spawn<Q: Key, K: Key, G: Key>(
    site: Site,
    blueprint: Blueprint<Q, K, G>,
    log: Option<LogListener>,
    mut commands: Option<Receiver<Command<Q, K, G>>>,
    notifier: Option<Notifier<Q, K, G>>,
) -> Result<Running<()>, EngineError> {
    let local = site.local_workers();
    let ends = |_| {
        Mutex::new(Some(WorkerEnds { notifier: notifier.clone(), commands: commands.take(), log: log.clone(), local }))
    };
    let ends: Vec<_> = (0..local).map(ends).collect();
    site.start(move |worker| {
        let own = ends[worker.index() % local].lock().ok().and_then(|mut ends| ends.take());
        work(worker, &blueprint, own.expect("each worker takes its ends once"));
    })
}

/// Runs the workers of a process other than the caller's, until the caller lets go.
#[cfg(feature = "cluster")]
pub(super) fn assist<Q: Key, K: Key, G: Key>(
    site: Site,
    blueprint: Blueprint<Q, K, G>,
    log: Option<LogListener>,
) -> Result<(), EngineError> {
    spawn(site, blueprint, log, None, None)?.join().map(drop)
}

impl<Q: Key, K: Key, G: Key> Link<Q, K, G> {
    pub fn start(
        site: Site,
        blueprint: Blueprint<Q, K, G>,
        log: Option<LogListener>,
        waker: Waker,
        interrupt: Option<Interrupt>,
    ) -> Result<Self, EngineError> {
        let ((commands, orders), (notices, news)) = (mpsc::channel(), mpsc::sync_channel(NOTICES));
        let (large_places, taken_places) = mpsc::sync_channel(LARGE_NOTICES);
        let notifier = Notifier { notices, large_places, waker: Arc::clone(&waker) };
        let (spinner, process) = (blueprint.spins.then(Spinner::default), site.process);
        let inbox = Inbox::new(&blueprint, Pool::new(site.local_workers())?);
        let running = spawn(site, blueprint, log, Some(orders), Some(notifier))?;
        let on_failure = Arc::clone(&waker);
        running.on_failure(move || on_failure());
        let (channels, running) = (Some((commands, news)), Some(running));
        Ok(Self {
            channels,
            large_places: Some(taken_places),
            running,
            failure: None,
            in_flight: VecDeque::new(),
            load: 0,
            done: 0,
            process,
            interrupt,
            spinner,
            waker,
            inbox,
        })
    }

    /// `load` is about the number of records. A command that `awaits` nothing is done once it is taken.
    pub fn send(&mut self, command: Command<Q, K, G>, awaits: Option<Moment>, load: usize) -> Result<(), EngineError> {
        let (Some((commands, _)), Some(running)) = (&self.channels, &self.running) else { return Err(self.failed()) };
        if commands.send(command).is_err() {
            return Err(self.failed());
        }
        running.first_thread().unpark();
        self.in_flight.push_back(InFlight { awaits: awaits.unwrap_or(Moment::minimum()), load });
        self.load += load;
        Ok(())
    }

    pub fn is_behind(&self) -> bool {
        self.in_flight.len() >= BUSY.0 && self.load >= BUSY.1 || self.in_flight.len() >= MOST_COMMANDS
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Takes in what the workers have sent, up to a channel's worth.
    pub fn poll(&mut self) -> Result<(), EngineError> {
        let (mut all, mut large) = (0, 0);
        while all <= NOTICES && large <= LARGE_NOTICES {
            match self.channels.as_ref().map_or(Err(TryRecvError::Disconnected), |(_, news)| news.try_recv()) {
                Ok(notice) => {
                    (all, large) = (all + 1, large + usize::from(notice.is_large()));
                    self.take(notice);
                }
                Err(TryRecvError::Empty)
                    if self.running.as_ref().is_some_and(|running| running.failure().is_none()) =>
                {
                    return Ok(());
                }
                Err(_) => return Err(self.failed()),
            }
        }
        // The wake-up for what is left may have been used already.
        (self.waker)();
        Ok(())
    }

    /// Waits for one notice.
    pub fn wait(&mut self) -> Result<(), EngineError> {
        let notice = self.channels.as_ref().and_then(|(_, news)| news.recv().ok());
        notice.map(|notice| self.take(notice)).ok_or_else(|| self.failed())
    }

    /// Takes in notices while `busy` holds. Gives false if it was interrupted first.
    pub fn wait_while(&mut self, busy: impl Fn(&Self) -> bool) -> Result<bool, EngineError> {
        while busy(self) {
            if self.interrupt.as_ref().is_some_and(|interrupted| interrupted()) {
                return Ok(false);
            }
            let Some((_, news)) = &self.channels else { return Err(self.failed()) };
            let notice = match self.spinner.as_mut().and_then(|spinner| spinner.poll(|| news.try_recv().ok())) {
                Some(notice) => Ok(notice),
                None if self.interrupt.is_some() => news.recv_timeout(INTERRUPT_PERIOD),
                None => news.recv().map_err(RecvTimeoutError::from),
            };
            match notice {
                Ok(notice) => self.take(notice),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.failed()),
            }
        }
        Ok(true)
    }

    fn take(&mut self, notice: Notice<Q, K, G>) {
        if let Some(places) = self.large_places.as_ref().filter(|_| notice.is_large()) {
            _ = places.try_recv();
        }
        match notice {
            Notice::Rows(rows) => self.inbox.receive(rows),
            Notice::Progress { frontier, commands } => {
                self.inbox.complete(frontier);
                while let Some(oldest) =
                    self.in_flight.pop_front_if(|oldest| self.done < commands && oldest.awaits <= frontier)
                {
                    (self.done, self.load) = (self.done + 1, self.load - oldest.load);
                }
            }
        }
    }

    /// The workers have gone, or are going.
    fn failed(&mut self) -> EngineError {
        match self.stop() {
            Ok(()) if self.process > 0 => EngineError::Stopped,
            Ok(()) => EngineError::Failed("the workers have ended".to_owned()),
            Err(error) => error,
        }
    }
}

impl<Q, K, G> Link<Q, K, G> {
    /// Ends the job in every process, unless it has ended.
    #[cfg(feature = "cluster")]
    pub fn fail(&self, cause: &str) {
        self.running.iter().for_each(|running| running.fail(cause));
    }

    /// Ends the job, and waits for its threads.
    pub fn stop(&mut self) -> Result<(), EngineError> {
        (self.channels, self.large_places) = (None, None);
        if let Some(running) = self.running.take() {
            running.first_thread().unpark();
            self.failure = running.join().err().map(|error| error.to_string());
        }
        self.failure.clone().map_or(Ok(()), |cause| Err(EngineError::Failed(cause)))
    }
}

impl<Q, K, G> Drop for Link<Q, K, G> {
    fn drop(&mut self) {
        // The workers may be deep in the step that was interrupted, so another thread waits for them.
        if self.interrupt.is_some()
            && !self.in_flight.is_empty()
            && let Some(running) = self.running.take()
        {
            (self.channels, self.large_places) = (None, None);
            running.first_thread().unpark();
            drop(std::thread::Builder::new().spawn(move || running.join()));
        }
        drop(self.stop());
    }
}
