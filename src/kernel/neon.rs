//! The kernels for 64-bit ARM, where every CPU has NEON and most have `sdot`.
//!
//! NEON has no instruction that gathers a comparison's lanes into bits, and the compiler's own way is slow, so the
//! kernels that give masks are written out here. The others are the portable ones.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::balls::{self, BallBlock};
use super::bits;
use super::int8::{PANEL_ITEMS, PanelTerms, Panels, Range, RowTile, Step, Survivor, TILE_ROWS};
pub(super) use super::portable::*;

/// Proof that the CPU has `sdot`, which adds four products of bytes to each lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sdot(());

/// One step of a tile's rows as signed codes, padded to two registers.
type RowStep = [[i8; 4]; 8];

impl Sdot {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    pub fn int8_survivors(self, tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
        // SAFETY: `self` proves that the CPU has the feature.
        unsafe { int8_by_sdot(tile, panels, survivors) }
    }
}

#[inline(always)]
pub(super) fn prefetch(address: *const i8) {
    // SAFETY: a prefetch never faults, whatever the address.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}

pub(super) fn balls_holding<const D: usize>(
    blocks: &[BallBlock<D>],
    len: usize,
    at: [f32; D],
    point: u32,
    pairs: &mut Vec<(u32, u32)>,
) {
    balls::scan(blocks, len, (at, point), pairs, |squared, radii| {
        let (squared, radii): ([float32x4_t; 4], [float32x4_t; 4]) = (cast(*squared), cast(*radii));
        // SAFETY: NEON is part of AArch64.
        unsafe { mask(|four| vcgtq_f32(squared[four], radii[four])) }
    });
}

#[inline(always)]
pub(super) fn at_most(values: &[f64; 32], bound: f64) -> u64 {
    let [low, high]: [[float64x2_t; 8]; 2] = cast(*values);
    // SAFETY: NEON is part of AArch64.
    let half = |values: [float64x2_t; 8]| unsafe { wide_mask(|two| vcleq_f64(values[two], vdupq_n_f64(bound))) };
    u64::from(half(low)) | u64::from(half(high)) << 16
}

pub(super) fn int8_survivors(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    // SAFETY: NEON is part of AArch64.
    unsafe { int8_by_widening(tile, panels, survivors) }
}

/// The product of the whole blocks of 64 unsigned codes, and the codes left over.
#[inline(always)]
pub(super) fn product_of_blocks<'a>(offset: u8, a: &'a [u8], b: &'a [u8]) -> (i32, &'a [u8], &'a [u8]) {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<64>(), b.as_chunks::<64>());
    // SAFETY: NEON is part of AArch64.
    let product = unsafe {
        let signed = |codes: uint8x16_t| cast(vsubq_u8(codes, vdupq_n_u8(offset)));
        let mut sums = [vdupq_n_s32(0); 2];
        for (a, b) in a_blocks.iter().zip(b_blocks) {
            let [a, b]: [[uint8x16_t; 4]; 2] = cast([*a, *b]);
            add_widened(&mut sums, [signed(a[0]), signed(a[1])], [signed(b[0]), signed(b[1])]);
            add_widened(&mut sums, [signed(a[2]), signed(a[3])], [signed(b[2]), signed(b[3])]);
        }
        vaddvq_s32(vaddq_s32(sums[0], sums[1]))
    };
    (product, a_rest, b_rest)
}

/// A bit for each lane of four comparisons.
#[inline]
#[target_feature(enable = "neon")]
fn mask(four: impl Fn(usize) -> uint32x4_t) -> u16 {
    let weights: [uint16x8_t; 2] =
        cast(const { [1u16, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768] });
    let eight = |half: usize| vandq_u16(vuzp1q_u16(cast(four(2 * half)), cast(four(2 * half + 1))), weights[half]);
    vaddvq_u16(vorrq_u16(eight(0), eight(1)))
}

/// A bit for each lane of eight comparisons of 64 bits.
#[inline]
#[target_feature(enable = "neon")]
fn wide_mask(two: impl Fn(usize) -> uint64x2_t) -> u16 {
    mask(|four| vuzp1q_u32(cast(two(2 * four)), cast(two(2 * four + 1))))
}

