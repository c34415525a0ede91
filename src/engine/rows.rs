//! Rows on their way from the workers to the caller.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use crate::answers::Change;
use crate::batch::Saved;
use crate::derived::tallies::Carried;
use crate::kernel::Pool;
use crate::{Alert, Answer, Cause, Event, Key, Neighbor, SavedAlert, Summary};

/// Something more about each of some pairs.
pub(super) type OfPairs<Q, K, V> = Vec<((Neighbor<Q, K>, V), Moment)>;

/// One batch. Its rows are in the order that [`Output`](super::Output) has them in.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Rows<Q, K, G> {
    Changes(Vec<Change<Moment, Q, K>>),
    Events(Vec<(Event<Q, K>, Moment)>),
    Alerts(Vec<(Alert<Q, K>, Moment)>),
    Counts(Vec<([u64; 2], Moment)>),
    Answers(Vec<(Answer<Q, K>, Moment)>),
    Points(Vec<((K, Cause), Moment)>),
    Summaries(Vec<(Summary<Q>, Moment)>),
    /// This and `Values` add details to rows of the other kinds.
    ClosestAt(OfPairs<Q, K, i128>),
    Values(OfPairs<Q, K, Carried>),
    Holders(Vec<Neighbor<Q, K>>),
    Saved(Vec<Saved<Moment, K, G>>),
    SavedAlerts(Vec<SavedAlert<Moment, Q, K>>),
    /// The engine is restored at this moment, whose rows are no news.
    Restored(Moment),
}

/// Which processes get a batch, if all of them receive.
pub(super) enum Audience {
    First,
    /// The process that has made the batch, even if only process 0 gets rows.
    Here,
    /// For each row, the process that gets its query's.
    ByQuery,
    All,
}

#[inline]
fn in_order<Q: Ord, K: Ord, S: Ord + Copy>(
    a: (&Moment, &Neighbor<Q, K>, S),
    b: (&Moment, &Neighbor<Q, K>, S),
) -> Ordering {
    let by_rank = || a.1.distance.total_cmp(&b.1.distance).then_with(|| a.1.point.cmp(&b.1.point));
    (a.0, &a.1.query, a.2).cmp(&(b.0, &b.1.query, b.2)).then_with(by_rank)
}

impl<Q: Key, K: Key, G> Rows<Q, K, G> {
    /// Each worker sorts its own batches, which leaves the caller only to merge them.
    pub fn sorted(mut self, pool: &Pool) -> Self {
        match &mut self {
            Self::Changes(rows) => pool.sort_by(rows, |a, b| in_order((&a.1, &a.0, a.2 > 0), (&b.1, &b.0, b.2 > 0))),
            Self::Events(rows) => {
                pool.sort_by(rows, |a, b| {
                    in_order((&a.1, &a.0.neighbor, a.0.entered), (&b.1, &b.0.neighbor, b.0.entered))
                });
            }
            Self::Alerts(rows) => {
                rows.sort_by(|a, b| in_order((&a.1, &a.0.neighbor, a.0.kind), (&b.1, &b.0.neighbor, b.0.kind)));
            }
            Self::Answers(rows) => rows.sort_by(|a, b| (a.1, &a.0.query).cmp(&(b.1, &b.0.query))),
            Self::Points(rows) => rows.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0))),
            Self::Counts(rows) => {
                rows.sort_by_key(|&(_, moment)| moment);
                rows.dedup_by(|(counts, moment), (sums, first)| {
                    (0..2).filter(|_| moment == first).for_each(|sign| sums[sign] += counts[sign]);
                    moment == first
                });
            }
            Self::Summaries(rows) => rows.sort_by(|a, b| (a.1, &a.0.query).cmp(&(b.1, &b.0.query))),
            _ => {}
        }
        self
    }

    pub fn audience(&self) -> Audience {
        match self {
            Self::Changes(_) | Self::Events(_) | Self::Alerts(_) | Self::Summaries(_) => Audience::ByQuery,
            // Any process may have the rows that these are about.
            Self::Points(_) | Self::ClosestAt(_) | Self::Restored(_) => Audience::All,
            Self::Saved(saved) if saved.iter().all(|saved| saved.stays) => Audience::Here,
            _ => Audience::First,
        }
    }

    /// Splits the rows of standing queries into at most so many parts, each with its number. They stay in order.
    pub fn by_query(self, parts: usize, part_of: &dyn Fn(&Q) -> usize) -> Vec<(usize, Self)> {
        fn split<R, B>(
            rows: Vec<R>,
            parts: usize,
            part_of: impl Fn(&R) -> usize,
            batch: fn(Vec<R>) -> B,
        ) -> Vec<(usize, B)> {
            let mut lists: Vec<_> = (0..parts).map(|_| Vec::new()).collect();
            rows.into_iter().for_each(|row| lists[part_of(&row) % parts].push(row));
            (0..).zip(lists).filter(|(_, list)| !list.is_empty()).map(|(part, list)| (part, batch(list))).collect()
        }
        match self {
            Self::Changes(rows) => split(rows, parts, |row| part_of(&row.0.query), Self::Changes),
            Self::Events(rows) => split(rows, parts, |row| part_of(&row.0.neighbor.query), Self::Events),
            Self::Alerts(rows) => split(rows, parts, |row| part_of(&row.0.neighbor.query), Self::Alerts),
            Self::Summaries(rows) => split(rows, parts, |row| part_of(&row.0.query), Self::Summaries),
            _ => unreachable!("these have another audience"),
        }
    }

    /// Whether only a few such batches may wait for the caller.
    pub fn is_large(&self) -> bool {
        let rows = match self {
            Self::Changes(rows) => rows.len(),
            Self::Events(rows) => rows.len(),
            Self::Alerts(rows) => rows.len(),
            Self::Answers(rows) => rows.iter().map(|(answer, _)| answer.neighbors.len()).sum(),
            Self::Summaries(rows) => rows.len(),
            Self::ClosestAt(rows) => rows.len(),
            Self::Values(rows) => rows.len(),
            Self::Counts(_) | Self::Points(_) | Self::Holders(_) | Self::SavedAlerts(_) | Self::Restored(_) => 0,
            Self::Saved(_) => usize::MAX,
        };
        rows > 4096
    }

    /// Counts the changes that join, and those that leave.
    pub fn counts_of(changes: &[Change<Moment, Q, K>]) -> Self {
        let count = |run: &[Change<Moment, Q, K>]| {
            let joined = run.iter().filter(|change| change.2 > 0).count() as u64;
            ([joined, run.len() as u64 - joined], run[0].1)
        };
        Self::Counts(changes.chunk_by(|a, b| a.1 == b.1).map(count).collect())
    }
}
