//! Metrics: each has one canonical distance, which every index and backend must reproduce bit for bit.
//!
//! A [`Space`] works on rows of words. A [`Codec`] makes those of positions, and a [`Metric`] names one of each.

mod ahead;
mod anatomy;
mod approach;
mod attribute_table;
mod condition;
mod coordinates;
mod definition;
mod dense;
mod edits;
mod encoding;
#[cfg(feature = "fold")]
mod fold;
#[cfg(feature = "shapes")]
mod geometries;
mod ground;
mod hamming;
mod haversine;
mod jaccard;
mod payloads;
#[cfg(feature = "shapes")]
pub(crate) mod shapes;
mod sketch;
mod space;
mod sphere;
mod tagged_codec;
#[cfg(test)]
pub(crate) mod tests;
mod tracks;
mod vectors;

pub use ahead::{Ahead, Track};
pub(crate) use anatomy::{Anatomy, PAYLOAD, append_part, decode_part, split_row};
pub(crate) use approach::Target;
pub(crate) use attribute_table::{Analysis, Attribute, AttributeTable, Condition, Selector};
pub use condition::Conditioned;
pub use coordinates::{Coordinates, Scalar};
pub use definition::Metric;
pub(crate) use dense::{Dense, Form};
pub use edits::{Levenshtein, Osa};
use encoding::append_padded;
pub(crate) use encoding::row_of;
pub use encoding::{Codec, Encoding, Sealed, Side};
#[cfg(feature = "fold")]
pub use fold::{Fold, Folded};
#[cfg(feature = "shapes")]
pub use geometries::Shapes;
pub(crate) use ground::{Ground, Motion, Xyz};
pub use hamming::Hamming;
pub use haversine::Haversine;
pub use jaccard::Jaccard;
pub use payloads::WithPayloads;
pub(crate) use sketch::{Layout, Measure, Sketched};
pub(crate) use space::{Item, Space};
pub(crate) use sphere::METRES_PER_DEGREE;
#[cfg(feature = "dynamic")]
pub(crate) use tracks::LARGEST_SPEED;
pub(crate) use tracks::Tracks;
pub use vectors::{Cosine, Dot, Euclidean, Manhattan};
