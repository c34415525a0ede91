//! A point with its distance.

use std::cmp::Ordering;

use super::PointFacts;

/// A point's slot, at its canonical distance from some query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scored {
    pub distance: f64,
    pub point: u32,
}

impl Scored {
    #[inline]
    pub fn rank(&self, other: &Self, keys: &(impl PointFacts + ?Sized)) -> Ordering {
        if self.distance == other.distance {
            keys.order(self.point, other.point)
        } else if self.distance < other.distance {
            Ordering::Less
        } else {
            Ordering::Greater
        }
    }
}
