//! The global order of upserts, which a count window needs. Only their keys pass through one worker.

use serde::{Deserialize, Serialize};

/// What one worker learns about one time. Upserts are counted from the start of the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ranks {
    /// The ranks of that worker's upserts, ascending.
    pub own: Vec<u64>,
    /// Upserts so far on all workers.
    pub total: u64,
}

#[derive(Default)]
pub(crate) struct Ranker {
    total: u64,
}

impl Ranker {
    /// Takes the sequence, key and worker of each upsert at one time, and answers every worker.
    pub fn rank<K: Ord>(&mut self, mut tickets: Vec<(u64, K, u32)>, workers: usize) -> Vec<Ranks> {
        tickets.sort();
        let mut ranks = vec![Ranks { own: Vec::new(), total: self.total + tickets.len() as u64 }; workers];
        for (_, _, worker) in tickets {
            ranks[worker as usize].own.push(self.total);
            self.total += 1;
        }
        ranks
    }
}
