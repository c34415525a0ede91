//! Thinning the updates that wait must not change what a window makes of them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::batch::{Edit, Entry, Turn};

/// Key, sequence, and a position or a delete.
type Record = (u8, u64, Option<u64>);

/// What is live after each time, and the most updates that ever waited.
fn play(times: &[Vec<Record>], lifetime: Lifetime<u64>, piecemeal: bool) -> (Vec<BTreeMap<u8, u64>>, usize) {
    let mut register =
        Register::<u64, u8, ()>::new(Retention { lifetime, keyed: true, until: None, stretch: None }, false);
    let (mut by_slot, mut states, mut most) = (BTreeMap::new(), Vec::new(), 0);
    for (time, records) in (0..).zip(times) {
        for &(key, sequence, position) in records {
            let mut updates = Updates::default();
            match position {
                Some(position) => {
                    updates.data.upserts.push(Entry::new(key, (), Turn::unordered(sequence)), &[position], None)
                }
                None => updates.data.deletes.push((Turn::unordered(sequence), key)),
            }
            updates.stamp(&time);
            register.receive(updates);
            assert!(!piecemeal || register.advance(|&earlier| earlier < time).times.is_empty());
            most = most.max(register.waiting.len());
        }
        register.advance(|&complete| complete <= time).delta.for_each(|edit| match edit {
            Edit::Remove(removed) => assert!(by_slot.remove(&removed.slot).is_some()),
            Edit::Add(entry, row, _) => assert!(by_slot.insert(entry.slot, (entry.key, row[0])).is_none()),
        });
        states.push(by_slot.values().copied().collect());
    }
    (states, most)
}

#[test]
fn superseded_updates_are_dropped_early_to_no_other_effect() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let record = |rng: &mut Rng| (rng.u8(..12), rng.u64(..300), (rng.u8(..5) > 0).then(|| rng.u64(..)));
        let times: Vec<Vec<_>> = [400, 3, 30, 400, 1].map(|len| (0..len).map(|_| record(rng)).collect()).into();
        let lifetime = if seed % 2 == 0 { Lifetime::Forever } else { Lifetime::Last(rng.u64(1..20)) };
        let (whole, thinned) = (play(&times, lifetime.clone(), false), play(&times, lifetime, true));
        assert_eq!(thinned.0, whole.0, "seed {seed}");
        assert!(whole.1 == 400 && thinned.1 < 140, "seed {seed}: {} waited", thinned.1);
    }
}
