//! The layout of a query-index leaf, and the loop that scans one.

use super::bits;

pub(crate) const LANES: usize = 16;

/// Sixteen balls as a struct of arrays, each array one cache line. Centres are relative to the leaf's origin.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct BallBlock<const D: usize> {
    pub centres: [[f32; LANES]; D],
    pub squared_radii: [f32; LANES],
    pub slots: [u32; LANES],
}

impl<const D: usize> BallBlock<D> {
    pub const EMPTY: Self = Self { centres: [[0.0; LANES]; D], squared_radii: [0.0; LANES], slots: [0; LANES] };

    /// Stores a ball so that [`scan`] never misses a point in it.
    ///
    /// Rounding the centre `c` and a point `p` to `f32` moves their difference by at most `2^-24 (|c| + |p|)`, and
    /// `|p| <= |c| + radius` for a point inside. The sum of squares adds `(D + 3) 2^-24` of itself. The radius grows by
    /// more than both, and by enough that underflow does not matter. Overflow makes it infinite.
    pub fn set(&mut self, lane: usize, slot: u32, centre: [f64; D], radius: f64) {
        let size = centre.iter().map(|x| x.abs()).sum::<f64>();
        let radius = (radius * (1.0 + 2e-6) + size * 2.5e-7 + 1e-18) as f32;
        for (axis, x) in centre.into_iter().enumerate() {
            self.centres[axis][lane] = x as f32;
        }
        self.squared_radii[lane] = radius * radius;
        self.slots[lane] = slot;
    }

    pub fn copy_lane(&mut self, lane: usize, from: &Self, from_lane: usize) {
        for axis in 0..D {
            self.centres[axis][lane] = from.centres[axis][from_lane];
        }
        self.squared_radii[lane] = from.squared_radii[from_lane];
        self.slots[lane] = from.slots[from_lane];
    }
}

/// `outside` gives a bit for each lane whose squared distance is above its squared radius, and none for NaN.
#[inline(always)]
pub(super) fn scan<const D: usize>(
    blocks: &[BallBlock<D>],
    len: usize,
    (at, point): ([f32; D], u32),
    pairs: &mut Vec<(u32, u32)>,
    outside: impl Fn(&[f32; LANES], &[f32; LANES]) -> u16,
) {
    // Four blocks share a mask, so that the loop over hits, which mispredicts, runs once for most leaves.
    for (index, blocks) in blocks.chunks(4).enumerate() {
        let mut inside = 0;
        for (place, block) in blocks.iter().enumerate() {
            let mut squared = [0.0; LANES];
            for (centres, x) in block.centres.iter().zip(at) {
                for lane in 0..LANES {
                    squared[lane] += (centres[lane] - x) * (centres[lane] - x);
                }
            }
            inside |= u64::from(!outside(&squared, &block.squared_radii)) << (place * LANES);
        }
        let filled = u64::MAX >> 64usize.saturating_sub(len - index * 64);
        for bit in bits(inside & filled) {
            pairs.push((blocks[bit / LANES].slots[bit % LANES], point));
        }
    }
}
