//! What this crate's benchmarks and picture need of its insides. It is no part of the API, and may change at any time.

pub use crate::index::grid::exhibit::QueryIndex;

use crate::Plan;
use crate::batch::Rows;

/// Positions as they travel between workers.
#[derive(serde::Serialize, serde::Deserialize, PartialEq)]
pub struct Column(Rows);

impl Column {
    /// Packs the positions that the plan accepts.
    pub fn of<P>(plan: &Plan<P>, positions: &[P]) -> Self {
        let mut rows = Rows::default();
        positions.iter().for_each(|position| _ = plan.encode(position, crate::metric::Side::Point, &mut rows));
        Self(rows)
    }
}
