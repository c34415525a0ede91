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

    /// The time at which it leaves a time window, unless it never does.
    pub fn expires_at(&self) -> Option<&T> {
        if let Expiry::At(time) = &self.expiry { Some(time) } else { None }
    }

    /// How many more upserts make it leave a count window.
    pub fn expires_after(&self) -> Option<u64> {
        if let Expiry::AfterUpserts(upserts) = self.expiry { Some(upserts) } else { None }
    }
}

/// Stored by users: add variants at the end only.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Expiry<T> {
    At(T),
    AfterUpserts(u64),
    Never,
}

impl<T> Expiry<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Expiry<U> {
        match self {
            Self::At(time) => Expiry::At(convert(time)),
            Self::AfterUpserts(upserts) => Expiry::AfterUpserts(upserts),
            Self::Never => Expiry::Never,
        }
    }
}
