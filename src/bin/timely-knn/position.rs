//! The position types that the job runs on.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use timely_knn::{Coordinates, Scalar};

use crate::input::Row;

pub trait Position: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn of(row: &Row) -> Self;
}

impl Position for String {
    fn of(row: &Row) -> Self {
        row.text.clone()
    }
}

/// Coordinates that need no allocation in up to three dimensions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vector<S>(SmallVec<[S; 3]>);

impl<S: Copy> Vector<S> {
    #[inline]
    fn collect(numbers: &[f64], convert: impl Fn(f64) -> S) -> Self {
        Self(match *numbers {
            [x, y] => SmallVec::from_buf_and_len([x, y, 0.0].map(convert), 2),
            [x, y, z] => SmallVec::from_buf([x, y, z].map(convert)),
            _ => SmallVec::from_vec(numbers.iter().copied().map(convert).collect()),
        })
    }
}

impl Position for Vector<f64> {
    #[inline]
    fn of(row: &Row) -> Self {
        Self::collect(&row.numbers, |number| number)
    }
}

/// Used only when every input holds `f32`, so nothing is rounded.
impl Position for Vector<f32> {
    #[inline]
    fn of(row: &Row) -> Self {
        Self::collect(&row.numbers, |number| number as f32)
    }
}

impl<S: Scalar + Serialize + DeserializeOwned> Coordinates for Vector<S> {
    type Scalar = S;

    #[inline]
    fn coordinates(&self) -> &[S] {
        &self.0
    }

    fn from_coordinates(coordinates: &[S]) -> Self {
        Self(SmallVec::from_slice(coordinates))
    }
}
