//! Bad settings.

use crate::{Index, Reason};

/// A setting that cannot work. It is reported before any dataflow runs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The metric was given no dimensions, more than 65,536, or another number than its position type holds.
    #[error("positions cannot have {0} dimensions here: it must be from 1 to 65536, and fit the position type")]
    Dimensions(usize),
    /// The index cannot serve the metric.
    #[error("the {index:?} index cannot serve this metric: it needs {needs}")]
    Index {
        /// The index that was asked for.
        index: Index,
        /// What the metric lacks.
        needs: &'static str,
    },
    /// Routing by cell was asked for without the grid index.
    #[error("routing by cell needs the grid index")]
    Routing,
    /// The Vulkan backend or a device was asked for, and no such device works.
    #[error("no usable Vulkan device: {0}")]
    NoDevice(String),
    /// The thread pool could not be started.
    #[error("cannot start the matching threads: {0}")]
    Threads(String),
    /// The window has no width, or a negative one.
    #[error("a window must have a positive width")]
    EmptyWindow,
    /// The limit of a self-join is bad.
    #[error("bad limit: {0}")]
    Limit(Reason),
    /// The period or the batch of [`Supersteps`](crate::Supersteps) is zero.
    #[error("the period and the batch of supersteps must be at least 1")]
    Supersteps,
    /// The exit margin of [`AlertRules`](crate::AlertRules) is negative, infinite or NaN.
    #[error("an exit margin must be a finite number, and not negative")]
    ExitMargin,
    /// The dwell time of [`AlertRules`](crate::AlertRules) is negative.
    #[error("a dwell time must not be negative")]
    Dwell,
    /// An engine or a cluster was given no workers in a process, or too many.
    #[error("a process cannot have {0} workers: it must be from 1 to 1024")]
    Workers(usize),
    /// The plan's condition cannot be used in this way.
    #[error("bad use of a condition: {0}")]
    Condition(&'static str),
    /// A text does not name a way of folding.
    #[error("a fold must be one of `case`, `accents` and `case,accents`")]
    Fold,
    /// Motion was asked for under a metric in which nothing can move.
    #[error("looking ahead and crossings need haversine, shapes, or euclidean in two or three dimensions")]
    Motion,
    /// Two choices rule each other out, or a name is unknown.
    #[error("{0}")]
    Choice(&'static str),
}
