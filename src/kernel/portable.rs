//! The kernels as plain loops.

use super::balls::{self, BallBlock};
use super::int8::{PANEL_ITEMS, Panels, RowTile, Survivor, Terms};
use super::matrix::{Block, LANES, ROWS, Tile};
use super::whole;

#[inline(always)]
pub(super) fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

pub(super) fn balls_holding<const D: usize>(
    blocks: &[BallBlock<D>],
    len: usize,
    at: [f32; D],
    point: u32,
    pairs: &mut Vec<(u32, u32)>,
) {
    balls::scan(blocks, len, (at, point), pairs, |squared, radii| {
        (0..balls::LANES).fold(0, |mask, lane| mask | u16::from(squared[lane] > radii[lane]) << lane)
    });
}

#[inline(always)]
pub(super) fn at_most(values: &[f64; 32], bound: f64) -> u64 {
    values.iter().enumerate().fold(0, |mask, (lane, &value)| mask | u64::from(value <= bound) << lane)
}

#[inline(always)]
pub(super) fn compress(from: (&[f64; 32], &[u32; 32]), lanes: u32, to: (&mut [f64; 32], &mut [u32; 32])) {
    for (place, lane) in super::bits(lanes.into()).enumerate() {
        (to.0[place], to.1[place]) = (from.0[lane], from.1[lane]);
    }
}

pub(super) fn multiply_tile(rows: Tile<'_>, blocks: &[Block]) -> [[f32; LANES]; ROWS] {
    rows.map(|row| {
        let mut totals = [0.0; LANES];
        for (chunk, Block(block)) in row.iter().zip(blocks) {
            let mut sums = [0.0; LANES];
            for (x, lanes) in chunk.iter().zip(block) {
                sums.iter_mut().zip(lanes).for_each(|(sum, lane)| *sum += x * lane);
            }
            totals.iter_mut().zip(whole(sums)).for_each(|(total, sum)| *total += sum);
        }
        totals
    })
}

pub(super) fn int8_survivors(tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
    for (panel, (steps, terms)) in panels.codes.chunks(panels.steps).zip(&panels.terms).enumerate() {
        for (row, (words, row_terms)) in tile.codes.iter().zip(&tile.terms).enumerate() {
            // Each product fits 16 bits, which the compiler needs to know to multiply eight at once.
            let mut sums = [[0i32; 4]; PANEL_ITEMS];
            for (word, step) in words.iter().zip(steps) {
                let unsigned = word.to_ne_bytes().map(i16::from);
                for (sums, codes) in sums.iter_mut().zip(&step.0) {
                    for i in 0..4 {
                        sums[i] = sums[i].wrapping_add(unsigned[i].wrapping_mul(codes[i].into()).into());
                    }
                }
            }
            for (lane, sums) in sums.iter().enumerate() {
                let product = sums.iter().fold(terms.start[lane], |total, &sum| total.wrapping_add(sum));
                let item = Terms { scale: terms.scale[lane], margin: terms.margin[lane], need: terms.need[lane] };
                if row_terms.passes(&item, product) {
                    survivors.push(Survivor { row: row as u32, item: (panel * PANEL_ITEMS + lane) as u32, product });
                }
            }
        }
    }
}
