//! An engine's state in batches, and how a batch takes other types.

use super::Detector;
use crate::{Query, SavedAlert, SavedPoint, Update};

/// A batch of an engine's state. A [`Snapshot`](crate::Snapshot) is a row of these.
#[derive(Debug)]
#[non_exhaustive]
pub enum Part<Q, K, P, G = ()> {
    /// Live points.
    Points(Vec<SavedPoint<i128, K, P, G>>),
    /// Pairs that have had an `enter` alert, and no `exit` since.
    Alerts(Vec<SavedAlert<i128, Q, K>>),
    /// Standing queries.
    Queries(Vec<Query<Q, P, G>>),
    /// Of a window that [adapts](crate::EngineBuilder::adapt).
    Detector(Detector),
}

impl<K, P, G> Update<K, P, G> {
    #[inline]
    pub(crate) fn try_map<L, R, H>(
        self,
        key: impl Fn(K) -> Option<L>,
        position: impl Fn(&L, P) -> R,
        group: impl Fn(G) -> Option<H>,
    ) -> Option<Update<L, R, H>> {
        let key = key(self.key)?;
        let place = match self.place {
            Some((at, old_group)) => Some((position(&key, at), group(old_group)?)),
            None => None,
        };
        Some(Update::new(key, self.sequence, place))
    }

    #[cfg(feature = "dynamic")]
    pub(crate) fn map<L, R, H>(
        self,
        key: impl Fn(K) -> L,
        position: impl Fn(&L, P) -> R,
        group: impl Fn(G) -> H,
    ) -> Update<L, R, H> {
        self.try_map(|old| Some(key(old)), position, |old| Some(group(old))).expect("each part has its value")
    }
}

impl<K, P, G> Part<K, K, P, G> {
    /// The same state with other types, for a program whose types have changed. `position` is told the record's new key.
    pub fn map<L, R, H>(
        self,
        key: impl Fn(K) -> L,
        position: impl Fn(&L, P) -> R,
        group: impl Fn(G) -> H,
    ) -> Part<L, L, R, H> {
        self.try_map(|old| Some(key(old)), position, |old| Some(group(old))).expect("each part has its value")
    }

    pub(crate) fn try_map<L, R, H>(
        self,
        key: impl Fn(K) -> Option<L>,
        position: impl Fn(&L, P) -> R,
        group: impl Fn(G) -> Option<H>,
    ) -> Option<Part<L, L, R, H>> {
        let update = |old: Update<K, P, G>| old.try_map(&key, &position, &group);
        let point =
            |old: SavedPoint<i128, K, P, G>| Some(SavedPoint { update: update(old.update)?, expiry: old.expiry });
        let query = |old: Query<K, P, G>| Some(Query { update: update(old.update)?, limit: old.limit });
        let alert = |SavedAlert { query, point, dwells_at }| {
            Some(SavedAlert { query: key(query)?, point: key(point)?, dwells_at })
        };
        match self {
            Self::Points(all) => all.into_iter().map(point).collect::<Option<_>>().map(Part::Points),
            Self::Alerts(all) => all.into_iter().map(alert).collect::<Option<_>>().map(Part::Alerts),
            Self::Queries(all) => all.into_iter().map(query).collect::<Option<_>>().map(Part::Queries),
            Self::Detector(detector) => Some(Part::Detector(detector)),
        }
    }
}
