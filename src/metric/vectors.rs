//! The metrics on vectors, and their rows.

use std::marker::PhantomData;
use std::sync::Arc;

use super::dense::compact::{Compact, Widened};
use super::dense::{check_coordinates, check_dimensions};
use super::{Codec, Coordinates, Dense, Encoding, Form, Metric, Sealed, Space, append_padded};
use crate::kernel::Isa;
use crate::{ConfigError, Reason};

/// The product of two squared norms in this range neither overflows nor underflows.
const SQUARED_NORMS: std::ops::RangeInclusive<f64> = 1e-150..=1e150;

impl<P: Coordinates> Codec<P> for Dense {
    fn check(&self, position: &P) -> Result<(), Reason> {
        let coordinates = position.coordinates();
        // For a few coordinates, the call into wider code would cost more than it saves.
        let isa = if coordinates.len() <= 4 { Isa::Portable } else { self.isa };
        isa.run(
            #[inline(always)]
            || check_coordinates(coordinates, self.dims),
        )?;
        if !self.has_norm() || SQUARED_NORMS.contains(&self.dot(coordinates, coordinates)) {
            return Ok(());
        }
        match (coordinates.iter().all(|&x| x.into() == 0.0), self.form) {
            (true, Form::Dot) => Ok(()),
            (true, _) => Err(Reason::ZeroVector),
            (false, _) => Err(Reason::Magnitude),
        }
    }

    fn encode(&self, position: &P, words: &mut Vec<u64>) {
        let coordinates = position.coordinates();
        if !(self.single && Compact::append(self.isa, bytemuck::cast_slice(coordinates), words)) {
            append_padded(words, coordinates);
        }
        if self.has_norm() {
            words.push(self.dot(coordinates, coordinates).to_bits());
        }
    }

    fn decode(&self, row: &[u64]) -> P {
        if self.single {
            P::from_coordinates(bytemuck::cast_slice(self.singles(row, &mut Widened::new())))
        } else {
            P::from_coordinates(self.scalars(row))
        }
    }
}

macro_rules! vector_metric {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<P> {
            dims: usize,
            position: PhantomData<fn(P)>,
        }

        impl<P: Coordinates> $name<P> {
            /// For positions with this many coordinates. Others are rejected.
            pub fn new(dimensions: usize) -> Self {
                Self { dims: dimensions, position: PhantomData }
            }

            fn dense(&self, isa: Isa) -> Dense {
                Dense::of::<P>(Form::$name, self.dims, isa)
            }
        }

        impl<P: Coordinates> Metric for $name<P> {
            type Point = P;

            fn distance(&self, a: &P, b: &P) -> f64 {
                let (dense, a, b) = (self.dense(Isa::best()), a.coordinates(), b.coordinates());
                dense.measure(a, b, || dense.dot(a, a) * dense.dot(b, b))
            }

            fn obeys_triangle_inequality(&self) -> bool {
                matches!(Form::$name, Form::Euclidean | Form::Manhattan)
            }

            fn check(&self, position: &P) -> Result<(), Reason> {
                self.dense(Isa::best()).check(position)
            }

            fn into_space(self, Sealed(isa): Sealed) -> Result<Encoding<P>, ConfigError> {
                check_dimensions::<P>(self.dims)?;
                Ok(Encoding { space: Space::Dense(self.dense(isa)), codec: Arc::new(self.dense(isa)) })
            }
        }
    };
}

vector_metric!(
    /// The straight-line distance.
    Euclidean
);
vector_metric!(
    /// The sum of the absolute differences.
    Manhattan
);
vector_metric!(
    /// One minus the cosine of the angle, from 0 to 2. Zero vectors are rejected.
    Cosine
);
vector_metric!(
    /// Minus the inner product, so that the largest product is the nearest. A radius may be negative.
    Dot
);
