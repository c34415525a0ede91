//! What a metric is, and how a user's own becomes rows: each is the position in bincode.

use std::any::Any;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::encoding::check_round_trip;
use super::space::Custom;
use super::{Codec, Encoding, Sealed, Space, append_padded};
use crate::{ConfigError, Reason};

/// A distance between positions of your own type.
///
/// `distance` must be symmetric, and give the same result on every worker. A NaN counts as infinity.
///
/// ```
/// use timely_knn::{Metric, Plan};
///
/// struct Minutes;
///
/// impl Metric for Minutes {
///     type Point = u32;
///
///     fn distance(&self, a: &u32, b: &u32) -> f64 {
///         (a.abs_diff(*b) % 60).min(60 - a.abs_diff(*b) % 60).into()
///     }
///
///     fn obeys_triangle_inequality(&self) -> bool {
///         true
///     }
/// }
///
/// assert_eq!(Minutes.distance(&58, &3), 5.0);
/// assert!(Plan::builder(Minutes).build().is_ok());
/// ```
pub trait Metric: Sized + Send + Sync + 'static {
    /// The type of a position. It travels between workers in bincode.
    type Point: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The distance between two positions that pass [`check`](Self::check).
    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64;

    /// Promises that `d(a, c) <= d(a, b) + d(b, c)`, up to one part in 100,000, which lets a tree skip most pairs.
    fn obeys_triangle_inequality(&self) -> bool {
        false
    }

    /// Refuses a position, which sends its record to the rejects stream.
    fn check(&self, _position: &Self::Point) -> Result<(), Reason> {
        Ok(())
    }

    /// How the built-in metrics reach their fast paths. Other crates cannot name its types, and so cannot override it.
    #[doc(hidden)]
    fn into_space(self, _: Sealed) -> Result<Encoding<Self::Point>, ConfigError> {
        let erased = Arc::new(Erased(self));
        Ok(Encoding { space: Space::Custom(erased.clone()), codec: erased })
    }
}

struct Erased<M>(M);

impl<M: Metric> Codec<M::Point> for Erased<M> {
    fn check(&self, position: &M::Point) -> Result<(), Reason> {
        self.0.check(position)?;
        check_round_trip(position, "position")
    }

    fn encode(&self, position: &M::Point, words: &mut Vec<u64>) {
        append_padded(words, &bincode::serialize(position).expect("the position was checked"));
    }

    fn decode(&self, row: &[u64]) -> M::Point {
        bincode::deserialize(bytemuck::cast_slice(row)).expect("the position was checked")
    }
}

impl<M: Metric> Custom for Erased<M> {
    fn item(&self, row: &[u64]) -> Arc<dyn Any + Send + Sync> {
        Arc::new(self.decode(row))
    }

    fn distance(&self, a: &dyn Any, b: &dyn Any) -> f64 {
        let [a, b] = [a, b].map(|item| item.downcast_ref().expect("items come from this metric"));
        let distance = self.0.distance(a, b);
        // Adding zero turns -0 into 0, so that equal distances have equal bits.
        if distance.is_nan() { f64::INFINITY } else { distance + 0.0 }
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.0.obeys_triangle_inequality()
    }
}
