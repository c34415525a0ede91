//! What a snapshot holds of a point.

use serde::{Deserialize, Serialize};

use super::Update;

/// A live point and when it expires, as a snapshot holds it. Store it with any serde format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPoint<T, K, P, G = ()> {
    pub(crate) update: Update<K, P, G>,
    pub(crate) expiry: Expiry<T>,
}

impl<T, K, P, G> SavedPoint<T, K, P, G> {
    /// The update that put the point where it is.
    pub fn update(&self) -> &Update<K, P, G> {
        &self.update
    }
}

/// Stored by users: add variants at the end only.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Expiry<T> {
    At(T),
    AfterUpserts(u64),
    Never,
}
