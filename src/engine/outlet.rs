//! Takes the rows of all kinds out of the dataflow, to the callers in the processes that they are for.
//!
//! A small call's time goes by the number of operators, so one takes all the streams.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{InputCapability, Probe};
use timely::dataflow::{ProbeHandle, Scope, StreamVec};

use super::moment::Moment;
use super::rows::{Audience, Rows};
use crate::Key;
use crate::kernel::Pool;
use crate::operators::{addressed, ignore_frontiers, send};

/// Which processes get the rows of standing queries.
#[derive(Clone)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub(super) enum Receivers<Q> {
    First,
    /// Each gets those that its own workers make.
    Finders,
    ByQuery(Arc<dyn Fn(&Q) -> usize + Send + Sync>),
}

impl<Q> Receivers<Q> {
    pub fn are_all(&self) -> bool {
        !matches!(self, Self::First)
    }
}

/// Hands on each message that has come, as one batch.
type Drain<Q, K, G> = Box<dyn FnMut(&mut dyn FnMut(&InputCapability<Moment>, Rows<Q, K, G>))>;

/// A stream, with its type erased. Calling it makes that an input of an operator.
pub(super) type Batches<'s, Q, K, G> = Box<dyn FnOnce(&mut OperatorBuilder<'s, Moment>) -> Drain<Q, K, G> + 's>;

pub(super) fn batches<'s, D: 'static, Q: Key, K: Key, G: Key>(
    stream: StreamVec<'s, Moment, D>,
    batch: fn(Vec<D>) -> Rows<Q, K, G>,
) -> Batches<'s, Q, K, G> {
    Box::new(move |builder| {
        let mut input = builder.new_input(stream, Pipeline);
        Box::new(move |take| input.for_each(|message, rows| take(&message, batch(std::mem::take(rows)))))
    })
}

/// `deliver` gets this process's rows, and each process has `local` workers. The probe passes a moment once all of its
/// rows have been delivered.
pub(super) fn outlet<'s, Q: Key, K: Key, G: Key>(
    scope: Scope<'s, Moment>,
    streams: Vec<Batches<'s, Q, K, G>>,
    (local, receivers): (usize, Receivers<Q>),
    deliver: Rc<dyn Fn(Rows<Q, K, G>)>,
) -> ProbeHandle<Moment> {
    let (here, workers, deliver_here) = (scope.index(), scope.peers(), Rc::clone(&deliver));
    let mut builder = OperatorBuilder::new("Outlet".into(), scope);
    let mut drains: Vec<_> = streams.into_iter().map(|stream| stream(&mut builder)).collect();
    let (mut output, leaving) = builder.new_output();
    ignore_frontiers(&mut builder);
    let mut route = move |message: &InputCapability<Moment>, rows: Rows<Q, K, G>| {
        let rows = rows.sorted(&Pool::default());
        let hand = |(process, rows): (usize, _)| match process * local + here % local {
            home if home == here => deliver_here(rows),
            home => send(&mut output, message, vec![(home, rows)]),
        };
        let (own, processes) = (here / local, workers / local);
        let homes = match (rows.audience(), &receivers) {
            (Audience::ByQuery, Receivers::ByQuery(process_of)) => {
                return rows.by_query(processes, &**process_of).into_iter().for_each(hand);
            }
            (Audience::Here, _) | (Audience::ByQuery, Receivers::Finders) => own..own + 1,
            (Audience::All, _) if receivers.are_all() => 0..processes,
            _ => 0..1,
        };
        homes.clone().zip(std::iter::repeat_n(rows, homes.len())).for_each(hand);
    };
    builder.build(|_| move |_| drains.iter_mut().for_each(|drain| drain(&mut route)));
    if workers == local {
        return leaving.probe().0;
    }

    let mut builder = OperatorBuilder::new("Deliver".into(), scope);
    let mut input = builder.new_input(leaving, addressed());
    let (_, delivered) = builder.new_output::<Vec<()>>();
    ignore_frontiers(&mut builder);
    builder.build(|_| move |_| input.for_each(|_, rows| rows.drain(..).for_each(|(_, rows)| deliver(rows))));
    delivered.probe().0
}
