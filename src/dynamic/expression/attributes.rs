//! What a point or a query carries for the conditions.

use serde::{Deserialize, Serialize};

use super::parsed::Expression;
use super::row::Row;

/// One type serves points and queries, since in a self-join a record is both. Checkpoints store these.
///
/// Queries with equal attributes share work, so a query's row should hold only the cells that are read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attributes {
    /// The record's cells.
    pub row: Row,
    /// A query's own condition.
    pub condition: Option<Expression>,
}

/// Whether the point is a candidate for the query: the conditions `shared` by all queries, and its own, are all true.
#[inline]
pub fn admits(shared: &[Expression], query: &Attributes, point: &Attributes) -> bool {
    let holds = |condition: &Expression| condition.evaluate(&query.row, &point.row) == Some(true);
    shared.iter().all(holds) && query.condition.as_ref().is_none_or(holds)
}
