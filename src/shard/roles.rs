//! What each of a shard's points is to each query, in the span that is under way.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::stacks::Stacks;
use crate::Key;
use crate::batch::{Candidate, Life, NEVER, Turn};
use crate::index::{PointFacts, Presence, Role, Scored};
use crate::slots::grown;

/// A point that not every search of the span sees throughout.
#[derive(Clone, Copy)]
pub(super) struct Recent {
    pub life: Life,
    /// Its turn, if it is fresh and the shard serves self-searches.
    pub turn: Option<Turn>,
}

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
    recent: HashMap<u32, Recent>,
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
        let (keys, recent, marks, views, cuts) = Default::default();
        Self { keys, stacks: Stacks::new(), recent, marks, views, pushing: false, cuts }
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

    /// Makes the point recent, if it is not yet.
    pub fn recent(&mut self, point: u32) -> &mut Recent {
        if let Some(home) = self.stacks.home_of(point).filter(|_| !self.is_marked(point)) {
            self.stacks.get_mut(home).unsteady += 1;
        }
        self.set_mark(point, true);
        self.recent.entry(point).or_insert(Recent { life: Life::WHOLE, turn: None })
    }

    /// Ends a span.
    pub fn forget_recent(&mut self) {
        if !self.recent.is_empty() {
            let room = self.recent.len().min(1 << 12);
            let recent =
                std::mem::replace(&mut self.recent, HashMap::with_capacity_and_hasher(room, Default::default()));
            recent.into_keys().for_each(|point| self.set_mark(point, false));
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
        if self.is_marked(point) { self.recent[&point].life } else { Life::WHOLE }
    }

    /// The part of the point's life that the query sees, as [`Life::seen_during`] gives it.
    #[inline]
    pub fn seen_by(&self, query: u32, point: u32) -> Option<Life> {
        if !self.is_marked(point) {
            return Some(Life::WHOLE);
        }
        let Recent { life, turn } = self.recent[&point];
        if self.pushing {
            return Some(life);
        }
        let View { during, before } = &self.views[query as usize];
        let comes_later = turn.zip(before.as_deref()).is_some_and(|(turn, (own_turn, own_key))| {
            life.birth == during.birth && (turn, &self.keys[point as usize]) >= (*own_turn, own_key)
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
