//! One worker's part in the supersteps of one time.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::nodes::{LocalNodes, RoamingQuery};
use super::work_limit::{Statistics, WorkLimit};
use super::{Share, Supersteps};
use crate::Key;
use crate::batch::{Batch, Candidate};
use crate::index::Best;
use crate::metric::Space;

/// A query's home worker, and its slot there.
type QueryId = (u32, u32);

/// What one worker sends to another in one superstep.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mail {
    /// Each with its virtual superstep.
    roaming: Vec<((u32, QueryId), RoamingQuery)>,
    statistics: Option<Statistics>,
}

/// One worker's best points for some of a home's queries, by slot.
pub(crate) type Found<K> = Vec<(u32, Vec<Candidate<K>>)>;

/// What a worker did in a superstep.
#[derive(Default)]
pub(crate) struct Superstep {
    pub mail: Vec<(usize, Mail)>,
    pub distances: u64,
    pub visits: u64,
    pub messages: u64,
    pub limit: Option<u64>,
}

pub(crate) struct TreeSearcher<K, G: Ord> {
    local: LocalNodes<K, G>,
    supersteps: Supersteps,
    here: usize,
    workers: usize,
    /// Earliest virtual superstep first. A query starts at the number of its batch, and each migration adds one.
    queue: BTreeMap<(u32, QueryId), RoamingQuery>,
    best: HashMap<QueryId, Best>,
    work_limit: Option<WorkLimit>,
}

impl<K: Key, G: Key> TreeSearcher<K, G> {
    pub fn new(share: Share<K, G>, space: Space, supersteps: Supersteps, here: usize, workers: usize) -> Self {
        let (queue, best) = Default::default();
        Self { local: LocalNodes::new(share, space, here), supersteps, here, workers, queue, best, work_limit: None }
    }

    pub fn points_held(&self) -> usize {
        self.local.share.keys.len()
    }

    /// Whether it has work for the next superstep even if no mail comes.
    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Takes queries whose home is here, before the first superstep of their time.
    pub fn admit(&mut self, queries: Batch<impl Key, G>) {
        queries.for_each(|entry, row, limit| {
            let Some(&entrance) = self.local.share.entrances.get(&entry.group) else { return };
            let batch = (entry.slot as usize * self.workers + self.here) / self.supersteps.batch as usize;
            let roaming = RoamingQuery::new(row, limit.expect("a query has a limit"), entrance);
            self.queue.insert((batch as u32, (self.here as u32, entry.slot)), roaming);
        });
    }

    /// Runs superstep `step`, given all the mail that was sent here in the one before.
    pub fn superstep(&mut self, step: u32, mail: Vec<Mail>) -> Superstep {
        self.receive(mail);
        let mut done = Superstep {
            limit: self.work_limit.as_ref().and_then(|work_limit| work_limit.limit),
            ..Superstep::default()
        };
        let (allowed, due) =
            (done.limit.unwrap_or(u64::MAX), self.work_limit.as_ref().map_or(step, WorkLimit::horizon).min(step));
        let (mut outbox, mut earliest_sent) = (vec![Mail::default(); self.workers], None);
        while done.distances < allowed
            && let Some(first) = self.queue.first_entry().filter(|first| first.key().0 <= due)
        {
            let ((virtual_step, query), mut roaming) = first.remove_entry();
            let held = self.best.remove(&query);
            let was_held = held.is_some();
            let mut best = held.unwrap_or_else(|| Best::new(query.1, roaming.want, roaming.bound, false));
            let mut progress = self.local.run(&mut roaming, &mut best, allowed - done.distances);
            if was_held || progress.found_any {
                self.best.insert(query, best);
            }
            progress.onward.sort_unstable_by_key(|&(worker, _)| worker);
            for onward in progress.onward.chunk_by(|a, b| a.0 == b.0) {
                let fork = roaming.fork(onward.iter().map(|&(_, visit)| visit).collect());
                outbox[onward[0].0 as usize].roaming.push(((virtual_step + 1, query), fork));
                earliest_sent.get_or_insert(virtual_step + 1);
                done.messages += 1;
            }
            if !roaming.is_done() {
                self.queue.insert((virtual_step, query), roaming);
            }
            if let Some(work_limit) = &mut self.work_limit {
                work_limit.count(virtual_step, progress.distances);
            }
            done.distances += progress.distances;
            done.visits += progress.visits;
        }
        let counter = self.queue.keys().next().map(|key| key.0).into_iter().chain(earliest_sent).min();
        let statistics = self.work_limit.as_mut().and_then(|work_limit| work_limit.report(step, counter));
        outbox.iter_mut().for_each(|mail| mail.statistics.clone_from(&statistics));
        let wanted = |(_, mail): &(usize, Mail)| !mail.roaming.is_empty() || mail.statistics.is_some();
        done.mail = outbox.into_iter().enumerate().filter(wanted).collect();
        done
    }

    fn receive(&mut self, mail: Vec<Mail>) {
        let mut reports = Vec::new();
        for Mail { roaming, statistics } in mail {
            reports.extend(statistics);
            for (key, roaming) in roaming {
                match self.queue.get_mut(&key) {
                    Some(waiting) => waiting.merge(roaming),
                    None => drop(self.queue.insert(key, roaming)),
                }
            }
        }
        if self.supersteps.limited && self.workers > 1 {
            self.work_limit.get_or_insert_with(|| WorkLimit::new(self.supersteps.period, self.workers)).hear(&reports);
        }
    }

    /// Ends a time, once no worker has work left for it, and gives what was found here for each home.
    pub fn finish(&mut self) -> Vec<(usize, Found<K>)> {
        self.work_limit = None;
        let mut homes = vec![Found::new(); self.workers];
        for ((home, slot), mut best) in std::mem::take(&mut self.best) {
            let keys = &self.local.share.keys;
            best.finish(&self.local);
            let found = best.found().steady.iter().copied();
            let found =
                found.map(|point| Candidate { distance: point.distance, key: keys[point.point as usize].clone() });
            homes[home as usize].push((slot, found.collect()));
        }
        homes.into_iter().enumerate().filter(|(_, found)| !found.is_empty()).collect()
    }
}
