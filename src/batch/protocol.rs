//! What a query's owner and the shards say to each other. Queries are named by the owner's slots.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::Rows;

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
    /// Report every point that arrives or leaves within this distance of the query.
    pub guards: Vec<(u32, f64)>,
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

/// A request for the `want` nearest points within a distance. It suspends the query's guard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ask<K, G> {
    pub query: u32,
    pub want: u32,
    pub within: f64,
    /// A guess at a distance that holds them.
    pub likely: f32,
    /// Absent when the shard still has the query's group and position from an earlier ask.
    pub group: Option<G>,
    /// A guard or a forget will follow. Otherwise the shard forgets the query once it has replied.
    pub standing: bool,
    /// Leaves out the points that arrived at this time with this `(sequence, key)` or a later one.
    pub before: Option<Box<(u64, K)>>,
}

/// From a shard to an owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Report<K> {
    /// The shard's points changed. Every owner gets one, hits or not, since queries without a guard must look again.
    Pushed { hits: Vec<Hit<K>>, cuts: Vec<Cut<K>> },
    /// One reply for each ask, with their points end to end in `found`, each run nearest first.
    Pulled { replies: Vec<Reply>, found: Vec<Candidate<K>> },
}

/// A point arrived or left within a query's guard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hit<K> {
    pub query: u32,
    pub arrived: bool,
    pub point: Candidate<K>,
}

/// The shard left out arrivals beyond `last`. Without one it gave up on the query, which must be asked again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cut<K> {
    pub query: u32,
    pub last: Option<Candidate<K>>,
}

/// A reply with all the points that were wanted is cut at its last. A shorter one is complete.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub query: u32,
    pub len: u32,
}
