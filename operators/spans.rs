//! Has the workers agree on spans: the runs of complete times that they go through in one pass.
//!
//! Each window's output waits in a queue on its own worker, and only a census of it goes to worker 0. That worker
//! announces a span as soon as a time is complete, unless the last span has not started yet. So a lone time is not
//! kept waiting, and the further the job falls behind, the longer its spans get.
//!
//! Most of the cost of a small time is progress tracking, which grows with the number of operators. So a lone worker
//! does the counting, the choosing and the exchange in one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::InputCapability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use super::Time;
use super::exchange::{Lanes, Queue, exchange};
use super::plumbing::{Addressed, Earliest, Log, addressed, ignore_frontiers, is_complete, send, wake_only_with_work};
use super::window::Deltas;
use crate::metric::Space;
use crate::routing::{Census, CensusTaker, Sampler, Sequencer, Span, Subject};
use crate::{Key, Stage};

/// Moves the deltas that have come to their queue, and hands on a census of each. So a delta is in the queue before any
/// span that covers it is announced.
type Counter<T> = Box<dyn FnMut(&mut dyn FnMut(&InputCapability<T>, Census<T>))>;

/// A window's output, with its key type erased. Calling it makes that an input of an operator.
pub(super) type Counted<'s, T> = Box<dyn FnOnce(&mut OperatorBuilder<'s, T>) -> Counter<T> + 's>;

/// With `cells`, the space that is routed by cell, a census says where some of the records lie.
pub(super) fn census<'s, T: Time, K: Key, G: Key>(
    deltas: Deltas<'s, T, K, G>,
    subject: Subject,
    cells: Option<Space>,
) -> (Queue<T, K, G>, Counted<'s, T>) {
    let (queue, mut sampler, workers) = (Queue::default(), Sampler::default(), deltas.scope().peers());
    let (waiting, mut taker) = (Rc::clone(&queue), CensusTaker::new(subject));
    let counted = move |builder: &mut OperatorBuilder<'s, T>| -> Counter<T> {
        let mut input = builder.new_input(deltas, Pipeline);
        Box::new(move |take| {
            input.for_each(|message, deltas| {
                for timed in deltas.drain(..) {
                    let places = cells.iter().flat_map(|space| sampler.sample(&timed.delta, space, workers)).collect();
                    let census = taker.take(&timed, places);
                    waiting.borrow_mut().push(timed);
                    take(&message, census);
                }
            });
        })
    };
    (queue, Box::new(counted))
}

/// How the sequencer hears that the last span has started, and how many pairs the earlier ones had.
pub(super) struct SpanGate {
    started: Cell<bool>,
    /// The sequencer has a complete time.
    wanted: Cell<bool>,
    /// The pairs of each span that has ended since the sequencer last looked. Only worker 0 keeps them.
    pairs: Option<RefCell<Vec<u64>>>,
    sequencer: Activator,
}

impl SpanGate {
    fn new<T: Time>(scope: Scope<'_, T>, sequencer: &OperatorBuilder<'_, T>) -> Rc<Self> {
        let sequencer = scope.activator_for(sequencer.operator_info().address);
        let pairs = (scope.index() == 0).then(RefCell::default);
        Rc::new(Self { started: Cell::new(true), wanted: Cell::new(false), pairs, sequencer })
    }

    /// Call it once for each span, in order, with the pairs of all the shards.
    pub fn measure_span(&self, pairs: u64) {
        self.pairs.iter().for_each(|measured| measured.borrow_mut().push(pairs));
    }

    pub fn start_span(&self) {
        self.started.set(true);
        if self.wanted.take() {
            self.sequencer.activate();
        }
    }

    /// The next span, if one is complete and the last has started.
    fn next_span<T: Time>(&self, sequencer: &mut Sequencer<T>, is_complete: impl Fn(&T) -> bool) -> Option<Span<T>> {
        self.pairs.iter().flat_map(RefCell::take).for_each(|pairs| sequencer.measure(pairs));
        let span = self.started.get().then(|| sequencer.next_span(&is_complete)).flatten();
        self.started.set(self.started.get() && span.is_none());
        self.wanted.set(sequencer.next_time().is_some_and(is_complete));
        span
    }
}

