//! Takes each span's additions and removals from the windows' queues, and sends them to the workers that need them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::Scope;
use timely::dataflow::operators::Capability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Addressed, Log, addressed, ignore_frontiers, send};
use crate::answers::Mode;
use crate::batch::DeltaQueue;
use crate::metric::Space;
use crate::routing::{CellMap, Parcel, Router, Span};
use crate::{Counts, Key, Stage};

/// A window's output, until a span claims it.
pub(super) type Queue<T, K, G> = Rc<RefCell<DeltaQueue<T, K, G>>>;

/// Each span brings a worker a fixed number of these, empty or not, so it need not wait for a frontier to know that it
/// has them all. The one that it sends to itself has the span.
pub(super) type Parcels<'s, I, T, K, G> = Addressed<'s, I, Posted<T, K, G>>;
type Posted<T, K, G> = (Parcel<K, G>, Option<Span<T>>);

/// Where a window's records go.
pub(super) enum Spread {
    /// A window has the keys that hash to its worker, so its records stay there.
    ByKey,
    /// To the workers whose cells they lie in. Standing ones move when the cells are redrawn.
    ByCell(Space, Mode),
    Everywhere,
}

impl Spread {
    /// The parcels that each worker gets in a span.
    pub fn parcels(&self, workers: usize) -> usize {
        if matches!(self, Self::ByKey) { 1 } else { workers }
    }
}

/// Sends one window's part of a span, on an output of its own.
pub(super) type Lane<T> = Box<dyn FnMut(&Capability<T>, &Span<T>, &Log, &mut Counts)>;

/// The operator, while its lanes are being added: one for each window.
pub(super) struct Lanes<'s, T: Time> {
    builder: OperatorBuilder<'s, T>,
    lanes: Vec<Lane<T>>,
    source: usize,
    workers: usize,
}

pub(super) fn exchange<'s, T: Time, R>(
    spans: Addressed<'s, T, Span<T>>,
    add_lanes: impl FnOnce(&mut Lanes<'s, T>) -> R,
) -> R {
    let scope = spans.scope();
    let mut builder = OperatorBuilder::new("Exchange".into(), scope);
    let mut spans = builder.new_input(spans, addressed());
    let log = Log::new(scope, &builder, Stage::Exchange);
    ignore_frontiers(&mut builder);
    let (parcels, builder, mut lanes) = Lanes::fill(scope, builder, add_lanes);
    builder.build(|_| {
        move |_| {
            spans.for_each(|message, spans| {
                for (_, span) in spans.drain(..) {
                    for (output, lane) in lanes.iter_mut().enumerate() {
                        log.timed(|counts| lane(&message.delayed(&span.times[0], output), &span, &log, counts));
                    }
                }
            });
        }
    });
    parcels
}

impl<'s, T: Time> Lanes<'s, T> {
    /// Lends `add_lanes` an operator that has no outputs yet.
    pub fn fill<R>(
        scope: Scope<'s, T>,
        builder: OperatorBuilder<'s, T>,
        add_lanes: impl FnOnce(&mut Self) -> R,
    ) -> (R, OperatorBuilder<'s, T>, Vec<Lane<T>>) {
        let mut open = Self { builder, lanes: Vec::new(), source: scope.index(), workers: scope.peers() };
        (add_lanes(&mut open), open.builder, open.lanes)
    }

    pub fn add<K: Key, G: Key>(&mut self, queue: Queue<T, K, G>, spread: Spread) -> Parcels<'s, T, T, K, G> {
        let (&mut Self { source, workers, .. }, mut cells) = (&mut *self, None::<Arc<CellMap>>);
        let mut router = Router::new(workers, matches!(spread, Spread::ByCell(_, Mode::Once)));
        let (mut output, parcels) = self.builder.new_output();
        self.lanes.push(Box::new(move |at, span, log, counts| {
            let delta = queue.borrow_mut().take(&span.times);
            let parcel =
                |(worker, delta)| (worker, (Parcel { source, delta }, (worker == source).then(|| span.clone())));
            let parcels: Vec<_> = match &spread {
                Spread::ByKey => vec![parcel((source, delta))],
                Spread::Everywhere => vec![delta; workers].into_iter().enumerate().map(parcel).collect(),
                Spread::ByCell(space, _) => {
                    cells = span.cells.clone().or(cells.take());
                    let cells = cells.as_ref().expect("the first addition is sampled");
                    router.route(delta, span.cells.is_some(), |row| cells.worker_at(&space.embed(row)));
                    router.deltas().map(parcel).collect()
                }
            };
            counts.bytes += log.bytes(&parcels);
            send(&mut output, at, parcels);
        }));
        parcels
    }
}

/// The parcels of one span, as they arrive.
pub(super) struct Delivery<T, K, G> {
    pub parcels: Vec<Parcel<K, G>>,
    pub span: Option<Span<T>>,
}

impl<T, K, G> Default for Delivery<T, K, G> {
    fn default() -> Self {
        Self { parcels: Vec::new(), span: None }
    }
}

impl<T, K, G> Delivery<T, K, G> {
    pub fn receive(&mut self, messages: &mut Vec<(usize, Posted<T, K, G>)>) {
        for (_, (parcel, span)) in messages.drain(..) {
            self.parcels.push(parcel);
            self.span = span.or(self.span.take());
        }
    }
}
