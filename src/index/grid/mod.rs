//! The index for few dimensions: the queries' balls in grid cells with KDB-trees, and the points in a k-d tree.
//!
//! Both work on `D`-dimensional embeddings and only filter. A point that leaves probes the balls just as it did on
//! arrival, so nothing is remembered about pairs.

mod balls;
mod cells;
#[cfg(feature = "internals")]
pub(crate) mod exhibit;
mod guards;
mod kdb;
mod leaf;
mod nearest;
mod point_tree;
mod probe;

use super::{Matcher, PointKeys, Pull, Pushed, Reply, Scored};
use crate::Counts;
use crate::batch::Rows;
use crate::kernel::{Isa, exact, prefetch_entry};
use crate::metric::Space;

use guards::Guards;
use nearest::{Nearest, Search};
use point_tree::{PointTree, Site};
use probe::PROBES;

/// A query with this many times more hits than it wants is cheaper to search for afresh.
const FLOOD: u32 = 3;

/// Whole positions by slot, for metrics whose distance the embedding does not give.
#[derive(Default)]
struct RowTable {
    words: Vec<u64>,
    width: usize,
}

impl RowTable {
    fn set(&mut self, slot: u32, row: &[u64]) {
        let start = slot as usize * row.len();
        self.width = row.len();
        self.words.resize(self.words.len().max(start + row.len()), 0);
        self.words[start..start + row.len()].copy_from_slice(row);
    }

    fn get(&self, slot: u32) -> &[u64] {
        &self.words[slot as usize * self.width..][..self.width]
    }
}

pub(super) struct GridIndex<const D: usize> {
    space: Space,
    isa: Isa,
    /// The points' and the queries' rows, where they are needed.
    rows: Option<(RowTable, RowTable)>,
    guards: Guards<D>,
    /// Counts pushes. Should it wrap, a query is at worst searched for once too often.
    round: u32,

    points: PointTree<D>,
    /// Some coordinate has been so near to zero that the square of a difference could underflow.
    tiny: bool,
    arrived: Vec<u32>,
    left: Vec<u32>,
}

impl<const D: usize> GridIndex<D> {
    pub fn new(space: Space, isa: Isa) -> Self {
        let rows = (!space.is_its_embedding(D)).then(Default::default);
        Self {
            space,
            isa,
            rows,
            guards: Guards::new(),
            round: 0,

            points: PointTree::default(),
            tiny: false,
            arrived: vec![],
            left: vec![],
        }
    }

    #[inline]
    fn embed(&mut self, row: &[u64]) -> [f64; D] {
        let at: [f64; D] = self.space.embed(row);
        self.tiny |= at.iter().any(|&x| x != 0.0 && x.abs() < 1e-120);
        at
    }

    #[inline]
    fn distance(&self, query: u32, at: &[f64; D], point: u32) -> f64 {
        match &self.rows {
            None => exact::euclidean(at, &self.points.site(point).at),
            Some((points, queries)) => self.space.row_distance(queries.get(query), points.get(point)),
        }
    }

    fn probe(&mut self, points: &[u32], hits: &mut Vec<(u32, Scored)>, flooded: &mut Vec<u32>, counts: &mut Counts) {
        let mut pairs = Vec::new();
        for (index, chunk) in points.chunks(PROBES).enumerate() {
            points.iter().skip((index + 1) * PROBES).take(PROBES).for_each(|&point| self.points.prefetch_site(point));
            let start = |&point: &u32| {
                let site = self.points.site(point);
                Some((self.guards.cells.get(site.group as usize)?, site.at, point))
            };
            counts.pairs += probe::candidates(self.isa, chunk.iter().filter_map(start), &mut pairs);
            counts.distances += pairs.len() as u64;
            pairs.iter().for_each(|&(query, _)| prefetch_entry(&self.guards.balls.by_slot, query));
            for (query, point) in pairs.drain(..) {
                let distance = self.distance(query, &self.guards.balls[query].at, point);
                let ball = &mut self.guards.balls[query];
                if distance <= ball.guard {
                    hits.push((query, Scored { distance, point }));
                    ball.hits = 1 + ball.hits * u32::from(std::mem::replace(&mut ball.round, self.round) == self.round);
                    if ball.hits > ball.most_hits {
                        self.guards.withdraw(query);
                        flooded.push(query);
                    }
                }
            }
        }
    }

