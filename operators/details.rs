//! The stages that add to answers what only the records tell: payloads, moments of closest approach, and summaries.
//! All these streams carry their times as a column.

use std::sync::Arc;

use timely::ExchangeData;
use timely::dataflow::StreamVec;

use super::Time;
use super::plumbing::{Stateless, in_time_order};
use super::revisions::revisions;
use super::stages::Stages;
use super::standing::Standing;
use super::window::Deltas;
use crate::answers::{Change, Mode};
use crate::derived::approaches::{self, Approaches};
use crate::derived::carriers::{Carriers, Input};
use crate::derived::tallies::{self, Carried, Tallies, Tally};
use crate::metric::split_row;
use crate::routing::worker_of;
use crate::{Answer, Key, Neighbor, Summary, Values};

/// A pair with the first moment of its distance.
type ClosestAt<'s, T, Q, K> = StreamVec<'s, T, ((Neighbor<Q, K>, i128), T)>;

/// A pair with its point's payload, and a diff.
pub(crate) type Loaded<'s, T, Q, K, D> = StreamVec<'s, T, ((Neighbor<Q, K>, D, isize), T)>;
pub(crate) type Pairs<'s, T, Q, K> = StreamVec<'s, T, (Neighbor<Q, K>, T)>;
/// Finds a point's values in its whole row.
pub(crate) type ReadValues = Arc<dyn Fn(&[u64]) -> Values + Send + Sync>;

/// What `make` makes of each pair in the answers.
pub(crate) fn pairs_of<'s, T: Time, Q: Key, K: Key, R: 'static>(
    answers: StreamVec<'s, T, (Answer<Q, K>, T)>,
    make: fn(Neighbor<Q, K>) -> R,
) -> StreamVec<'s, T, (R, T)> {
    answers.flat_map(move |(Answer { query, neighbors }, time)| {
        let pair = move |(point, distance)| (make(Neighbor::new(query.clone(), point, distance)), time.clone());
        neighbors.into_iter().map(pair)
    })
}

impl<'s, T: Time, K: Key, G: Key> Stages<'s, T, K, G> {
    /// The pairs go to the workers whose windows have their points. `read` gets each point's whole row, once.
    pub fn with_payloads<Q: Key, D: ExchangeData + Clone + PartialEq>(
        &self,
        pairs: StreamVec<'s, T, (Input<Q, K, D>, T)>,
        read: impl Fn(&[u64]) -> D + 'static,
    ) -> Loaded<'s, T, Q, K, D> {
        let points = revisions(self.records.clone(), move |revision| {
            Some(Input::Revised(revision.key.clone(), revision.record.map(|record| read(record.row()))))
        });
        let (mut carriers, worker) =
            (Carriers::new(), |input: &Input<Q, K, D>, workers| worker_of(input.point(), workers));
        in_time_order("Payloads", vec![pairs, points], worker, move |inputs, emit| carriers.apply(inputs, emit))
    }

    pub fn with_values<Q: Key>(
        &self,
        pairs: StreamVec<'s, T, (Input<Q, K, Carried>, T)>,
        read: Option<ReadValues>,
    ) -> Loaded<'s, T, Q, K, Carried> {
        self.with_payloads(pairs, move |row| read.as_ref().map(|read| Arc::new(read(row))))
    }

    /// `None` unless the metric looks ahead. With `has_followers`, the queries have been placed.
    pub fn closest_moments<Q: Key>(
        &self,
        pairs: impl FnOnce() -> Pairs<'s, T, Q, K>,
        queries: Deltas<'s, T, Q, G>,
        (mode, has_followers): (Mode, bool),
    ) -> Option<ClosestAt<'s, T, Q, K>> {
        let anatomy = self.settings.anatomy();
        let tracks = anatomy.tracks?;
        let motion =
            move |row: &[u64]| tracks.motion(anatomy.position(anatomy.without_payload(row))).expect("it is a point");
        let pairs = self.with_payloads(pairs().map(|(pair, time)| (Input::Found(pair), time)), motion);
        let pairs = pairs.map(|((pair, motion, _), time)| (approaches::Input::Pair(pair, motion), time));
        let queries = revisions(queries, move |revision| {
            let row = revision.record.map(|it| if has_followers { split_row(it.row()).0 } else { it.row() });
            Some(approaches::Input::Revised(revision.key.clone(), row.map(|row| anatomy.position(row).into())))
        });
        let worker = |input: &approaches::Input<Q, K>, workers| worker_of(input.query(), workers);
        let mut approaches = Approaches::new(tracks, mode == Mode::Once);
        Some(in_time_order("Approaches", vec![pairs, queries], worker, move |inputs, emit| {
            approaches.apply(inputs, emit)
        }))
    }
}

impl<'s, T: Time, Q: Key, K: Key, G: Key> Standing<'s, T, Q, K, G> {
    pub fn closest_moments(
        &self,
        stages: &Stages<'s, T, K, G>,
        pairs: impl FnOnce() -> Pairs<'s, T, Q, K>,
    ) -> Option<ClosestAt<'s, T, Q, K>> {
        stages.closest_moments(pairs, self.placed.clone(), (Mode::Standing, self.has_followers))
    }

    pub fn summaries(
        &self,
        stages: &Stages<'s, T, K, G>,
        changes: StreamVec<'s, T, Change<T, Q, K>>,
        read: Option<ReadValues>,
    ) -> StreamVec<'s, T, (Summary<Q>, T)> {
        let changes = match read {
            Some(_) => stages.with_values(changes.map(|(pair, time, diff)| (Input::Changed(pair, diff), time)), read),
            None => changes.map(|(pair, time, diff)| ((pair, None, diff), time)),
        };
        self.tally(changes, |query, tally, stands| tally.news(query, stands))
    }

    /// `report` sees each query that has appeared, has gone or has a change, and whether it still stands.
    pub(super) fn tally<R: 'static>(
        &self,
        changes: Loaded<'s, T, Q, K, Carried>,
        report: fn(&Q, &mut Tally<K>, bool) -> Option<R>,
    ) -> StreamVec<'s, T, (R, T)> {
        let changes = changes.map(|((pair, values, diff), time)| (tallies::Input::Changed(pair, values, diff), time));
        let queries =
            revisions(self.given.clone(), |it| Some(tallies::Input::Stands(it.key.clone(), it.record.is_some())));
        let (mut tallies, worker) = (Tallies::new(), |input: &tallies::Input<Q, K>, all| worker_of(input.query(), all));
        in_time_order("Tallies", vec![changes, queries], worker, move |inputs, emit| {
            tallies.apply(inputs, |query, tally, stands| report(query, tally, stands).into_iter().for_each(&mut *emit));
        })
    }
}
