//! What the threads of a server have in common.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use foldhash::HashMap;
use timely_knn::dynamic::Id;
use tokio::sync::{Semaphore, watch};

use super::bodies::Inlets;
use super::events::{Delivery, History};
use super::fixes::Fixes;
use super::limits;
use super::metrics::Metrics;
use super::pending::Pending;
use super::replies::Replies;
use super::settings::ServeSettings;
use crate::clock::{Time, wall_clock};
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
    /// When this run started, by the wall clock. The map tells one run from another by it.
    pub started: Time,
    pub history: Arc<History>,
    pub delivery: OnceLock<Arc<Delivery>>,
    pub phase: watch::Sender<Phase>,
    /// Set before the phase is `Running`.
    pub inlets: OnceLock<Inlets>,
    /// When the driver last came round.
    pub last_round: Mutex<Instant>,
    pub fixes: Mutex<Fixes>,
    /// The tick of each live point's latest record, if that came in this run.
    pub arrivals: Mutex<HashMap<Id, Time>>,
    pub pending: Mutex<Pending>,
    /// A request that writes queries holds this lock from its check of the id until the queries are pending.
    pub query_turn: Arc<tokio::sync::Mutex<()>>,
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
            started: wall_clock(),
            history,
            delivery: OnceLock::new(),
            phase: watch::Sender::new(Phase::Opening),
            inlets: OnceLock::new(),
            last_round: Mutex::new(Instant::now()),
            fixes: Mutex::default(),
            arrivals: Mutex::default(),
            pending: Mutex::default(),
            query_turn: Arc::default(),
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
