//! Decides whether there is a first stage, and how many axes it has.
//!
//! A *review* finds the principal axes of a sample, counts the pairs that each length of head would let through under
//! real bounds, and takes the cheapest. Costs are in *steps*: the tiled kernel's time for four dimensions of one pair.
//! Work is counted and never timed, so a run makes the same choices each time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::head::Projection;
use crate::index::scan::axes::{columns, dot, principal_axes};
use crate::index::scan::quantizer::{Quantizer, USUAL_ROUNDING};
use crate::metric::Form;

/// The numbers of axes that are tried. With the rest, each head fills whole cache lines or quarters of one.
const LENGTHS: [usize; 11] = [15, 31, 47, 63, 95, 127, 159, 191, 255, 319, 383];
/// The sample sizes: points that the axes are fitted to, and the points and queries that try them.
pub(super) const FITTED: usize = 1024;
pub(super) const TRIED: usize = 256;
pub(super) const PROBES: usize = 48;
/// The comparison that ends a pair's product.
const TEST_COST: f64 = 4.0;
/// A product of two `f32`.
const MULTIPLY_COST: f64 = 1.3;
/// Reviews get rarer, until the sweeps between two of them cost this many times as much.
const MOST_PATIENCE: f64 = 256.0;
/// The same while the head does much worse than it promised, as the data has probably changed.
const STALE_PATIENCE: f64 = 32.0;

/// What the sweeps on the CPU have done. Threads add to it.
#[derive(Default)]
pub(super) struct Tally {
    pub pairs: AtomicU64,
    /// Pairs that got a full product on their own, having passed the first stage.
    pub passed: AtomicU64,
}

pub(super) struct Tuner {
    dims: usize,
    /// Since the head was last judged.
    pub tally: Tally,
    pub insertions: u64,
    /// Since the last review: the cost of the sweeps, their pairs, and the vectors inserted.
    spent: f64,
    pairs: f64,
    inserted: f64,
    /// For a pair, as the last review expected and as was last measured.
    promised: f64,
    measured: f64,
    pub patience: f64,
    /// A new head must cost at most this share of the present way, which pays for encoding every vector again.
    pub most_cost: f64,
}

/// A query and its bound.
pub(super) type Probe<'a> = (&'a [u64], f64);

impl Tuner {
    pub fn new(dims: usize) -> Self {
        let (tally, full) = (Tally::default(), Self::plain_cost(dims));
        Self {
            dims,
            tally,
            insertions: 0,
            spent: 0.0,
            pairs: 0.0,
            inserted: 0.0,
            promised: full,
            measured: full,
            patience: 8.0,
            most_cost: 0.85,
        }
    }

    fn plain_cost(dims: usize) -> f64 {
        dims.div_ceil(4) as f64 + TEST_COST
    }

    /// For a pair, given the share that pass and the vectors encoded for each pair.
    fn cost(&self, axes: usize, passing: f64, encoded: f64) -> f64 {
        let (dims, axes) = (self.dims as f64, axes as f64);
        let (lone_product, projection) = (400.0 + dims, MULTIPLY_COST * dims * (axes + 16.0));
        (axes + 1.0) / 4.0 + TEST_COST + passing * lone_product + encoded * projection
    }

    fn lengths(&self) -> impl DoubleEndedIterator<Item = usize> {
        LENGTHS.into_iter().filter(|&length| length <= (self.dims / 2).min(128 + self.dims / 12))
    }

    fn review_cost(&self) -> Option<f64> {
        let axes = self.lengths().next_back()? as f64;
        Some(self.dims as f64 * (MULTIPLY_COST * axes * (5.0 * FITTED as f64 + 12.0 * axes) + 30.0 * FITTED as f64))
    }

    /// Takes in the tally once it is large enough to judge by. Says whether the head, if there is one, should go.
    pub fn judge(&mut self, head_steps: Option<usize>) -> bool {
        let (pairs, plain) = (self.tally.pairs.load(Relaxed) as f64, Self::plain_cost(self.dims));
        if self.review_cost().is_none_or(|review| pairs * plain < review) {
            return false;
        }
        let passed = std::mem::take(&mut self.tally).passed.into_inner() as f64;
        let inserted = std::mem::take(&mut self.insertions) as f64;
        let cost = head_steps.map_or(plain, |steps| self.cost(4 * steps - 1, passed / pairs, inserted / pairs));
        (self.spent, self.pairs, self.inserted) =
            (self.spent + cost * pairs, self.pairs + pairs, self.inserted + inserted);
        // One sweep with wide bounds says little about the next.
        self.measured += (cost - self.measured) / 4.0;
        let useless = self.measured > plain;
        self.measured = self.measured.min(plain);
        useless
    }

