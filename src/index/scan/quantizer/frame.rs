//! Where vectors are put before they are rounded. A code is off by about 1% of its vector's length, so the shorter the
//! vectors are beside the distances between neighbours, the more the test rejects.
//!
//! Centring does most of that. Clusters that lie far apart have no one centre, so the frame also *damps* the few axes
//! along which they do: it shrinks them until the clusters are only just apart. Each such step is `v - s (a.v) a`, with
//! `|a|` about 1 and `s` from 0 to 1. That is linear and lengthens nothing, so it can only bring two vectors nearer.

use crate::index::scan::axes::{dot, principal_axes, shorten};
use crate::kernel::exact;
use crate::metric::{Dense, Form};

const MOST_DAMPED: usize = 24;
/// Members of the sample that stand for queries.
const PROBES: usize = 32;
/// The share of a vector's length that its code is usually off by.
pub(in crate::index::scan) const USUAL_ROUNDING: f64 = 0.008;
/// A damping step is off by under `2^-52 (65,536 + 4)` of the vector's length. This covers them all.
const DAMPING_ERROR: f64 = 1e-9;

#[derive(Clone)]
pub(super) struct Frame {
    /// Padded with zeros.
    pub centre: Vec<f64>,
    /// A power of two.
    pub unit: f64,
    /// Axes, each with the share that is taken off along it.
    damped: Vec<(Vec<f64>, f64)>,
}

impl Frame {
    pub fn new(length: usize) -> Self {
        Self { centre: vec![0.0; length], unit: 1.0, damped: Vec::new() }
    }

    /// Moves an embedding into the frame, and gives a bound on the error that damping adds.
    #[inline(always)]
    pub fn apply(&self, dense: &Dense, vector: &mut [f64]) -> f64 {
        vector.iter_mut().zip(&self.centre).for_each(|(x, centre)| *x = (*x - centre) * self.unit);
        if self.damped.is_empty() {
            return 0.0;
        }
        let error = DAMPING_ERROR * dot(dense.isa, vector, vector).sqrt();
        self.damped.iter().for_each(|(axis, share)| shorten(dense.isa, vector, axis, *share));
        error
    }

    /// A better frame for these embeddings, if they sit badly in this one.
    pub fn refitted(&self, dense: &Dense, sample: &[Vec<f64>], tries_damping: bool) -> Option<Self> {
        let spread = |centre: &[f64]| median(sample.iter().map(|v| distance(dense, v, centre)).collect());
        let mut fresh = Self::new(self.centre.len());
        if dense.form != Form::Dot {
            // Medians, so that a few wild vectors cannot drag the frame away from the rest.
            let mut middle = fresh.centre.clone();
            (0..dense.dims).for_each(|axis| middle[axis] = median(sample.iter().map(|v| v[axis]).collect()));
            let (limit, mut count) = (4.0 * spread(&middle), 0.0);
            for vector in sample.iter().filter(|v| distance(dense, v, &middle) <= limit + 1e-150) {
                fresh.centre.iter_mut().zip(vector).for_each(|(sum, x)| *sum += x);
                count += 1.0;
            }
            fresh.centre.iter_mut().for_each(|sum| *sum /= f64::max(count, 1.0));
        }
        let (old, new) = (spread(&self.centre), spread(&fresh.centre));
        fresh.unit = if new > 1e-150 { f64::from_bits(new.recip().to_bits() & 0x7ff << 52) } else { 1.0 };
        let moved = old > 1.1 * new || !(1e-4..1e4).contains(&(fresh.unit / self.unit));
        if !tries_damping || dense.form == Form::Dot || sample.len() < PROBES {
            return moved.then_some(fresh);
        }

        let trial = Trial::new(dense, sample);
        let plain = trial.passes(&fresh);
        let damped = (plain > 3 * trial.probes.len()).then(|| trial.damp(&fresh));
        let damped = damped.map(|frame| (trial.passes(&frame), frame)).filter(|(passes, _)| 2 * passes < plain);
        let (passes, fresh) = damped.unwrap_or((plain, fresh));
        let was_plain = self.damped.is_empty() && fresh.damped.is_empty();
        (moved || !was_plain && 4 * passes < 3 * trial.passes(self)).then_some(fresh)
    }
}

/// A sample, some of whose members look for their nearest among the others.
struct Trial<'a> {
    dense: &'a Dense,
    sample: &'a [Vec<f64>],
    /// Each with its nearest's distance. Copies do not count.
    probes: Vec<(usize, f64)>,
}

impl<'a> Trial<'a> {
    fn new(dense: &'a Dense, sample: &'a [Vec<f64>]) -> Self {
        let nearest = |probe: usize| {
            let distances = sample.iter().map(|other| distance(dense, &sample[probe], other));
            Some((probe, distances.filter(|&distance| distance > 0.0).min_by(f64::total_cmp)?))
        };
        Self { dense, sample, probes: (0..sample.len()).step_by(sample.len() / PROBES).filter_map(nearest).collect() }
    }

    fn placed(&self, frame: &Frame) -> Vec<Vec<f64>> {
        let mut vectors = self.sample.to_vec();
        vectors.iter_mut().for_each(|vector| _ = frame.apply(self.dense, vector));
        vectors
    }

    /// About how many pairs the int8 test would let through in a frame.
    fn passes(&self, frame: &Frame) -> usize {
        let vectors = self.placed(frame);
        let errors: Vec<_> = vectors.iter().map(|v| USUAL_ROUNDING * dot(self.dense.isa, v, v).sqrt()).collect();
        let passes = |&(probe, nearest): &(usize, f64)| {
            let reach = nearest * frame.unit + errors[probe];
            let others = (0..vectors.len()).filter(|&other| other != probe);
            others
                .filter(|&other| distance(self.dense, &vectors[probe], &vectors[other]) <= reach + errors[other])
                .count()
        };
        self.probes.iter().map(passes).sum()
    }

    /// Shrinks each axis along which the sample spreads farther than neighbours are apart, down to that distance.
    fn damp(&self, plain: &Frame) -> Frame {
        let (isa, vectors) = (self.dense.isa, self.placed(plain));
        let apart = plain.unit * median(self.probes.iter().map(|&(_, nearest)| nearest).collect());
        let mut singles: Vec<_> = vectors.iter().flatten().map(|&x| x as f32).collect();
        let (mut frame, mut vectors) = (plain.clone(), vectors);
        // One axis at a time, since `f32` cannot see the next until the last has been shrunk.
        while frame.damped.len() < MOST_DAMPED.min(self.dense.dims / 4) {
            let Some(axis) = principal_axes(isa, &singles, plain.centre.len(), 2).into_iter().next() else { break };
            let squares: f64 = vectors.iter().map(|vector| dot(isa, vector, &axis).powi(2)).sum();
            let share = 1.0 - apart / (squares / vectors.len() as f64).sqrt();
            if !(0.4..=1.0).contains(&share) {
                break;
            }
            vectors.iter_mut().for_each(|vector| shorten(isa, vector, &axis, share));
            singles = vectors.iter().flatten().map(|&x| x as f32).collect();
            frame.damped.push((axis, share));
        }
        frame
    }
}

fn distance(dense: &Dense, a: &[f64], b: &[f64]) -> f64 {
    dense.isa.run(
        #[inline(always)]
        || exact::euclidean(a, b),
    )
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
