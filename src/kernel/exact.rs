//! The sums behind the canonical distances: in `f64`, in one fixed order.

use super::whole;

const LANES: usize = 16;
/// A smaller sum of squares may have lost terms to underflow.
pub(crate) const SMALLEST_SQUARE: f64 = 1e-280;

/// Sixteen running sums, folded in halves, then the remaining terms in order. Trailing zero terms change nothing
/// in fewer than sixteen dimensions, which lets the grid pad its coordinates.
#[inline(always)]
fn sum<S: Copy + Into<f64>>(a: &[S], b: &[S], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total = 0.0;
    if !a_chunks.is_empty() {
        let mut lanes = [0.0; LANES];
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            for lane in 0..LANES {
                lanes[lane] += term(a[lane].into(), b[lane].into());
            }
        }
        let mut lanes = whole(lanes);
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] += lanes[lane + half];
            }
        }
        total = lanes[0];
    }
    a_rest.iter().zip(b_rest).fold(total, |total, (&a, &b)| total + term(a.into(), b.into()))
}

#[inline(always)]
pub(crate) fn euclidean<S: Copy + Into<f64>>(a: &[S], b: &[S]) -> f64 {
    let squared = sum(a, b, |a, b| (a - b) * (a - b));
    if squared > SMALLEST_SQUARE { squared.sqrt() } else { tiny_euclidean(a, b) }
}

/// Scales by a power of two first, so that differences whose squares underflow still rank rightly.
#[cold]
fn tiny_euclidean<S: Copy + Into<f64>>(a: &[S], b: &[S]) -> f64 {
    const SCALE: f64 = f64::from_bits((1023 + 600) << 52);
    sum(a, b, |a, b| ((a - b) * SCALE) * ((a - b) * SCALE)).sqrt() / SCALE
}

#[inline(always)]
pub(crate) fn manhattan<S: Copy + Into<f64>>(a: &[S], b: &[S]) -> f64 {
    sum(a, b, |a, b| (a - b).abs())
}

#[inline(always)]
pub(crate) fn dot<S: Copy + Into<f64>>(a: &[S], b: &[S]) -> f64 {
    sum(a, b, |a, b| a * b)
}
