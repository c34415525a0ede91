//! Points that coincide, such as the vans at a depot or the copies of one embedding.
//!
//! An index cannot tell them apart, so every search near them would meet them all. A *stack* stands in the index as one
//! point, and keeps its members in order of key, so that a search takes only the first few.
//!
//! Looking up every position would slow down data without ties. So a small table counts the positions seen lately, and
//! a stack starts once one has come up several times. The copies before that stay in the index as points of their own.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::batch::{Row, Step};
use crate::kernel::prefetch_entry;
use crate::slots::NONE;

/// A position that comes up this often starts a stack.
const SIGHTINGS: u32 = if cfg!(test) { 2 } else { 6 };
/// And this often, while all the queries are ranges. They take every member anyway, so a stack only costs them upkeep.
const SIGHTINGS_FOR_RANGES: u32 = if cfg!(test) { 4 } else { 64 };
/// The table has a cell for every this many live points. A position with a few times that many copies is soon noticed.
const POINTS_PER_CELL: usize = 16;

/// A member joins or leaves.
pub(super) struct Movement {
    pub member: u32,
    pub step: Step,
    pub arrived: bool,
}

pub(super) struct Stack<K> {
    group: u32,
    row: Row,
    /// Key and slot.
    pub members: BTreeSet<(K, u32)>,
    /// This span's, in order of key once it has started.
    pub movements: Vec<Movement>,
    /// The members that some search of this span may not see throughout.
    pub unsteady: u32,
}

pub(super) enum Sighting {
    Alone,
    /// The position should get a stack.
    Frequent,
    InStack(u32),
}

pub(super) struct Stacks<K> {
    /// By the slot that stands for the stack in the index.
    pub by_slot: HashMap<u32, Stack<K>>,
    by_hash: HashMap<u64, u32>,
    /// Each member's stack. It is empty while there has never been one.
    homes: Vec<u32>,
    /// Some bits of a position's hash, and in the low byte how often it has come up.
    sightings: Vec<u32>,
    /// Two positions that take turns in one cell would hide each other for ever, so cells are dealt anew now and then.
    salt: u64,
    until_salted: usize,
    /// Whether every query so far is a range. Unknown before the first.
    only_ranges: Option<bool>,
}

#[inline]
pub(super) fn hash(group: u32, row: &[u64]) -> u64 {
    FixedState::with_seed(group.into()).hash_one(row)
}

impl<K: Ord> Stacks<K> {
    pub fn new() -> Self {
        let (by_slot, by_hash, homes, sightings) = Default::default();
        Self { by_slot, by_hash, homes, sightings, salt: 1, until_salted: 0, only_ranges: None }
    }

    #[inline]
    pub fn note_query(&mut self, is_range: bool) {
        self.only_ranges = Some(is_range && self.only_ranges != Some(false));
    }

    #[inline]
    fn cell(&self, hash: u64) -> usize {
        (hash.wrapping_mul(self.salt) >> 32) as usize & self.sightings.len().wrapping_sub(1)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch_entry(&self.sightings, self.cell(hash) as u32);
    }

    /// Counts an arrival at this position, with about `live` points in the shard.
    #[inline]
    pub fn sight(&mut self, group: u32, row: &[u64], hash: u64, live: usize) -> Sighting {
        if !self.by_hash.is_empty()
            && let Some(&slot) = self.by_hash.get(&hash)
        {
            let stack = &self.by_slot[&slot];
            return if stack.group == group && *stack.row == *row { Sighting::InStack(slot) } else { Sighting::Alone };
        }
        if self.until_salted == 0 {
            self.sightings = vec![0; (live / POINTS_PER_CELL).max(1024).next_power_of_two()];
            (self.salt, self.until_salted) = (self.salt.wrapping_mul(0x9e37_79b9_7f4a_7c15), 8 * self.sightings.len());
        }
        self.until_salted -= 1;
        let (place, tag) = (self.cell(hash), hash as u32 & !0xff);
        let cell = &mut self.sightings[place];
        *cell = if *cell & !0xff == tag { *cell + 1 } else { tag + 1 };
        if *cell < tag + if self.only_ranges == Some(true) { SIGHTINGS_FOR_RANGES } else { SIGHTINGS } {
            return Sighting::Alone;
        }
        *cell = 0;
        Sighting::Frequent
    }

    pub fn start(&mut self, slot: u32, group: u32, row: &[u64]) {
        self.by_hash.insert(hash(group, row), slot);
        self.by_slot.insert(
            slot,
            Stack { group, row: row.into(), members: BTreeSet::new(), movements: Vec::new(), unsteady: 0 },
        );
    }

    /// Forgets a stack that has no members.
    pub fn end(&mut self, slot: u32) {
        let stack = self.by_slot.remove(&slot).expect("the slot is a stack's");
        self.by_hash.remove(&hash(stack.group, &stack.row));
    }

    pub fn get_mut(&mut self, slot: u32) -> &mut Stack<K> {
        self.by_slot.get_mut(&slot).expect("the slot is a stack's")
    }

    #[inline]
    pub fn home_of(&self, member: u32) -> Option<u32> {
        self.homes.get(member as usize).copied().filter(|&home| home != NONE)
    }

    pub fn join(&mut self, home: u32, key: K, member: u32) {
        self.homes.resize(self.homes.len().max(member as usize + 1), NONE);
        self.homes[member as usize] = home;
        self.get_mut(home).members.insert((key, member));
    }

    pub fn leave(&mut self, key: K, member: u32) {
        let home = std::mem::replace(&mut self.homes[member as usize], NONE);
        self.get_mut(home).members.remove(&(key, member));
    }
}