    /// Leaves the results in `found`, and gives the number of distances computed.
    fn search(
        &self,
        (index, pull): (usize, &Pull),
        home: u32,
        keys: &dyn PointKeys,
        near: &mut Nearest,
        found: &mut Vec<Scored>,
    ) -> u64 {
        let admits = |point| keys.admits(index, point);
        let admits = pull.filtered.then_some(&admits as &dyn Fn(u32) -> bool);
        let (at, want) = (&self.guards.wishes[pull.query as usize].at, pull.want as usize);
        let (mut within, mut keep, mut computed) = (pull.within.min(pull.likely.into()), want, 0);
        loop {
            let (bound, snug) = (self.space.reach(within).powi(2), within < pull.within);
            let searched = near.search(self.isa, &self.points, &Search { at, home, want: keep, bound, snug, admits });
            found.clear();
            if self.rows.is_none() && !self.tiny {
                // The tree sums the same squares in the same order.
                found.extend(near.found().map(|(squared, point)| Scored { distance: squared.sqrt(), point }));
            } else {
                found.extend(
                    near.found().map(|(_, point)| Scored { distance: self.distance(pull.query, at, point), point }),
                );
            }
            computed += found.len() as u64;
            found.retain(|scored| scored.distance <= within);
            if !found.is_sorted_by(|a, b| a.distance < b.distance) {
                found.sort_unstable_by(|a, b| a.rank(b, keys));
            }
            found.truncate(want);
            // The nearest embeddings need not be the nearest points. They do bound a second search, which is complete.
            if found.len() == want {
                within = found[want - 1].distance;
            }
            if self.space.reach(within).powi(2) > searched && keep != usize::MAX {
                keep = usize::MAX;
            } else if found.len() < want && within < pull.within {
                (within, keep) = (pull.within, want);
            } else {
                return computed;
            }
        }
    }
}

impl<const D: usize> Matcher for GridIndex<D> {
    fn remove_points(&mut self, slots: &[u32]) {
        self.points.remove(slots);
        self.left.extend_from_slice(slots);
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        for ((&slot, &group), row) in slots.iter().zip(groups).zip(rows.iter()) {
            let at = self.embed(row);
            self.points.set_site(slot, Site::new(at, group));
            if let Some((points, _)) = &mut self.rows {
                points.set(slot, row);
            }
        }
        self.arrived.extend_from_slice(slots);
    }

    fn settle(&mut self) {
        self.points.insert(&self.arrived);
        self.guards.place(&self.space);
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        let at = self.embed(row);
        self.guards.insert(slot, at, group);
        if let Some((_, queries)) = &mut self.rows {
            queries.set(slot, row);
        }
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.guards.set(slot, guard);
    }

    fn remove_query(&mut self, slot: u32) {
        self.set_guard(slot, None);
    }

    fn push(&mut self, _: &dyn PointKeys, pushed: &mut Pushed, counts: &mut Counts) {
        let (left, arrived, mut flooded) =
            (std::mem::take(&mut self.left), std::mem::take(&mut self.arrived), Vec::new());
        self.round = self.round.wrapping_add(1);
        self.probe(&left, &mut pushed.left, &mut flooded, counts);
        self.probe(&arrived, &mut pushed.arrived, &mut flooded, counts);
        if !flooded.is_empty() {
            for hits in [&mut pushed.left, &mut pushed.arrived] {
                hits.retain(|&(query, _)| self.guards.balls[query].guard >= 0.0);
            }
        }
        pushed.cuts.extend(flooded.into_iter().map(|query| (query, None)));
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointKeys, reply: &mut Reply<'_>, counts: &mut Counts) {
        let mut order = Vec::with_capacity(pulls.len());
        for pull in pulls {
            self.guards.wishes[pull.query as usize].most_hits = pull.want.saturating_mul(FLOOD);
        }
        let place = |index: usize| {
            let wish = &self.guards.wishes[pulls[index].query as usize];
            (&wish.at, wish.group)
        };
        self.points.descend(pulls.len(), place, |index, home| order.push(u64::from(home) << 32 | index as u64));
        // Leaves that were built together are numbered together, so this keeps neighbouring searches in the cache.
        order.sort_unstable();
        let (mut near, mut found) = (Nearest::default(), Vec::new());
        for (place, (home, index)) in order.iter().map(|&both| ((both >> 32) as u32, both as u32 as usize)).enumerate()
        {
            if let Some(&ahead) = order.get(place + 8) {
                prefetch_entry(pulls, ahead as u32);
                if ahead >> 32 != order[place + 7] >> 32 {
                    self.points.prefetch_leaf((ahead >> 32) as u32);
                }
                prefetch_entry(&self.guards.wishes, pulls[order[place + 4] as u32 as usize].query);
            }
            counts.distances += self.search((index, &pulls[index]), home, keys, &mut near, &mut found);
            reply(index, &found);
        }
        counts.pairs += near.tested;
    }
}
