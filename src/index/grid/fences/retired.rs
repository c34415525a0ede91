//! Shapes whose queries were just removed.
//!
//! A query that asks again is removed and inserted, in the same span or the next. It then finds its indexes here.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::metric::shapes::Shape;

/// By a hash of the row: those of this span, and those of the one before.
#[derive(Default)]
pub(super) struct Retired([HashMap<u64, Shape>; 2]);

impl Retired {
    pub fn keep(&mut self, shape: Shape) {
        if shape.has_indexes() {
            self.0[0].insert(FixedState::default().hash_one(shape.row()), shape);
        }
    }

    pub fn take(&mut self, row: &[u64]) -> Option<Shape> {
        if self.0.iter().all(HashMap::is_empty) {
            return None;
        }
        let hash = FixedState::default().hash_one(row);
        self.0.iter_mut().find_map(|shapes| shapes.remove(&hash)).filter(|shape| shape.row() == row)
    }

    /// Starts a span.
    pub fn age(&mut self) {
        self.0[1] = std::mem::take(&mut self.0[0]);
    }
}
