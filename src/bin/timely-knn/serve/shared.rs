//! What the threads of a server have in common.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::bodies::Inlets;
use super::fixes::Fixes;
use super::history::History;
use super::limits;
use super::metrics::Metrics;
use super::pending::Pending;
use super::refusal::Refusal;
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
    /// A permit for each byte.
    replies: Arc<Semaphore>,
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
            replies: Arc::new(Semaphore::new(limits::REPLIES_BYTES)),
        }
    }

    pub fn inlets(&self) -> &Inlets {
        self.inlets.get().expect("requests wait until the job runs")
    }

    /// Counts a reply against their limit, until it has been sent.
    pub fn hold(&self, bytes: Vec<u8>) -> Result<Bytes, Refusal> {
        struct Held {
            bytes: Vec<u8>,
            _share: OwnedSemaphorePermit,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        let share = Arc::clone(&self.replies).try_acquire_many_owned(bytes.len().try_into().unwrap_or(u32::MAX));
        let share = share.map_err(|_| Refusal::unavailable("the server holds as many replies as it can: try again"))?;
        Ok(Bytes::from_owner(Held { bytes, _share: share }))
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
