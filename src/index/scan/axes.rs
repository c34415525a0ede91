//! The principal axes of a sample: the directions in which it varies most.
//!
//! They are found roughly. No filter depends on them for its safety, only for how much it rejects.

use crate::kernel::matrix::{CHUNK, Columns};
use crate::kernel::{Isa, exact};

/// Rounds of subspace iteration. More would find axes that prune a few percent better.
const ROUNDS: usize = 2;

/// Up to `most` orthonormal axes, the weightier first. The sample's vectors lie end to end, centred, and `length` is
/// a multiple of [`CHUNK`].
pub(super) fn principal_axes(isa: Isa, sample: &[f32], length: usize, most: usize) -> Vec<Vec<f64>> {
    let (size, padded) = (sample.len() / length, (sample.len() / length).next_multiple_of(CHUNK));
    let coordinates =
        Columns::new(length, padded, |axis, row| if row < size { sample[row * length + axis] } else { 0.0 });
    // Evenly spaced members of the sample are a better start than random directions.
    let members = sample.chunks(length).step_by((size / most).max(1)).take(most);
    let mut axes = orthonormal(isa, members);
    for _ in 0..ROUNDS {
        if axes.is_empty() {
            break;
        }
        let along = columns(&axes).multiply(isa, sample);
        let mut weights = vec![0.0; axes.len() * padded];
        for (row, along) in along.chunks(axes.len()).enumerate() {
            along.iter().enumerate().for_each(|(axis, &weight)| weights[axis * padded + row] = weight);
        }
        axes = orthonormal(isa, coordinates.multiply(isa, &weights).chunks(length));
    }
    axes
}

/// There must be at least one axis.
pub(super) fn columns(axes: &[Vec<f64>]) -> Columns {
    Columns::new(axes.len(), axes[0].len(), |axis, place| axes[axis][place] as f32)
}

/// Gram-Schmidt. It leaves out the vectors that add nothing but rounding, and those that are not finite.
fn orthonormal<'a>(isa: Isa, vectors: impl Iterator<Item = &'a [f32]>) -> Vec<Vec<f64>> {
    let mut axes: Vec<Vec<f64>> = Vec::new();
    for vector in vectors {
        let mut rest: Vec<_> = vector.iter().map(|&x| f64::from(x)).collect();
        let before = dot(isa, &rest, &rest);
        axes.iter().for_each(|axis| shorten(isa, &mut rest, axis, 1.0));
        let after = dot(isa, &rest, &rest);
        if after > 1e-12 * before {
            let scale = after.sqrt().recip();
            axes.push(rest.into_iter().map(|x| x * scale).collect());
        }
    }
    axes
}

pub(super) fn dot(isa: Isa, a: &[f64], b: &[f64]) -> f64 {
    isa.run(
        #[inline(always)]
        || exact::dot(a, b),
    )
}

/// Takes a share off the part of `vector` that lies along a unit axis.
pub(super) fn shorten(isa: Isa, vector: &mut [f64], axis: &[f64], share: f64) {
    let along = share * dot(isa, vector, axis);
    isa.run(
        #[inline(always)]
        || vector.iter_mut().zip(axis).for_each(|(x, axis)| *x -= along * axis),
    );
}
