//! The index of the listed classes. Each is a group there, with copies of the points that fit it.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::rows::KeptRow;
use crate::Counts;
use crate::batch::Rows;
use crate::index::Role;
use crate::index::roster::Roster;
use crate::index::{Changed, Found, Matcher, PointFacts, Pull, Pushed, Reply, Scored};
use crate::slots::{Slots, grown, put};

pub(super) struct Lists {
    pub index: Box<dyn Matcher>,
    /// All the lists together have at most this many copies for each live point, and a few more.
    copies_per_point: usize,
    slots: Slots,
    /// By class.
    members: Roster,
    len: usize,
    /// By copy.
    originals: Vec<u32>,
    /// By point. Those of a point that has left are still needed for the push that reports it.
    copies: Vec<SmallVec<[u32; 2]>>,
    /// Copies that have left the index, and keep their slots until after the push.
    spent: Vec<u32>,
    unsettled: bool,
}

impl Lists {
    pub fn new(index: Box<dyn Matcher>, copies_per_point: usize) -> Self {
        let (slots, members, originals, copies, spent) = Default::default();
        Self { index, copies_per_point, slots, members, len: 0, originals, copies, spent, unsettled: false }
    }

    pub fn members(&self, class: u32) -> usize {
        self.members.members(class).len()
    }

    /// How many more copies there may be beside this many live points. It is negative if there are too many.
    pub fn room(&self, live: usize) -> isize {
        (self.copies_per_point * live + 64) as isize - self.len as isize
    }

    /// A new point has taken this slot.
    #[inline]
    pub fn start_afresh(&mut self, point: u32) {
        self.copies.get_mut(point as usize).into_iter().for_each(SmallVec::clear);
    }

    /// Each pair is a class and a point that fits it.
    pub fn copy(&mut self, pairs: &[(u32, u32)], point_rows: &[KeptRow]) {
        for pairs in pairs.chunks(4096) {
            let (mut rows, mut slots) = (Rows::default(), Vec::with_capacity(pairs.len()));
            for &(class, point) in pairs {
                let copy = self.slots.take();
                put(&mut self.originals, copy, point);
                grown(&mut self.copies, point).push(copy);
                self.members.insert(copy, class);
                point_rows[point as usize].append_to(&mut rows);
                slots.push(copy);
            }
            self.index.insert_points(&slots, &pairs.iter().map(|pair| pair.0).collect::<Vec<_>>(), &rows);
            (self.len, self.unsettled) = (self.len + slots.len(), true);
        }
    }

    fn copies_of(&self, points: &[u32]) -> Vec<u32> {
        points.iter().filter_map(|&point| self.copies.get(point as usize)).flatten().copied().collect()
    }

    pub fn remove_copies_of(&mut self, points: &[u32]) {
        self.remove(self.copies_of(points));
    }

    pub fn clear(&mut self, class: u32) {
        let copies = self.members.members(class).to_vec();
        for &copy in &copies {
            self.copies[self.originals[copy as usize] as usize].retain(|other| *other != copy);
        }
        self.remove(copies);
    }

    fn remove(&mut self, copies: Vec<u32>) {
        self.index.remove_points(&copies);
        copies.iter().for_each(|&copy| _ = self.members.remove(copy));
        self.len -= copies.len();
        self.spent.extend(copies);
    }

    pub fn settle(&mut self) {
        self.index.settle();
        self.unsettled = false;
    }

    /// `pushed` must be empty.
    pub fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        let [arrived, leaving, stacks] =
            [&changed.arrived, &changed.leaving, &changed.stacks].map(|points| self.copies_of(points));
        let facts = OfCopies { keys, originals: &self.originals };
        self.index.push(&Changed { arrived, leaving, stacks, ..*changed }, &facts, pushed, counts);
        let Pushed { arrived, left, stacks, cuts } = pushed;
        let hits = arrived.iter_mut().chain(left).chain(stacks).map(|(_, scored)| scored);
        for scored in hits.chain(cuts.iter_mut().filter_map(|(_, last)| last.as_mut())) {
            scored.point = self.originals[scored.point as usize];
        }
        self.spent.drain(..).for_each(|copy| self.slots.release(copy));
    }

    pub fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        if self.unsettled {
            self.settle();
        }
        let (originals, mut steady, mut extras) = (&self.originals, Vec::new(), Vec::new());
        let original = |scored: Scored| Scored { point: originals[scored.point as usize], ..scored };
        let mut renamed = |index: usize, found: Found<'_>| {
            steady.clear();
            steady.extend(found.steady.iter().copied().map(original));
            extras.clear();
            extras.extend(found.extras.iter().map(|&(scored, presence)| (original(scored), presence)));
            reply(index, Found { steady: &steady, extras: &extras, ..found });
        };
        self.index.pull(pulls, &OfCopies { keys, originals }, &mut renamed, counts);
    }
}

/// For the index of the lists: a copy is whatever its original is.
struct OfCopies<'a> {
    keys: &'a dyn PointFacts,
    originals: &'a [u32],
}

impl PointFacts for OfCopies<'_> {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.keys.order(self.originals[a as usize], self.originals[b as usize])
    }

    fn role(&self, query: u32, copy: u32) -> Role {
        self.keys.role(query, self.originals[copy as usize])
    }

    fn wins_tie(&self, query: u32, copy: u32) -> bool {
        self.keys.wins_tie(query, self.originals[copy as usize])
    }
}
