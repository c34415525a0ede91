//! The kernels for AVX2.

use std::arch::x86_64::*;
use std::hint::black_box;

use bytemuck::cast;

use super::balls::{self, BallBlock};
use super::int8::{PANEL_ITEMS, PanelTerms, Panels, RUN_STEPS, Range, RowTile, Step, Survivor, TILE_ROWS, Terms};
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

/// Six rows by one panel at a time.
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn int8_survivors(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    assert!(tile.codes.iter().all(|row| row.len() == panels.steps), "rows and panels have one length");
    let (rows, runs) = (tile.codes.map(<[u32]>::as_ptr), panels.steps.div_ceil(RUN_STEPS));
    for (panel, terms) in panels.terms.iter().enumerate() {
        let steps = &panels.codes[panel * panels.steps..][..panels.steps];
        let starts = &panels.run_starts[panel * runs..][..runs];
        // SAFETY: each row is as long as `steps`.
        let mut totals = unsafe { multiply_run(rows, steps, 0, cast(starts[0])) };
        for (run, &start) in starts.iter().enumerate().skip(1) {
            // SAFETY: as above.
            let sums = unsafe { multiply_run(rows, steps, run * RUN_STEPS, cast(start)) };
            // The totals stay in memory. The compiler would otherwise move them in and out of the sums' registers.
            for (total, sum) in black_box(&mut totals).as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *total = _mm256_add_epi32(*total, *sum);
            }
        }
        // All six rows share one mask, so that a panel without survivors takes one branch.
        let mut passing = 0u128;
        for row in [0, 2, 4] {
            let first = test_row(totals[row], &tile.terms[row], terms);
            let bytes = _mm256_packs_epi16(first, test_row(totals[row + 1], &tile.terms[row + 1], terms));
            // Packing works within each half of a register, so the groups of four lanes have to be put back in order.
            let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            passing |= u128::from(_mm256_movemask_epi8(bytes).cast_unsigned()) << (row * PANEL_ITEMS);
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

/// The products over the run that starts at step `first`, which build up in twelve registers of 16-bit sums. That is
/// one multiply for 32 products, where widening at every step would take two. The sums may wrap on the way: the narrow
/// range makes each run's total fit.
///
/// # Safety
///
/// Each row must have a word for each step.
#[inline]
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
unsafe fn multiply_run(
    rows: [*const u32; TILE_ROWS],
    steps: &[Step],
    first: usize,
    start: [__m256i; 2],
) -> [[__m256i; 2]; TILE_ROWS] {
    let mut sums = [start; TILE_ROWS];
    for (step, codes) in (first..).zip(&steps[first..steps.len().min(first + RUN_STEPS)]) {
        let codes: [__m256i; 2] = cast(*codes);
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: `step` is one of `steps`.
            let unsigned = _mm256_set1_epi32(unsafe { *row.add(step) }.cast_signed());
            sums[0] = _mm256_add_epi16(sums[0], _mm256_maddubs_epi16(unsigned, codes[0]));
            sums[1] = _mm256_add_epi16(sums[1], _mm256_maddubs_epi16(unsigned, codes[1]));
        }
    }
    for sum in sums.as_flattened_mut() {
        *sum = _mm256_madd_epi16(*sum, _mm256_set1_epi16(1));
    }
    sums
}

/// Gives sixteen bits for each item of the panel, which are set if it passes with this row. The items come in fours,
/// starting at 0, 8, 4 and 12.
#[inline]
#[target_feature(enable = "avx2,fma,bmi1,popcnt")]
fn test_row(products: [__m256i; 2], own: &Terms, panel: &PanelTerms) -> __m256i {
    let [scale, margin, need]: [[__m256; 2]; 3] = cast([panel.scale, panel.margin, panel.need]);
    let half = |half: usize| {
        let scales = _mm256_mul_ps(scale[half], _mm256_set1_ps(own.scale));
        let margins = _mm256_mul_ps(margin[half], _mm256_set1_ps(own.margin));
        let have = _mm256_fmadd_ps(scales, _mm256_cvtepi32_ps(products[half]), margins);
        let needs = _mm256_add_ps(need[half], _mm256_set1_ps(own.need));
        _mm256_castps_si256(_mm256_cmp_ps::<_CMP_GE_OQ>(have, needs))
    };
    _mm256_packs_epi32(half(0), half(1))
}