/// Cuts the windows' output into spans, and sends it down the lanes that `add_lanes` makes.
pub(super) fn in_spans<'s, T: Time, R>(
    scope: Scope<'s, T>,
    windows: Vec<Counted<'s, T>>,
    add_lanes: impl FnOnce(&mut Lanes<'s, T>) -> R,
) -> (R, Rc<SpanGate>) {
    if scope.peers() == 1 {
        return alone(scope, windows, add_lanes);
    }
    let (spans, gate) = sequence(count(scope, windows));
    (exchange(spans, add_lanes), gate)
}

fn alone<'s, T: Time, R>(
    scope: Scope<'s, T>,
    windows: Vec<Counted<'s, T>>,
    add_lanes: impl FnOnce(&mut Lanes<'s, T>) -> R,
) -> (R, Rc<SpanGate>) {
    let mut builder = OperatorBuilder::new("Exchange".into(), scope);
    let mut counters: Vec<_> = windows.into_iter().map(|window| window(&mut builder)).collect();
    let (log, gate) = (Log::new(scope, &builder, Stage::Exchange), SpanGate::new(scope, &builder));
    wake_only_with_work(&mut builder);
    let (parcels, builder, mut lanes) = Lanes::fill(scope, builder, add_lanes);

    let (mut sequencer, mut earliest, shard) = (Sequencer::new(1), Earliest::new(lanes.len()), Rc::clone(&gate));
    // A window gives each time once and in order, which tells that a time is complete a step before its frontier does.
    let mut latest = vec![None; counters.len()];
    builder.build(|_| {
        move |frontiers| {
            log.timed(|counts| {
                for (counter, latest) in counters.iter_mut().zip(&mut latest) {
                    counter(&mut |message, census| {
                        earliest.cover(message);
                        *latest = census.last_time().cloned();
                        sequencer.receive(census);
                    });
                }
                let is_complete = |time: &T| {
                    let mut windows = frontiers.iter().zip(&latest);
                    windows.all(|(frontier, latest)| latest.as_ref() >= Some(time) || !frontier.less_equal(time))
                };
                earliest.delay_to(sequencer.next_time());
                if let Some((span, at)) = shard.next_span(&mut sequencer, is_complete).zip(earliest.get()) {
                    lanes.iter_mut().zip(at).for_each(|(lane, at)| lane(at, &span, &log, counts));
                    earliest.delay_to(sequencer.next_time());
                }
            });
        }
    });
    (parcels, gate)
}

/// Sends worker 0 the censuses.
fn count<'s, T: Time>(scope: Scope<'s, T>, windows: Vec<Counted<'s, T>>) -> Addressed<'s, T, Census<T>> {
    let mut builder = OperatorBuilder::new("Census".into(), scope);
    let mut counters: Vec<_> = windows.into_iter().map(|window| window(&mut builder)).collect();
    let (mut output, censuses) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Exchange);
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            log.timed(|counts| {
                for counter in &mut counters {
                    counter(&mut |message, census| {
                        let censuses = vec![(0, census)];
                        counts.bytes += log.bytes(&censuses);
                        send(&mut output, message, censuses);
                    });
                }
            });
        }
    });
    censuses
}

/// Sends every worker each span, at its first time.
fn sequence<'s, T: Time>(censuses: Addressed<'s, T, Census<T>>) -> (Addressed<'s, T, Span<T>>, Rc<SpanGate>) {
    let (scope, workers) = (censuses.scope(), censuses.scope().peers());
    let mut builder = OperatorBuilder::new("Spans".into(), scope);
    let mut input = builder.new_input(censuses, addressed());
    let (mut output, spans) = builder.new_output();
    let (log, gate) = (Log::new(scope, &builder, Stage::Exchange), SpanGate::new(scope, &builder));
    wake_only_with_work(&mut builder);

    let (mut sequencer, mut earliest, shard) = (Sequencer::new(workers), Earliest::new(1), Rc::clone(&gate));
    builder.build(|_| {
        move |frontiers| {
            log.timed(|counts| {
                input.for_each(|message, censuses| {
                    earliest.cover(&message);
                    censuses.drain(..).for_each(|(_, census)| sequencer.receive(census));
                });
                earliest.delay_to(sequencer.next_time());
                let span = shard.next_span(&mut sequencer, |time| is_complete(frontiers, time));
                if let Some((span, at)) = span.zip(earliest.get()) {
                    let copies: Vec<_> = vec![span; workers].into_iter().enumerate().collect();
                    counts.bytes += log.bytes(&copies);
                    send(&mut output, &at[0], copies);
                    earliest.delay_to(sequencer.next_time());
                }
            });
        }
    });
    (spans, gate)
}
