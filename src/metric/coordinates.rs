//! The position types of the vector metrics.

use serde::{Serialize, de::DeserializeOwned};

/// `f32` or `f64`. Distances are computed in `f64` either way, so equal numbers give equal distances in both.
pub trait Scalar: sealed::Sealed + Copy + Into<f64> + Send + Sync + 'static {}

impl Scalar for f32 {}
impl Scalar for f64 {}

mod sealed {
    pub trait Sealed: bytemuck::Pod {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// A position that is a list of numbers: a `Vec` of `f32` or `f64`, an array of up to 32 (serde's limit), or your own type.
#[diagnostic::on_unimplemented(note = "use a `Vec` of `f32` or `f64`, or an array of up to 32 of them")]
pub trait Coordinates: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The type of one coordinate.
    type Scalar: Scalar;

    /// The number of coordinates, if the type fixes it.
    const DIMENSIONS: Option<usize> = None;

    /// The coordinates.
    fn coordinates(&self) -> &[Self::Scalar];

    /// The position whose [`coordinates`](Self::coordinates) were these. Snapshots use it.
    fn from_coordinates(coordinates: &[Self::Scalar]) -> Self;
}

impl<S: Scalar, const N: usize> Coordinates for [S; N]
where
    Self: Serialize + DeserializeOwned,
{
    type Scalar = S;
    const DIMENSIONS: Option<usize> = Some(N);

    fn coordinates(&self) -> &[S] {
        self
    }

    fn from_coordinates(coordinates: &[S]) -> Self {
        std::array::from_fn(|axis| coordinates[axis])
    }
}

impl<S: Scalar + Serialize + DeserializeOwned> Coordinates for Vec<S> {
    type Scalar = S;

    fn coordinates(&self) -> &[S] {
        self
    }

    fn from_coordinates(coordinates: &[S]) -> Self {
        coordinates.to_vec()
    }
}
