//! The members of each group, with removal in constant time.

use crate::slots::{grown, put};

#[derive(Default)]
pub(super) struct Roster {
    groups: Vec<Vec<u32>>,
    /// Each slot's group, and its place in that group's list.
    places: Vec<(u32, u32)>,
}

impl Roster {
    pub fn members(&self, group: u32) -> &[u32] {
        self.groups.get(group as usize).map_or(&[], Vec::as_slice)
    }

    pub fn group(&self, slot: u32) -> u32 {
        self.places[slot as usize].0
    }

    /// For a slot that has been in some group.
    pub fn has(&self, group: u32, slot: u32) -> bool {
        self.members(group).get(self.places[slot as usize].1 as usize) == Some(&slot)
    }

    pub fn insert(&mut self, slot: u32, group: u32) {
        let members = grown(&mut self.groups, group);
        put(&mut self.places, slot, (group, members.len() as u32));
        members.push(slot);
    }

    /// Gives the group that the slot was in.
    pub fn remove(&mut self, slot: u32) -> u32 {
        let (group, place) = self.places[slot as usize];
        let members = &mut self.groups[group as usize];
        members.swap_remove(place as usize);
        match members.get(place as usize) {
            Some(&moved) => self.places[moved as usize].1 = place,
            None if members.is_empty() => *members = Vec::new(),
            None => {}
        }
        group
    }
}
