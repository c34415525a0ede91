//! Distances between vectors. A row is the coordinates, as given or [`compact`], then for cosine and dot their squared norm.

pub(super) mod compact;

use super::{Coordinates, Scalar};
use crate::kernel::{Isa, exact, quick};
use crate::{ConfigError, Reason};
use compact::{Compact, Widened};

const MOST_DIMENSIONS: usize = 1 << 16;
/// Squared differences of 65,536 such coordinates still add up to a finite number.
pub(super) const LARGEST_COORDINATE: f64 = 1e150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Euclidean,
    Manhattan,
    Cosine,
    Dot,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dense {
    pub form: Form,
    pub dims: usize,
    /// Coordinates are `f32`.
    pub single: bool,
    pub isa: Isa,
}

impl Dense {
    pub(super) fn of<P: Coordinates>(form: Form, dims: usize, isa: Isa) -> Self {
        Self { form, dims, single: size_of::<P::Scalar>() == 4, isa }
    }

    pub(super) fn has_norm(&self) -> bool {
        matches!(self.form, Form::Cosine | Form::Dot)
    }

    #[inline]
    pub(super) fn scalars<'r, S: Scalar>(&self, row: &'r [u64]) -> &'r [S] {
        &bytemuck::cast_slice(row)[..self.dims]
    }

    /// The coordinates of a row of `f32`. `room` holds them if the row is compact.
    #[inline]
    pub(super) fn singles<'r>(&self, row: &'r [u64], room: &'r mut Widened) -> &'r [f32] {
        let Some(compact) = Compact::of(row) else { return self.scalars(row) };
        compact.widen(self.isa, row, self.dims, room);
        room
    }

    /// Attributes may follow it.
    #[inline]
    fn squared_norm(&self, row: &[u64]) -> f64 {
        let singles = || Compact::of(row).map_or(self.dims.div_ceil(2), |compact| compact.words(self.dims));
        f64::from_bits(row[if self.single { singles() } else { self.dims }])
    }

    /// Writes as many leading coordinates as fit, of the unit vector under cosine.
    #[inline(always)]
    pub fn embed(&self, row: &[u64], out: &mut [f64]) {
        let scale = if self.form == Form::Cosine { self.squared_norm(row).sqrt().recip() } else { 1.0 };
        if self.single {
            out.iter_mut()
                .zip(self.singles(row, &mut Widened::new()))
                .for_each(|(out, &x)| *out = f64::from(x) * scale);
        } else {
            out.iter_mut().zip(self.scalars::<f64>(row)).for_each(|(out, &x)| *out = x * scale);
        }
    }

    /// Calls `work` on the coordinates of two rows of `f32`.
    #[inline(always)]
    fn with_singles<R>(&self, a: &[u64], b: &[u64], work: impl FnOnce(&[f32], &[f32]) -> R) -> R {
        match (Compact::of(a), Compact::of(b)) {
            (None, None) => work(self.scalars(a), self.scalars(b)),
            _ => self.with_widened(a, b, work),
        }
    }

    /// Out of line, so that plain rows do not pay for its stack.
    #[inline(never)]
    fn with_widened<R>(&self, a: &[u64], b: &[u64], work: impl FnOnce(&[f32], &[f32]) -> R) -> R {
        work(self.singles(a, &mut Widened::new()), self.singles(b, &mut Widened::new()))
    }

    /// The canonical distance.
    pub fn distance(&self, a: &[u64], b: &[u64]) -> f64 {
        let norms = || self.squared_norm(a) * self.squared_norm(b);
        if self.single {
            self.with_singles(a, b, |x, y| self.measure(x, y, norms))
        } else {
            self.measure::<f64>(self.scalars(a), self.scalars(b), norms)
        }
    }

    pub(super) fn measure<S: Scalar>(&self, a: &[S], b: &[S], squared_norms: impl FnOnce() -> f64) -> f64 {
        match self.form {
            Form::Euclidean => self.isa.run(
                #[inline(always)]
                || exact::euclidean(a, b),
            ),
            Form::Manhattan => self.isa.run(
                #[inline(always)]
                || exact::manhattan(a, b),
            ),
            // The root of the product, not the product of roots: a vector is then at exactly 0 from itself.
            Form::Cosine => (1.0 - self.dot(a, b) / squared_norms().sqrt()).clamp(0.0, 2.0),
            Form::Dot => 0.0 - self.dot(a, b),
        }
    }

    pub(super) fn dot<S: Scalar>(&self, a: &[S], b: &[S]) -> f64 {
        self.isa.run(
            #[inline(always)]
            || exact::dot(a, b),
        )
    }

    /// The canonical distance if it is at most `bound`. Vectors of `f32` first meet a filter in their own precision.
    #[inline]
    pub fn distance_within(&self, a: &[u64], b: &[u64], bound: f64) -> Option<f64> {
        let distance = if self.single && self.dims >= quick::FEWEST_DIMENSIONS {
            let norms = || self.squared_norm(a) * self.squared_norm(b);
            self.with_singles(a, b, |x, y| {
                if self.floor(x, y, norms) > bound { None } else { Some(self.measure(x, y, norms)) }
            })?
        } else {
            self.distance(a, b)
        };
        (distance <= bound).then_some(distance)
    }

    /// Never above the canonical distance. It is NaN where `f32` overflowed.
    fn floor(&self, x: &[f32], y: &[f32], squared_norms: impl Fn() -> f64) -> f64 {
        let norms = || squared_norms().sqrt();
        match self.form {
            Form::Euclidean => quick::euclidean_floor(self.isa, x, y),
            Form::Manhattan => quick::manhattan_floor(self.isa, x, y),
            Form::Cosine => 1.0 - quick::dot_ceiling(self.isa, x, y, norms()) / norms(),
            Form::Dot => -quick::dot_ceiling(self.isa, x, y, norms()),
        }
    }
}

/// Checks the length, and that every coordinate is finite and can be squared.
#[inline(always)]
pub(super) fn check_coordinates<S: Scalar>(coordinates: &[S], expected: usize) -> Result<(), Reason> {
    if coordinates.len() != expected {
        return Err(Reason::Dimensions { expected, found: coordinates.len() });
    }
    // No early exit, so that the loop vectorises.
    if coordinates.iter().fold(true, |good, &x| good & (x.into().abs() <= LARGEST_COORDINATE)) {
        return Ok(());
    }
    Err(coordinates
        .iter()
        .position(|&x| !x.into().is_finite())
        .map_or(Reason::Magnitude, |axis| Reason::NotFinite { axis }))
}

pub(super) fn check_dimensions<P: Coordinates>(dims: usize) -> Result<(), ConfigError> {
    let fits = (1..=MOST_DIMENSIONS).contains(&dims) && P::DIMENSIONS.is_none_or(|fixed| fixed == dims);
    if fits { Ok(()) } else { Err(ConfigError::Dimensions(dims)) }
}
