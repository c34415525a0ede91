//! What the threads of a server have in common.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use tokio::sync::{Semaphore, watch};

use super::bodies::Inlets;
use super::fixes::Fixes;
use super::history::History;
use super::limits;
use super::metrics::Metrics;
use super::pending::Pending;
use super::replies::Replies;
use super::settings::ServeSettings;
use crate::clock::Time;
use crate::run::RunSettings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The inputs' headers are awaited.
    Opening,
    /// A checkpoint, a journal or a file of queries is being read.
    Loading,
    /// The ticks before this one are complete and safe.
    Running(Time),
    Stopped,
}

pub struct Shared {
    pub settings: ServeSettings,
    pub run: Arc<RunSettings>,
    pub history: Arc<History>,
    pub phase: watch::Sender<Phase>,
    /// It is set before the phase is `Loading`.
    pub inlets: OnceLock<Inlets>,
    /// When the driver last came round.
    pub last_round: Mutex<Instant>,
    pub fixes: Mutex<Fixes>,
    pub pending: Mutex<Pending>,
    pub metrics: Mutex<Metrics>,
    pub subscribers: Arc<Semaphore>,
    pub replies: Replies,
    /// A permit for each byte that the records of bodies take, from their reading to their tick.
    pub unfolded: Arc<Semaphore>,
}

impl Shared {
    pub fn new(settings: ServeSettings, run: Arc<RunSettings>, history: Arc<History>) -> Self {
        Self {
            settings,
            run,
            history,
            phase: watch::Sender::new(Phase::Opening),
            inlets: OnceLock::new(),
            last_round: Mutex::new(Instant::now()),
            fixes: Mutex::default(),
            pending: Mutex::default(),
            metrics: Mutex::default(),
            subscribers: Arc::new(Semaphore::new(limits::SUBSCRIBERS)),
            replies: Replies::new(),
            unfolded: Arc::new(Semaphore::new(limits::UNFOLDED_BYTES)),
        }
    }

    pub fn inlets(&self) -> &Inlets {
        self.inlets.get().expect("requests wait until the job runs")
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
