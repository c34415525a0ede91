//! What the operators share.

mod channel;
mod earliest;
mod log;
mod ordered;
mod pending;
mod rows;
mod stateless;

use timely::dataflow::channels::pushers::Output;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{CapabilityTrait, InputCapability};
use timely::progress::Timestamp;
use timely::progress::frontier::MutableAntichain;
use timely::progress::operate::FrontierInterest;

pub(crate) use channel::{ToWorker, addressed};
pub(crate) use earliest::Earliest;
pub(crate) use log::Log;
pub(crate) use ordered::in_time_order;
pub(crate) use pending::Pending;
pub(crate) use rows::{RowQueue, Timed, at_own_times, sort_by_time};
pub(crate) use stateless::Stateless;

use super::Time;

/// Messages, each with the worker that it is for.
pub(crate) type Addressed<'s, T, M> = timely::dataflow::StreamVec<'s, T, (usize, M)>;

pub(crate) fn send<T: Timestamp, D: 'static>(
    output: &mut Output<T, Vec<D>>,
    at: &impl CapabilityTrait<T>,
    mut records: Vec<D>,
) {
    if !records.is_empty() {
        output.activate().give(at, &mut records);
    }
}

pub(super) fn time_of<T: Time>(message: &InputCapability<T>) -> &T {
    message.least().expect("a message has a time")
}

pub(super) fn is_complete<T: Time>(frontiers: &[MutableAntichain<T>], time: &T) -> bool {
    frontiers.iter().all(|frontier| !frontier.less_equal(time))
}

/// Spares an operator the times at which it has nothing to do.
pub(super) fn wake_only_with_work<T: Timestamp>(builder: &mut OperatorBuilder<'_, T>) {
    (0..builder.shape().inputs()).for_each(|input| builder.set_notify_for(input, FrontierInterest::IfCapability));
}

/// For an operator that acts on each message as it comes.
pub(crate) fn ignore_frontiers<T: Timestamp>(builder: &mut OperatorBuilder<'_, T>) {
    (0..builder.shape().inputs()).for_each(|input| builder.set_notify_for(input, FrontierInterest::Never));
}
