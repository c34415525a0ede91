//! Metrics: each has one canonical distance, which every index and backend must reproduce bit for bit.

mod ahead;
mod anatomy;
mod approach;
mod attribute_table;
mod condition;
mod coordinates;
mod custom;
mod dense;
mod edits;
#[cfg(feature = "fold")]
mod fold;
mod ground;
mod hamming;
mod haversine;
mod jaccard;
mod payloads;
#[cfg(feature = "shapes")]
pub(crate) mod shapes;
mod sketch;
mod space;
mod tagged_codec;
#[cfg(test)]
pub(crate) mod tests;
mod tracks;

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

pub use ahead::{Ahead, Track};
pub(crate) use anatomy::{Anatomy, PAYLOAD, append_part, decode_part, split_row};
pub(crate) use approach::Target;
pub(crate) use attribute_table::{Analysis, Attribute, AttributeTable, Condition, Selector};
pub use condition::Conditioned;
pub use coordinates::{Coordinates, Scalar};
pub use dense::{Cosine, Dot, Euclidean, Manhattan};
pub(crate) use dense::{Dense, Form};
pub use edits::{Levenshtein, Osa};
#[cfg(feature = "fold")]
pub use fold::{Fold, Folded};
pub(crate) use ground::{Ground, Motion, Xyz};
pub use hamming::Hamming;
pub use haversine::Haversine;
pub(crate) use haversine::METRES_PER_DEGREE;
pub use jaccard::Jaccard;
pub use payloads::Carrying;
pub(crate) use sketch::{Layout, Measure, Sketched};
pub(crate) use space::{Item, Space};
#[cfg(feature = "dynamic")]
pub(crate) use tracks::LARGEST_SPEED;
pub(crate) use tracks::Tracks;

use crate::kernel::Isa;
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
        Ok(custom::encoding(self))
    }
}

pub use sealed::{Codec, Encoding, Sealed, Side};

mod sealed {
    use super::{Arc, Condition, Isa, Reason, Space};

    pub struct Sealed(pub(crate) Isa);

    pub struct Encoding<P> {
        pub(crate) space: Space,
        pub(crate) codec: Arc<dyn Codec<P>>,
    }

    /// Whose position it is.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Side {
        Point,
        Query,
    }

    /// Turns positions into the rows that a [`Space`] works on, and back.
    pub trait Codec<P>: Send + Sync {
        fn check(&self, position: &P) -> Result<(), Reason>;
        /// Also refuses what only the other side may have.
        fn check_as(&self, position: &P, _side: Side) -> Result<(), Reason> {
            self.check(position)
        }
        /// Appends a position that passed `check`.
        fn encode(&self, position: &P, words: &mut Vec<u64>);
        fn decode(&self, row: &[u64]) -> P;
        /// What is folded out of texts, if anything. Snapshots store it.
        fn folding(&self) -> Option<&'static str> {
            None
        }
        fn condition(&self) -> Option<Arc<dyn Condition>> {
            None
        }

        fn has_payloads(&self) -> bool {
            false
        }
    }
}

/// Appends `values` to `words`, with zeros up to the next whole word.
#[inline]
fn append_padded<V: bytemuck::Pod>(words: &mut Vec<u64>, values: &[V]) {
    let start = words.len();
    words.resize(start + size_of_val(values).div_ceil(8), 0);
    bytemuck::cast_slice_mut(&mut words[start..])[..values.len()].copy_from_slice(values);
}
