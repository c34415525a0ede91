//! Continuous, exact nearest-neighbour and range queries over streams, as Timely Dataflow operators.

#[cfg(feature = "abomonation")]
mod abomonation;
mod answers;
mod batch;
mod error;
mod index;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod kernel;
mod logging;
mod metric;
#[path = "../operators/mod.rs"]
mod operators;
mod plan;
mod records;
mod routing;
mod shard;
mod slots;
mod window;

#[cfg(feature = "differential")]
pub use differential_dataflow;
pub use timely;

pub use error::ConfigError;
pub use index::sat::{Construction, Dealing, Supersteps};
pub use kernel::gpu::{Device, devices};
pub use logging::{Counts, LOGGER, LogEvent, Stage};
pub use metric::{Coordinates, Cosine, Dot, Euclidean, Haversine, Levenshtein, Manhattan, Metric, Scalar};
#[cfg(feature = "differential")]
pub use operators::Collections;
pub use operators::{Answers, Indexed, Live, Matches, Partitioned, Points, Reorder, Searches, Time, Window};
pub use plan::{Backend, Index, Plan, PlanBuilder, Routing};
pub use records::{Answer, Cause, Event, Key, Limit, Neighbor, Query, Reason, Rejected, SavedPoint, Update};
