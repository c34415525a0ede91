//! Bad records, and what is wrong with them.

use serde::{Deserialize, Serialize};

pub(super) const MAX_K: usize = 10_000_000;

/// A record that was not used. It changes nothing: an earlier record with its key stays as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rejected<Q, K> {
    /// An update to the point with this key.
    Point(K, Reason),
    /// A change to the query with this key.
    Query(Q, Reason),
}

/// What is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The position has the wrong number of coordinates.
    #[error("the position has {found} dimensions, not {expected}")]
    Dimensions {
        /// The metric's dimensions.
        expected: usize,
        /// The position's dimensions.
        found: usize,
    },
    /// A coordinate is NaN or infinite.
    #[error("coordinate {} is not finite", axis + 1)]
    NotFinite {
        /// Which coordinate, from 0.
        axis: usize,
    },
    /// The position is so large or, under cosine and dot, so small that `f64` cannot hold its products.
    #[error("the coordinates are too large or too small to be multiplied: rescale them")]
    Magnitude,
    /// The latitude is beyond 90 degrees.
    #[error("the latitude is beyond 90 degrees")]
    Latitude,
    /// A zero vector has no direction, and so no cosine.
    #[error("a zero vector has no cosine distance")]
    ZeroVector,
    /// `k` is 0 or above [`Limit::MAX_K`](crate::Limit::MAX_K).
    #[error("k is {k}, and must be from 1 to {MAX_K}")]
    K {
        /// The `k` that was asked for.
        k: usize,
    },
    /// The radius is NaN, or negative under a metric that has no negative distances.
    #[error("the radius is negative or not a number")]
    Radius,
    /// A query with a `k` reached the range filter, or a self-join with one has alerts.
    #[error("the range filter takes a radius and no k, and so do the alerts of a self-join")]
    NotARange,
    /// A delete reached an append-only window.
    #[error("an append-only window takes no deletes")]
    DeleteInAppendOnly,
    /// A user-defined metric refused the position, or serde could not encode it.
    #[error("{0}")]
    Custom(String),
    /// A point came with a query's attributes, or a query with a point's.
    #[error("a point has a query's attributes, or a query a point's")]
    Attributes,
    /// A point's position is a line, a polygon or several points.
    #[error("only a query can be a shape: a point must be a single point")]
    NotAPoint,
    /// A shape, or one of its parts, has no corners.
    #[error("the shape is empty, or has an empty part")]
    EmptyShape,
    /// A line has one corner.
    #[error("a line has fewer than two corners")]
    ShortLine,
    /// A ring has one or two corners, besides the one that closes it.
    #[error("a ring has fewer than three corners")]
    ShortRing,
    /// A shape has too many corners.
    #[error("the shape has {found} corners, and may have at most {most}")]
    Corners {
        /// The shape's corners.
        found: usize,
        /// The limit.
        most: usize,
    },
    /// A shape's corner has a longitude beyond 360 degrees.
    #[error("the longitude of a corner is beyond 360 degrees")]
    Longitude,
    /// A shape is a geometry collection.
    #[error("a geometry collection cannot be a query: give its members as one multi form, or as a query each")]
    Collection,
    /// A hash has the wrong length.
    #[error("the hash has {found} bits, not {expected}")]
    HashBits {
        /// The metric's bits.
        expected: usize,
        /// The hash's bits.
        found: usize,
    },
    /// A hash has a character that is not a hexadecimal digit.
    #[error("the hash has a character that is not a hexadecimal digit")]
    NotHexadecimal,
    /// A velocity is not finite or has the wrong number of parts, or a speed or a course is out of range.
    #[error(
        "a velocity needs a finite number for each axis or, on the globe, a speed from 0 and a course from 0 to 360"
    )]
    Velocity,
    /// A point, or a query with a velocity, does not say when it was at its position.
    #[error("a track that moves needs a time")]
    NoTime,
}
