//! Trees over a changing window: immutable segments with tombstones, and a tree over the standing queries.
//!
//! A tree is built only once scanning its members has cost as many distances as building it will.

use std::sync::Arc;

use super::tree::{Construction, Seeker, Tree};
use crate::Counts;
use crate::index::scan::{Sieve, Sweep};
use crate::index::{Best, PointFacts};
use crate::kernel::Pool;
use crate::metric::{Item, Space};
use crate::slots::{NONE, grown, put};

/// About this many distances place one member in a tree.
const BUILD_COST: f64 = 50.0;

/// A slot and how often it had been freed. Once that count moves on, the member is a tombstone.
type Member = (u32, u32);

#[derive(Default)]
struct Items {
    items: Vec<Option<Item>>,
    generations: Vec<u32>,
}

impl Items {
    fn insert(&mut self, slot: u32, item: Item) -> Member {
        put(&mut self.items, slot, Some(item));
        (slot, *grown(&mut self.generations, slot))
    }

    fn remove(&mut self, slot: u32) {
        self.items[slot as usize] = None;
        self.generations[slot as usize] = self.generations[slot as usize].wrapping_add(1);
    }

    fn member(&self, slot: u32) -> Member {
        (slot, self.generations[slot as usize])
    }

    fn is_live(&self, member: &Member) -> bool {
        self.member(member.0) == *member
    }

    fn get(&self, slot: u32) -> &Item {
        Item::live(&self.items, slot)
    }
}

struct Segment {
    tree: Tree,
    members: Vec<Member>,
}

#[derive(Default)]
struct Group {
    /// Oldest and largest first.
    segments: Vec<Segment>,
    /// Points in no segment, and the distances spent on scanning them.
    loose: Vec<Member>,
    spent_on_loose: f64,
    live: usize,
    removals: usize,
    queries: Option<Segment>,
    spent_on_loose_queries: f64,
    query_removals: usize,
}

pub(crate) struct Forest {
    tools: Tools,
    groups: Vec<Group>,
    /// The share of pairs that a tree of arrivals, and a tree of queries, last compared.
    shares: [f64; 2],
}

struct Tools {
    space: Space,
    pool: Pool,
    points: Items,
    queries: Items,
}

/// One query looking for points.
struct ForPoints<'a> {
    tools: &'a Tools,
    members: &'a [Member],
    best: &'a mut Best,
    keys: &'a dyn PointFacts,
}

impl Seeker for ForPoints<'_> {
    fn reach(&self, _: usize) -> f64 {
        self.tools.space.length(self.best.bound)
    }

    fn offer(&mut self, member: u32, distance: f64) {
        let member = &self.members[member as usize];
        if distance <= self.best.bound && self.tools.points.is_live(member) {
            self.best.offer(distance, member.0, self.keys);
        }
    }
}

/// One point looking for the queries that want it.
struct ForQueries<'a> {
    point: u32,
    /// By node: the widest guard at or below it.
    reaches: &'a [f64],
    /// By member: its place in `best`, if it has one.
    places: &'a [u32],
    best: &'a mut [Best],
    keys: &'a dyn PointFacts,
}

impl Seeker for ForQueries<'_> {
    fn reach(&self, node: usize) -> f64 {
        self.reaches[node]
    }

    fn offer(&mut self, member: u32, distance: f64) {
        if let Some(best) = self.best.get_mut(self.places[member as usize] as usize) {
            best.offer(distance, self.point, self.keys);
        }
    }
}

impl Tools {
    fn segment(&self, items: &Items, members: Vec<Member>, calls: &mut u64) -> Segment {
        let items: Vec<_> = members.iter().map(|&(slot, _)| items.get(slot).clone()).collect();
        Segment { tree: Tree::build(&self.space, &self.pool, &items, Construction::Distal, calls), members }
    }

    /// Searches the segments, and scans the loose points, for each query.
    fn search(&self, segments: &[Segment], loose: &[Member], best: &mut [Best], keys: &dyn PointFacts) -> u64 {
        self.pool.sum(best, 8, |best| {
            let mut calls = 0;
            for best in best {
                let item = self.queries.get(best.query);
                for Segment { tree, members } in segments {
                    calls += tree.search(&self.space, item, &mut ForPoints { tools: self, members, best, keys });
                }
                let (probe, mut seeker) =
                    (self.space.probe(item), ForPoints { tools: self, members: loose, best, keys });
                for (member, &(slot, _)) in (0..).zip(loose) {
                    seeker.offer(member, probe.distance(self.points.get(slot)));
                }
                calls += loose.len() as u64;
            }
            calls
        })
    }

