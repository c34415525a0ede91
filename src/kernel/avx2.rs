//! The kernels for AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::balls::{self, BallBlock};
use super::int8::{PANEL_ITEMS, Panels, RUN_STEPS, Range, RowTile, Survivor, TILE_ROWS};
use super::matrix::{Block, LANES, ROWS, Tile};

/// Proof that the CPU has AVX2, FMA, BMI and POPCNT.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

#[inline(always)]
pub(super) fn prefetch(address: *const i8) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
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

    pub(super) fn multiply_tile(self, rows: Tile<'_>, blocks: &[Block]) -> [[f32; LANES]; ROWS] {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { multiply_tile(rows, blocks) }
    }

    #[inline(always)]
    pub fn int8_product(self, a: &[u32], b: &[u32]) -> i32 {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { int8_product(a, b) }
    }

    pub fn int8_survivors(self, tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { int8_survivors(tile, panels, survivors) }
    }
}

#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn balls_holding<const D: usize>(
    blocks: &[BallBlock<D>],
    len: usize,
    at: [f32; D],
    point: u32,
    pairs: &mut Vec<(u32, u32)>,
) {
    balls::scan(blocks, len, (at, point), pairs, |squared, radii| {
        let (squared, radii): ([__m256; 2], [__m256; 2]) = (cast(*squared), cast(*radii));
        let half = |half: usize| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(squared[half], radii[half])) as u16;
        half(0) | half(1) << 8
    });
}

#[inline]
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn at_most(values: &[f64; 32], bound: f64) -> u64 {
    let (bound, mut mask) = (_mm256_set1_pd(bound), 0);
    for (index, four) in values.as_chunks::<4>().0.iter().enumerate() {
        mask |= (_mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LE_OQ>(cast(*four), bound)) as u64) << (4 * index);
    }
    mask
}

/// Six rows by sixteen columns, in twelve registers.
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
pub(super) fn multiply_tile(rows: Tile<'_>, blocks: &[Block]) -> [[f32; LANES]; ROWS] {
    let mut totals = [[_mm256_setzero_ps(); 2]; ROWS];
    for (chunk, Block(block)) in blocks.iter().enumerate() {
        let (rows, mut sums) = (rows.map(|row| &row[chunk]), [[_mm256_setzero_ps(); 2]; ROWS]);
        for (place, lanes) in block.iter().enumerate() {
            let lanes: [__m256; 2] = cast(*lanes);
            for (sums, row) in sums.iter_mut().zip(rows) {
                let x = _mm256_set1_ps(row[place]);
                *sums = [_mm256_fmadd_ps(x, lanes[0], sums[0]), _mm256_fmadd_ps(x, lanes[1], sums[1])];
            }
        }
        for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *total = _mm256_add_ps(*total, *sum);
        }
    }
    cast(totals)
}

/// Multiplies the unsigned codes of `a` by the signed codes of `b`, which is given unsigned too.
#[inline]
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn int8_product(a: &[u32], b: &[u32]) -> i32 {
    let (offset, ones) = (_mm256_set1_epi8(Range::Narrow.largest().cast_signed()), _mm256_set1_epi16(1));
    let multiply = |a, b| _mm256_madd_epi16(_mm256_maddubs_epi16(a, _mm256_sub_epi8(b, offset)), ones);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks::<8>());
    let mut sums = _mm256_setzero_si256();
    for (a, b) in a.iter().zip(b) {
        sums = _mm256_add_epi32(sums, multiply(cast(*a), cast(*b)));
    }
    if !a_rest.is_empty() {
        let mask =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(a_rest.len() as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        // SAFETY: the mask has a lane for each word of the two rests, which have one length. Other lanes are not read.
        let load = |rest: &[u32]| unsafe { _mm256_maskload_epi32(rest.as_ptr().cast(), mask) };
        sums = _mm256_add_epi32(sums, multiply(load(a_rest), load(b_rest)));
    }
    cast::<_, [i32; 8]>(sums).into_iter().fold(0, i32::wrapping_add)
}

/// Six rows by one panel, in twelve registers of 16-bit sums. That is one multiply for 32 products, where widening at
/// every step would take two. The sums may wrap on the way: the narrow range makes each run's total fit.
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn int8_survivors(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    assert!(tile.codes.iter().all(|row| row.len() == panels.steps), "rows and panels have one length");
    let rows = tile.codes.map(<[u32]>::as_ptr);
    let run_starts = panels.run_starts.chunks(panels.steps.div_ceil(RUN_STEPS));
    for (panel, ((steps, terms), starts)) in
        panels.codes.chunks(panels.steps).zip(&panels.terms).zip(run_starts).enumerate()
    {
        let mut totals = [[_mm256_setzero_si256(); 2]; TILE_ROWS];
        for (run, (steps, start)) in steps.chunks(RUN_STEPS).zip(starts).enumerate() {
            let mut sums: [[__m256i; 2]; TILE_ROWS] = [cast(*start); TILE_ROWS];
            for (step, codes) in (run * RUN_STEPS..).zip(steps) {
                let codes: [__m256i; 2] = cast(*codes);
                for (sums, row) in sums.iter_mut().zip(rows) {
                    // SAFETY: `step` is below `panels.steps`, which is every row's length.
                    let unsigned = _mm256_set1_epi32(unsafe { *row.add(step) }.cast_signed());
                    sums[0] = _mm256_add_epi16(sums[0], _mm256_maddubs_epi16(unsigned, codes[0]));
                    sums[1] = _mm256_add_epi16(sums[1], _mm256_maddubs_epi16(unsigned, codes[1]));
                }
            }
            for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *total = _mm256_add_epi32(*total, _mm256_madd_epi16(*sum, _mm256_set1_epi16(1)));
            }
        }
        let [scale, margin, need]: [[__m256; 2]; 3] = cast([terms.scale, terms.margin, terms.need]);
        // All six rows share one mask, so that a panel without survivors takes one branch.
        let mut passing = 0u128;
        for (row, (totals, own)) in totals.iter().zip(&tile.terms).enumerate() {
            let half = |half: usize| {
                let scales = _mm256_mul_ps(scale[half], _mm256_set1_ps(own.scale));
                let margins = _mm256_mul_ps(margin[half], _mm256_set1_ps(own.margin));
                let have = _mm256_fmadd_ps(scales, _mm256_cvtepi32_ps(totals[half]), margins);
                let needs = _mm256_add_ps(need[half], _mm256_set1_ps(own.need));
                _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GE_OQ>(have, needs)) as u32
            };
            passing |= u128::from(half(0) | half(1) << 8) << (row * PANEL_ITEMS);
        }
        let products: &[[i32; PANEL_ITEMS]; TILE_ROWS] = bytemuck::cast_ref(&totals);
        while passing != 0 {
            let bit = passing.trailing_zeros() as usize;
            let (row, lane) = (bit / PANEL_ITEMS, bit % PANEL_ITEMS);
            let item = (panel * PANEL_ITEMS + lane) as u32;
            survivors.push(Survivor { row: row as u32, item, product: products[row][lane] });
            passing &= passing - 1;
        }
    }
}
