//! Collects the nearest points offered to one query.

use std::cmp::Ordering;

use super::PointKeys;

/// A point's slot, at its canonical distance from some query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scored {
    pub distance: f64,
    pub point: u32,
}

impl Scored {
    #[inline]
    pub fn rank(&self, other: &Self, keys: &dyn PointKeys) -> Ordering {
        if self.distance == other.distance {
            keys.order(self.point, other.point)
        } else if self.distance < other.distance {
            Ordering::Less
        } else {
            Ordering::Greater
        }
    }
}

pub(crate) struct Best {
    pub query: u32,
    /// Nothing farther can be among the results. It falls as points are offered.
    pub bound: f64,
    /// The index of the pull, if that does not see every point.
    filter: Option<usize>,
    want: usize,
    found: Vec<Scored>,
}

impl Best {
    pub fn new(query: u32, want: u32, within: f64, filter: Option<usize>) -> Self {
        Self { query, bound: within, filter, want: want as usize, found: Vec::new() }
    }

    #[inline]
    pub fn admits(&self, point: u32, keys: &dyn PointKeys) -> bool {
        self.filter.is_none_or(|pull| keys.admits(pull, point))
    }

    /// Takes an admitted point, and says whether the bound fell.
    #[inline]
    pub fn offer(&mut self, distance: f64, point: u32, keys: &dyn PointKeys) -> bool {
        if distance > self.bound {
            return false;
        }
        self.found.push(Scored { distance, point });
        // Selecting now and then costs less than a heap.
        (self.found.len() == self.want || self.found.len() > self.want + self.want / 4) && self.settle(keys)
    }

    /// Makes the bound as low as the points so far allow, and says whether it fell.
    pub fn settle(&mut self, keys: &dyn PointKeys) -> bool {
        if self.found.len() < self.want {
            return false;
        }
        let last = self.found.select_nth_unstable_by(self.want - 1, |a, b| a.rank(b, keys)).1.distance;
        self.found.truncate(self.want);
        std::mem::replace(&mut self.bound, last) > last
    }

    /// The results, nearest first.
    pub fn finish(mut self, keys: &dyn PointKeys) -> Vec<Scored> {
        self.found.sort_unstable_by(|a, b| a.rank(b, keys));
        self.found.truncate(self.want);
        self.found
    }
}
