//! Finds the nearest points of several places at once, one place in each SIMD lane.
//!
//! A *key* is the bits of a squared distance in `f32`, whose lowest ones are replaced by the name of its point. Each lane
//! keeps its least keys in order, by a chain of minima and maxima that has no branch.
//!
//! **What a result proves.** Coordinates are taken from the first place and rounded to `f32`. That keeps their order, so a
//! box's gap is never above the distance of a point in it, and every point that a lane has not kept is at least as far as
//! its first key beyond those. Rounding moves the difference of `q` and `p` by at most `2^-24 (|q| + |p|)`, where
//! `|p| <= |q| + distance`, and the sum of squares adds `(D + 3) 2^-24` of itself. [`Packet::floor`] takes off more than
//! both, and enough that underflow does not matter. A place that overflows gets no floor at all.

use super::bits;

/// The points that are offered together.
pub(crate) const BLOCK: usize = 32;
/// The most keys that a lane keeps.
pub(crate) const DEEPEST: usize = 32;
/// Bits of a key that name its point. With all of them set, it names none.
const NAME: u32 = (1 << 11) - 1;
pub(crate) const MOST_BLOCKS: usize = NAME as usize / BLOCK;

/// `L` places of `D` coordinates.
#[repr(C, align(64))]
pub(crate) struct Packet<const D: usize, const L: usize> {
    at: [[f32; L]; D],
    /// Ascending in each lane, as far as `depth`.
    keys: [[u32; L]; DEEPEST],
    /// The keys of a block that some lane has a use for.
    fresh: [[u32; L]; BLOCK],
    origin: [f64; D],
    depth: usize,
}

#[inline(always)]
fn any_below<const L: usize>(these: &[u32; L], those: &[u32; L]) -> bool {
    let mut any = 0;
    for lane in 0..L {
        any |= u32::from(these[lane] < those[lane]);
    }
    any != 0
}

impl<const D: usize, const L: usize> Packet<D, L> {
    pub fn new() -> Self {
        Self { at: [[0.0; L]; D], keys: [[0; L]; DEEPEST], fresh: [[0; L]; BLOCK], origin: [0.0; D], depth: 1 }
    }

    /// Each lane gets a place, and the distance within which it keeps `depth` keys.
    #[inline(always)]
    pub fn start(&mut self, places: &[([f64; D], f64); L], depth: usize) {
        (self.origin, self.depth) = (places[0].0, depth);
        let mut last = [0; L];
        for (lane, (at, reach)) in places.iter().enumerate() {
            (0..D).for_each(|axis| self.at[axis][lane] = (at[axis] - self.origin[axis]) as f32);
            let reach = (reach * (1.0 + 1e-3) + 2.0 * self.error(lane)) as f32;
            last[lane] = (reach * reach).to_bits().min(f32::MAX.to_bits()) | NAME;
        }
        self.keys = [last; DEEPEST];
    }

    /// The first place.
    pub fn origin(&self) -> &[f64; D] {
        &self.origin
    }

    #[inline(always)]
    fn error(&self, lane: usize) -> f64 {
        (0..D).fold(1e-18, |sum, axis| sum + 2.5e-7 * f64::from(self.at[axis][lane].abs()))
    }

    /// Never above the key of a point in the box.
    #[inline(always)]
    pub fn gaps(&self, low: &[f64; D], high: &[f64; D]) -> [u32; L] {
        let (mut squared, larger) = ([0.0f32; L], |a: f32, b: f32| if a > b { a } else { b });
        for (axis, at) in self.at.iter().enumerate() {
            let (low, high) = ((low[axis] - self.origin[axis]) as f32, (high[axis] - self.origin[axis]) as f32);
            for lane in 0..L {
                let gap = larger(larger(low - at[lane], at[lane] - high), 0.0);
                squared[lane] += gap * gap;
            }
        }
        let mut keys = [0; L];
        for lane in 0..L {
            keys[lane] = squared[lane].to_bits() & !NAME;
        }
        keys
    }

    /// Whether some lane would keep its one of these.
    #[inline(always)]
    pub fn wants(&self, keys: &[u32; L]) -> bool {
        any_below(keys, &self.keys[(self.depth - 1) % DEEPEST])
    }

    /// Offers every lane the points of a block that are `used`. Its `number` is below [`MOST_BLOCKS`].
    #[inline(always)]
    pub fn offer(&mut self, number: usize, coordinates: &[[f64; BLOCK]; D], used: u32) {
        let mut points = [[0.0; BLOCK]; D];
        for axis in 0..D {
            for point in 0..BLOCK {
                points[axis][point] = (coordinates[axis][point] - self.origin[axis]) as f32;
            }
        }
        let (at, worst, mut count) = (self.at, self.keys[(self.depth - 1) % DEEPEST], 0);
        for point in bits(used.into()) {
            let (mut keys, name) = ([0; L], (number * BLOCK + point) as u32);
            for lane in 0..L {
                let mut squared = 0.0;
                for axis in 0..D {
                    let difference = at[axis][lane] - points[axis][point % BLOCK];
                    squared = if axis == 0 { difference * difference } else { squared + difference * difference };
                }
                keys[lane] = squared.to_bits() & !NAME | name;
            }
            self.fresh[count % BLOCK] = keys;
            count += usize::from(any_below(&keys, &worst));
        }
        match self.depth {
            ..=6 => self.keep::<6>(count),
            7..=12 => self.keep::<12>(count),
            13..=20 => self.keep::<20>(count),
            _ => self.keep::<DEEPEST>(count),
        }
    }

    #[inline(always)]
    fn keep<const DEPTH: usize>(&mut self, count: usize) {
        let mut kept: [[u32; L]; DEPTH] = *self.keys.first_chunk().expect("no chain is deeper");
        for &(mut next) in &self.fresh[..count] {
            for row in &mut kept {
                for lane in 0..L {
                    (row[lane], next[lane]) = (row[lane].min(next[lane]), row[lane].max(next[lane]));
                }
            }
        }
        self.keys[..DEPTH].copy_from_slice(&kept);
    }

    /// Each lane's point of this rank, about nearest first, as a block's number and a place in it. A lane that has run out
    /// of points gives the block [`MOST_BLOCKS`].
    #[inline(always)]
    pub fn ranked(&self, rank: usize) -> [(usize, usize); L] {
        self.keys[rank].map(|key| ((key & NAME) as usize / BLOCK, key as usize % BLOCK))
    }

    /// No point but those `count` is this near, where `count` is below the depth. It may be NaN.
    #[inline(always)]
    pub fn floor(&self, lane: usize, count: usize) -> f64 {
        f64::from(f32::from_bits(self.keys[count][lane] & !NAME).sqrt()) * (1.0 - 2e-6) - self.error(lane)
    }
}
