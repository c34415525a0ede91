//! Searches the point tree for queries' nearest points.

use super::GridIndex;
use super::nearest::{Nearest, Search};
use crate::Counts;
use crate::index::extras::thin;
use crate::index::{Extra, Found, PointFacts, Pull, Reply, Role, Scored};
use crate::kernel::prefetch_entry;

/// A query with this many times more hits than it wants is cheaper to search for afresh.
pub(super) const FLOOD: u32 = 3;

/// The buffers of one search, which the next reuses.
#[derive(Default)]
struct Results {
    near: Nearest,
    steady: Vec<Scored>,
    extras: Vec<Extra>,
    distances: u64,
}

impl<const D: usize> GridIndex<D> {
    pub(super) fn answer_pulls(
        &mut self,
        pulls: &[Pull],
        keys: &dyn PointFacts,
        reply: &mut Reply<'_>,
        counts: &mut Counts,
    ) {
        let mut order = Vec::with_capacity(pulls.len());
        for pull in pulls {
            self.guards.ordered[pull.query as usize].most_hits = pull.want.saturating_mul(FLOOD);
        }
        let place = |index: usize| {
            let query = &self.guards.ordered[pulls[index].query as usize];
            (&query.at, query.group)
        };
        self.points.descend(pulls.len(), place, |index, home| order.push(u64::from(home) << 32 | index as u64));
        // Leaves that were built together are numbered together, so this keeps neighbouring searches in the cache.
        order.sort_unstable();
        let mut results = Results::default();
        for (place, (home, index)) in order.iter().map(|&both| ((both >> 32) as u32, both as u32 as usize)).enumerate()
        {
            if let Some(&ahead) = order.get(place + 8) {
                prefetch_entry(pulls, ahead as u32);
                if ahead >> 32 != order[place + 7] >> 32 {
                    self.points.prefetch_leaf((ahead >> 32) as u32);
                }
                prefetch_entry(&self.guards.ordered, pulls[order[place + 4] as u32 as usize].query);
            }
            let bound = self.search(&pulls[index], home, keys, &mut results);
            reply(index, Found { steady: &results.steady, extras: &results.extras, bound });
        }
        counts.pairs += results.near.tested;
        counts.distances += results.distances;
    }

    /// Gives the bound of what it leaves in `results`.
    fn search(&self, pull: &Pull, home: u32, keys: &dyn PointFacts, results: &mut Results) -> f64 {
        let role = |point| keys.role(pull.query, point);
        let role = pull.filtered.then_some(&role as &dyn Fn(u32) -> Role);
        let (at, want) = (&self.guards.ordered[pull.query as usize].at, pull.want as usize);
        let (mut within, mut keep) = (pull.within.min(pull.likely.into()), want);
        let Results { near, steady, extras, distances } = results;
        // The tree sums the same squares in the same order as the canonical distance does.
        let from_size = self.rows.is_none() && !self.tiny;
        let scored = |(size, point): (f64, u32)| Scored {
            distance: if from_size { size.sqrt() } else { self.distance(pull.query, at, point) },
            point,
        };
        loop {
            let search = Search { at, home, want: keep, bound: self.size(within), snug: within < pull.within, role };
            let searched = self.search_tree(&self.points, &search, near);
            steady.clear();
            extras.clear();
            if near.extras.iter().any(|(.., presence)| presence.counts_throughout()) {
                steady.extend(
                    near.found().filter(|&(_, point)| keys.role(pull.query, point) == Role::Steady).map(scored),
                );
            } else {
                steady.extend(near.found().map(scored));
            }
            let met = near.extras.iter().filter(|(size, ..)| *size <= searched);
            extras.extend(met.map(|&(size, point, presence)| (scored((size, point)), presence)));
            *distances += (steady.len() + extras.len()) as u64;
            steady.retain(|scored| scored.distance <= within);
            if !steady.is_sorted_by(|a, b| a.distance < b.distance) {
                steady.sort_unstable_by(|a, b| a.rank(b, keys));
            }
            steady.truncate(want);
            let mut bound = steady.get(want - 1).map(|last| last.distance);
            if !extras.is_empty() {
                bound = thin(steady, extras, want, bound.unwrap_or(within));
            }
            // The nearest embeddings need not be the nearest points. They do bound a second search, which is complete.
            within = bound.unwrap_or(within);
            if self.size(within) > searched && keep != usize::MAX {
                keep = usize::MAX;
            } else if bound.is_none() && within < pull.within {
                (within, keep) = (pull.within, want);
            } else {
                return within;
            }
        }
    }
}
