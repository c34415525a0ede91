//! Checks records, packs them into columns, and sends them to windows by key.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Addressed, Earliest, Log, ignore_frontiers, send, time_of};
use crate::batch::Updates;
use crate::packer::{Accepts, Packer, Record};
use crate::{Key, Plan, Reason, Stage};

pub(crate) type Packed<'s, T, K, G> = Addressed<'s, T, Updates<T, K, G>>;

pub(super) type Refused<'s, T, K> = StreamVec<'s, T, (K, Reason)>;

/// Records before `start` take effect then.
pub(super) fn ingest<'s, T: Time, K: Key, P: 'static, G: Key>(
    records: StreamVec<'s, T, impl Record<K, P, G> + 'static>,
    plan: &Plan<P>,
    accepts: Accepts,
    start: T,
) -> (Packed<'s, T, K, G>, Refused<'s, T, K>) {
    let (scope, plan) = (records.scope(), plan.clone());
    let mut builder = OperatorBuilder::new("Ingest".into(), scope);
    let mut input = builder.new_input(records, Pipeline);
    let (mut updates_out, updates) = builder.new_output();
    let (mut rejected_out, rejected) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Ingest);
    ignore_frontiers(&mut builder);

    // Small messages are joined into large chunks, but nothing is kept past the activation.
    let (mut packer, mut earliest) = (Packer::new(accepts, scope.index(), scope.peers()), Earliest::new(1));
    builder.build(|_| {
        move |_| {
            log.timed(|counts| {
                input.for_each(|message, records| {
                    earliest.cover(&message);
                    let time = time_of(&message).max(&start);
                    let rejects = records.drain(..).filter_map(|record| packer.push(&plan, time, record).err());
                    send(&mut rejected_out, &message, rejects.collect());
                });
                if let Some(at) = earliest.take() {
                    let chunks = packer.take();
                    counts.bytes += log.bytes(&chunks);
                    send(&mut updates_out, &at[0], chunks);
                }
            });
        }
    });
    (updates, rejected)
}
