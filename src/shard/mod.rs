//! One worker's share of the points, with the queries that watch it. It puts keys and owners around an index.

mod groups;

use std::cmp::Ordering;

use foldhash::HashMap;

use crate::batch::{Batch, Candidate, Cut, Hit, Orders, Reply, Report};
use crate::index::{Asker, Matcher, PointKeys, Pull, Pushed, Scored, matcher};
use crate::kernel::prefetch_entry;
use crate::plan::Settings;
use crate::routing::Parcel;
use crate::slots::{SlotMap, put};
use crate::{Counts, Key};
use groups::Groups;

/// Replies go in pieces of about this many points, so that the changes that they cause fit the cache.
const FOUND: usize = 2048;

/// What the shard's points are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Standing,
    Search,
    /// A search in which a query sees only the points that came before it.
    SelfSearch,
}

struct Points<K> {
    keys: Vec<K>,
    /// In a self-search, the sequence of each point that arrived at the latest time.
    latest: HashMap<u32, u64>,
    /// By pull.
    befores: Vec<Option<Box<(u64, K)>>>,
}

impl<K: Key> PointKeys for Points<K> {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.keys[a as usize].cmp(&self.keys[b as usize])
    }

    fn admits(&self, pull: usize, point: u32) -> bool {
        let (Some(before), Some(&sequence)) = (&self.befores[pull], self.latest.get(&point)) else { return true };
        (sequence, &self.keys[point as usize]) < (before.0, &before.1)
    }
}

impl<K: Key> Points<K> {
    #[inline]
    fn candidate(&self, Scored { distance, point }: Scored) -> Candidate<K> {
        Candidate { distance, key: self.keys[point as usize].clone() }
    }
}

pub(crate) struct Shard<K, G> {
    index: Box<dyn Matcher>,
    purpose: Purpose,
    owners: usize,
    groups: Groups<G>,
    point_slots: SlotMap,
    point_groups: Vec<u32>,
    points: Points<K>,
    /// Points removed since the last push, which still needs their slots. Absent if no push is due.
    leaving: Option<Vec<u32>>,
    query_slots: SlotMap,
    query_groups: Vec<u32>,
    askers: Vec<Asker>,
    pulls: Vec<Pull>,
    /// Queries to forget once they are answered.
    passing: Vec<Asker>,
    pushed: Pushed,
}

impl<K: Key, G: Key> Shard<K, G> {
    pub fn new(settings: &Settings, purpose: Purpose, owners: usize) -> Self {
        Self {
            index: matcher(settings),
            purpose,
            owners,
            groups: Groups::new(),
            point_slots: SlotMap::default(),
            point_groups: Vec::new(),
            points: Points { keys: Vec::new(), latest: HashMap::default(), befores: Vec::new() },
            leaving: None,
            query_slots: SlotMap::default(),
            query_groups: Vec::new(),
            askers: Vec::new(),
            pulls: Vec::new(),
            passing: Vec::new(),
            pushed: Pushed::default(),
        }
    }

    /// The points and the queries held.
    pub fn size(&self) -> (usize, usize) {
        let leaving = self.leaving.as_ref().map_or(0, Vec::len);
        (self.point_slots.slots.in_use() - leaving, self.query_slots.slots.in_use())
    }

    pub fn take_failure(&mut self) -> Option<String> {
        self.index.take_failure()
    }

    /// Applies all of one time's points. [`run`](Self::run) must follow before any orders.
    pub fn apply_points(&mut self, parcels: Vec<Parcel<K, G>>, counts: &mut Counts) {
        let mut leaving = Vec::new();
        for Parcel { source, delta, .. } in &parcels {
            leaving.extend(delta.removed.iter().map(|&(slot, _)| self.point_slots.unlink(*source, slot)));
        }
        leaving.sort_unstable();
        self.index.remove_points(&leaving);
        counts.index_updates += leaving.len() as u64;
        self.leaving = Some(leaving);
        self.points.latest = HashMap::default();
        for Parcel { source, delta, .. } in parcels {
            delta.added.into_iter().for_each(|batch| self.insert(source, batch, counts));
        }
        self.index.settle();
    }

    fn insert(&mut self, source: usize, batch: Batch<K, G>, counts: &mut Counts) {
        let (mut slots, mut groups) =
            (Vec::with_capacity(batch.entries.len()), Vec::with_capacity(batch.entries.len()));
        for entry in batch.entries {
            let (slot, group) = (self.point_slots.insert(source, entry.slot), self.groups.join(entry.group));
            put(&mut self.points.keys, slot, entry.key);
            if !Groups::<G>::ONE {
                put(&mut self.point_groups, slot, group);
            }
            if self.purpose == Purpose::SelfSearch && entry.fresh {
                self.points.latest.insert(slot, entry.sequence);
            }
            slots.push(slot);
            groups.push(group);
        }
        counts.index_updates += slots.len() as u64;
        self.index.insert_points(&slots, &groups, &batch.rows);
    }

