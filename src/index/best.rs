//! Collects the nearest points offered to one query.

use smallvec::SmallVec;

use super::extras::{Extra, Presence, Role, thin};
use super::{Found, PointFacts, Scored};

/// Unless it is told otherwise, a search remembers up to this many ties for each point that it wants.
const TIES_PER_WANT: u32 = 32;

pub(crate) struct Best {
    pub query: u32,
    /// Nothing farther can be among the results. It falls as points are offered.
    pub bound: f64,
    /// Some points may not be [`Role::Steady`].
    filtered: bool,
    /// `want` points lie within the bound at every step.
    full: bool,
    want: usize,
    /// In a push, the distance at which the query's guard decides ties. Otherwise it is NaN.
    guard: f64,
    /// A push seldom finds more than two.
    steady: SmallVec<[Scored; 2]>,
    ties: Ties,
    /// Boxed, as most searches have none.
    others: Option<Box<Others>>,
}

#[derive(Default)]
struct Others {
    extras: Vec<Extra>,
    thin_at: usize,
}

/// Points at one distance, which lost on their keys. None is a stack.
#[derive(Default)]
struct Ties {
    points: SmallVec<[u32; 4]>,
    distance: f64,
    /// How many there were. Only the first `most` are kept.
    count: u32,
    most: u32,
}

impl Ties {
    /// The distances that it is given never rise.
    #[inline]
    fn add(&mut self, Scored { distance, point }: Scored) {
        if distance != self.distance {
            self.points.clear();
            (self.distance, self.count) = (distance, 0);
        }
        self.count += 1;
        if self.count <= self.most {
            self.points.push(point);
        }
    }
}

impl Best {
    pub fn new(query: u32, want: u32, within: f64, filtered: bool) -> Self {
        let ties = Ties { most: want.saturating_mul(TIES_PER_WANT), ..Ties::default() };
        let (want, steady, guard) = (want as usize, SmallVec::new(), f64::NAN);
        Self { query, bound: within, filtered, full: false, want, guard, steady, ties, others: None }
    }

    pub fn keeping_ties(mut self, most: u32) -> Self {
        self.ties.most = most;
        self
    }

    /// Makes its bound the query's guard, which leaves out the points that lose their tie with that.
    pub fn guarded(self) -> Self {
        Self { guard: self.bound, ..self }
    }

    /// A search that has been offered nothing, within the bound that this one has reached.
    pub fn restarted(&self) -> Self {
        let ties = Ties { most: self.ties.most, ..Ties::default() };
        Self { full: false, steady: SmallVec::new(), ties, others: None, ..*self }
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
        distance <= self.bound && self.offer_as(self.role(point, keys), Scored { distance, point }, keys)
    }

    /// As [`offer`](Self::offer), for a point within the bound whose role is known.
    #[inline]
    pub fn offer_as(&mut self, role: Role, offered: Scored, keys: &dyn PointFacts) -> bool {
        let loses_tie = || {
            offered.distance == self.guard && !keys.wins_tie(self.query, offered.point) || self.loses_tie(offered, keys)
        };
        match role {
            Role::Hidden => false,
            Role::Steady | Role::Extra(Presence { is_stack: false, .. }) if loses_tie() => {
                self.ties.add(offered);
                false
            }
            Role::Steady => {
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
                others.extras.push((offered, presence));
                (others.extras.len() > others.thin_at + self.want || presence.weight as usize >= self.want)
                    && self.settle(keys)
            }
        }
    }

    /// Whether the point, which is no stack, ranks behind `want` steady ones for its key alone.
    #[inline]
    pub fn loses_tie(&self, point: Scored, keys: &dyn PointFacts) -> bool {
        self.steady
            .get(self.want - 1)
            .is_some_and(|last| last.distance == point.distance && point.rank(last, keys).is_gt())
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
            beaten.iter().filter(|beaten| beaten.distance == self.bound).for_each(|&tie| self.ties.add(tie));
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
        self.steady.is_empty() && self.ties.points.is_empty() && self.others.is_none()
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn found(&self) -> Found<'_> {
        let extras = self.others.as_ref().map_or(&[][..], |others| &others.extras);
        let ties = if self.ties.distance == self.bound { self.ties.count } else { 0 };
        Found { steady: &self.steady, extras, bound: self.bound, ties }
    }

    /// The points at the bound that [`found`](Self::found) leaves out, unless they were too many to keep.
    pub fn ties(&self) -> Option<&[u32]> {
        self.ties.points.get(..self.found().ties as usize)
    }
}
