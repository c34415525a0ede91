//! Dense numbers for the groups in use.

use foldhash::HashMap;

use crate::Key;
use crate::slots::{Slots, put};

pub(crate) struct Groups<G> {
    is_one: bool,
    numbers: HashMap<G, u32>,
    /// Each number's group, and how many points and queries are in it.
    members: Vec<(G, u32)>,
    slots: Slots,
}

impl<G: Key> Groups<G> {
    pub fn new(is_one: bool) -> Self {
        Self { is_one, numbers: HashMap::default(), members: Vec::new(), slots: Slots::default() }
    }

    /// Whether all are in the group 0, so that nothing needs counting.
    #[inline]
    pub fn is_one(&self) -> bool {
        size_of::<G>() == 0 || self.is_one
    }

    #[inline]
    pub fn join(&mut self, group: &G) -> u32 {
        if self.is_one() {
            return 0;
        }
        let number = self.numbers.get(group).copied().unwrap_or_else(|| {
            let number = self.slots.take();
            put(&mut self.members, number, (group.clone(), 0));
            self.numbers.insert(group.clone(), number);
            number
        });
        self.members[number as usize].1 += 1;
        number
    }

    /// Of a group that has a member.
    #[inline]
    pub fn number(&self, group: &G) -> Option<u32> {
        if self.is_one() { Some(0) } else { self.numbers.get(group).copied() }
    }

    /// Adds a member to a group that has one.
    pub fn join_again(&mut self, number: u32) {
        if !self.is_one() {
            self.members[number as usize].1 += 1;
        }
    }

    #[inline]
    pub fn leave(&mut self, number: u32) {
        if self.is_one() {
            return;
        }
        let (group, members) = &mut self.members[number as usize];
        *members -= 1;
        if *members == 0 {
            self.numbers.remove(group);
            self.slots.release(number);
        }
    }
}
