//! Applies a span's additions and removals to a shard.

use super::Shard;
use super::stacks::{Movement, Sighting, hash};
use crate::batch::{Batch, Removed, Step};
use crate::index::Changed;
use crate::kernel::prefetch_entry;
use crate::routing::Parcel;
use crate::slots::{NONE, put};
use crate::{Counts, Key};

/// How many points ahead their memory is requested.
const AHEAD: usize = 16;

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
            self.remove_until(Step::MAX, source, &mut removed, &mut changed, &mut gone);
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
            if !self.groups.is_one() {
                self.groups.leave(self.point_groups[slot as usize]);
            }
        }
    }

    #[inline]
    fn prefetch_slot(&self, source: usize, theirs: u32) {
        prefetch_entry(self.point_slots.table(source), theirs);
    }

    /// Applies the removals up to this step, and takes them off the list.
    #[inline]
    fn remove_until(
        &mut self,
        step: Step,
        source: usize,
        removed: &mut &[Removed],
        changed: &mut Changed,
        gone: &mut Vec<u32>,
    ) {
        while let Some((next, rest)) = removed.split_first().filter(|(next, _)| next.step <= step) {
            rest.get(AHEAD).inspect(|ahead| self.prefetch_slot(source, ahead.slot));
            self.remove(source, next, changed, gone);
            *removed = rest;
        }
    }

    /// `gone` collects the points that leave at the first step, which no pull of the span can see.
    #[inline]
    fn remove(&mut self, source: usize, removed: &Removed, changed: &mut Changed, gone: &mut Vec<u32>) {
        let slot = self.point_slots.unlink(source, removed.slot);
        if removed.step == 0 {
            gone.push(slot);
        } else {
            self.roles.recent(slot).death = removed.step;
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
        let (mut slots, live) = (Vec::with_capacity(batch.entries.len()), self.point_slots.slots.in_use());
        let groups: Vec<_> = batch.entries.iter().map(|entry| self.groups.join(&entry.group)).collect();
        let hashes: Vec<_> = groups.iter().zip(batch.rows.iter()).map(|(&group, row)| hash(group, row)).collect();
        let mut entries = batch.entries.into_iter();
        for (index, (row, &group)) in batch.rows.iter().zip(&groups).enumerate() {
            if let Some((ahead, &hash)) = entries.as_slice().get(AHEAD).zip(hashes.get(index + AHEAD)) {
                self.prefetch_slot(source, ahead.slot);
                self.roles.stacks.prefetch(hash);
            }
            let entry = entries.next().expect("each row has an entry");
            self.remove_until(entry.step, source, removed, changed, gone);
            let slot = self.point_slots.insert(source, entry.slot);
            self.name_point(slot, entry.key, group);
            let (indexed, home) = match self.roles.stacks.sight(group, row, hashes[index], live) {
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
            let turn = (self.self_searches && entry.fresh).then_some(entry.turn);
            if entry.step > 0 || turn.is_some() {
                self.roles.recent(slot).birth = entry.step;
                self.roles.turns.extend(turn.map(|turn| (slot, turn)));
            }
            if indexed != NONE {
                changed.arrived.push(indexed);
            }
            slots.push(indexed);
        }
        self.index.insert_points(&slots, &groups, &batch.rows);
    }

    #[inline]
    fn name_point(&mut self, slot: u32, key: K, group: u32) {
        put(&mut self.roles.keys, slot, key);
        if !self.groups.is_one() {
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
