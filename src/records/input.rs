//! The records that add, move and remove points and queries.

use serde::{Deserialize, Serialize};

use super::Reason;

/// A change to the point with key `K`: it is now at position `P` in group `G`, or it is gone.
///
/// Updates at one time apply in order of their sequences, and a key's last one decides. Those with equal sequences
/// apply in the order in which their worker received them, and a lower worker's come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update<K, P, G = ()> {
    pub(crate) key: K,
    pub(crate) sequence: u64,
    pub(crate) place: Option<(P, G)>,
    /// It comes from a collection, which has no order. So its key settles a tie, on any number of workers alike.
    #[serde(skip)]
    pub(crate) is_unordered: bool,
}

impl<K, P> Update<K, P> {
    /// Adds the point, or moves it and restarts its time in the window.
    pub fn upsert(key: K, position: P) -> Self {
        Self::upsert_in(key, position, ())
    }
}

impl<K, P, G> Update<K, P, G> {
    pub(crate) fn new(key: K, sequence: u64, place: Option<(P, G)>) -> Self {
        Self { key, sequence, place, is_unordered: false }
    }

    /// As [`upsert`](Self::upsert), for a point that only the queries of `group` see.
    pub fn upsert_in(key: K, position: P, group: G) -> Self {
        Self::new(key, 0, Some((position, group)))
    }

    /// Removes the point, if it is live.
    pub fn delete(key: K) -> Self {
        Self::new(key, 0, None)
    }

    /// Sets this update's place among those at its time. The default is 0.
    #[must_use]
    pub fn with_sequence(self, sequence: u64) -> Self {
        Self { sequence, ..self }
    }

    /// The point's key.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The new position, unless this is a delete.
    pub fn position(&self) -> Option<&P> {
        self.place.as_ref().map(|(position, _)| position)
    }

    /// The new group, unless this is a delete.
    pub fn group(&self) -> Option<&G> {
        self.place.as_ref().map(|(_, group)| group)
    }

    /// Its place among the updates at its time.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }
}

/// A change to the query with key `Q`. Queries never expire, and follow the order rules of [`Update`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query<Q, P, G = ()> {
    pub(crate) update: Update<Q, P, G>,
    pub(crate) limit: Limit,
}

impl<Q, P> Query<Q, P> {
    /// Adds the query, or replaces its position and limit.
    pub fn upsert(key: Q, position: P, limit: Limit) -> Self {
        Self::upsert_in(key, position, limit, ())
    }
}

impl<Q, P, G> Query<Q, P, G> {
    /// As [`upsert`](Self::upsert), for a query that sees only the points of `group`.
    pub fn upsert_in(key: Q, position: P, limit: Limit, group: G) -> Self {
        Self { update: Update::upsert_in(key, position, group), limit }
    }

    /// Removes the query and retracts its answer.
    pub fn delete(key: Q) -> Self {
        Self { update: Update::delete(key), limit: Limit::nearest(1) }
    }

    /// Sets this change's place among those at its time. The default is 0.
    #[must_use]
    pub fn with_sequence(self, sequence: u64) -> Self {
        Self { update: self.update.with_sequence(sequence), ..self }
    }

    /// The query's key.
    pub fn key(&self) -> &Q {
        self.update.key()
    }

    /// The new position, unless this is a delete.
    pub fn position(&self) -> Option<&P> {
        self.update.position()
    }

    /// The new group, unless this is a delete.
    pub fn group(&self) -> Option<&G> {
        self.update.group()
    }

    /// The new limit, unless this is a delete.
    pub fn limit(&self) -> Option<Limit> {
        self.position().map(|_| self.limit)
    }

    /// Its place among the changes at its time.
    pub fn sequence(&self) -> u64 {
        self.update.sequence
    }
}

/// How much a query asks for: the `k` nearest points, all within a radius, or the `k` nearest within it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub(crate) k: Option<usize>,
    pub(crate) radius: Option<f64>,
}

impl Limit {
    /// The largest `k` that a query may ask for.
    pub const MAX_K: usize = super::rejection::MAX_K;

    /// The `k` least points by `(distance, key)`, or all of them if there are fewer.
    pub fn nearest(k: usize) -> Self {
        Self { k: Some(k), radius: None }
    }

    /// Every point at a distance of at most `radius`.
    pub fn within(radius: f64) -> Self {
        Self { k: None, radius: Some(radius) }
    }

    /// The `k` nearest among the points at a distance of at most `radius`.
    pub fn nearest_within(k: usize, radius: f64) -> Self {
        Self { k: Some(k), radius: Some(radius) }
    }

    /// The most points that it admits, if it has such a limit.
    pub fn k(&self) -> Option<usize> {
        self.k
    }

    /// The greatest distance that it admits, if it has such a limit.
    pub fn radius(&self) -> Option<f64> {
        self.radius
    }

    /// For a search that stands in for a point's own query, and so finds that point too.
    pub(crate) fn with_room_for_itself(self) -> Self {
        Self { k: self.k.map(|k| (k + 1).min(Self::MAX_K)), ..self }
    }

    pub(crate) fn bound(&self) -> f64 {
        self.radius.unwrap_or(f64::INFINITY)
    }

    /// `signed` is for the inner product, whose distances may be negative.
    pub(crate) fn check(&self, signed: bool) -> Result<(), Reason> {
        match (self.k, self.radius) {
            (Some(k), _) if k == 0 || k > Self::MAX_K => Err(Reason::K { k }),
            (_, Some(radius)) if radius.is_nan() || radius < 0.0 && !signed => Err(Reason::Radius),
            _ => Ok(()),
        }
    }
}
