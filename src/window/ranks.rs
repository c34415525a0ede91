//! The global order of upserts, which a count window needs. Only their keys pass through one worker.

use serde::{Deserialize, Serialize};

use crate::batch::{Backlog, Run, Runs, Turn, Updates};

/// The turn and key of each of some upserts, and the worker whose window gets them.
pub(crate) type Tickets<T, K> = Runs<T, (Vec<(Turn, K)>, usize)>;

pub(crate) fn tickets<T: Clone, K: Clone, G>(updates: &Updates<T, K, G>, worker: usize) -> Tickets<T, K> {
    let upserts = updates.data.upserts.entries.iter().map(|entry| (entry.turn, entry.key.clone()));
    Runs { runs: updates.runs.clone(), data: (upserts.collect(), worker) }
}

/// What one worker learns. Upserts are counted from the start of the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ranks {
    /// The ranks of that worker's upserts, ascending.
    pub own: Vec<u64>,
    /// For each run, the upserts so far on all workers.
    pub totals: Vec<u64>,
}

pub(crate) struct Ranker<T, K> {
    waiting: Backlog<T, (Vec<(Turn, K)>, usize)>,
    total: u64,
}

impl<T: Clone + Ord, K: Clone + Ord> Ranker<T, K> {
    pub fn new() -> Self {
        Self { waiting: Backlog::default(), total: 0 }
    }

    pub fn receive(&mut self, tickets: Tickets<T, K>) {
        self.waiting.push(tickets);
    }

    pub fn next_time(&self) -> Option<&T> {
        self.waiting.next_time()
    }

    /// Ranks the upserts of up to `most` complete times, and answers every worker.
    pub fn rank(&mut self, is_complete: impl Fn(&T) -> bool, most: usize, workers: usize) -> Vec<Runs<T, Ranks>> {
        let (mut answers, mut upserts) = (vec![Runs::<T, Ranks>::default(); workers], Vec::new());
        while let Some(time) =
            self.next_time().filter(|time| is_complete(time) && answers[0].runs.len() < most).cloned()
        {
            while let Some(due) = self.waiting.take(&time) {
                let (tickets, worker) = &due.data;
                upserts.extend(tickets[due.upserts()].iter().map(|(turn, key)| (*turn, key.clone(), *worker)));
                self.waiting.put_back_rest(due);
            }
            upserts.sort();
            for (_, _, worker) in upserts.drain(..) {
                answers[worker].data.own.push(self.total);
                self.total += 1;
            }
            for Runs { runs, data } in &mut answers {
                runs.push(Run { time: time.clone(), upserts: data.own.len() as u32, deletes: 0 });
                data.totals.push(self.total);
            }
        }
        answers
    }
}
