//! Turns vectors into int8 codes, and bounds into the terms of a test that never rejects a true match.
//!
//! A vector (under cosine, its unit vector) is moved to the frame's centre and multiplied by the frame's unit, a power
//! of two. Call that `v`. Its code is `round(v / s)` for a scale `s` of its own; `v'` is `s` times the code; and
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
//! **Dot.** There is no centre. A bound `b` asks for `x.q >= -b`, and `x.q <= x'.q' + e(x) |q| + |x'| e(q)`. For any
//! `c > 0`, Cauchy-Schwarz bounds the last two terms by `m(x) m(q)`, where `m(x) = hypot(e(x), c |x'|)` and
//! `m(q) = hypot(|q|, e(q) / c)`. That is the same test, with `need(x) = 0` and `need(q) = -b`.
//!
//! **Rounding.** The test runs in `f32`, where each side takes at most six roundings of `2^-24`, fused or not. Every
//! quantity in it is at most `S = (|x'|^2 + m(x)^2 + |q'|^2 + m(q)^2) / 2` in size, so the sides move by less than
//! `2^-20 S` together; lowering each need by `SLACK = 2^-18` of its half of `S` covers that, and the far smaller `f64`
//! errors. Under dot the quantities are at most `|x'| |q| + m(x) m(q) + |b|`, and the same share is added to `e(x)`, to
//! the margins and to `b`. Underflow, even flushed to zero, loses under `1e-28`, which is also taken off the needs.
//! A vector too large for `f32` passes always.

use crate::kernel::int8::{NARROW_SQUARED_NORM, RUN_STEPS, Range, Terms};
use crate::metric::{Dense, Form, Space};

const SLACK: f64 = 1.0 / (1 << 18) as f64;
const UNDERFLOW: f64 = 1e-28;
const LARGEST_TERM: f64 = 1e30;
/// The `c` of the proof. The bound is tight when it equals the usual `e(v) / |v|`.
const USUAL_ERROR: f64 = 0.01;
const RUN: usize = 4 * RUN_STEPS;

/// What the test needs to know of a vector besides its code.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub scale: f32,
    /// `|v'|`
    norm: f64,
    error: f64,
}

pub(super) struct Quantizer {
    dense: Dense,
    pub range: Range,
    /// Padded with zeros to whole runs.
    centre: Vec<f64>,
    unit: f64,
}

impl Quantizer {
    pub fn new(dense: Dense) -> Self {
        Self { dense, range: dense.isa.int8_range(), centre: vec![0.0; dense.dims.next_multiple_of(RUN)], unit: 1.0 }
    }

    /// Words of four codes in a vector.
    pub fn steps(&self) -> usize {
        self.dense.dims.div_ceil(4)
    }

    /// Moves the frame if the sample sits badly in it, and says so: every code is then out of date.
    pub fn refit(&mut self, sample: &[&[u64]]) -> bool {
        let mut vectors = vec![0.0; sample.len() * self.centre.len()];
        for (row, vector) in sample.iter().zip(vectors.chunks_mut(self.centre.len())) {
            self.dense.embed(row, vector);
        }
        let vectors = || vectors.chunks(self.centre.len());
        // Medians, so that a few wild vectors cannot drag the frame away from the rest.
        let median = |mut values: Vec<f64>| *values.select_nth_unstable_by(sample.len() / 2, f64::total_cmp).1;
        let spread = |centre: &[f64]| {
            median(vectors().map(|v| v.iter().zip(centre).map(|(x, c)| (x - c) * (x - c)).sum()).collect()).sqrt()
        };
        let mut centre = vec![0.0; self.centre.len()];
        if self.dense.form != Form::Dot {
            let middle: Vec<_> = (0..centre.len()).map(|axis| median(vectors().map(|v| v[axis]).collect())).collect();
            let (limit, mut count) = (4.0 * spread(&middle), 0.0);
            for vector in vectors().filter(|v| crate::kernel::exact::euclidean(v, &middle) <= limit + 1e-150) {
                centre.iter_mut().zip(vector).for_each(|(sum, x)| *sum += x);
                count += 1.0;
            }
            centre.iter_mut().for_each(|sum| *sum /= f64::max(count, 1.0));
        }
        let (old, new) = (spread(&self.centre), spread(&centre));
        let unit = if new > 1e-150 { f64::from_bits(new.recip().to_bits() & 0x7ff << 52) } else { 1.0 };
        let moved = old > 1.1 * new || !(1e-4..1e4).contains(&(unit / self.unit));
        if moved {
            (self.centre, self.unit) = (centre, unit);
        }
        moved
    }

