//! The timely operators. They own frontiers and capabilities, and leave the logic to the engine-free modules.
//!
//! ```text
//! points  -> ingest -> window -> census -> exchange -> query index -> match -> answers -> changes
//! queries -> ingest -> window -> census -> exchange -------^------------------> |
//!                                   +-> spans -^           +--- guards, asks ---+
//! ```

mod alert_rules;
mod alerts;
mod answers;
mod changes;
mod crossings;
mod details;
#[cfg(feature = "differential")]
mod differential;
mod events;
mod exchange;
mod filter;
mod fixed;
mod ingest;
mod knn;
mod live;
mod matching;
mod plumbing;
mod query_index;
mod questions;
mod rank;
mod reorder;
mod resizing;
mod results;
mod revisions;
mod search;
mod searches;
mod share;
mod snapshot;
mod spans;
mod stages;
mod standing;
mod tracking;
mod window;

use timely::order::TotalOrder;
use timely::progress::Timestamp;

pub use alert_rules::AlertRules;
#[cfg(feature = "differential")]
pub use differential::Collections;
pub use filter::{Indexed, Matches, Partitioned};
pub use live::{Live, Points};
pub use reorder::Reorder;
pub use results::{Alerts, Answers};
pub use searches::Searches;
pub use share::Shared;
pub use window::Window;

pub(crate) use changes::{changes, whole_answers};
pub(crate) use details::{ReadValues, pairs_of};
pub(crate) use events::{causes, events};
pub(crate) use fixed::search_fixed;
pub(crate) use plumbing::{RowQueue, Stateless, addressed, ignore_frontiers, send};
pub(crate) use stages::{SelfQueries, Stages};
pub(crate) use standing::{Extras, ReadExtras, Standing};
pub(crate) use tracking::{Tracking, pairs_inside, track};
pub(crate) use window::{Deltas, Extent, WindowInputs, hold_queries};

/// A timestamp that the operators can use: any totally ordered one, such as an integer or a `Duration`.
///
/// That rules out the inside of differential's `iterate`.
pub trait Time: Timestamp + TotalOrder {}

impl<T: Timestamp + TotalOrder> Time for T {}
