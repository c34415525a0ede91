//! The two sets of key types that the dataflow is compiled for, and how ids become those.

use serde::{Deserialize, Serialize};

use super::Id;
use crate::{Alert, Answer, Event, Neighbor, Output, Rejected};

/// Which ids and groups a job has. Each can hold what those before it can, and is a little slower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Keys {
    /// Numbers of up to 64 bits, and no groups.
    Numbers,
    /// Any ids, and no groups.
    Ids,
    /// Any ids and groups.
    Grouped,
}

impl Keys {
    #[inline]
    pub(super) fn group<G: IdKey>(self, group: Id) -> Option<G> {
        G::of(group).filter(|_| self == Self::Grouped || group == Id::default())
    }
}

/// A value for [`Keys::Numbers`], or for the others.
pub(super) enum ByKeys<N, I> {
    Numbers(N),
    Ids(I),
}

/// Gives `$body` the value, whatever its keys.
macro_rules! with_keys {
    ($value:expr, |$each:ident| $body:expr) => {
        match $value {
            ByKeys::Numbers($each) => $body,
            ByKeys::Ids($each) => $body,
        }
    };
}

/// As [`with_keys`], for a result that has the same keys.
macro_rules! map_keys {
    ($value:expr, |$each:ident| $body:expr) => {
        match $value {
            ByKeys::Numbers($each) => ByKeys::Numbers($body),
            ByKeys::Ids($each) => ByKeys::Ids($body),
        }
    };
}

pub(super) use {map_keys, with_keys};

/// A type that stands for some ids.
pub(super) trait IdKey: crate::Key + Copy {
    fn of(id: Id) -> Option<Self>;
    fn id(self) -> Id;

    fn with_ids(output: Output<Self, Self>) -> Output<Id, Id> {
        fn each<A, B>(rows: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
            rows.into_iter().map(convert).collect()
        }
        let pair = |pair: Neighbor<Self, Self>| Neighbor::new(pair.query.id(), pair.point.id(), pair.distance);
        // Answers have been sorted, so their lists lie anywhere in memory.
        let (mut keyed, mut answers) = (output.answers.into_iter(), Vec::new());
        answers.reserve_exact(keyed.len());
        while let Some((Answer { query, neighbors }, time)) = keyed.next() {
            keyed.as_slice().get(8).inspect(|(ahead, _)| crate::kernel::prefetch(&ahead.neighbors));
            let neighbors = neighbors.iter().map(|&(point, distance)| (point.id(), distance)).collect();
            answers.push((Answer { query: query.id(), neighbors }, time));
        }
        Output {
            changes: each(output.changes, |(neighbor, time, diff)| (pair(neighbor), time, diff)),
            events: each(output.events, |(Event { neighbor, entered, cause }, time)| {
                (Event { neighbor: pair(neighbor), entered, cause }, time)
            }),
            alerts: each(output.alerts, |(Alert { neighbor, kind, cause, side }, time)| {
                (Alert { neighbor: pair(neighbor), kind, cause, side }, time)
            }),
            counts: output.counts,
            closest_at: output.closest_at,
            details: output.details,
            summaries: each(output.summaries, |(summary, time)| {
                let query = summary.query.id();
                (summary.with_key(query), time)
            }),
            answers,
            points: each(output.points, |(key, cause, time)| (key.id(), cause, time)),
            rejected: each(output.rejected, |rejected| match rejected {
                Rejected::Point(key, reason) => Rejected::Point(key.id(), reason),
                Rejected::Query(key, reason) => Rejected::Query(key.id(), reason),
            }),
            complete_before: output.complete_before,
        }
    }
}

impl IdKey for Id {
    #[inline]
    fn of(id: Id) -> Option<Self> {
        Some(id)
    }

    #[inline]
    fn id(self) -> Id {
        self
    }

    fn with_ids(output: Output<Id, Id>) -> Output<Id, Id> {
        output
    }
}

impl IdKey for u64 {
    #[inline]
    fn of(id: Id) -> Option<Self> {
        id.number()
    }

    #[inline]
    fn id(self) -> Id {
        Id::from_number(self)
    }
}

/// The one group of a job that has none.
impl IdKey for () {
    #[inline]
    fn of(id: Id) -> Option<Self> {
        (id == Id::default()).then_some(())
    }

    fn id(self) -> Id {
        Id::default()
    }
}
