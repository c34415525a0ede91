//! Points and queries as differential collections.

use std::collections::hash_map::Entry;

use differential_dataflow::VecCollection;
use foldhash::HashMap;
use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Time;
use super::plumbing::{Pending, ToWorker, send, wake_only_with_work};
use crate::routing::worker_of;
use crate::{Key, Query, Update};

/// Extension trait for collections of `(key, value)` pairs.
///
/// A key's value is its least one with a positive count, and a key without one is deleted. Each change goes by its own
/// time. The answers' `changes` are a collection in turn, through differential's `as_collection`.
///
/// ```
/// use timely_knn::differential_dataflow::{AsCollection, input::Input};
/// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
/// use timely_knn::{Collections, Euclidean, Limit, Plan, Points, Query, Update, Window};
///
/// let plan = Plan::builder(Euclidean::new(1)).build()?;
/// let nearest = timely_knn::timely::execute_directly(move |worker| {
///     let (mut vans, nearest) = worker.dataflow::<u64, _, _>(|scope| {
///         let (input, vans) = scope.new_collection_from([(1, 10), (2, 30)]);
///         let (_, depots) = scope.new_collection_from([(0, 0)]);
///         let points = vans.points(|van, &x| Update::upsert(van, [f64::from(x)]));
///         let queries = depots.queries(|depot, &x| Query::upsert(depot, [f64::from(x)], Limit::nearest(1)));
///         let answers = points.window(Window::all(), &plan).knn(queries).changes.as_collection();
///         (input, answers.map(|neighbor| neighbor.point).inner.capture())
///     });
///     vans.advance_to(1);
///     vans.remove((1, 10));
///     nearest
/// });
/// let mut changes: Vec<_> = nearest.extract().into_iter().flat_map(|(_, changes)| changes).collect();
/// changes.sort_by_key(|&(van, time, _)| (time, van));
/// assert_eq!(changes, [(1, 0, 1), (1, 1, -1), (2, 1, 1)]);
/// # Ok::<(), timely_knn::ConfigError>(())
/// ```
pub trait Collections<'s, T: Time, K, V> {
    /// The updates that keep each key at its value. `upsert` must keep the key that it is given.
    fn points<P: 'static, G: 'static>(
        self,
        upsert: impl Fn(K, &V) -> Update<K, P, G> + 'static,
    ) -> StreamVec<'s, T, Update<K, P, G>>;

    /// The same for queries.
    fn queries<P: 'static, G: 'static>(
        self,
        upsert: impl Fn(K, &V) -> Query<K, P, G> + 'static,
    ) -> StreamVec<'s, T, Query<K, P, G>>;
}

impl<'s, T: Time, K: Key, V: ExchangeData + Ord + Clone> Collections<'s, T, K, V>
    for VecCollection<'s, T, (K, V), isize>
{
    fn points<P: 'static, G: 'static>(
        self,
        upsert: impl Fn(K, &V) -> Update<K, P, G> + 'static,
    ) -> StreamVec<'s, T, Update<K, P, G>> {
        upserts(self.inner, upsert, Update::delete, |update| update.is_unordered = true)
    }

    fn queries<P: 'static, G: 'static>(
        self,
        upsert: impl Fn(K, &V) -> Query<K, P, G> + 'static,
    ) -> StreamVec<'s, T, Query<K, P, G>> {
        upserts(self.inner, upsert, Query::delete, |query| query.update.is_unordered = true)
    }
}

fn upserts<'s, T: Time, K: Key, V: ExchangeData + Ord + Clone, R: 'static>(
    changes: StreamVec<'s, T, ((K, V), T, isize)>,
    upsert: impl Fn(K, &V) -> R + 'static,
    delete: fn(K) -> R,
    mark_unordered: fn(&mut R),
) -> StreamVec<'s, T, R> {
    let workers = changes.scope().peers();
    let mut builder = OperatorBuilder::new("CollectionUpserts".into(), changes.scope());
    let by_key = ToWorker(move |((key, _), ..): &((K, V), T, isize)| worker_of(key, workers));
    let mut input = builder.new_input(changes, by_key);
    let (mut output, stream) = builder.new_output();
    wake_only_with_work(&mut builder);

    let (mut pending, mut values) =
        (Pending::<T, Vec<(K, V, isize)>>::new(1), HashMap::<K, Vec<(V, isize)>>::default());
    builder.build(|_| {
        move |frontiers| {
            input.for_each(|message, changes| {
                changes
                    .drain(..)
                    .for_each(|((key, value), time, diff)| pending.delayed(&message, &time).push((key, value, diff)));
            });
            while let Some((at, mut changes)) = pending.pop_complete(frontiers) {
                changes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                let mut records = Vec::new();
                for changes in changes.chunk_by(|a, b| a.0 == b.0) {
                    let key = &changes[0].0;
                    let mut entry = match values.entry(key.clone()) {
                        Entry::Occupied(entry) => entry,
                        Entry::Vacant(entry) => entry.insert_entry(Vec::with_capacity(1)),
                    };
                    let counts = entry.get_mut();
                    let old = least(counts).cloned();
                    counts.extend(changes.iter().map(|(_, value, diff)| (value.clone(), *diff)));
                    differential_dataflow::consolidation::consolidate(counts);
                    if old.as_ref() != least(counts) {
                        // The upsert follows the delete, which then matters only if the new value is rejected.
                        records.extend(old.map(|_| delete(key.clone())));
                        records.extend(least(counts).map(|value| upsert(key.clone(), value)));
                    }
                    if counts.is_empty() {
                        entry.remove();
                    }
                }
                records.iter_mut().for_each(mark_unordered);
                send(&mut output, &at[0], records);
            }
        }
    });
    stream
}

fn least<V>(counts: &[(V, isize)]) -> Option<&V> {
    counts.iter().find(|(_, count)| *count > 0).map(|(value, _)| value)
}