    pub fn apply_orders(&mut self, Orders { owner, forgets, guards, asks, rows }: Orders<K, G>, counts: &mut Counts) {
        counts.index_updates += (forgets.len() + guards.len()) as u64;
        forgets.into_iter().for_each(|query| self.forget(Asker { owner: owner as u32, query }));
        for (query, guard) in guards {
            self.index.set_guard(self.query_slot(owner, query), Some(guard));
        }
        let mut rows = rows.iter();
        for ask in asks {
            let asker = Asker { owner: owner as u32, query: ask.query };
            if let Some(group) = ask.group {
                let (slot, group) = (self.query_slots.insert(owner, ask.query), self.groups.join(group));
                put(&mut self.askers, slot, asker);
                put(&mut self.query_groups, slot, group);
                self.index.insert_query(slot, group, rows.next().expect("an ask with a group has a row"));
            } else {
                self.index.set_guard(self.query_slot(owner, ask.query), None);
            }
            let query = self.query_slot(owner, ask.query);
            let (within, likely, filtered) = (ask.within, ask.likely, ask.before.is_some());
            self.pulls.push(Pull { query, want: ask.want, within, likely, filtered, asker });
            self.points.befores.push(ask.before);
            self.passing.extend((!ask.standing).then_some(asker));
        }
    }

    /// How many pulls wait for the next [`run`](Self::run).
    pub fn pulls(&self) -> usize {
        self.pulls.len()
    }

    fn query_slot(&self, owner: usize, query: u32) -> u32 {
        self.query_slots.get(owner, query).expect("orders name queries that the shard has")
    }

    fn forget(&mut self, Asker { owner, query }: Asker) {
        let slot = self.query_slots.unlink(owner as usize, query);
        self.index.remove_query(slot);
        self.groups.leave(self.query_groups[slot as usize]);
        self.query_slots.slots.release(slot);
    }

    /// Does the matching that the points and orders so far call for, and gives the reports by owner.
    pub fn run(&mut self, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        match self.leaving.take() {
            Some(leaving) => self.push(leaving, counts),
            None => self.pull(counts),
        }
    }

    fn push(&mut self, leaving: Vec<u32>, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        self.index.push(&self.points, &mut self.pushed, counts);
        let Pushed { arrived, left, cuts } = &mut self.pushed;
        let total = arrived.len() + left.len();
        counts.hits += total as u64;
        let room = if self.owners <= 2 { total } else { 0 };
        let mut reports: Vec<_> = (0..self.owners).map(|_| (Vec::with_capacity(room), Vec::new())).collect();
        for (hits, arrived) in [(left, false), (arrived, true)] {
            for (index, &(slot, point)) in hits.iter().enumerate() {
                hits.get(index + 24).inspect(|ahead| prefetch_entry(&self.askers, ahead.0));
                let Asker { owner, query } = self.askers[slot as usize];
                reports[owner as usize].0.push(Hit { query, arrived, point: self.points.candidate(point) });
            }
            hits.clear();
            hits.shrink_to(1 << 16);
        }
        for (slot, last) in cuts.drain(..) {
            let Asker { owner, query } = self.askers[slot as usize];
            reports[owner as usize].1.push(Cut { query, last: last.map(|last| self.points.candidate(last)) });
        }
        for slot in leaving.into_iter().rev() {
            self.point_slots.slots.release(slot);
            if !Groups::<G>::ONE {
                self.groups.leave(self.point_groups[slot as usize]);
            }
        }
        reports.retain(|_| self.purpose == Purpose::Standing);
        reports.into_iter().map(|(hits, cuts)| Report::Pushed { hits, cuts }).enumerate().collect()
    }

    fn pull(&mut self, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        let mut open: Vec<(Vec<Reply>, Vec<Scored>)> = (0..self.owners).map(|_| Default::default()).collect();
        let mut reports = Vec::new();
        // Keys are looked up a piece at a time, so that their cache misses overlap.
        let mut seal = |owner: usize, (replies, points): &mut (Vec<Reply>, Vec<Scored>)| {
            if !replies.is_empty() {
                let found = points.drain(..).map(|point| self.points.candidate(point)).collect();
                reports.push((owner, Report::Pulled { replies: std::mem::take(replies), found }));
            }
        };
        let mut reply = |pull: usize, points: &[Scored]| {
            let Asker { owner, query } = self.pulls[pull].asker;
            let piece = &mut open[owner as usize];
            piece.0.push(Reply { query, len: points.len() as u32 });
            piece.1.extend_from_slice(points);
            points.iter().for_each(|scored| prefetch_entry(&self.points.keys, scored.point));
            if piece.1.len() >= FOUND {
                seal(owner as usize, piece);
            }
        };
        self.index.pull(&self.pulls, &self.points, &mut reply, counts);
        open.iter_mut().enumerate().for_each(|(owner, piece)| seal(owner, piece));
        self.pulls.clear();
        self.points.befores.clear();
        std::mem::take(&mut self.passing).into_iter().for_each(|asker| self.forget(asker));
        reports
    }
}
