//! Puts a condition around any index.
//!
//! Most queries stay in the *main* index, which passes over the points that their condition refuses. That is wasteful
//! when few points fit: the guard is then wide, or unbounded, and meets many points in vain. So queries with the same
//! group and attributes form a *class*, and a class that has wasted enough is *listed*. Each arrival is then tested once
//! for the whole class, and those that fit are copied into a second index, where its queries meet no others.
//!
//! A query changes index only in a pull. To force one, the query is reported as flooded.

mod classes;
mod facts;
mod lists;
mod rows;
mod selectors;

use super::roster::Roster;
use super::{Changed, EVERYTHING, Matcher, PointFacts, Pull, Pushed, Reply};
use crate::batch::Rows;
use crate::metric::{AttributeTable, split_row};
use crate::plan::Settings;
use crate::slots::{NONE, grown};
use crate::{Counts, Index};
use classes::{Classes, Verdict};
use facts::Screened;
use lists::Lists;
use rows::KeptRow;

/// How many copies the lists may have for each live point. One in a grid takes far less memory than others.
const COPIES: usize = 2;
const COPIES_OF_PLACES: usize = 8;
/// With fewer arrivals, a push is cheap whatever the guards are.
const MANY_ARRIVALS: usize = if cfg!(test) { 8 } else { 256 };

/// Bounds the pairs that wait to be copied.
const ARRIVALS_AT_ONCE: usize = if cfg!(test) { 16 } else { 4096 };

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum HeldIn {
    #[default]
    Nowhere,
    Main,
    Lists,
}

#[derive(Default)]
struct Watcher {
    row: KeptRow,
    place: HeldIn,
    has_k: bool,
    unbounded: bool,
}

pub(super) struct ConditionedIndex {
    main: Box<dyn Matcher>,
    lists: Lists,
    /// The indexes read rows by the metric's dimensions, and so can share them with the attributes left on.
    takes_whole_rows: bool,
    table: Box<dyn AttributeTable>,
    classes: Classes,
    points: Roster,
    point_rows: Vec<KeptRow>,
    live: usize,
    /// This span's, each after its group.
    arrivals: Vec<(u32, u32)>,
    queries: Vec<Watcher>,
    /// The queries that the next push reports as flooded.
    evicted: Vec<u32>,
}

impl ConditionedIndex {
    pub fn new(table: Box<dyn AttributeTable>, [main, lists]: [Box<dyn Matcher>; 2], settings: &Settings) -> Self {
        let takes_whole_rows = settings.index == Index::Scan && settings.space.quantizable().is_some();
        let (classes, points, point_rows, arrivals, queries, evicted) = Default::default();
        let lists = Lists::new(lists, if settings.index == Index::Grid { COPIES_OF_PLACES } else { COPIES });
        Self { main, lists, takes_whole_rows, table, classes, points, point_rows, live: 0, arrivals, queries, evicted }
    }

    fn index_at(&mut self, place: HeldIn) -> Option<&mut dyn Matcher> {
        match place {
            HeldIn::Nowhere => None,
            HeldIn::Main => Some(&mut *self.main),
            HeldIn::Lists => Some(&mut *self.lists.index),
        }
    }

    fn take_out(&mut self, query: u32) {
        let place = std::mem::take(&mut self.queries[query as usize].place);
        self.index_at(place).into_iter().for_each(|index| index.remove_query(query));
    }

    fn evict(&mut self, query: u32) {
        if self.queries[query as usize].place != HeldIn::Nowhere {
            self.take_out(query);
            self.evicted.push(query);
        }
    }

    fn evict_class(&mut self, class: u32, from: HeldIn) {
        for query in self.classes.queries.members(class).to_vec() {
            if self.queries[query as usize].place == from {
                self.evict(query);
            }
        }
    }

    /// Before a push that fills much of the window, which would show an unbounded guard's waste only by incurring it.
    fn evict_unbounded(&mut self) {
        for query in 0..self.queries.len() as u32 {
            if let Watcher { place: HeldIn::Main, has_k: true, unbounded: true, .. } = self.queries[query as usize] {
                self.classes.forget_trial(query);
                self.evict(query);
            }
        }
    }

