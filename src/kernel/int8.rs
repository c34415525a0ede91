//! The operands of the int8 kernels.
//!
//! A kernel multiplies a tile of rows, wherever they lie in memory, by vectors packed into panels of sixteen. With
//! `D` the exact integer product of two codes, the pair survives when
//!
//! ```text
//! scale(a) scale(b) D + margin(a) margin(b) >= need(a) + need(b)
//! ```
//!
//! which is tested while `D` is in registers. `index::scan::quantizer` chooses the terms, and proves the test safe.

use bytemuck::{Pod, Zeroable};

pub(crate) const TILE_ROWS: usize = 6;
pub(crate) const PANEL_ITEMS: usize = 16;
/// A step is four dimensions. The AVX2 kernel sums this many steps in 16 bits before widening.
pub(crate) const RUN_STEPS: usize = 16;
/// Two half-runs with at most this squared norm have a product that fits 16 bits.
pub(crate) const NARROW_SQUARED_NORM: i32 = i16::MAX as i32;

/// How large codes may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Range {
    /// From -127 to 127.
    Full,
    /// From -90 to 90, so that `vpmaddubsw` cannot saturate: `2 x 180 x 90 < 2^15`. Within each run, the first two
    /// and the last two dimensions of the steps also keep within [`NARROW_SQUARED_NORM`].
    Narrow,
}

impl Range {
    /// The largest code. Rows store `code + largest`, as the instructions want one side unsigned.
    pub fn largest(self) -> u8 {
        match self {
            Self::Full => 127,
            Self::Narrow => 90,
        }
    }
}

/// One vector's part in the test.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Terms {
    pub scale: f32,
    pub margin: f32,
    pub need: f32,
}

impl Terms {
    pub const ALWAYS: Self = Self { scale: 0.0, margin: 0.0, need: f32::NEG_INFINITY };
    /// For padding. It beats `ALWAYS`, as their needs add up to NaN.
    pub const NEVER: Self = Self { scale: 0.0, margin: 0.0, need: f32::INFINITY };

    #[inline(always)]
    pub fn passes(&self, other: &Self, product: i32) -> bool {
        self.scale * other.scale * product as f32 + self.margin * other.margin >= self.need + other.need
    }
}

/// A pair that passed the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Survivor {
    /// In the tile.
    pub row: u32,
    /// In the panels.
    pub item: u32,
    pub product: i32,
}

/// Rows of unsigned codes, all as long as the panels' vectors.
pub(crate) struct RowTile<'a> {
    pub codes: [&'a [u32]; TILE_ROWS],
    pub terms: [Terms; TILE_ROWS],
}

/// One step of sixteen vectors: four signed codes each.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Step(pub [[i8; 4]; PANEL_ITEMS]);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct PanelTerms {
    pub scale: [f32; PANEL_ITEMS],
    pub margin: [f32; PANEL_ITEMS],
    pub need: [f32; PANEL_ITEMS],
    /// Where a 32-bit sum starts, to cancel the offset of the unsigned side.
    pub start: [i32; PANEL_ITEMS],
}

/// Vectors packed sixteen at a time, step by step.
pub(crate) struct Panels {
    /// Steps in a vector.
    pub(super) steps: usize,
    pub(super) codes: Vec<Step>,
    pub(super) terms: Vec<PanelTerms>,
    /// Where each run's two 16-bit sums start, modulo `2^16`. Only for the narrow range.
    pub(super) run_starts: Vec<[[i16; 2]; PANEL_ITEMS]>,
}

impl Panels {
    /// Packs rows of `steps` words each. Every item starts as [`Terms::NEVER`].
    pub fn pack<'a>(range: Range, steps: usize, rows: impl ExactSizeIterator<Item = &'a [u32]>) -> Self {
        let (count, runs, offset) = (rows.len().div_ceil(PANEL_ITEMS), steps.div_ceil(RUN_STEPS), range.largest());
        let zeros = [0.0; PANEL_ITEMS];
        let never =
            PanelTerms { scale: zeros, margin: zeros, need: [f32::INFINITY; PANEL_ITEMS], start: [0; PANEL_ITEMS] };
        let mut panels = Self {
            steps,
            codes: vec![Step::zeroed(); count * steps],
            terms: vec![never; count],
            run_starts: vec![Zeroable::zeroed(); count * runs],
        };
        for (item, row) in rows.enumerate() {
            let (panel, lane) = (item / PANEL_ITEMS, item % PANEL_ITEMS);
            let targets = panels.codes[panel * steps..][..steps].iter_mut();
            targets.zip(row).for_each(|(target, &word)| target.0[lane] = bytemuck::cast(word));
        }
        // Whole steps at a time, which vectorises. The padding has no meaning, and never passes.
        let starts = panels.run_starts.chunks_mut(runs);
        for ((steps, terms), starts) in panels.codes.chunks_mut(steps).zip(&mut panels.terms).zip(starts) {
            for (steps, starts) in steps.chunks_mut(RUN_STEPS).zip(starts) {
                let mut sums = [0i16; 4 * PANEL_ITEMS];
                for step in steps {
                    for (code, sum) in step.0.as_flattened_mut().iter_mut().zip(&mut sums) {
                        *code = code.wrapping_sub_unsigned(offset);
                        *sum += i16::from(*code);
                    }
                }
                for ((sums, starts), total) in sums.as_chunks::<4>().0.iter().zip(starts).zip(&mut terms.start) {
                    let halves = [sums[0] + sums[1], sums[2] + sums[3]].map(|sum| -i32::from(sum) * i32::from(offset));
                    *starts = halves.map(|start| start as i16);
                    *total += halves[0] + halves[1];
                }
            }
        }
        panels
    }

    pub fn set_terms(&mut self, item: usize, terms: Terms) {
        let (panel, lane) = (&mut self.terms[item / PANEL_ITEMS], item % PANEL_ITEMS);
        (panel.scale[lane], panel.margin[lane], panel.need[lane]) = (terms.scale, terms.margin, terms.need);
    }
}
