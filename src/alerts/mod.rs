//! Turns the answers of range queries into alerts. It knows nothing of timely.
//!
//! The queries are asked at their radius plus the exit margin, so an answer holds every point that may count as inside.
//! Each pair of a query and a point is then in one of three states:
//!
//! ```text
//!              in the answer             within the radius: Enter
//!     absent <---------------> nearby ------------------------------> inside --+ after the dwell time,
//!        ^                                                             |  ^    | once: Dwell
//!        +--------------------- out of the answer: Exit ---------------+  +----+
//! ```
//!
//! A path that comes within the radius is a crossing if its pair is inside neither before nor after.
//!
//! The states go by keys, so they carry over when a point moves or a query is replaced. Answers can be computed again,
//! so a snapshot holds only which pairs are inside.

mod crossings;
mod records;
mod tracker;

pub(crate) use crossings::{Crossings, Gate};
pub use records::{Alert, AlertKind, CrossingSide, SavedAlert};
pub(crate) use tracker::{Input, OwnRules, Rules, Tracker};
