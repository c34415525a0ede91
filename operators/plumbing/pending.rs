//! Input stashed by time. An operator holds capabilities for its stashed work, and for nothing else.

use std::collections::BTreeMap;

use timely::dataflow::operators::InputCapability;
use timely::progress::frontier::MutableAntichain;

use super::earliest::{Capabilities, Earliest};
use super::{Time, is_complete, time_of};

pub(crate) struct Pending<T: Time, S> {
    earliest: Earliest<T>,
    times: BTreeMap<T, S>,
}

impl<T: Time, S: Default> Pending<T, S> {
    pub fn new(outputs: usize) -> Self {
        Self { earliest: Earliest::new(outputs), times: BTreeMap::new() }
    }

    pub fn at(&mut self, message: &InputCapability<T>) -> &mut S {
        self.delayed(message, time_of(message))
    }

    pub fn delayed(&mut self, message: &InputCapability<T>, time: &T) -> &mut S {
        self.earliest.cover_with(time, |output| message.delayed(time, output));
        self.times.entry(time.clone()).or_default()
    }

    /// Makes `time` come up even if no input does.
    pub fn wake_at(&mut self, time: &T, held: &Capabilities<T>) {
        self.earliest.cover_with(time, |output| held[output].delayed(time));
        self.times.entry(time.clone()).or_default();
    }

    pub fn first(&mut self) -> Option<(&Capabilities<T>, &mut S)> {
        self.earliest.get().zip(self.times.values_mut().next())
    }

    pub fn pop(&mut self) -> Option<(Capabilities<T>, S)> {
        let (at, (_, stash)) = self.earliest.take().zip(self.times.pop_first())?;
        if let Some(next) = self.times.keys().next() {
            self.earliest.cover_with(next, |output| at[output].delayed(next));
        }
        Some((at, stash))
    }

    /// Takes the least time, once no input can bring more for it.
    pub fn pop_complete(&mut self, frontiers: &[MutableAntichain<T>]) -> Option<(Capabilities<T>, S)> {
        if is_complete(frontiers, self.times.keys().next()?) { self.pop() } else { None }
    }
}
