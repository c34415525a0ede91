//! Has the workers agree on spans: the runs of complete times that they go through in one pass.
//!
//! Each window's output waits in a queue on its own worker, and only a census of it goes to worker 0. That worker
//! announces a span as soon as a time is complete, unless the last span has not started yet. So a lone time is not
//! kept waiting, and the further the job falls behind, the longer its spans get.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use super::Time;
use super::plumbing::{Addressed, Earliest, Log, addressed, ignore_frontiers, is_complete, send, wake_only_with_work};
use super::window::Deltas;
use crate::batch::DeltaQueue;
use crate::metric::Space;
use crate::routing::{Census, Sample, Sampler, Sequencer, Span};
use crate::{Key, Stage};

/// A window's output, until a span claims it.
pub(super) type Queue<T, K, G> = Rc<RefCell<DeltaQueue<T, K, G>>>;

pub(super) type Censuses<'s, T> = Addressed<'s, T, Census<T>>;

/// Moves the deltas to a queue. With `cells`, the space that is routed by cell, the census says where some of them lie.
///
/// A delta is in the queue before its census leaves, and so before any span that covers it is announced.
pub(super) fn census<'s, T: Time, K: Key, G: Key>(
    deltas: Deltas<'s, T, K, G>,
    of_queries: bool,
    cells: Option<Space>,
) -> (Queue<T, K, G>, Censuses<'s, T>) {
    let (scope, workers) = (deltas.scope(), deltas.scope().peers());
    let mut builder = OperatorBuilder::new("Census".into(), scope);
    let mut input = builder.new_input(deltas, Pipeline);
    let (mut output, censuses) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Exchange);
    ignore_frontiers(&mut builder);

    let (queue, mut sampler) = (Queue::default(), Sampler::default());
    let waiting = Rc::clone(&queue);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, deltas| {
                log.timed(|counts| {
                    let mut censuses = Vec::new();
                    for timed in deltas.drain(..) {
                        let places =
                            cells.iter().flat_map(|space| sampler.sample(&timed.delta, space, workers)).collect();
                        censuses.push((0, Census::of(&timed, Sample { of_queries, places })));
                        waiting.borrow_mut().push(timed);
                    }
                    counts.bytes += log.bytes(&censuses);
                    send(&mut output, &message, censuses);
                });
            });
        }
    });
    (queue, censuses)
}

/// How a shard tells the sequencer on its worker that it has started the last span.
pub(super) struct SpanGate {
    started: Cell<bool>,
    /// The sequencer has a complete time.
    wanted: Cell<bool>,
    sequencer: Activator,
}

impl SpanGate {
    pub fn start_span(&self) {
        self.started.set(true);
        if self.wanted.take() {
            self.sequencer.activate();
        }
    }
}

/// Sends every worker each span, at its first time.
pub(super) fn sequence<'s, T: Time>(censuses: Vec<Censuses<'s, T>>) -> (Addressed<'s, T, Span<T>>, Rc<SpanGate>) {
    let (scope, workers) = (censuses[0].scope(), censuses[0].scope().peers());
    let mut builder = OperatorBuilder::new("Spans".into(), scope);
    let mut inputs: Vec<_> = censuses.into_iter().map(|censuses| builder.new_input(censuses, addressed())).collect();
    let (mut output, spans) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Exchange);
    wake_only_with_work(&mut builder);

    let sequencer = scope.activator_for(builder.operator_info().address);
    let gate = Rc::new(SpanGate { started: Cell::new(true), wanted: Cell::new(false), sequencer });
    let (mut sequencer, mut earliest, shard) = (Sequencer::new(workers), Earliest::new(1), Rc::clone(&gate));
    builder.build(|_| {
        move |frontiers| {
            log.timed(|counts| {
                for input in &mut inputs {
                    input.for_each(|message, censuses| {
                        earliest.cover(&message);
                        censuses.drain(..).for_each(|(_, census)| sequencer.receive(census));
                    });
                }
                let is_complete = |time: &T| is_complete(frontiers, time);
                earliest.delay_to(sequencer.next_time());
                if let Some(at) = earliest.get().filter(|_| shard.started.get())
                    && let Some(span) = sequencer.next_span(is_complete)
                {
                    let copies: Vec<_> = vec![span; workers].into_iter().enumerate().collect();
                    counts.bytes += log.bytes(&copies);
                    send(&mut output, &at[0], copies);
                    earliest.delay_to(sequencer.next_time());
                    shard.started.set(false);
                }
                shard.wanted.set(sequencer.next_time().is_some_and(is_complete));
            });
        }
    });
    (spans, gate)
}
