//! What the two indexes are told of points.

use std::cmp::Ordering;

use super::classes::Classes;
use crate::index::{PointFacts, Role};
use crate::metric::AttributeTable;

/// For the main index: it hides the points that a query's condition refuses.
pub(super) struct Screened<'a> {
    pub keys: &'a dyn PointFacts,
    pub table: &'a dyn AttributeTable,
    pub classes: &'a Classes,
}

impl PointFacts for Screened<'_> {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.keys.order(a, b)
    }

    #[inline]
    fn admits(&self, query: u32, point: u32) -> bool {
        let class = self.classes.queries.group(query);
        let holds = self.table.holds(class, point);
        self.classes.count_test(class, holds);
        holds
    }

    fn role(&self, query: u32, point: u32) -> Role {
        if self.admits(query, point) { self.keys.role(query, point) } else { Role::Hidden }
    }

    fn wins_tie(&self, query: u32, point: u32) -> bool {
        self.keys.wins_tie(query, point)
    }
}
