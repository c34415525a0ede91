//! What each of a shard's points is to each query, in the span that is under way.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::stacks::Stacks;
use crate::Key;
use crate::batch::{Candidate, Life, NEVER, Turn};
use crate::index::{PointFacts, Presence, Role, Scored};
use crate::slots::grown;

/// Which points a pull sees.
pub(super) struct View<K> {
    pub during: Life,
    /// As in [`Ask`](crate::batch::Ask).
    pub before: Option<Box<(Turn, K)>>,
}

impl<K> Default for View<K> {
    fn default() -> Self {
        Self { during: Life::WHOLE, before: None }
    }
}

pub(super) struct Roles<K> {
    /// By slot.
    pub keys: Vec<K>,
    pub stacks: Stacks<K>,
    /// The points that not every search of the span sees throughout.
    recent: Vec<u32>,
    /// By slot, for the recent points.
    lives: Vec<Life>,
    /// Of the recent points that are fresh, if the shard serves self-searches.
    pub turns: HashMap<u32, Turn>,
    /// A bit for each slot that is a stack or is recent. It spares the rest a lookup.
    marks: Vec<u64>,
    /// By query. They are set only while some point is recent, and do not apply to a push.
    views: Vec<View<K>>,
    pub pushing: bool,
    /// By query: the point at which its guard ends, unless that is its radius.
    pub cuts: Vec<Option<Candidate<K>>>,
}

impl<K: Key> Roles<K> {
    pub fn new() -> Self {
        let (keys, recent, lives, turns, marks, views, cuts) = Default::default();
        Self { keys, stacks: Stacks::new(), recent, lives, turns, marks, views, pushing: false, cuts }
    }

    pub fn are_all_steady(&self) -> bool {
        self.recent.is_empty() && self.stacks.by_slot.is_empty()
    }

    pub fn set_mark(&mut self, slot: u32, marked: bool) {
        let word = grown(&mut self.marks, slot / 64);
        *word = *word & !(1 << (slot % 64)) | u64::from(marked) << (slot % 64);
    }

    #[inline]
    fn is_marked(&self, slot: u32) -> bool {
        self.marks.get(slot as usize / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    /// Makes the point recent, if it is not yet, and gives its life.
    pub fn recent(&mut self, point: u32) -> &mut Life {
        if !self.is_marked(point) {
            if let Some(home) = self.stacks.home_of(point) {
                self.stacks.get_mut(home).unsteady += 1;
            }
            self.set_mark(point, true);
            self.recent.push(point);
            self.lives.resize(self.lives.len().max(point as usize + 1), Life::WHOLE);
            self.lives[point as usize] = Life::WHOLE;
        }
        &mut self.lives[point as usize]
    }

    /// Ends a span.
    pub fn forget_recent(&mut self) {
        while let Some(point) = self.recent.pop() {
            self.set_mark(point, false);
        }
        if !self.turns.is_empty() {
            self.turns = HashMap::with_capacity_and_hasher(self.turns.len().min(1 << 12), Default::default());
        }
    }

    pub fn set_view(&mut self, query: u32, view: View<K>) {
        if !self.recent.is_empty() {
            *grown(&mut self.views, query) = view;
        }
    }

    #[inline]
    pub fn is_stack(&self, slot: u32) -> bool {
        self.is_marked(slot) && self.stacks.by_slot.contains_key(&slot)
    }

    #[inline]
    pub fn life(&self, point: u32) -> Life {
        if self.is_marked(point) { self.lives[point as usize] } else { Life::WHOLE }
    }

    /// The part of the point's life that the query sees, as [`Life::seen_during`] gives it.
    #[inline]
    pub fn seen_by(&self, query: u32, point: u32) -> Option<Life> {
        if !self.is_marked(point) {
            return Some(Life::WHOLE);
        }
        let life = self.lives[point as usize];
        if self.pushing {
            return Some(life);
        }
        let View { during, before } = &self.views[query as usize];
        let comes_later =
            before.as_deref().filter(|_| life.birth == during.birth).is_some_and(|(own_turn, own_key)| {
                self.turns.get(&point).is_some_and(|turn| (turn, &self.keys[point as usize]) >= (own_turn, own_key))
            });
        life.seen_during(*during).filter(|_| !comes_later)
    }

    #[inline]
    pub fn candidate(&self, Scored { distance, point }: Scored) -> Candidate<K> {
        Candidate { distance, key: self.keys[point as usize].clone() }
    }
}

impl<K: Key> PointFacts for Roles<K> {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.keys[a as usize].cmp(&self.keys[b as usize])
    }

    fn role(&self, query: u32, point: u32) -> Role {
        if !self.is_marked(point) {
            return Role::Steady;
        }
        if let Some(stack) = self.stacks.by_slot.get(&point) {
            // A push may cut at an arrival only for other arrivals, which the owner is told of.
            let weight = if self.pushing { 0 } else { stack.members.len() as u32 - stack.unsteady };
            return Role::Extra(Presence { birth: 0, weight, is_stack: true });
        }
        match self.seen_by(query, point) {
            None => Role::Hidden,
            Some(Life::WHOLE) => Role::Steady,
            Some(Life { birth, death }) => {
                Role::Extra(Presence { birth, weight: (death == NEVER).into(), is_stack: false })
            }
        }
    }

    fn wins_tie(&self, query: u32, point: u32) -> bool {
        self.cuts[query as usize].as_ref().is_none_or(|cut| self.keys[point as usize] <= cut.key)
    }
}
