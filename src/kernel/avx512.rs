//! The kernels for AVX-512 with VNNI.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::avx2::Avx2;
use super::balls::{self, BallBlock};
use super::int8::{PANEL_ITEMS, Panels, Range, RowTile, Survivor, TILE_ROWS};
use super::matrix::{Block, LANES, ROWS, Tile};

/// Proof that the CPU has AVX-512 F, BW and VNNI, and all that [`Avx2`] needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| found).map(|_| Self(()))
    }

    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { run(body) }
    }

    #[inline]
    pub fn balls_holding<const D: usize>(
        self,
        blocks: &[BallBlock<D>],
        len: usize,
        at: [f32; D],
        point: u32,
        pairs: &mut Vec<(u32, u32)>,
    ) {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { balls_holding(blocks, len, at, point, pairs) }
    }

    #[inline(always)]
    pub fn at_most(self, values: &[f64; 32], bound: f64) -> u64 {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { at_most(values, bound) }
    }

    #[inline(always)]
    pub fn compress(self, from: (&[f64; 32], &[u32; 32]), lanes: u32, to: (&mut [f64; 32], &mut [u32; 32])) {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { compress(from, lanes, to) }
    }

    pub(super) fn multiply_tile(self, rows: Tile<'_>, blocks: &[Block]) -> [[f32; LANES]; ROWS] {
        // SAFETY: `self` proves that the CPU has all that AVX2's kernel needs.
        unsafe { super::avx2::multiply_tile(rows, blocks) }
    }

    #[inline(always)]
    pub fn int8_product(self, a: &[u32], b: &[u32]) -> i32 {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { int8_product(a, b) }
    }

    /// Four panels at a time fill 24 of the 32 registers with sums.
    pub fn int8_survivors(self, tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
        let (count, wide) = (panels.terms.len(), panels.terms.len() / 4 * 4);
        // SAFETY: `self` proves that the CPU has the features.
        unsafe {
            (0..wide).step_by(4).for_each(|first| int8_tile::<4>(tile, panels, first, survivors));
            match count - wide {
                0 => {}
                1 => int8_tile::<1>(tile, panels, wide, survivors),
                2 => int8_tile::<2>(tile, panels, wide, survivors),
                _ => int8_tile::<3>(tile, panels, wide, survivors),
            }
        }
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn balls_holding<const D: usize>(
    blocks: &[BallBlock<D>],
    len: usize,
    at: [f32; D],
    point: u32,
    pairs: &mut Vec<(u32, u32)>,
) {
    balls::scan(blocks, len, (at, point), pairs, |squared, radii| {
        _mm512_cmp_ps_mask::<_CMP_GT_OQ>(cast(*squared), cast(*radii))
    });
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn at_most(values: &[f64; 32], bound: f64) -> u64 {
    let (bound, mut mask) = (_mm512_set1_pd(bound), 0);
    for (index, eight) in values.as_chunks::<8>().0.iter().enumerate() {
        mask |= u64::from(_mm512_cmp_pd_mask::<_CMP_LE_OQ>(cast(*eight), bound)) << (8 * index);
    }
    mask
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn compress(from: (&[f64; 32], &[u32; 32]), lanes: u32, to: (&mut [f64; 32], &mut [u32; 32])) {
    let before = |lane: usize| (lanes & ((1 << lane) - 1)).count_ones() as usize;
    for (lane, eight) in (0..).step_by(8).zip(from.0.as_chunks::<8>().0) {
        let kept: [f64; 8] = cast(_mm512_maskz_compress_pd((lanes >> lane) as u8, cast(*eight)));
        to.0[before(lane)..][..8].copy_from_slice(&kept);
    }
    for (lane, sixteen) in (0..).step_by(16).zip(from.1.as_chunks::<16>().0) {
        let kept: [u32; 16] = cast(_mm512_maskz_compress_epi32((lanes >> lane) as u16, cast(*sixteen)));
        to.1[before(lane)..][..16].copy_from_slice(&kept);
    }
}

/// Multiplies the unsigned codes of `a` by the signed codes of `b`, which is given unsigned too.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn int8_product(a: &[u32], b: &[u32]) -> i32 {
    let offset = _mm512_set1_epi8(Range::Full.largest().cast_signed());
    let add = |sums, a, b| _mm512_dpbusd_epi32(sums, a, _mm512_sub_epi8(b, offset));
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b[..a.len()].as_chunks::<16>());
    // Two sums take turns, so that each addition need not wait for the last.
    let (mut sums, mut others) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    for (a, b) in a.iter().zip(b) {
        (sums, others) = (others, add(sums, cast(*a), cast(*b)));
    }
    if !a_rest.is_empty() {
        // SAFETY: the mask has a lane for each word of the two rests, which have one length. Other lanes are not read.
        let load = |rest: &[u32]| unsafe { _mm512_maskz_loadu_epi32((1 << a_rest.len()) - 1, rest.as_ptr().cast()) };
        sums = add(sums, load(a_rest), load(b_rest));
    }
    _mm512_reduce_add_epi32(_mm512_add_epi32(sums, others))
}

/// Six rows by `N` panels, from panel `first`.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,bmi1,popcnt")]
fn int8_tile<const N: usize>(tile: &RowTile<'_>, panels: &Panels, first: usize, survivors: &mut Vec<Survivor>) {
    let steps = panels.steps;
    assert!(tile.codes.iter().all(|row| row.len() == steps), "rows and panels have one length");
    let (rows, terms) = (tile.codes.map(<[u32]>::as_ptr), &panels.terms[first..first + N]);
    let codes = panels.codes[first * steps..(first + N) * steps].as_ptr();
    let mut sums: [[__m512i; N]; TILE_ROWS] = [std::array::from_fn(|panel| cast(terms[panel].start)); TILE_ROWS];
    for step in 0..steps {
        // SAFETY: `codes` points to `N` panels of `steps` steps each.
        let signed: [__m512i; N] = std::array::from_fn(|panel| cast(unsafe { *codes.add(panel * steps + step) }));
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: `step` is below `steps`, which is every row's length.
            let unsigned = _mm512_set1_epi32(unsafe { *row.add(step) }.cast_signed());
            for (sum, signed) in sums.iter_mut().zip(signed) {
                *sum = _mm512_dpbusd_epi32(*sum, unsigned, signed);
            }
        }
    }
    let mut passing = [0u64; TILE_ROWS];
    for ((passing, sums), own) in passing.iter_mut().zip(sums).zip(&tile.terms) {
        for (panel, (sum, terms)) in sums.into_iter().zip(terms).enumerate() {
            let scales = _mm512_mul_ps(cast(terms.scale), _mm512_set1_ps(own.scale));
            let margins = _mm512_mul_ps(cast(terms.margin), _mm512_set1_ps(own.margin));
            let have = _mm512_fmadd_ps(scales, _mm512_cvtepi32_ps(sum), margins);
            let needs = _mm512_add_ps(cast(terms.need), _mm512_set1_ps(own.need));
            *passing |= u64::from(_mm512_cmp_ps_mask::<_CMP_GE_OQ>(have, needs)) << (panel * PANEL_ITEMS);
        }
    }
    // Going by a mask of the rows spares a branch for each, which would often be mispredicted.
    let mut rows_left = passing.iter().enumerate().fold(0u32, |rows, (row, &mask)| rows | u32::from(mask != 0) << row);
    if rows_left == 0 {
        return;
    }
    let products = sums;
    while rows_left != 0 {
        let row = rows_left.trailing_zeros() as usize;
        let item = passing[row].trailing_zeros() as usize;
        let product = bytemuck::cast_slice::<_, i32>(&products[row])[item];
        survivors.push(Survivor { row: row as u32, item: (first * PANEL_ITEMS + item) as u32, product });
        passing[row] &= passing[row] - 1;
        rows_left &= rows_left - u32::from(passing[row] == 0);
    }
}
