//! Capabilities for an operator's earliest waiting time alone. Timely scans all that an operator holds whenever one is
//! given up, so holding one for each waiting time would cost the square of their number.

use smallvec::SmallVec;
use timely::dataflow::operators::{Capability, InputCapability};

use super::{Time, time_of};

/// One for each of an operator's first few outputs.
pub(crate) type Capabilities<T> = SmallVec<[Capability<T>; 2]>;

pub(crate) struct Earliest<T: Time> {
    outputs: usize,
    held: Option<Capabilities<T>>,
}

impl<T: Time> Earliest<T> {
    pub fn new(outputs: usize) -> Self {
        Self { outputs, held: None }
    }

    /// Makes sure of the right to send at the message's time.
    pub fn cover(&mut self, message: &InputCapability<T>) {
        self.cover_with(time_of(message), |output| message.delayed(time_of(message), output));
    }

    pub(super) fn cover_with(&mut self, time: &T, capability: impl Fn(usize) -> Capability<T>) {
        if self.held.as_ref().is_none_or(|held| time < held[0].time()) {
            self.held = Some((0..self.outputs).map(capability).collect());
        }
    }

    pub fn get(&self) -> Option<&Capabilities<T>> {
        self.held.as_ref()
    }

    pub fn take(&mut self) -> Option<Capabilities<T>> {
        self.held.take()
    }

    /// Keeps the right to send from `time` on, or gives it up.
    pub fn delay_to(&mut self, time: Option<&T>) {
        match time {
            Some(time) => self.held.iter_mut().flatten().for_each(|capability| capability.downgrade(time)),
            None => self.held = None,
        }
    }
}