/// Both kernels multiply signed by signed, so the rows lose their offset here, once for all the panels.
#[inline]
#[target_feature(enable = "neon")]
fn signed_steps(tile: &RowTile<'_>, steps: usize) -> Vec<RowStep> {
    let (mut signed, offset) = (vec![[[0; 4]; 8]; steps], vdupq_n_u8(Range::Full.largest()));
    let [a, b, c, d, e, f] = tile.codes;
    let (a, b, c, d, e, f) = (&a[..steps], &b[..steps], &c[..steps], &d[..steps], &e[..steps], &f[..steps]);
    for (step, signed) in signed.iter_mut().enumerate() {
        let (first, last) = ([a[step], b[step], c[step], d[step]], [e[step], f[step], 0, 0]);
        *signed = cast([vsubq_u8(cast(first), offset), vsubq_u8(cast(last), offset)]);
    }
    signed
}

/// Tests a tile's products with one panel. Inlining it would take registers from the loop that makes them.
#[inline(never)]
#[target_feature(enable = "neon")]
fn report(
    products: &[[int32x4_t; 4]; TILE_ROWS],
    tile: &RowTile<'_>,
    (panel, terms): (usize, &PanelTerms),
    survivors: &mut Vec<Survivor>,
) {
    let [scale, margin, need]: [[float32x4_t; 4]; 3] = cast([terms.scale, terms.margin, terms.need]);
    let mut passing = [0; TILE_ROWS];
    for ((passing, products), own) in passing.iter_mut().zip(products).zip(&tile.terms) {
        *passing = mask(|four| {
            let (scales, margins) = (vmulq_n_f32(scale[four], own.scale), vmulq_n_f32(margin[four], own.margin));
            let have = vfmaq_f32(margins, scales, vcvtq_f32_s32(products[four]));
            vcgeq_f32(have, vaddq_f32(need[four], vdupq_n_f32(own.need)))
        });
    }
    if passing != [0; TILE_ROWS] {
        for (row, passing) in (0..).zip(passing) {
            let products: &[i32; PANEL_ITEMS] = bytemuck::cast_ref(&products[row as usize]);
            for lane in bits(passing.into()) {
                survivors.push(Survivor { row, item: (panel * PANEL_ITEMS + lane) as u32, product: products[lane] });
            }
        }
    }
}

/// Adds the products of a panel's step with one lane of `rows`. The intrinsic for `sdot` is not yet stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_products<const LANE: usize>(sums: &mut [int32x4_t; 4], codes: [int8x16_t; 4], rows: int8x16_t) {
    for (sum, codes) in sums.iter_mut().zip(codes) {
        // SAFETY: it touches only these registers, and the function has the feature.
        unsafe {
            asm!(
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]",
                inout(vreg) *sum, in(vreg) codes, in(vreg) rows, const LANE,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
    }
}

/// Six rows by one panel fill 24 of the 32 registers with sums.
#[target_feature(enable = "dotprod")]
fn int8_by_sdot(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    let rows = signed_steps(tile, panels.steps);
    for (panel, (steps, terms)) in panels.codes.chunks(panels.steps).zip(&panels.terms).enumerate() {
        let mut sums = [[vdupq_n_s32(0); 4]; TILE_ROWS];
        for (codes, rows) in steps.iter().zip(&rows) {
            let (codes, [first, last]): (_, [int8x16_t; 2]) = (cast(*codes), cast(*rows));
            add_products::<0>(&mut sums[0], codes, first);
            add_products::<1>(&mut sums[1], codes, first);
            add_products::<2>(&mut sums[2], codes, first);
            add_products::<3>(&mut sums[3], codes, first);
            add_products::<0>(&mut sums[4], codes, last);
            add_products::<1>(&mut sums[5], codes, last);
        }
        report(&sums, tile, (panel, terms), survivors);
    }
}

