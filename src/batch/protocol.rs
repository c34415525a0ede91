//! What a query's owner and the shards say to each other. Queries are named by the owner's slots.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Life, Rows, Step, Turn};

/// A point at its distance from some query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate<K> {
    pub distance: f64,
    pub key: K,
}

impl<K: Ord> Candidate<K> {
    /// The one order in which points rank. Distances are never NaN.
    #[inline]
    pub fn rank(&self, other: &Self) -> Ordering {
        if self.distance < other.distance {
            Ordering::Less
        } else if self.distance > other.distance {
            Ordering::Greater
        } else {
            self.key.cmp(&other.key)
        }
    }
}

/// From an owner to a shard. The shard applies `forgets`, then `guards`, then `asks`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Orders<K, G> {
    pub owner: usize,
    pub forgets: Vec<u32>,
    pub guards: Vec<Guard<K>>,
    pub asks: Vec<Ask<K, G>>,
    /// The positions of the asks that have a group.
    pub rows: Rows,
}

impl<K, G> Orders<K, G> {
    pub fn new(owner: usize) -> Self {
        Self { owner, forgets: Vec::new(), guards: Vec::new(), asks: Vec::new(), rows: Rows::default() }
    }

    pub fn is_full(&self) -> bool {
        self.asks.len() >= 4096 || self.rows.is_full()
    }
}

/// An order to report every point that arrives or leaves at or below a bound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Guard<K> {
    pub query: u32,
    pub distance: f64,
    /// Points at exactly that distance need no report if their keys are greater than this one.
    pub key: Option<K>,
}

/// A request for the `want` nearest points within a distance, at each of some steps. It replaces the query's guard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ask<K, G> {
    pub query: u32,
    pub want: u32,
    pub within: f64,
    pub during: Life,
    /// A guess at a distance that holds them.
    pub likely: f32,
    /// Absent when the shard still has the query's group and position from an earlier ask.
    pub group: Option<G>,
    /// A guard or a forget will follow. Otherwise the shard forgets the query once it has replied.
    pub standing: bool,
    /// Leaves out the points that arrived at the first of the steps with this `(turn, key)` or a later one.
    pub before: Option<Box<(Turn, K)>>,
}

/// From a shard to an owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Report<K> {
    /// The shard has started a span. Every owner gets one, hits or not.
    Pushed {
        /// Some point changed, so queries without a guard must look again.
        changed: bool,
        /// The hits and neighbours that it reported to all owners in the span before, if there was one.
        earlier_pairs: Option<u64>,
        hits: Vec<Hit<K>>,
        cuts: Vec<Cut<K>>,
    },
    /// One reply for each ask, with their lists end to end.
    Pulled { replies: Vec<Reply>, found: Vec<Candidate<K>>, later: Vec<Hit<K>> },
}

impl<K> Report<K> {
    pub fn earlier_pairs(&self) -> Option<u64> {
        if let Self::Pushed { earlier_pairs, .. } = self { *earlier_pairs } else { None }
    }
}

/// A point arrived or left within a query's guard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hit<K> {
    pub query: u32,
    pub step: Step,
    pub arrived: bool,
    pub point: Candidate<K>,
}

/// The shard left out arrivals beyond `last`. Without one it gave up on the query, which must be asked again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cut<K> {
    pub query: u32,
    pub last: Option<Candidate<K>>,
}

/// The points at the ask's first step, nearest first, and the hits that follow. At every step of the ask, replaying
/// them gives a set that has the shard's `want` nearest points in it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub query: u32,
    pub found: u32,
    pub later: u32,
    /// As [`Found::ties`](crate::index::Found::ties).
    pub ties: u32,
    /// At every step of the ask, the shard has `want` points within this distance, or it is the ask's own.
    pub bound: f64,
}
