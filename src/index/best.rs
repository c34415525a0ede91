//! Collects the nearest points offered to one query.

use smallvec::SmallVec;

use super::extras::{Extra, Role, thin};
use super::{Found, PointFacts, Scored};

/// A search remembers up to this many ties for each point that it wants.
const TIES_PER_WANT: usize = 32;

pub(crate) struct Best {
    pub query: u32,
    /// Nothing farther can be among the results. It falls as points are offered.
    pub bound: f64,
    /// Some points may not be [`Role::Steady`].
    filtered: bool,
    /// `want` points lie within the bound at every step.
    full: bool,
    want: usize,
    /// A push seldom finds more than two.
    steady: SmallVec<[Scored; 2]>,
    /// Boxed, as most searches have none.
    others: Option<Box<Others>>,
}

#[derive(Default)]
struct Others {
    extras: Vec<Extra>,
    thin_at: usize,
    /// Steady points at one distance, which lost on their keys.
    ties: Vec<Scored>,
    /// How many more ties there were, which are not kept.
    lost_ties: usize,
}

impl Others {
    fn add_tie(&mut self, tie: Scored, want: usize) {
        if self.ties.first().is_some_and(|earlier| earlier.distance > tie.distance) {
            self.ties.clear();
            self.lost_ties = 0;
        }
        if self.ties.len() < TIES_PER_WANT * want {
            self.ties.push(tie);
        } else {
            self.lost_ties += 1;
        }
    }
}

impl Best {
    pub fn new(query: u32, want: u32, within: f64, filtered: bool) -> Self {
        Self { query, bound: within, filtered, full: false, want: want as usize, steady: SmallVec::new(), others: None }
    }

    /// A search that has been offered nothing, within the bound that this one has reached.
    pub fn restarted(&self) -> Self {
        Self::new(self.query, self.want as u32, self.bound, self.filtered)
    }

    pub fn want(&self) -> usize {
        self.want
    }

    /// Makes room for this many offers.
    pub fn reserve(&mut self, offers: usize) {
        self.steady.reserve(offers);
    }

    #[inline]
    pub fn role(&self, point: u32, keys: &dyn PointFacts) -> Role {
        if self.filtered { keys.role(self.query, point) } else { Role::Steady }
    }

    #[inline]
    pub fn admits(&self, point: u32, keys: &dyn PointFacts) -> bool {
        self.role(point, keys) != Role::Hidden
    }

    /// Says whether the bound fell.
    #[inline]
    pub fn offer(&mut self, distance: f64, point: u32, keys: &dyn PointFacts) -> bool {
        if distance > self.bound {
            return false;
        }
        match self.role(point, keys) {
            Role::Hidden => false,
            Role::Steady => {
                let (offered, last) = (Scored { distance, point }, self.steady.get(self.want - 1));
                if last.is_some_and(|last| last.distance == distance && offered.rank(last, keys).is_gt()) {
                    self.others.get_or_insert_default().add_tie(offered, self.want);
                    return false;
                }
                self.steady.push(offered);
                // Selecting now and then costs less than a heap. Among ties the bound seldom falls, and the extras can wait.
                let is_due = self.steady.len() == self.want || self.steady.len() > self.want + self.want / 4;
                let has_fallen = is_due && self.select(keys);
                if has_fallen {
                    self.thin();
                }
                has_fallen
            }
            Role::Extra(presence) => {
                let others = self.others.get_or_insert_default();
                others.extras.push((Scored { distance, point }, presence));
                (others.extras.len() > others.thin_at + self.want || presence.weight as usize >= self.want)
                    && self.settle(keys)
            }
        }
    }

    /// Makes the bound as low as the points so far allow, and says whether it fell.
    pub fn settle(&mut self, keys: &dyn PointFacts) -> bool {
        self.select(keys) | self.thin()
    }

    /// Keeps the `want` nearest steady points, with the farthest of them last. Says whether the bound fell.
    fn select(&mut self, keys: &dyn PointFacts) -> bool {
        let before = self.bound;
        if self.steady.len() >= self.want {
            let (_, last, beaten) = self.steady.select_nth_unstable_by(self.want - 1, |a, b| a.rank(b, keys));
            (self.bound, self.full) = (last.distance, true);
            for tie in beaten.iter().filter(|beaten| beaten.distance == self.bound) {
                self.others.get_or_insert_default().add_tie(*tie, self.want);
            }
            self.steady.truncate(self.want);
        }
        self.bound < before
    }

    /// Drops the extras that cannot matter, and says whether the bound fell.
    fn thin(&mut self) -> bool {
        let before = self.bound;
        if let Some(others) = self.others.as_mut().filter(|others| !others.extras.is_empty()) {
            let mut steady = std::mem::take(&mut self.steady).into_vec();
            if let Some(bound) = thin(&mut steady, &mut others.extras, self.want, self.bound) {
                (self.bound, self.full) = (bound, true);
            }
            self.steady = steady.into();
            others.thin_at = 2 * others.extras.len();
        }
        self.bound < before
    }

    /// Ends the search.
    pub fn finish(&mut self, keys: &dyn PointFacts) {
        self.settle(keys);
        self.steady.sort_unstable_by(|a, b| a.rank(b, keys));
    }

    pub fn is_empty(&self) -> bool {
        self.steady.is_empty() && self.others.is_none()
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn found(&self) -> Found<'_> {
        let extras = self.others.as_ref().map_or(&[][..], |others| &others.extras);
        let ties = self.current_ties().map_or(0, |others| others.ties.len() + others.lost_ties) as u32;
        Found { steady: &self.steady, extras, bound: self.bound, ties }
    }

    fn current_ties(&self) -> Option<&Others> {
        self.others.as_deref().filter(|others| others.ties.first().is_some_and(|tie| tie.distance == self.bound))
    }

    /// The points within the bound that [`found`](Self::found) leaves out, unless they were too many to keep.
    pub fn ties(&self) -> Option<&[Scored]> {
        self.current_ties().map_or(Some(&[]), |others| (others.lost_ties == 0).then_some(&others.ties))
    }
}
