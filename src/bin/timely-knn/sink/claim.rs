//! How a run's processes share the writing of a topic.
//!
//! Rows are dealt by their keys into *stripes*. A job keeps the number of stripes that it began with, so each stripe is the
//! same bytes under any number of processes, and has a mark of its own. One process writes all of a stripe, and all of a
//! partition. That keeps a partition in order of time.

use serde::{Deserialize, Serialize};

use crate::mark::Mark;

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub struct Claim {
    /// All runs on one checkpoint and one topic share these two names.
    pub group: String,
    pub transactional_id: String,
    /// This run's own name.
    pub run: String,
    /// Where the run takes up each stripe.
    pub stripes: Vec<Mark>,
    /// How many the topic had when the run started.
    pub partitions: u32,
    pub writers: Writers,
    /// The one that holds this copy.
    pub process: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Writers {
    /// The keys fall into so many groups, which share no stripe and no partition.
    pub groups: u32,
    pub processes: u32,
}

impl Writers {
    /// The process for a key's hash, and for the number of its stripe.
    pub fn of(self, number: u32) -> u32 {
        number % self.groups % self.processes
    }
}

/// Modulo the number of partitions, it is the one that Java's clients would choose.
pub fn key_hash(key: &[u8]) -> u32 {
    murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff
}
