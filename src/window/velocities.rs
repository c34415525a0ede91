//! Gives each track that states no velocity the one from the fix that it replaces.

use crate::batch::Delta;
use crate::metric::{Anatomy, Motion, Tracks};
use crate::slots::put;

pub(crate) struct Velocities {
    anatomy: Anatomy,
    tracks: Tracks,
    /// By slot.
    fixes: Vec<Motion>,
}

impl Velocities {
    pub fn new(anatomy: Anatomy) -> Option<Self> {
        Some(Self { anatomy, tracks: anatomy.tracks?, fixes: Vec::new() })
    }

    pub(super) fn settle<K, G>(&mut self, delta: &mut Delta<K, G>) {
        for batch in &mut delta.added {
            for (index, entry) in batch.entries.iter().enumerate() {
                let row = batch.rows.get_mut(index);
                let length = self.anatomy.position(self.anatomy.without_payload(row)).len();
                let replaced = entry.continues.then(|| &self.fixes[entry.slot as usize]);
                let fix = self.tracks.settle_velocity(&mut row[..length], replaced);
                put(&mut self.fixes, entry.slot, fix);
            }
        }
    }
}
