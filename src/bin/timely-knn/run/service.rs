//! How another part of the program takes turns with the driver, on the driver's thread.

use std::time::{Duration, Instant};

use anyhow::Result;
use timely_knn::Cause;
use timely_knn::dynamic::Id;

use super::inputs::{Inputs, Posted};
use super::running::RunningJob;
use super::spec::JobSpec;
use crate::clock::Time;
use crate::sink::Printer;

/// A run with a service ends only at a signal. Unparking the driver's thread starts a round.
pub trait Service {
    fn posted(&self) -> Posted;
    /// Called once, when the inputs' headers have been read, for the service to open its inlets.
    fn join(&mut self, inputs: &mut Inputs, spec: JobSpec) -> Result<()>;
    /// Called after every round.
    fn completed(&mut self, status: Status);
    fn has_questions(&mut self) -> bool;
    /// The engine holds exactly the complete ticks, and all their rows are written.
    fn answer(&mut self, job: &mut RunningJob, printer: &Printer) -> Result<()>;
    /// The last tick whose rows the listener has kept from earlier runs.
    fn heard_until(&self) -> Option<Time>;

    fn save(&mut self) -> ServiceState;
    /// How many records the service rejected, and how many it skipped, that the run never saw.
    fn left_out(&self) -> (u64, u64);
}

pub struct ServiceState {
    /// What a checkpoint keeps for the service.
    pub bytes: Vec<u8>,
    /// Makes all that the listener has heard safe. The checkpoint is committed only after it.
    pub sync: Box<dyn FnOnce() -> Result<()> + Send>,
}

pub struct Status {
    /// The ticks before this are written, and their records are safe in the journals.
    pub complete_before: Time,
    /// The tick that records take effect at. It is `Time::MIN` until the first.
    pub now: Time,
    /// The one that answers are from, or `Time::MIN`.
    pub last_tick: Time,
    pub records: u64,
    pub rejects: u64,
    pub skipped: u64,
    pub rows: u64,
    pub queries: usize,
    /// When this run last took a checkpoint.
    pub checkpointed: Option<Instant>,
    /// A file of queries, or some of what earlier runs took in, is still to be taken in.
    pub is_catching_up: bool,
    /// Some queries came before the first tick, and wait for one with records.
    pub has_unasked: bool,
    /// What became of points, in the ticks that were written since the last round.
    pub point_changes: Vec<(Id, Cause, Time)>,
    /// For each of those ticks that had records: from its end to its rows.
    pub latencies: Vec<Duration>,
}