    /// Whether to review before a sweep of this many pairs.
    pub fn is_due(&self, pairs: usize) -> bool {
        let patience =
            if self.measured > 1.5 * self.promised { self.patience.min(STALE_PATIENCE) } else { self.patience };
        self.review_cost().is_some_and(|review| self.spent + pairs as f64 * self.measured >= patience * review)
    }

    /// Gives a head that beats the present way, if there is one. The sweep at hand has `pairs` pairs, and `live` vectors
    /// would have to be encoded.
    pub fn review(
        &mut self,
        quantizer: &Quantizer,
        [fitted, tried]: [&[&[u64]]; 2],
        probes: &[Probe<'_>],
        (pairs, live): (usize, usize),
    ) -> Option<Projection> {
        let pairs = std::mem::take(&mut self.pairs) + pairs as f64;
        // Vectors are encoded as they come, and those at hand once for several times the work so far.
        let encoded = (std::mem::take(&mut self.inserted) + live as f64 / 4.0) / pairs;
        (self.spent, self.promised, self.patience) = (0.0, self.measured, (4.0 * self.patience).min(MOST_PATIENCE));

        let (isa, most) = (quantizer.dense.isa, self.lengths().next_back()?);
        let mut axes = principal_axes(isa, &quantizer.place_all(fitted.iter().copied()), quantizer.padded(), most);
        // Data of low rank gives fewer axes.
        let mut lengths: Vec<_> = self.lengths().map(|length| length.min(axes.len())).collect();
        lengths.dedup();
        if axes.is_empty() {
            return None;
        }
        let points = Split::all(quantizer, &axes, &lengths, tried.iter().copied());
        let queries = Split::all(quantizer, &axes, &lengths, probes.iter().map(|&(row, _)| row));
        let mut passed = vec![0u32; lengths.len()];
        for (query, &(_, bound)) in queries.iter().zip(probes) {
            points.iter().for_each(|point| query.count_passes(quantizer, point, bound, &lengths, &mut passed));
        }
        let cost = |index: usize| {
            self.cost(lengths[index], f64::from(passed[index]) / (points.len() * queries.len()) as f64, encoded)
        };
        let chosen = (0..lengths.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b)))?;
        let cost = Some(cost(chosen)).filter(|&cost| cost <= self.most_cost * self.measured)?;
        let mut rests: Vec<_> = points.iter().map(|point| point.rests[chosen]).collect();
        let median = *rests.select_nth_unstable_by(points.len() / 2, f64::total_cmp).1;
        let usual_rest = if quantizer.dense.form == Form::Dot || !median.is_finite() { 0.0 } else { median };
        axes.truncate(lengths[chosen]);
        let projection = Projection::new(isa, axes, usual_rest)?;
        (self.promised, self.measured, self.tally, self.insertions) = (cost, cost, Tally::default(), 0);
        Some(projection)
    }
}

/// A vector along all the axes, with its rest at each length of head.
struct Split {
    along: Vec<f64>,
    rests: Vec<f64>,
    length: f64,
}

impl Split {
    fn all<'a>(
        quantizer: &Quantizer,
        axes: &[Vec<f64>],
        lengths: &[usize],
        rows: impl Iterator<Item = &'a [u64]>,
    ) -> Vec<Self> {
        let (isa, vectors) = (quantizer.dense.isa, quantizer.place_all(rows));
        let projected = columns(axes).multiply(isa, &vectors);
        let split = |(vector, along): (&[f32], &[f32])| {
            let [vector, along] =
                [vector, along].map(|singles| singles.iter().map(|&x| x.into()).collect::<Vec<f64>>());
            let squared = dot(isa, &vector, &vector);
            let rest = |&length: &usize| (squared - dot(isa, &along[..length], &along[..length])).max(0.0).sqrt();
            Self { rests: lengths.iter().map(rest).collect(), along, length: squared.sqrt() }
        };
        vectors.chunks(quantizer.padded()).zip(projected.chunks(axes.len())).map(split).collect()
    }

    /// Counts the pair at each length of head that would let it through.
    fn count_passes(&self, quantizer: &Quantizer, point: &Self, bound: f64, lengths: &[usize], passed: &mut [u32]) {
        let (a, b) = (self.length, point.length);
        let needed = match quantizer.dense.form {
            Form::Dot => -quantizer.reach(bound) - 2.0 * USUAL_ROUNDING * a * b,
            _ => (a * a + b * b - (quantizer.reach(bound) + USUAL_ROUNDING * (a + b)).powi(2)) / 2.0,
        };
        let (mut product, mut done) = (0.0, 0);
        for (index, &length) in lengths.iter().enumerate() {
            product += dot(quantizer.dense.isa, &self.along[done..length], &point.along[done..length]);
            if product + self.rests[index] * point.rests[index] < needed {
                return;
            }
            (passed[index], done) = (passed[index] + 1, length);
        }
    }
}