    fn copy_arrivals(&mut self, arrivals: &[(u32, u32)]) {
        let (mut pairs, mut points) = (Vec::new(), Vec::new());
        for run in arrivals.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(ARRIVALS_AT_ONCE)) {
            let (group, table) = (run[0].0, &*self.table);
            points.clear();
            points.extend(run.iter().map(|&(_, point)| point));
            self.classes.selectors.arrive(group, &points, table, &mut pairs);
            pairs.retain(|&(class, point)| table.holds(class, point));
            for &class in self.classes.note_arrivals(group, run.len()) {
                pairs.extend(table.select(class, &points).into_iter().map(|point| (class, point)));
            }
            self.give_up_the_longest(&mut pairs, points.len());
            self.lists.copy(&pairs, &self.point_rows);
            pairs.clear();
        }
    }

    /// Unlists classes, and drops their new pairs, until there is room for the others' pairs with so many arrivals.
    fn give_up_the_longest(&mut self, pairs: &mut Vec<(u32, u32)>, arrivals: usize) {
        if pairs.is_empty() || pairs.len() as isize <= self.lists.room(self.live) {
            return;
        }
        pairs.sort_unstable();
        let mut runs: Vec<_> = pairs.chunk_by(|a, b| a.0 == b.0).map(|run| (run.len(), run[0].0)).collect();
        runs.sort_unstable();
        // An index cannot remove a copy before it has settled.
        self.lists.settle();
        let mut needed = pairs.len();
        while let Some((members, class)) = runs.pop().filter(|_| needed as isize > self.lists.room(self.live)) {
            self.unlist(class, members as f64 / arrivals as f64);
            needed -= members;
        }
        pairs.retain(|&(class, _)| self.classes.is_listed(class));
    }

    fn review_classes(&mut self) {
        for (class, verdict) in self.classes.review(&self.points, &self.lists, self.live) {
            match verdict {
                Verdict::MoveToList => self.evict_class(class, HeldIn::Main),
                Verdict::Unlist { share } => self.unlist(class, share),
            }
        }
    }

    fn unlist(&mut self, class: u32, share: f64) {
        self.classes.unlist(class, share);
        self.evict_class(class, HeldIn::Lists);
        self.lists.clear(class);
    }

    /// Lists the class if that costs less than what it has wasted and is about to, and there is room.
    fn consider_listing(&mut self, class: u32, expected_refusals: f64) {
        let points = self.points.members(self.classes.group(class));
        let room = self.lists.room(self.live);
        if self.classes.is_worth_listing(class, points.len(), expected_refusals, room) {
            let members = self.classes.selectors.members(class, self.classes.group(class), &self.points, &*self.table);
            if self.classes.list(class, members.len(), points.len(), room) {
                let pairs: Vec<_> = members.into_iter().map(|point| (class, point)).collect();
                self.lists.copy(&pairs, &self.point_rows);
            }
        }
    }

    /// Answers the pulls with these indexes, each where its class now belongs.
    fn answer(
        &mut self,
        (pulls, chosen): (&[Pull], &[usize]),
        keys: &dyn PointFacts,
        reply: &mut Reply<'_>,
        counts: &mut Counts,
    ) {
        let (mut in_main, mut in_lists) = ((Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
        for &index in chosen {
            let (pull, class) = (pulls[index], self.classes.queries.group(pulls[index].query));
            let listed = self.classes.is_listed(class);
            let (place, group) =
                if listed { (HeldIn::Lists, class) } else { (HeldIn::Main, self.classes.group(class)) };
            if self.queries[pull.query as usize].place != place {
                self.take_out(pull.query);
                let index = if listed { &mut self.lists.index } else { &mut self.main };
                index.insert_query(pull.query, group, self.queries[pull.query as usize].row.words());
            }
            let query = &mut self.queries[pull.query as usize];
            (query.place, query.has_k) = (place, pull.want != EVERYTHING);
            let (indexes, pulls) = if listed { &mut in_lists } else { &mut in_main };
            indexes.push(index);
            pulls.push(Pull { filtered: pull.filtered || !listed, ..pull });
        }
        if !in_main.0.is_empty() {
            let screened = Screened { keys, table: &*self.table, classes: &self.classes };
            self.main.pull(&in_main.1, &screened, &mut |index, found| reply(in_main.0[index], found), counts);
        }
        if !in_lists.0.is_empty() {
            self.lists.pull(&in_lists.1, keys, &mut |index, found| reply(in_lists.0[index], found), counts);
        }
    }
}

impl Matcher for ConditionedIndex {
    fn remove_points(&mut self, slots: &[u32]) {
        self.main.remove_points(slots);
        self.lists.remove_copies_of(slots);
        self.live -= slots.len();
        for &slot in slots {
            self.points.remove(slot);
            self.point_rows[slot as usize] = KeptRow::default();
        }
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        let (mut bare, mut bare_slots, mut bare_groups) = (Rows::default(), Vec::new(), Vec::new());
        for (index, (&slot, &group)) in slots.iter().zip(groups).enumerate().filter(|(_, (slot, _))| **slot != NONE) {
            let (position, attributes) = split_row(rows.get(index));
            self.table.set_point(slot, attributes);
            let row = if self.takes_whole_rows { KeptRow::Long(rows.shared(index)) } else { KeptRow::new(position) };
            row.append_to(&mut bare);
            *grown(&mut self.point_rows, slot) = row;
            self.points.insert(slot, group);
            self.lists.start_afresh(slot);
            self.arrivals.push((group, slot));
            bare_slots.push(slot);
            bare_groups.push(group);
        }
        self.live += bare_slots.len();
        self.main.insert_points(&bare_slots, &bare_groups, &bare);
    }

    fn settle(&mut self) {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        if arrivals.len() >= MANY_ARRIVALS.max(self.live / 4) {
            self.evict_unbounded();
        }
        arrivals.sort_by_key(|&(group, _)| group);
        // An index cannot remove a point before it has settled, so lists are given up before they grow.
        self.review_classes();
        self.copy_arrivals(&arrivals);
        self.main.settle();
        self.lists.settle();
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        let (position, attributes) = split_row(row);
        self.classes.join(slot, group, attributes, &mut *self.table);
        *grown(&mut self.queries, slot) = Watcher { row: KeptRow::new(position), ..Watcher::default() };
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        self.queries[slot as usize].unbounded = guard == Some(f64::INFINITY);
        self.index_at(self.queries[slot as usize].place).into_iter().for_each(|index| index.set_guard(slot, guard));
    }

    fn remove_query(&mut self, slot: u32) {
        self.take_out(slot);
        self.classes.queries.remove(slot);
        self.queries[slot as usize] = Watcher::default();
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        // First, so that all that it finds can be renamed in place.
        self.lists.push(changed, keys, pushed, counts);
        let (mut found, screened) = (Pushed::default(), Screened { keys, table: &*self.table, classes: &self.classes });
        self.main.push(&Changed { filtered: true, screened: true, ..changed.clone() }, &screened, &mut found, counts);
        pushed.arrived.append(&mut found.arrived);
        pushed.left.append(&mut found.left);
        pushed.stacks.append(&mut found.stacks);
        pushed.cuts.extend(found.cuts.into_iter().chain(self.evicted.drain(..).map(|query| (query, None))));
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        for pull in pulls {
            let class = self.classes.queries.group(pull.query);
            let points = self.points.members(self.classes.group(class));
            let refusals = self.classes.refusals_by_selector(class, pull.want, points, &*self.table);
            self.consider_listing(class, refusals);
        }
        // One pull of a new class goes ahead of the others, and shows what they would waste.
        let (trials, mut is_trial) = (self.classes.choose_trials(pulls), vec![false; pulls.len()]);
        let first: Vec<_> = trials.iter().map(|trial| trial.pull).collect();
        self.answer((pulls, &first), keys, reply, counts);
        for trial in trials {
            is_trial[trial.pull] = true;
            self.consider_listing(trial.class, self.classes.expected_refusals(&trial));
        }
        let rest: Vec<_> = (0..pulls.len()).filter(|&index| !is_trial[index]).collect();
        self.answer((pulls, &rest), keys, reply, counts);
    }

    fn take_failure(&mut self) -> Option<String> {
        self.main.take_failure().or_else(|| self.lists.index.take_failure())
    }
}
