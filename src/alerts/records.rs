//! What alerts report, and what a snapshot holds of them.

use serde::{Deserialize, Serialize};

use crate::{Cause, Neighbor};

/// A point entering a query's range, staying in it, or leaving it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert<Q, K> {
    /// The pair. An exit carries the last distance at which the point was still inside, and a crossing the least
    /// distance on its path.
    pub neighbor: Neighbor<Q, K>,
    /// What happened.
    pub kind: AlertKind,
    /// Why the point entered or left. A dwell has no cause.
    pub cause: Option<Cause>,
    /// For a crossing that cuts a line.
    pub side: Option<CrossingSide>,
}

impl<Q: Ord, K: Ord> PartialEq for Alert<Q, K> {
    fn eq(&self, other: &Self) -> bool {
        (&self.neighbor, self.kind, self.cause, self.side) == (&other.neighbor, other.kind, other.cause, other.side)
    }
}

impl<Q: Ord, K: Ord> Eq for Alert<Q, K> {}

/// What an [`Alert`] reports. One query's alerts at one time are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AlertKind {
    /// The point is beyond the radius plus the exit margin, or the point or the query is gone.
    Exit,
    /// The point is within the radius, and was not inside before.
    Enter,
    /// The point entered one dwell time ago, and has not left since.
    Dwell,
    /// The path from the point's last fix to its new one came within the radius, and the point is inside neither before
    /// nor after. Only [`crossings`](crate::Live::crossings) reports these.
    Cross,
}

/// Where a path comes out of its last cut of a line, looking along the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum CrossingSide {
    Left,
    Right,
}

impl CrossingSide {
    /// `left` or `right`.
    pub fn name(self) -> &'static str {
        if self == Self::Left { "left" } else { "right" }
    }
}

impl AlertKind {
    /// `exit`, `enter`, `dwell` or `cross`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exit => "exit",
            Self::Enter => "enter",
            Self::Dwell => "dwell",
            Self::Cross => "cross",
        }
    }
}

/// A point that has entered a query's range and not left it, as a snapshot holds that. Store it with any serde format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedAlert<T, Q, K> {
    pub(crate) query: Q,
    pub(crate) point: K,
    pub(crate) dwells_at: Option<T>,
}

impl<T, Q, K> SavedAlert<T, Q, K> {
    /// The query's key.
    pub fn query(&self) -> &Q {
        &self.query
    }

    /// The point's key.
    pub fn point(&self) -> &K {
        &self.point
    }

    /// When its dwell alert is due, unless it has had that or gets none.
    pub fn dwells_at(&self) -> Option<&T> {
        self.dwells_at.as_ref()
    }

    pub(crate) fn map_time<U>(self, convert: impl FnOnce(T) -> U) -> SavedAlert<U, Q, K> {
        SavedAlert { query: self.query, point: self.point, dwells_at: self.dwells_at.map(convert) }
    }
}
