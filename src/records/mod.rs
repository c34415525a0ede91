//! What goes into the operators and what comes out of them.

mod input;
mod output;
mod rejection;
mod saved;
mod tagged;

use std::hash::Hash;

use serde::{Serialize, de::DeserializeOwned};

pub use input::{Limit, Query, Update};
pub use output::{Answer, Cause, Event, Neighbor};
pub use rejection::{Reason, Rejected};
pub(crate) use saved::Expiry;
pub use saved::SavedPoint;
pub(crate) use tagged::Tag;
pub use tagged::{Attributes, Tagged};

/// A type that can name points, queries or groups. Equal distances rank by its `Ord`.
///
/// Integers, `String`s, tuples and structs that derive the listed traits all qualify. A key owns its data, so `&str` does not.
pub trait Key: Clone + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + 'static> Key for K {}
