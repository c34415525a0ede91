//! One worker's share of the points, with the queries that watch it. It puts keys, steps and owners around an index.
//!
//! At the start of a span the shard inserts all the points that arrive in it, and notes when each of the others leaves.
//! It then reports every hit at once, each with its step. A pull later in the span names the steps that it is about,
//! and sees only the points that are live at those.

mod points;
mod reports;
mod roles;
mod stacks;

use crate::batch::{Candidate, Guard, Orders, Report};
use crate::groups::Groups;
use crate::index::{Asker, Changed, EVERYTHING, Matcher, Pull, Pushed, matcher};
use crate::plan::Settings;
use crate::slots::{SlotMap, put};
use crate::{Counts, Key};
use roles::{Roles, View};

#[derive(Clone, Copy)]
struct QueryDetail {
    group: u32,
    want: u32,
}

pub(crate) struct Shard<K, G> {
    index: Box<dyn Matcher>,
    owners: usize,
    /// Some queries see only the points that came before them within their own step.
    self_searches: bool,
    groups: Groups<G>,

    point_slots: SlotMap,
    point_groups: Vec<u32>,
    roles: Roles<K>,
    /// While a push is due: what changes, and the points that have left the index but still have their slots.
    starting: Option<(Changed, Vec<u32>)>,
    /// The points that leave after this span's first step.
    lingering: Vec<u32>,
    changed_stacks: Vec<u32>,
    pushed: Pushed,
    /// The hits and neighbours reported in the span that is under way.
    pairs: Option<u64>,

    query_slots: SlotMap,
    query_details: Vec<QueryDetail>,
    askers: Vec<Asker>,
    pulls: Vec<Pull>,
}

impl<K: Key, G: Key> Shard<K, G> {
    pub fn new(settings: &Settings, owners: usize, self_searches: bool) -> Self {
        let mut roles = Roles::new();
        // The first points are in before the first queries, and shapes are seldom anything but ranges.
        if settings.space.has_shapes() {
            roles.stacks.note_query(true);
        }
        Self {
            index: matcher(settings),
            owners,
            self_searches,
            groups: Groups::new(settings.is_ungrouped::<G>()),
            point_slots: SlotMap::default(),
            point_groups: Vec::new(),
            roles,
            starting: None,
            lingering: Vec::new(),
            changed_stacks: Vec::new(),
            pushed: Pushed::default(),
            pairs: None,
            query_slots: SlotMap::default(),
            query_details: Vec::new(),
            askers: Vec::new(),
            pulls: Vec::new(),
        }
    }

    /// The points that are live at the end of the span, and the queries held.
    pub fn size(&self) -> (usize, usize) {
        let gone = self.starting.as_ref().map_or(0, |(_, gone)| gone.len()) + self.lingering.len();
        (self.point_slots.slots.in_use() - gone - self.roles.stacks.by_slot.len(), self.query_slots.slots.in_use())
    }

    pub fn pairs_of_span(&self) -> u64 {
        self.pairs.unwrap_or(0)
    }

    pub fn owners(&self) -> usize {
        self.owners
    }

    pub fn take_failure(&mut self) -> Option<String> {
        self.index.take_failure()
    }

    pub fn apply_orders(&mut self, Orders { owner, forgets, guards, asks, rows }: Orders<K, G>, counts: &mut Counts) {
        counts.index_updates += (forgets.len() + guards.len()) as u64;
        forgets.into_iter().for_each(|query| self.forget(Asker { owner: owner as u32, query }));
        for Guard { query, distance, key } in guards {
            let slot = self.query_slot(owner, query);
            self.index.set_guard(slot, Some(distance));
            put(&mut self.roles.cuts, slot, key.map(|key| Candidate { distance, key }));
        }
        let (mut rows, filtered) = (rows.iter(), !self.roles.are_all_steady());
        for ask in asks {
            let (asker, want) = (Asker { owner: owner as u32, query: ask.query }, ask.want);
            if let Some(group) = ask.group {
                let (slot, group) = (self.query_slots.insert(owner, ask.query), self.groups.join(&group));
                put(&mut self.askers, slot, asker);
                self.roles.stacks.note_query(want == EVERYTHING);
                put(&mut self.query_details, slot, QueryDetail { group, want });
                self.index.insert_query(slot, group, rows.next().expect("an ask with a group has a row"));
            }
            let query = self.query_slot(owner, ask.query);
            self.roles.set_view(query, View { during: ask.during, before: ask.before });
            let (within, likely, guarding) = (ask.within, ask.likely, ask.standing);
            self.pulls.push(Pull { query, want, within, likely, filtered, guarding, asker });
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
        self.groups.leave(self.query_details[slot as usize].group);
        self.query_slots.slots.release(slot);
    }

    /// Does the matching that the points and orders so far call for, and gives the reports by owner.
    pub fn run(&mut self, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        if let Some((changed, gone)) = self.starting.take() {
            let reports = self.push(&changed, counts);
            self.release(gone);
            self.changed_stacks = changed.stacks;
            return reports;
        }
        let reports = self.pull(counts);
        let mut pulls = std::mem::take(&mut self.pulls);
        pulls.drain(..).filter(|pull| !pull.guarding).for_each(|pull| self.forget(pull.asker));
        self.pulls = pulls;
        reports
    }
}
