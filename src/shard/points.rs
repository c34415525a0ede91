//! Applies a span's additions and removals to a shard.

use super::Shard;
use super::groups::Groups;
use super::stacks::{Movement, Sighting};
use crate::batch::{Batch, Removed, Step};
use crate::index::Changed;
use crate::routing::Parcel;
use crate::slots::{NONE, put};
use crate::{Counts, Key};

impl<K: Key, G: Key> Shard<K, G> {
    /// Starts a span. [`run`](Self::run) must follow before any orders.
    pub fn apply_points(&mut self, parcels: Vec<Parcel<K, G>>, counts: &mut Counts) {
        self.end_span();
        let (mut changed, mut gone) = (Changed::default(), Vec::new());
        for Parcel { source, delta } in parcels {
            counts.index_updates += (delta.removed.len() + delta.additions()) as u64;
            let mut removed = &delta.removed[..];
            for batch in delta.added {
                self.insert(source, batch, &mut removed, &mut changed, &mut gone);
            }
            removed.iter().for_each(|removed| self.remove(source, removed, &mut changed, &mut gone));
        }
        gone.sort_unstable();
        changed.leaving.sort_unstable();
        self.take_out(&gone);
        self.index.settle();
        for &home in &changed.stacks {
            let keys = &self.roles.keys;
            self.roles.stacks.get_mut(home).movements.sort_by_key(|movement| &keys[movement.member as usize]);
        }
        changed.filtered = !self.roles.are_all_steady();
        self.starting = Some((changed, gone));
    }

    /// Removes the points that left after the last span's first step, and the stacks that this empties.
    fn end_span(&mut self) {
        self.roles.forget_recent();
        let mut gone = std::mem::take(&mut self.lingering);
        self.take_out(&gone);
        let members = gone.len();
        for home in std::mem::take(&mut self.changed_stacks) {
            let stack = self.roles.stacks.get_mut(home);
            (stack.movements, stack.unsteady) = (Vec::new(), 0);
            if stack.members.is_empty() {
                self.roles.stacks.end(home);
                self.roles.set_mark(home, false);
                gone.push(home);
            }
        }
        self.index.remove_points(&gone[members..]);
        self.release(gone);
    }

    /// Takes points out of the index or their stacks. They keep their slots.
    fn take_out(&mut self, points: &[u32]) {
        if self.roles.stacks.by_slot.is_empty() {
            return self.index.remove_points(points);
        }
        let (stacked, alone): (Vec<_>, Vec<_>) =
            points.iter().partition(|&&point| self.roles.stacks.home_of(point).is_some());
        stacked
            .into_iter()
            .for_each(|member| self.roles.stacks.leave(self.roles.keys[member as usize].clone(), member));
        self.index.remove_points(&alone);
    }

    pub(super) fn release(&mut self, points: Vec<u32>) {
        for slot in points.into_iter().rev() {
            self.point_slots.slots.release(slot);
            if !Groups::<G>::ONE {
                self.groups.leave(self.point_groups[slot as usize]);
            }
        }
    }

    /// `gone` collects the points that leave at the first step, which no pull of the span can see.
    #[inline]
    fn remove(&mut self, source: usize, removed: &Removed, changed: &mut Changed, gone: &mut Vec<u32>) {
        let slot = self.point_slots.unlink(source, removed.slot);
        if removed.step == 0 {
            gone.push(slot);
        } else {
            self.roles.recent(slot).life.death = removed.step;
            self.lingering.push(slot);
        }
        match self.roles.stacks.home_of(slot) {
            Some(home) => self.note_movement(home, slot, removed.step, false, changed),
            None => changed.leaving.push(slot),
        }
    }

    fn note_movement(&mut self, home: u32, member: u32, step: Step, arrived: bool, changed: &mut Changed) {
        let movements = &mut self.roles.stacks.get_mut(home).movements;
        changed.stacks.extend(movements.is_empty().then_some(home));
        movements.push(Movement { member, step, arrived });
    }

    /// Also applies the removals that come before the batch's additions.
    fn insert(
        &mut self,
        source: usize,
        batch: Batch<K, G>,
        removed: &mut &[Removed],
        changed: &mut Changed,
        gone: &mut Vec<u32>,
    ) {
        let (mut slots, mut groups) =
            (Vec::with_capacity(batch.entries.len()), Vec::with_capacity(batch.entries.len()));
        let live = self.point_slots.slots.in_use();
        for (entry, row) in batch.entries.into_iter().zip(batch.rows.iter()) {
            while removed.first().is_some_and(|next| next.step <= entry.step) {
                self.remove(source, &removed[0], changed, gone);
                *removed = &removed[1..];
            }
            let (slot, group) = (self.point_slots.insert(source, entry.slot), self.groups.join(entry.group));
            self.name_point(slot, entry.key, group);
            let (indexed, home) = match self.roles.stacks.sight(group, row, live) {
                Sighting::Alone => (slot, None),
                Sighting::InStack(home) => (NONE, Some(home)),
                Sighting::Frequent => {
                    let home = self.start_stack(slot, group, row);
                    (home, Some(home))
                }
            };
            if let Some(home) = home {
                self.roles.stacks.join(home, self.roles.keys[slot as usize].clone(), slot);
                self.note_movement(home, slot, entry.step, true, changed);
            }
            let sequence = (self.self_searches && entry.fresh).then_some(entry.sequence);
            if entry.step > 0 || sequence.is_some() {
                let recent = self.roles.recent(slot);
                (recent.life.birth, recent.sequence) = (entry.step, sequence);
            }
            if indexed != NONE {
                changed.arrived.push(indexed);
            }
            slots.push(indexed);
            groups.push(group);
        }
        self.index.insert_points(&slots, &groups, &batch.rows);
    }

    #[inline]
    fn name_point(&mut self, slot: u32, key: K, group: u32) {
        put(&mut self.roles.keys, slot, key);
        if !Groups::<G>::ONE {
            put(&mut self.point_groups, slot, group);
        }
    }

    /// Gives the slot of a new stack at the position of `first`.
    #[cold]
    fn start_stack(&mut self, first: u32, group: u32, row: &[u64]) -> u32 {
        let home = self.point_slots.slots.take();
        self.groups.join_again(group);
        self.name_point(home, self.roles.keys[first as usize].clone(), group);
        self.roles.stacks.start(home, group, row);
        self.roles.set_mark(home, true);
        home
    }
}
