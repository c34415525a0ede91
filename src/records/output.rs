//! The records that report answers.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// One point in one query's answer. Neighbours order by `(query, distance, point)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Neighbor<Q, K> {
    /// The query's key.
    pub query: Q,
    /// The point's key.
    pub point: K,
    /// The metric's distance between them.
    pub distance: f64,
}

impl<Q, K> Neighbor<Q, K> {
    /// Makes one by hand, such as the one that a test expects.
    pub fn new(query: Q, point: K, distance: f64) -> Self {
        Self { query, point, distance }
    }
}

impl<Q: Ord, K: Ord> Ord for Neighbor<Q, K> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.query.cmp(&other.query))
            .then_with(|| self.distance.total_cmp(&other.distance))
            .then_with(|| self.point.cmp(&other.point))
    }
}

impl<Q: Ord, K: Ord> PartialOrd for Neighbor<Q, K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<Q: Ord, K: Ord> PartialEq for Neighbor<Q, K> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<Q: Ord, K: Ord> Eq for Neighbor<Q, K> {}

impl<Q: Hash, K: Hash> Hash for Neighbor<Q, K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.query, &self.point, self.distance.to_bits()).hash(state);
    }
}

/// The whole answer to a one-shot query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer<Q, K> {
    /// The query's key.
    pub query: Q,
    /// Point keys with their distances, nearest first. It may be empty.
    pub neighbors: Vec<(K, f64)>,
}

/// A point entering or leaving a query's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event<Q, K> {
    /// The pair. An exit carries the last distance that the answer held.
    pub neighbor: Neighbor<Q, K>,
    /// Whether the point entered the answer, rather than left it.
    pub entered: bool,
    /// Why.
    pub cause: Cause,
}

impl<Q: Ord, K: Ord> PartialEq for Event<Q, K> {
    fn eq(&self, other: &Self) -> bool {
        (&self.neighbor, self.entered, self.cause) == (&other.neighbor, other.entered, other.cause)
    }
}

impl<Q: Ord, K: Ord> Eq for Event<Q, K> {}

/// Why an [`Event`] happened: the first of these that holds at its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// The point was not live before this time.
    New,
    /// The point was live, and has a new record.
    Moved,
    /// The point was deleted.
    Deleted,
    /// The point left the window.
    Expired,
    /// The query was added, replaced or removed.
    Query,
    /// Other points made room for this one, or displaced it.
    Others,
}

impl Cause {
    /// As it is printed.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Moved => "moved",
            Self::Deleted => "deleted",
            Self::Expired => "expired",
            Self::Query => "query",
            Self::Others => "others",
        }
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
