//! The first stage: the int8 test on a short *head* of each vector, in place of the whole.
//!
//! Let `U` have orthonormal rows, `rest(v) = sqrt(|v|^2 - |Uv|^2)`, and `h(v) = (Uv, rest(v) - c)` for a constant `c`.
//! The parts of `x` and `q` that `U` leaves out are at least `|rest(x) - rest(q)|` apart, so `|h(x) - h(q)| <= |x - q|`.
//! Their product is at most `rest(x) rest(q)`, so with `c = 0`, as it is under dot, `h(x).h(q) >= x.q`. A pair that is
//! within a bound therefore has heads within it, whatever the axes are. The quantiser's proof then holds for the
//! heads, provided that each one's `e` also covers the distance from the true head to the one computed.
//!
//! **The axes.** They are stored as `f32`, in a matrix `P`. The largest row sum `d` of `|P P^T - I|` is measured, and
//! bounds the distance of each squared singular value from 1. So `P` is within `d` of some `U`, in norm.
//!
//! **The projection.** `v` is rounded to `f32`, and each of its `m` products is off by at most [`Columns::rounding`] of
//! `|v|`, which has room for that first rounding and for `d`. So the computed `y` is within `t = (d + sqrt(m) rounding) |v|`
//! of `Uv`. Underflow adds less than `1e-30`, and a vector whose products could overflow passes always.
//!
//! **The rest.** `|Uv|` lies between `|y| - t` and `|y| + t`, which confines `rest(v)` to an interval. The head takes
//! its middle, and is then within `t` plus half its width of `h(v)`. The errors of `f64` are a millionth of `t`, which
//! is raised by a hundredth for them.

use super::store::{Entry, Stage};
use crate::index::scan::axes::{columns, dot};
use crate::index::scan::quantizer::Quantizer;
use crate::kernel::Isa;
use crate::kernel::matrix::{Columns, ROWS};

const UNDERFLOW: f64 = 1e-30;
const LONGEST: f64 = 1e15;

pub(super) struct Head {
    pub projection: Projection,
    pub stage: Stage,
}

pub(super) struct Projection {
    axes: Columns,
    /// The `t` of the proof, for a unit vector.
    error: f64,
    /// The `c` of the proof. The codes are finest when it is the usual rest.
    usual_rest: f64,
    /// The two leading axes, as orthonormal sums of the mixed ones.
    leading: [Vec<f64>; 2],
}

impl Head {
    /// Every code is missing until the stage is updated.
    pub fn new(projection: Projection) -> Self {
        Self { stage: Stage::new((projection.axes.count + 1).div_ceil(4)), projection }
    }
}

impl Projection {
    /// There must be at least one axis. Axes that are far from orthonormal give nothing.
    pub fn new(isa: Isa, mut axes: Vec<Vec<f64>>, usual_rest: f64) -> Option<Self> {
        mix(&mut axes);
        let leading = [0, 1].map(|leading| {
            let mut weights: Vec<_> = (0..axes.len()).map(|axis| vec![f64::from(axis == leading)]).collect();
            mix(&mut weights);
            weights.concat()
        });
        axes.iter_mut().flatten().for_each(|x| *x = f64::from(*x as f32));
        let row_sum = |(i, a): (usize, &Vec<f64>)| -> f64 {
            axes.iter().enumerate().map(|(j, b)| (dot(isa, a, b) - f64::from(u8::from(i == j))).abs()).sum()
        };
        let skew = axes.iter().enumerate().map(row_sum).max_by(f64::total_cmp)?;
        let axes = columns(&axes);
        let error = 1.01 * (skew + (axes.count as f64).sqrt() * axes.rounding());
        (0.0..0.01).contains(&skew).then_some(Self { axes, error, usual_rest, leading })
    }

    pub fn encode(&self, quantizer: &Quantizer, entries: &mut [Entry<'_>]) {
        let (isa, count) = (quantizer.dense.isa, self.axes.count);
        let (mut vector, mut singles) = (vec![0.0; quantizer.padded()], Vec::new());
        let mut head = vec![0.0; Quantizer::pad(count + 1)];
        for entries in entries.chunks_mut(ROWS) {
            let mut sizes = [(0.0, 0.0); ROWS];
            singles.resize(entries.len() * vector.len(), 0.0);
            for ((entry, singles), size) in entries.iter().zip(singles.chunks_mut(vector.len())).zip(&mut sizes) {
                let error = quantizer.place(entry.row, &mut vector);
                *size = (dot(isa, &vector, &vector).sqrt(), error);
                isa.run(
                    #[inline(always)]
                    || singles.iter_mut().zip(&vector).for_each(|(single, &x)| *single = x as f32),
                );
            }
            let projected = self.axes.multiply(isa, &singles);
            for ((entry, along), (length, error)) in entries.iter_mut().zip(projected.chunks(count)).zip(sizes) {
                if length > LONGEST || length.is_nan() {
                    entry.shape = quantizer.give_up(entry.codes);
                    continue;
                }
                head.iter_mut().zip(along).for_each(|(x, &along)| *x = along.into());
                let (kept, slack) = (dot(isa, &head[..count], &head[..count]).sqrt(), self.error * length + UNDERFLOW);
                let [least, most] =
                    [kept + slack, (kept - slack).max(0.0)].map(|kept| (length * length - kept * kept).max(0.0).sqrt());
                head[count] = (least + most) / 2.0 - self.usual_rest;
                entry.shape = quantizer.quantize(&head, error + slack + (most - least) / 2.0, entry.codes);
                entry.shape.leading = self.leading.each_ref().map(|axis| dot(isa, axis, &head[..count]) as f32);
            }
        }
    }
}

/// Turns the axes within the space that they span, so that each carries about the same weight. One scale then suits
/// all of a head's coordinates, where the leading axis would have left the others only a few bits.
fn mix(axes: &mut [Vec<f64>]) {
    for stride in (0..).map(|power| 1 << power).take_while(|&stride| stride < axes.len()).collect::<Vec<usize>>() {
        for block in axes.chunks_mut(2 * stride).filter(|block| block.len() > stride) {
            let (low, high) = block.split_at_mut(stride);
            for (a, b) in low.iter_mut().flatten().zip(high.iter_mut().flatten()) {
                [*a, *b] = [*a + *b, *a - *b].map(|x| x * std::f64::consts::FRAC_1_SQRT_2);
            }
        }
    }
}
