//! Searches the point tree for queries' nearest points.

use smallvec::SmallVec;

use super::GridIndex;
use super::bulk::{Account, Walk};
use super::nearest::{Nearest, Search};
use crate::Counts;
use crate::index::extras::thin;
use crate::index::{EVERYTHING, Extra, Found, PointFacts, Pull, Reply, Role, Scored};
use crate::kernel::packet::DEEPEST;
use crate::kernel::prefetch_entry;
use crate::slots::NONE;

/// A query with this many times more hits than it wants is cheaper to search for afresh.
pub(super) const FLOOD: u32 = 3;

/// The buffers of one search, which the next reuses.
#[derive(Default)]
struct Results {
    near: Nearest,
    steady: Vec<Scored>,
    extras: Vec<Extra>,
    distances: u64,
    /// About how many points a range has lately held.
    usual_range: usize,
}

/// A pull, and the leaf that its query leads to.
#[derive(Clone, Copy)]
struct Located {
    /// The group, and then the path to the leaf.
    path: u64,
    home: u32,
    pull: u32,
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
        self.points.descend(pulls.len(), place, |index, home, path| {
            order.push(Located { path: u64::from(place(index).1) << 32 | u64::from(path), home, pull: index as u32 });
        });
        order.sort_unstable_by_key(|located| located.path);
        let mut account = std::mem::take(&mut self.packets);
        match self.isa.is_wide() {
            true => self.answer_in_order::<16>((pulls, &order), &mut account, keys, reply, counts),
            false => self.answer_in_order::<8>((pulls, &order), &mut account, keys, reply, counts),
        }
        self.packets = account;
    }

    /// Takes the pulls up to `L` at a time.
    fn answer_in_order<const L: usize>(
        &self,
        (pulls, mut order): (&[Pull], &[Located]),
        account: &mut Account,
        keys: &dyn PointFacts,
        reply: &mut Reply<'_>,
        counts: &mut Counts,
    ) {
        let (mut results, mut walk) = (Results::default(), Walk::<D, L>::new());
        while let Some(first) = order.first() {
            let len = order.iter().take(L).take_while(|next| next.path >> 32 == first.path >> 32).count();
            let together;
            (together, order) = order.split_at(len);
            for (place, next) in order.iter().take(L).enumerate() {
                order.get(place + L).inspect(|later| prefetch_entry(pulls, later.pull));
                prefetch_entry(&self.guards.ordered, pulls[next.pull as usize].query);
                if place == 0 || next.home != order[place - 1].home {
                    self.points.prefetch_leaf(next.home);
                }
            }
            let kept = self.walk(pulls, together, results.usual_range, account, &mut walk);
            let mut answered = 0;
            for (lane, located) in together.iter().enumerate() {
                let pull = &pulls[located.pull as usize];
                let bound = kept.and_then(|kept| self.read_lane(pull, (&walk, lane, kept), keys, &mut results));
                answered += usize::from(bound.is_some());
                let bound = bound.unwrap_or_else(|| self.search(pull, located.home, keys, &mut results));
                if pull.want == EVERYTHING {
                    results.usual_range = (3 * results.usual_range + results.steady.len() + 2) / 4;
                }
                reply(
                    located.pull as usize,
                    Found { steady: &results.steady, extras: &results.extras, bound, ties: 0 },
                );
            }
            kept.inspect(|_| account.settle(answered, walk.leaves.len()));
        }
        counts.pairs += results.near.tested + walk.tested;
        counts.distances += results.distances;
    }

    /// Searches for the queries together, if that is likely to pay. Gives how many points each may then have.
    fn walk<'a, const L: usize>(
        &'a self,
        pulls: &[Pull],
        together: &[Located],
        usual_range: usize,
        account: &mut Account,
        walk: &mut Walk<'a, D, L>,
    ) -> Option<usize> {
        let mut homes = SmallVec::<[u32; 16]>::new();
        together.iter().for_each(|located| homes.extend(Some(located.home).filter(|home| !homes.contains(home))));
        let wanted = |located: &Located| match pulls[located.pull as usize].want {
            EVERYTHING => 3 * usual_range / 2 + 8,
            want => want as usize,
        };
        let kept = together.iter().map(wanted).max().filter(|&kept| kept < DEEPEST)?;
        if D > 3 || self.space.is_manhattan() || homes[0] == NONE || !account.allows(together.len(), homes.len()) {
            return None;
        }
        let places = std::array::from_fn(|lane| {
            let pull = &pulls[together[lane.min(together.len() - 1)].pull as usize];
            let reach = if pull.within.is_finite() { self.space.reach(pull.within) } else { f64::INFINITY };
            (self.guards.ordered[pull.query as usize].at, reach)
        });
        if walk.search(self.isa, &self.points, (&places, kept + 1), &homes) {
            return Some(kept);
        }
        account.settle(0, walk.leaves.len());
        None
    }

    /// As [`search`](Self::search), from the `kept` points of a packet's lane, unless those cannot settle the pull.
    #[inline]
    fn read_lane<const L: usize>(
        &self,
        pull: &Pull,
        (walk, lane, kept): (&Walk<'_, D, L>, usize, usize),
        keys: &dyn PointFacts,
        Results { steady, extras, distances, .. }: &mut Results,
    ) -> Option<f64> {
        let (at, want) = (&self.guards.ordered[pull.query as usize].at, pull.want as usize);
        steady.clear();
        extras.clear();
        steady.extend(walk.nearest(lane, want));
        if pull.filtered && steady.iter().any(|scored| keys.role(pull.query, scored.point) != Role::Steady) {
            return None;
        }
        if self.rows.is_some() || self.tiny {
            steady.iter_mut().for_each(|scored| scored.distance = self.distance(pull.query, at, scored.point));
        }
        *distances += steady.len() as u64;
        put_in_order(steady, pull.within, keys);
        let bound = steady.get(want - 1).map_or(pull.within, |last| last.distance);
        (self.space.reach(bound) < walk.packet.floor(lane, kept.min(want))).then_some(bound)
    }

    /// Gives the bound of what it leaves in `results`.
    fn search(&self, pull: &Pull, home: u32, keys: &dyn PointFacts, results: &mut Results) -> f64 {
        let role = |point| keys.role(pull.query, point);
        let role = pull.filtered.then_some(&role as &dyn Fn(u32) -> Role);
        let (at, want) = (&self.guards.ordered[pull.query as usize].at, pull.want as usize);
        let (mut within, mut keep) = (pull.within.min(pull.likely.into()), want);
        let Results { near, steady, extras, distances, .. } = results;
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
            put_in_order(steady, within, keys);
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

/// Also drops the points that are not `within` a distance. Most searches give them in order.
#[inline]
fn put_in_order(points: &mut Vec<Scored>, within: f64, keys: &dyn PointFacts) {
    if !points.is_sorted_by(|a, b| a.distance < b.distance) {
        points.sort_unstable_by(|a, b| a.rank(b, keys));
    }
    while points.pop_if(|last| last.distance > within).is_some() {}
}
