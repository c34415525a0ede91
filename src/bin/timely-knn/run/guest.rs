//! How another part of the program takes turns with the driver, on the driver's thread.

use std::time::Instant;

use anyhow::Result;

use super::job::Job;
use super::output::Output;
use crate::clock::Time;

/// A run with a guest ends only at a signal. Unparking the driver's thread starts a round.
pub trait Guest {
    /// Called after every round.
    fn completed(&mut self, status: &Status, output: &mut Output) -> Result<()>;
    fn has_questions(&mut self) -> bool;
    /// The engine holds exactly the complete ticks, and all their rows are written.
    fn answer(&mut self, job: &mut dyn Job, output: &mut Output) -> Result<()>;
    /// What a checkpoint should keep for the guest.
    fn save(&mut self) -> Vec<u8>;
}

#[expect(dead_code)]
pub struct Status {
    /// The ticks before this are written, and their records are safe in the journals.
    pub complete_before: Time,
    /// The tick that records take effect at. It is `Time::MIN` until the first.
    pub now: Time,
    pub records: u64,
    pub rejects: u64,
    /// When this run last took a checkpoint.
    pub checkpointed: Option<Instant>,
    /// Some of what earlier runs took in is still to be fed to the engine.
    pub replaying: bool,
}
