//! Turns vectors into int8 codes, and bounds into the terms of a test that never rejects a true match.
//!
//! A vector (under cosine, its unit vector) is moved into the [`frame`], which multiplies distances by at most its unit,
//! a power of two. Call that `v`. Its code is `round(v / s)` for a scale `s` of its own; `v'` is `s` times the code; and
//! `e >= |v - v'|` is measured, so nothing below depends on how well the rounding went. The kernels compute the
//! product `D` of two codes exactly, which makes `s(x) s(q) D = x'.q'`.
//!
//! **Euclidean and cosine.** [`Space::reach`] turns a bound on the canonical distance into `|x - q| <= r`, allowing for
//! the rounding of both. By the triangle inequality `|x' - q'| <= m(x) + m(q)`, where `m(x) = e(x)` and
//! `m(q) = e(q) + r`. Squared and rearranged, that is the kernels' test:
//!
//! ```text
//! x'.q' + m(x) m(q) >= need(x) + need(q),    need(v) = (|v'|^2 - m(v)^2) / 2
//! ```
//!
//! **Dot.** There is no centre and no damping. A bound `b` asks for `x.q >= -b`, and `x.q <= x'.q' + e(x) |q| + |x'| e(q)`. For any
//! `c > 0`, Cauchy-Schwarz bounds the last two terms by `m(x) m(q)`, where `m(x) = hypot(e(x), c |x'|)` and
//! `m(q) = hypot(|q|, e(q) / c)`. That is the same test, with `need(x) = 0` and `need(q) = -b`.
//!
//! **Rounding.** The test runs in `f32`, where each side takes at most six roundings of `2^-24`, fused or not. Every
//! quantity in it is at most `S = (|x'|^2 + m(x)^2 + |q'|^2 + m(q)^2) / 2` in size, so the sides move by less than
//! `2^-20 S` together; lowering each need by `SLACK = 2^-18` of its half of `S` covers that, and the far smaller `f64`
//! errors. Under dot the quantities are at most `|x'| |q| + m(x) m(q) + |b|`, and the same share is added to `e(x)`, to
//! the margins and to `b`. Underflow, even flushed to zero, loses under `1e-28`, which is also taken off the needs.
//! A vector too large for `f32` passes always.

mod frame;

pub(super) use frame::USUAL_ROUNDING;

use crate::kernel::int8::{NARROW_SQUARED_NORM, RUN_STEPS, Range, Terms};
use crate::kernel::whole;
use crate::metric::{Dense, Form, Space};
use frame::Frame;

const SLACK: f64 = 1.0 / (1 << 18) as f64;
const UNDERFLOW: f64 = 1e-28;
const LARGEST_TERM: f64 = 1e30;
/// The `c` of the proof. The bound is tight when it equals the usual `e(v) / |v|`.
const USUAL_ERROR: f64 = 0.01;
const RUN: usize = 4 * RUN_STEPS;
const LANES: usize = 16;
const _: () = assert!(RUN.is_multiple_of(crate::kernel::matrix::CHUNK), "a padded vector can be projected");

/// What the test needs to know of a vector besides its code.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub scale: f32,
    /// Of the signed codes.
    pub sum: i32,
    /// A head's place along the two leading axes.
    pub leading: [f32; 2],
    /// `|v'|`
    norm: f64,
    error: f64,
}

pub(super) struct Quantizer {
    pub dense: Dense,
    pub range: Range,
    frame: Frame,
}

impl Quantizer {
    pub fn new(dense: Dense) -> Self {
        Self { dense, range: dense.isa.int8_range(), frame: Frame::new(Self::pad(dense.dims)) }
    }

    /// Words of four codes in a vector.
    pub fn steps(&self) -> usize {
        self.dense.dims.div_ceil(4)
    }

    /// Vectors are padded with zeros to whole runs.
    pub fn pad(length: usize) -> usize {
        length.next_multiple_of(RUN)
    }

    pub fn padded(&self) -> usize {
        self.frame.centre.len()
    }

    /// Moves the frame if the sample sits badly in it, and says so: every code is then out of date.
    pub fn refit(&mut self, sample: &[&[u64]], tries_damping: bool) -> bool {
        let mut vectors = vec![vec![0.0; self.padded()]; sample.len()];
        sample.iter().zip(&mut vectors).for_each(|(row, vector)| self.dense.embed(row, vector));
        self.frame.refitted(&self.dense, &vectors, tries_damping).map(|frame| self.frame = frame).is_some()
    }

    /// Writes the row's `v` into a padded vector, and gives a bound on its error.
    pub fn place(&self, row: &[u64], vector: &mut [f64]) -> f64 {
        self.dense.isa.run(
            #[inline(always)]
            || {
                self.dense.embed(row, vector);
                vector[self.dense.dims..].fill(0.0);
                self.frame.apply(&self.dense, vector)
            },
        )
    }

