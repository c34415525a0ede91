//! What the operators share.

mod log;
mod pending;

use timely::dataflow::channels::pact::{Exchange, ParallelizationContract};
use timely::dataflow::channels::pushers::Output;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{CapabilityTrait, InputCapability};
use timely::progress::Timestamp;
use timely::progress::operate::FrontierInterest;

pub(super) use log::Log;
pub(super) use pending::{Pending, has_all, is_complete};

use super::Time;

/// Messages, each with the worker that it is for.
pub(super) type Addressed<'s, T, M> = timely::dataflow::StreamVec<'s, T, (usize, M)>;

/// Delivers each `(worker, message)` to that worker. Sending one to several means sending several.
pub(super) fn addressed<T: Timestamp, M>() -> impl ParallelizationContract<T, Vec<(usize, M)>>
where
    M: timely::ExchangeData,
{
    Exchange::new(|(worker, _): &(usize, M)| *worker as u64)
}

pub(super) fn send<T: Timestamp, D: 'static>(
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

/// Spares an operator the times at which it has nothing to do.
pub(super) fn wake_only_with_work<T: Timestamp>(builder: &mut OperatorBuilder<'_, T>) {
    (0..builder.shape().inputs()).for_each(|input| builder.set_notify_for(input, FrontierInterest::IfCapability));
}

/// For an operator that acts on each message as it comes.
pub(super) fn ignore_frontiers<T: Timestamp>(builder: &mut OperatorBuilder<'_, T>) {
    (0..builder.shape().inputs()).for_each(|input| builder.set_notify_for(input, FrontierInterest::Never));
}