    /// Searches the tree of queries for each point. Gives the distances computed, and the queries that it lacks.
    fn search_queries(&self, segment: &Segment, sweep: &Sweep<'_>, best: &mut [Best]) -> (u64, Vec<usize>) {
        let mut lacking: foldhash::HashMap<_, _> =
            best.iter().map(|best| self.queries.member(best.query)).zip(0..).collect();
        let places: Vec<_> = segment.members.iter().map(|member| lacking.remove(member).unwrap_or(NONE)).collect();
        let mut reaches = vec![f64::NEG_INFINITY; segment.tree.nodes.len()];
        for (index, node) in segment.tree.nodes.iter().enumerate().rev() {
            let own = best.get(places[node.member as usize] as usize).map(|best| self.space.length(best.bound));
            reaches[index] = node.children().map(|child| reaches[child]).chain(own).fold(f64::NEG_INFINITY, f64::max);
        }
        let search = |&point: &u32| {
            let mut seeker = ForQueries { point, reaches: &reaches, places: &places, best, keys: sweep.keys };
            segment.tree.search(&self.space, self.points.get(point), &mut seeker)
        };
        (sweep.points.iter().map(search).sum(), lacking.into_values().map(|place| place as usize).collect())
    }
}

impl Forest {
    pub fn new(space: Space, pool: Pool) -> Self {
        let (points, queries) = Default::default();
        Self { tools: Tools { space, pool, points, queries }, groups: Vec::new(), shares: [0.3; 2] }
    }

    fn pull(&mut self, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        let (tools, group, mut calls) = (&self.tools, &mut self.groups[sweep.group as usize], 0);
        group.loose.retain(|member| tools.points.is_live(member));
        group.spent_on_loose += (group.loose.len() * best.len()) as f64;
        if group.loose.len() > 16 && group.spent_on_loose > BUILD_COST * group.loose.len() as f64 {
            let mut members = std::mem::take(&mut group.loose);
            while let Some(small) = group.segments.pop_if(|segment| segment.members.len() <= 2 * members.len()) {
                members.extend(small.members.into_iter().filter(|member| tools.points.is_live(member)));
            }
            group.segments.push(tools.segment(&tools.points, members, &mut calls));
            group.spent_on_loose = 0.0;
        }
        calls + tools.search(&group.segments, &group.loose, best, sweep.keys)
    }

    /// Indexes the arrivals or the queries, whichever has lately needed fewer distances.
    fn push(&mut self, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        let (tools, group, mut calls) = (&self.tools, &mut self.groups[sweep.group as usize], 0);
        let arrivals: Vec<_> = sweep.points.iter().map(|&slot| tools.points.member(slot)).collect();
        let (points, queries) = (arrivals.len() as f64, best.len() as f64);
        let index_arrivals = points > 16.0 && BUILD_COST + self.shares[0] * queries < self.shares[1] * queries;
        // The way not taken looks a little better each time, so that it is measured again now and then.
        self.shares[usize::from(index_arrivals)] *= 0.98;
        if index_arrivals {
            let segment = tools.segment(&tools.points, arrivals, &mut calls);
            let searched = tools.search(&[segment], &[], best, sweep.keys);
            self.shares[0] = searched as f64 / (points * queries);
            return calls + searched;
        }
        if queries > 16.0
            && group.spent_on_loose_queries + points * queries * f64::from(group.queries.is_none())
                > BUILD_COST * queries
        {
            let members = best.iter().map(|best| tools.queries.member(best.query)).collect();
            group.queries = Some(tools.segment(&tools.queries, members, &mut calls));
            (group.spent_on_loose_queries, group.query_removals) = (0.0, 0);
        }
        let (searched, lacking) = match &group.queries {
            Some(segment) => tools.search_queries(segment, sweep, best),
            None => (0, (0..best.len()).collect()),
        };
        let scanned: u64 =
            lacking.into_iter().map(|place| tools.search(&[], &arrivals, &mut best[place..=place], sweep.keys)).sum();
        group.spent_on_loose_queries += scanned as f64;
        if group.queries.is_some() {
            self.shares[1] = (searched + scanned) as f64 / (points * queries);
        }
        calls + searched + scanned
    }
}

impl Sieve for Forest {
    fn insert_point(&mut self, slot: u32, group: u32, row: Arc<[u64]>) {
        let group = grown(&mut self.groups, group);
        group.loose.push(self.tools.points.insert(slot, self.tools.space.item(row)));
        group.live += 1;
    }

    fn remove_point(&mut self, slot: u32, group: u32) {
        let (points, group) = (&mut self.tools.points, &mut self.groups[group as usize]);
        points.remove(slot);
        (group.live, group.removals) = (group.live - 1, group.removals + 1);
        if group.removals > group.live / 4 {
            let mostly_dead =
                |s: &mut Segment| s.members.iter().filter(|m| points.is_live(m)).count() * 2 <= s.members.len();
            group.loose.extend(group.segments.extract_if(.., mostly_dead).flat_map(|segment| segment.members));
            group.loose.retain(|member| points.is_live(member));
            group.loose.shrink_to(2 * group.loose.len());
            group.removals = 0;
        }
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        self.tools.queries.insert(slot, self.tools.space.item(row.into()));
    }

    fn remove_query(&mut self, slot: u32, group: u32) {
        self.tools.queries.remove(slot);
        let group = grown(&mut self.groups, group);
        group.query_removals += 1;
        group.queries.take_if(|segment| group.query_removals * 2 > segment.members.len());
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        let calls = if sweep.arrivals { self.push(sweep, best) } else { self.pull(sweep, best) };
        counts.pairs += calls;
        counts.distances += calls;
    }
}