    /// The rows' padded vectors, end to end.
    pub fn place_all<'a>(&self, rows: impl Iterator<Item = &'a [u64]>) -> Vec<f32> {
        let (mut vector, mut all) = (vec![0.0; self.padded()], Vec::new());
        for row in rows {
            self.place(row, &mut vector);
            all.extend(vector.iter().map(|&x| x as f32));
        }
        all
    }

    /// Writes the unsigned codes of `row`. `scratch` is reused between calls.
    pub fn encode(&self, row: &[u64], codes: &mut [u32], scratch: &mut Vec<f64>) -> Shape {
        scratch.resize(self.padded(), 0.0);
        let error = self.place(row, scratch);
        self.quantize(scratch, error, codes)
    }

    /// Writes the codes of a padded vector that is within `error` of the true one.
    pub fn quantize(&self, vector: &[f64], error: f64, codes: &mut [u32]) -> Shape {
        let shape = self.dense.isa.run(
            #[inline(always)]
            || {
                let scale = Some(self.scale(vector)).filter(|&scale| scale <= LARGEST_TERM.sqrt())?;
                Some(self.round(vector, scale as f32, codes))
            },
        );
        // Damping may have overflowed.
        match shape.filter(|shape| (shape.error + error).is_finite()) {
            Some(shape) => Shape { error: shape.error + error, ..shape },
            None => self.give_up(codes),
        }
    }

    /// For a vector that is too large for the test, and so passes always.
    pub fn give_up(&self, codes: &mut [u32]) -> Shape {
        codes.fill(u32::from_ne_bytes([self.range.largest(); 4]));
        Shape { leading: [0.0; 2], scale: 0.0, sum: 0, norm: 0.0, error: f64::INFINITY }
    }

    #[inline(always)]
    fn scale(&self, v: &[f64]) -> f64 {
        let mut largest = [0.0f64; LANES];
        for chunk in v.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                largest[lane] = if chunk[lane].abs() > largest[lane] { chunk[lane].abs() } else { largest[lane] };
            }
        }
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let mut scale = whole(largest).into_iter().fold(0.0, larger) / f64::from(self.range.largest());
        if self.range == Range::Narrow {
            let mut largest_half_run = 0.0;
            for run in v.as_chunks::<RUN>().0 {
                let mut squares = [0.0; 4];
                for step in run.as_chunks::<4>().0 {
                    (0..4).for_each(|i| squares[i] += step[i] * step[i]);
                }
                let squares = whole(squares);
                largest_half_run = larger(larger(squares[0] + squares[1], squares[2] + squares[3]), largest_half_run);
            }
            // Rounding lengthens a half-run's 32 codes by at most sqrt(32) / 2 < 3.
            scale = scale.max(largest_half_run.sqrt() / (f64::from(NARROW_SQUARED_NORM).sqrt() - 3.0));
        }
        (scale * (1.0 + SLACK)).max(1e-18)
    }

    #[inline(always)]
    fn round(&self, v: &[f64], scale: f32, codes: &mut [u32]) -> Shape {
        // Adding this rounds to a whole number, and leaves that number in the low bits.
        let shift = (3u64 << 51) as f64 + f64::from(self.range.largest());
        let (step_size, inverse) = (f64::from(scale), f64::from(scale).recip());
        let codes: &mut [u8] = bytemuck::cast_slice_mut(codes);
        let mut sum = -(codes.len() as i32) * i32::from(self.range.largest());
        for (code, x) in codes.iter_mut().zip(v) {
            *code = (x * inverse + shift).to_bits() as u8;
            sum = sum.wrapping_add((*code).into());
        }
        let (mut norm, mut error) = ([0.0; LANES], [0.0; LANES]);
        for chunk in v.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                let rounded = (chunk[lane] * inverse + shift - shift) * step_size;
                norm[lane] += rounded * rounded;
                error[lane] += (chunk[lane] - rounded) * (chunk[lane] - rounded);
            }
        }
        let [norm, error] = [whole(norm), whole(error)].map(|lanes| lanes.iter().sum::<f64>().sqrt());
        Shape { leading: [0.0; 2], scale, sum, norm, error: error * (1.0 + SLACK) + norm * 1e-12 + 1e-150 }
    }

    /// A bound in the frame: the `r` of the proof, or under dot its `b`.
    #[inline]
    pub fn reach(&self, bound: f64) -> f64 {
        match self.dense.form {
            Form::Dot => bound * self.frame.unit * self.frame.unit,
            _ => Space::Dense(self.dense).reach(bound) * self.frame.unit,
        }
    }

    #[inline]
    pub fn point_terms(&self, shape: &Shape) -> Terms {
        match self.dense.form {
            Form::Dot => dot_terms(shape, shape.error + SLACK * shape.norm, USUAL_ERROR * shape.norm, 0.0),
            _ => distance_terms(shape, shape.error),
        }
    }

    #[inline]
    pub fn query_terms(&self, shape: &Shape, bound: f64) -> Terms {
        match self.dense.form {
            Form::Dot => dot_terms(shape, shape.norm + shape.error, shape.error / USUAL_ERROR, self.reach(bound)),
            _ => distance_terms(shape, shape.error + self.reach(bound)),
        }
    }
}

#[inline]
fn distance_terms(shape: &Shape, margin: f64) -> Terms {
    let (squared, squared_margin) = (shape.norm * shape.norm, margin * margin);
    let need = (squared - squared_margin - SLACK * (squared + squared_margin)) / 2.0 - UNDERFLOW;
    terms(shape, margin, need)
}

#[inline]
fn dot_terms(shape: &Shape, a: f64, b: f64, bound: f64) -> Terms {
    let bound = bound.max(-LARGEST_TERM);
    terms(shape, (a * a + b * b).sqrt() * (1.0 + SLACK), -bound - SLACK * bound.abs() - UNDERFLOW)
}

#[inline]
fn terms(shape: &Shape, margin: f64, need: f64) -> Terms {
    if shape.norm * shape.norm + margin * margin <= LARGEST_TERM && need >= -LARGEST_TERM {
        // A margin that `f32` flushed to zero would lose its product with a large one.
        Terms { scale: shape.scale, margin: margin.max(1e-30) as f32, need: need as f32 }
    } else {
        Terms::ALWAYS
    }
}

#[cfg(test)]
mod tests;