    /// Writes the unsigned codes of `row`. `scratch` is reused between calls.
    pub fn encode(&self, row: &[u64], codes: &mut [u32], scratch: &mut Vec<f64>) -> Shape {
        scratch.clear();
        scratch.resize(self.centre.len(), 0.0);
        self.dense.isa.run(
            #[inline(always)]
            || {
                self.dense.embed(row, scratch);
                scratch.iter_mut().zip(&self.centre).for_each(|(x, centre)| *x = (*x - centre) * self.unit);
                let scale = self.scale(scratch);
                if scale > LARGEST_TERM.sqrt() {
                    codes.fill(u32::from_ne_bytes([self.range.largest(); 4]));
                    return Shape { scale: 0.0, norm: 0.0, error: f64::INFINITY };
                }
                self.round(scratch, scale as f32, codes)
            },
        )
    }

    #[inline(always)]
    fn scale(&self, v: &[f64]) -> f64 {
        let (mut largest, mut largest_half_run) = ([0.0f64; 4], 0.0f64);
        for run in v.as_chunks::<RUN>().0 {
            let mut squares = [0.0; 4];
            for step in run.as_chunks::<4>().0 {
                for i in 0..4 {
                    largest[i] = if step[i].abs() > largest[i] { step[i].abs() } else { largest[i] };
                    squares[i] += step[i] * step[i];
                }
            }
            largest_half_run = largest_half_run.max(squares[0] + squares[1]).max(squares[2] + squares[3]);
        }
        let mut scale = largest.into_iter().fold(0.0, f64::max) / f64::from(self.range.largest());
        if self.range == Range::Narrow {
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
        let (mut norm, mut error) = ([0.0; 4], [0.0; 4]);
        for (step, word) in v.as_chunks::<4>().0.iter().zip(codes) {
            let shifted = step.map(|x| x * inverse + shift);
            for i in 0..4 {
                let rounded = (shifted[i] - shift) * step_size;
                norm[i] += rounded * rounded;
                error[i] += (step[i] - rounded) * (step[i] - rounded);
            }
            *word = u32::from_ne_bytes(shifted.map(|x| x.to_bits() as u8));
        }
        let [norm, error] = [norm, error].map(|lanes| lanes.iter().sum::<f64>().sqrt());
        Shape { scale, norm, error: error * (1.0 + SLACK) + norm * 1e-12 + 1e-150 }
    }

    pub fn point_terms(&self, shape: &Shape) -> Terms {
        match self.dense.form {
            Form::Dot => dot_terms(shape, shape.error + SLACK * shape.norm, USUAL_ERROR * shape.norm, 0.0),
            _ => distance_terms(shape, shape.error),
        }
    }

    pub fn query_terms(&self, shape: &Shape, bound: f64) -> Terms {
        match self.dense.form {
            Form::Dot => {
                dot_terms(shape, shape.norm + shape.error, shape.error / USUAL_ERROR, bound * self.unit * self.unit)
            }
            _ => distance_terms(shape, shape.error + Space::Dense(self.dense).reach(bound) * self.unit),
        }
    }
}

fn distance_terms(shape: &Shape, margin: f64) -> Terms {
    let (squared, squared_margin) = (shape.norm * shape.norm, margin * margin);
    let need = (squared - squared_margin - SLACK * (squared + squared_margin)) / 2.0 - UNDERFLOW;
    terms(shape, margin, need)
}

fn dot_terms(shape: &Shape, a: f64, b: f64, bound: f64) -> Terms {
    let bound = bound.max(-LARGEST_TERM);
    terms(shape, (a * a + b * b).sqrt() * (1.0 + SLACK), -bound - SLACK * bound.abs() - UNDERFLOW)
}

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
