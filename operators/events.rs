//! Says what happened to each point and query, and from that why each answer changed. All these streams carry their
//! times as a column.

use foldhash::HashMap;
use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Earliest, RowQueue, Timed, ToWorker, is_complete, send, sort_by_time, wake_only_with_work};
use super::revisions::revisions;
use super::window::Deltas;
use crate::answers::Change;
use crate::routing::worker_of;
use crate::{Cause, Event, Key};

pub(crate) type Causes<'s, T, K> = StreamVec<'s, T, ((K, Cause), T)>;

/// One record for each key that is new, moved, deleted or expired at a time.
pub(crate) fn causes<'s, T: Time, K: Key, G: Key>(deltas: Deltas<'s, T, K, G>) -> Causes<'s, T, K> {
    revisions(deltas, |revision| Some((revision.key.clone(), revision.cause?)))
}

pub(crate) fn events<'s, T: Time, Q: Key, K: Key>(
    changes: StreamVec<'s, T, Change<T, Q, K>>,
    query_causes: Causes<'s, T, Q>,
    point_causes: Causes<'s, T, K>,
) -> StreamVec<'s, T, (Event<Q, K>, T)> {
    let events = with_causes(
        "QueryCauses",
        changes,
        |change| &change.0.query,
        query_causes,
        |mut changes, causes| {
            fn pair<T, Q, K>((neighbor, time, _): &Change<T, Q, K>) -> (&T, &Q, &K) {
                (time, &neighbor.query, &neighbor.point)
            }
            changes.sort_unstable_by(|a, b| pair(a).cmp(&pair(b)));
            // A pair that both leaves and joins has only changed its distance.
            let pairs = changes.chunk_by(|a, b| pair(a) == pair(b));
            let event = |(neighbor, time, diff): &Change<T, Q, K>| {
                let cause = if causes.get(time, &neighbor.query).is_some() { Cause::Query } else { Cause::Others };
                (Event { neighbor: neighbor.clone(), entered: *diff > 0, cause }, time.clone())
            };
            pairs.filter(|pair| pair.iter().map(|change| change.2).sum::<isize>() != 0).flatten().map(event).collect()
        },
    );
    with_causes(
        "PointCauses",
        events,
        |(event, _)| &event.neighbor.point,
        point_causes,
        |mut events, causes| {
            for (event, time) in &mut events {
                event.cause = causes.get(time, &event.neighbor.point).unwrap_or(event.cause);
            }
            events
        },
    )
}

/// The causes of some times, by time and key.
pub(super) struct CauseTable<'a, T, F>(HashMap<&'a F, smallvec::SmallVec<[(&'a T, Cause); 1]>>);

impl<'a, T: Time, F: Key> CauseTable<'a, T, F> {
    fn new(causes: &'a mut [((F, Cause), T)]) -> Self {
        sort_by_time(causes);
        let mut table = HashMap::<_, smallvec::SmallVec<_>>::with_capacity_and_hasher(causes.len(), Default::default());
        causes.iter().for_each(|((key, cause), time)| table.entry(key).or_default().push((time, *cause)));
        Self(table)
    }

    pub fn get(&self, time: &T, key: &F) -> Option<Cause> {
        let causes = self.0.get(key)?;
        causes.binary_search_by(|(at, _)| (*at).cmp(time)).ok().map(|place| causes[place].1)
    }
}

/// Brings the records of complete times together with those times' causes of their keys.
pub(super) fn with_causes<'s, T: Time, D: ExchangeData + Timed<T>, F: Key, R: 'static>(
    name: &str,
    records: StreamVec<'s, T, D>,
    key: fn(&D) -> &F,
    causes: Causes<'s, T, F>,
    join: impl Fn(Vec<D>, CauseTable<'_, T, F>) -> Vec<R> + 'static,
) -> StreamVec<'s, T, R> {
    let workers = records.scope().peers();
    let mut builder = OperatorBuilder::new(name.into(), records.scope());
    let mut records = builder.new_input(records, ToWorker(move |record: &D| worker_of(key(record), workers)));
    let by_key = ToWorker(move |((key, _), _): &((F, Cause), T)| worker_of(key, workers));
    let mut causes = builder.new_input(causes, by_key);
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let (mut earliest, mut waiting_records, mut waiting_causes) = (Earliest::new(1), RowQueue::new(), RowQueue::new());
    builder.build(|_| {
        move |frontiers| {
            records.for_each(|message, data| {
                earliest.cover(&message);
                waiting_records.push(std::mem::take(data));
            });
            causes.for_each(|message, data| {
                earliest.cover(&message);
                waiting_causes.push(std::mem::take(data));
            });
            let is_complete = |time: &T| is_complete(frontiers, time);
            let (records, mut causes) = (waiting_records.take(is_complete), waiting_causes.take(is_complete));
            if let Some(at) = earliest.get().filter(|_| !records.is_empty()) {
                send(&mut output, &at[0], join(records, CauseTable::new(&mut causes)));
            }
            earliest.delay_to(waiting_records.next_time().into_iter().chain(waiting_causes.next_time()).min());
        }
    });
    stream
}