/// Two rows by one panel. Two steps share each widening to 32 bits, since `2 x 127 x 127` still fits 16.
#[target_feature(enable = "neon")]
fn int8_by_widening(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    let rows = signed_steps(tile, panels.steps);
    let (row_pairs, last_rows) = rows.as_chunks::<2>();
    for (panel, (steps, terms)) in panels.codes.chunks(panels.steps).zip(&panels.terms).enumerate() {
        let ((step_pairs, last_step), mut products) = (steps.as_chunks::<2>(), [[vdupq_n_s32(0); 4]; TILE_ROWS]);
        for top in (0..TILE_ROWS).step_by(2) {
            let mut sums = [[[vdupq_n_s32(0); 2]; 4]; 2];
            for (steps, rows) in step_pairs.iter().zip(row_pairs) {
                add_two_steps(&mut sums[0], steps, [rows[0][top], rows[1][top]]);
                add_two_steps(&mut sums[1], steps, [rows[0][top + 1], rows[1][top + 1]]);
            }
            if let ([step], [rows]) = (last_step, last_rows) {
                add_two_steps(&mut sums[0], &[*step; 2], [rows[top], [0; 4]]);
                add_two_steps(&mut sums[1], &[*step; 2], [rows[top + 1], [0; 4]]);
            }
            for (products, &[low, high]) in products[top..].as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *products = vpaddq_s32(low, high);
            }
        }
        report(&products, tile, (panel, terms), survivors);
    }
}

/// Each item's product is spread over two neighbouring lanes of `sums`.
#[inline]
#[target_feature(enable = "neon")]
fn add_two_steps(sums: &mut [[int32x4_t; 2]; 4], steps: &[Step; 2], row: [[i8; 4]; 2]) {
    let [first, second]: [[int8x16_t; 4]; 2] = cast(*steps);
    let [x, y]: [int8x16_t; 2] = cast([vdupq_n_u32(cast(row[0])), vdupq_n_u32(cast(row[1]))]);
    for ((sums, a), b) in sums.iter_mut().zip(first).zip(second) {
        add_widened(sums, [a, b], [x, y]);
    }
}

/// Adds the 32 products of two pairs of registers to the eight lanes of `sums`.
#[inline]
#[target_feature(enable = "neon")]
fn add_widened([low, high]: &mut [int32x4_t; 2], [a, b]: [int8x16_t; 2], [x, y]: [int8x16_t; 2]) {
    // With intrinsics, the compiler starts all the multiplications at once and runs out of registers.
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "smull {s:v}.8h, {a:v}.8b, {x:v}.8b",
            "smull2 {t:v}.8h, {a:v}.16b, {x:v}.16b",
            "smlal {s:v}.8h, {b:v}.8b, {y:v}.8b",
            "smlal2 {t:v}.8h, {b:v}.16b, {y:v}.16b",
            "sadalp {low:v}.4s, {s:v}.8h",
            "sadalp {high:v}.4s, {t:v}.8h",
            low = inout(vreg) *low, high = inout(vreg) *high, s = out(vreg) _, t = out(vreg) _,
            a = in(vreg) a, b = in(vreg) b, x = in(vreg) x, y = in(vreg) y,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Isa;
    use crate::kernel::int8::Terms;

    /// The products themselves are checked with those of the other instruction sets.
    #[test]
    fn the_best_kernel_runs_and_uses_sdot_where_there_is_one() {
        let Isa::Neon(sdot) = Isa::best() else { panic!("{:?} was chosen", Isa::best()) };
        if let Ok(expected) = std::env::var("TIMELY_KNN_EXPECT_SDOT") {
            assert_eq!(sdot.is_some().to_string(), expected);
        }
        let (codes, mut survivors) = ([0; 3], Vec::new());
        let mut panels = Panels::pack(Range::Full, codes.len(), [&codes[..]].into_iter());
        panels.set_terms(0, Terms::ALWAYS);
        let tile = RowTile { codes: [&codes; TILE_ROWS], terms: [Terms::ALWAYS; TILE_ROWS] };
        Isa::best().int8_survivors(&tile, &panels, &mut survivors);
        assert_eq!(survivors.len(), TILE_ROWS);
    }
}
