//! The `f32` filter: bounds on a canonical distance at a fraction of its cost.
//!
//! A term has at most three roundings and passes through fewer than `n` additions, so a sum of `n` terms is off by at
//! most `(n + 3) 2^-24` of the sum of their magnitudes; [`error`] allows twice that. Differences are taken before
//! squaring, so a far-off cloud loses nothing. Underflow costs at most `2^-149` a term. Overflow gives NaN, which no
//! comparison rejects.

use super::{Isa, whole};

/// Below this the canonical distance is as cheap.
pub(crate) const FEWEST_DIMENSIONS: usize = 24;
const UNDERFLOW: f64 = 1e-39;

fn error(terms: usize) -> f64 {
    (terms + 4) as f64 * f64::from(f32::EPSILON)
}

#[inline(always)]
fn sum(isa: Isa, a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let total = isa.run(
        #[inline(always)]
        || {
            let ((a_wide, a_rest), (b_wide, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
            let mut wide = [0.0; 32];
            for (a, b) in a_wide.iter().zip(b_wide) {
                for lane in 0..32 {
                    wide[lane] += term(a[lane], b[lane]);
                }
            }
            let wide = whole(wide);
            let mut lanes: [f32; 8] = std::array::from_fn(|i| (wide[i] + wide[i + 8]) + (wide[i + 16] + wide[i + 24]));
            let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a_rest.as_chunks::<8>(), b_rest.as_chunks::<8>());
            for (a, b) in a_chunks.iter().zip(b_chunks) {
                for lane in 0..8 {
                    lanes[lane] += term(a[lane], b[lane]);
                }
            }
            a_rest.iter().zip(b_rest).fold(lanes.iter().sum::<f32>(), |total, (&a, &b)| total + term(a, b))
        },
    );
    if total.is_finite() { total.into() } else { f64::NAN }
}

pub(crate) fn euclidean_floor(isa: Isa, a: &[f32], b: &[f32]) -> f64 {
    (sum(isa, a, b, |a, b| (a - b) * (a - b)) * (1.0 - error(a.len())) - UNDERFLOW).sqrt()
}

pub(crate) fn manhattan_floor(isa: Isa, a: &[f32], b: &[f32]) -> f64 {
    sum(isa, a, b, |a, b| (a - b).abs()) * (1.0 - error(a.len()))
}

/// `norms` is the product of the two norms, which bounds the sum of the terms' magnitudes.
pub(crate) fn dot_ceiling(isa: Isa, a: &[f32], b: &[f32], norms: f64) -> f64 {
    sum(isa, a, b, |a, b| a * b) + norms * error(a.len()) + UNDERFLOW
}
