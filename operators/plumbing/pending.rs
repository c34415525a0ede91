//! Input stashed by time. An operator holds capabilities for its stashed work, and for nothing else.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use timely::dataflow::operators::{Capability, InputCapability};
use timely::progress::frontier::MutableAntichain;

use super::{Time, time_of};

/// One for each of an operator's first few outputs.
pub(crate) type Capabilities<T> = SmallVec<[Capability<T>; 2]>;

pub(crate) fn is_complete<T: Time>(frontiers: &[MutableAntichain<T>], time: &T) -> bool {
    frontiers.iter().all(|frontier| !frontier.less_equal(time))
}

/// For an input on which each worker sends at most one record a time, in order of time. Having one from each of them
/// tells that `time` is complete, a round of progress messages before the frontier does.
pub(crate) fn has_all<T: Time, R>(received: &[R], workers: usize, frontier: &MutableAntichain<T>, time: &T) -> bool {
    received.len() == workers || !frontier.less_equal(time)
}

pub(crate) struct Pending<T: Time, S> {
    outputs: usize,
    times: BTreeMap<T, (Capabilities<T>, S)>,
}

impl<T: Time, S: Default> Pending<T, S> {
    pub fn new(outputs: usize) -> Self {
        Self { outputs, times: BTreeMap::new() }
    }

    pub fn at(&mut self, message: &InputCapability<T>) -> &mut S {
        self.delayed(message, time_of(message))
    }

    pub fn delayed(&mut self, message: &InputCapability<T>, time: &T) -> &mut S {
        let capabilities = || (0..self.outputs).map(|output| message.delayed(time, output)).collect();
        &mut self.times.entry(time.clone()).or_insert_with(|| (capabilities(), S::default())).1
    }

    /// Makes `time` come up even if no input does.
    pub fn wake_at(&mut self, time: &T, held: &Capabilities<T>) {
        let capabilities = || held.iter().map(|capability| capability.delayed(time)).collect();
        self.times.entry(time.clone()).or_insert_with(|| (capabilities(), S::default()));
    }

    pub fn first(&mut self) -> Option<(&Capabilities<T>, &mut S)> {
        self.times.values_mut().next().map(|(capabilities, stash)| (&*capabilities, stash))
    }

    pub fn pop(&mut self) -> Option<(Capabilities<T>, S)> {
        self.times.pop_first().map(|(_, entry)| entry)
    }

    /// Takes the least time, once no input can bring more for it.
    pub fn pop_complete(&mut self, frontiers: &[MutableAntichain<T>]) -> Option<(Capabilities<T>, S)> {
        self.times.first_entry().filter(|entry| is_complete(frontiers, entry.key())).map(|entry| entry.remove())
    }
}
