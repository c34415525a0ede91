//! Takes out the points that two lists share. It hashes them, so a range query never has to sort its answer.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::Key;
use crate::batch::Candidate;
use crate::slots::NONE;

/// In `earlier`: the point has met its match.
const MATCHED: u32 = NONE - 1;

/// Buffers that one call hands on to the next.
#[derive(Default)]
pub(super) struct Canceller {
    /// By hash, with linear probing: a loss. Equal ones share an entry, so that a repeated key makes no long run.
    table: Vec<u32>,
    /// By loss: an equal one that comes before it.
    earlier: Vec<u32>,
    hasher: RandomState,
}

impl Canceller {
    /// Takes one copy of each loss out of the points, which must have them all.
    pub fn subtract<K: Key>(&mut self, points: &mut Vec<Candidate<K>>, losses: &mut Vec<Candidate<K>>) {
        let Some(highest) = losses.iter().map(|loss| &loss.key).max() else { return };
        // Numbered points leave a window lowest first, and then one comparison picks them out.
        if points.iter().filter(|point| point.key <= *highest).count() == losses.len() {
            points.retain(|point| point.key > *highest);
        } else {
            self.cancel(points, losses);
            debug_assert!(losses.is_empty(), "a range query loses only points that it has");
        }
        losses.clear();
    }

    /// Takes out pairs of a point and an equal loss until none is left. Both lists keep their order.
    #[inline]
    pub fn cancel<K: Key>(&mut self, points: &mut Vec<Candidate<K>>, losses: &mut Vec<Candidate<K>>) {
        let Some(highest) = losses.iter().map(|loss| &loss.key).max() else { return };
        // Points that are numbered as they come are all above those that leave.
        if points.iter().all(|point| point.key > *highest) {
            return;
        }
        let Self { table, earlier, hasher } = self;
        table.clear();
        table.resize((4 * losses.len()).next_power_of_two(), NONE);
        // The entry that has the point, or else the empty one where it belongs.
        let find = |table: &[u32], point: &Candidate<K>| {
            // Adding zero turns -0 into 0, which it equals.
            let mut entry = hasher.hash_one(((point.distance + 0.0).to_bits(), &point.key)) as usize;
            loop {
                entry &= table.len() - 1;
                match losses.get(table[entry] as usize) {
                    Some(loss) if loss.distance != point.distance || loss.key != point.key => entry += 1,
                    _ => return entry,
                }
            }
        };
        earlier.clear();
        earlier.extend((0..).zip(losses.iter()).map(|(index, loss)| {
            let entry = find(table, loss);
            std::mem::replace(&mut table[entry], index)
        }));
        let before = points.len();
        points.retain(|point| {
            let entry = find(table, point);
            let Some(next) = earlier.get_mut(table[entry] as usize) else { return true };
            match std::mem::replace(next, MATCHED) {
                MATCHED => return true,
                NONE => {}
                next => table[entry] = next,
            }
            false
        });
        if points.len() < before {
            let mut earlier = earlier.iter();
            losses.retain(|_| earlier.next() != Some(&MATCHED));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subtracting_leaves_the_rest() {
        let (mut rng, mut canceller) = (fastrand::Rng::with_seed(1), Canceller::default());
        let points = |keys: &[u8]| keys.iter().map(|&key| Candidate { distance: 0.0, key }).collect::<Vec<_>>();
        for round in 0..200 {
            let mut keys: Vec<_> = (0..rng.usize(..30)).map(|_| rng.u8(..20)).collect();
            let mut held = points(&keys);
            if round % 2 == 0 {
                keys.sort_unstable()
            } else {
                rng.shuffle(&mut keys)
            }
            let mut rest = keys.split_off(rng.usize(..=keys.len()));
            canceller.subtract(&mut held, &mut points(&keys));
            let mut held: Vec<_> = held.iter().map(|point| point.key).collect();
            held.sort_unstable();
            rest.sort_unstable();
            assert_eq!(held, rest);
        }
    }

    #[test]
    fn copies_cancel_one_for_one() {
        let (mut rng, mut canceller) = (fastrand::Rng::with_seed(0), Canceller::default());
        let point = |code: u8| Candidate { distance: f64::from(code % 3), key: code / 3 };
        let copies = |list: &[Candidate<u8>], code| list.iter().filter(|one| one.rank(&point(code)).is_eq()).count();
        for _ in 0..200 {
            let given = [(); 2].map(|()| (0..rng.usize(..40)).map(|_| point(rng.u8(..24))).collect::<Vec<_>>());
            let [mut points, mut losses] = given.clone();
            canceller.cancel(&mut points, &mut losses);
            for code in 0..24 {
                let [had, lost] = [copies(&given[0], code), copies(&given[1], code)];
                let expected = [had.saturating_sub(lost), lost.saturating_sub(had)];
                assert_eq!([copies(&points, code), copies(&losses, code)], expected);
            }
        }
    }
}
