//! The queries' guards. Changes to them are collected, and reach the cells just before points do.

use super::balls::{Ball, Balls, Sizes};
use super::cells::Cell;
use crate::metric::Space;
use crate::slots::{grown, put};

/// When more than one in this many of a group's balls change at once, placing them all costs less than moving those.
const BULK: usize = 4;

/// A query as it was last ordered.
#[derive(Clone, Copy)]
pub(super) struct Ordered<const D: usize> {
    pub at: [f64; D],
    pub group: u32,
    pub most_hits: u32,
    guard: Option<f64>,
    changed: bool,
}

pub(super) struct Guards<const D: usize> {
    pub ordered: Vec<Ordered<D>>,
    /// The queries as the cells have them.
    pub balls: Balls<D>,
    /// The outermost cell of each group.
    pub cells: Vec<Cell<D>>,
    changed: Vec<u32>,
}

impl<const D: usize> Guards<D> {
    pub fn new() -> Self {
        let balls = Balls { by_slot: Vec::new(), sizes: Sizes::CHOSEN };
        Self { ordered: Vec::new(), balls, cells: Vec::new(), changed: Vec::new() }
    }

    pub fn insert(&mut self, slot: u32, at: [f64; D], group: u32) {
        let changed = self.ordered.get(slot as usize).is_some_and(|query| query.changed);
        put(&mut self.ordered, slot, Ordered { at, group, most_hits: 0, guard: None, changed });
    }

    pub fn set(&mut self, slot: u32, guard: Option<f64>) {
        let query = &mut self.ordered[slot as usize];
        if std::mem::replace(&mut query.guard, guard) != guard && !std::mem::replace(&mut query.changed, true) {
            self.changed.push(slot);
        }
    }

    /// Takes a guard away at once, in the middle of a push.
    pub fn withdraw(&mut self, slot: u32) {
        self.cells[self.balls[slot].group as usize].remove(slot, &self.balls);
        (self.balls[slot].guard, self.ordered[slot as usize].guard) = (-1.0, None);
    }

    /// Brings the cells up to date.
    pub fn place(&mut self, space: &Space) {
        let (mut leaving, mut coming) = (Vec::new(), Vec::new());
        self.balls.by_slot.resize(self.ordered.len(), Ball::new([0.0; D], 0));
        for slot in self.changed.drain(..) {
            let (ball, query) = (&self.balls[slot], &mut self.ordered[slot as usize]);
            query.changed = false;
            leaving.extend((ball.guard >= 0.0).then_some((ball.group, slot)));
            coming.extend(query.guard.map(|_| (query.group, slot)));
        }
        leaving.sort_unstable();
        for run in leaving.chunk_by(|a, b| a.0 == b.0) {
            let (group, cell) = (run[0].0, &mut self.cells[run[0].0 as usize]);
            let bulk = run.len() * BULK > cell.len();
            for &(_, slot) in run {
                if !bulk {
                    cell.remove(slot, &self.balls);
                }
                self.balls[slot].guard = -1.0;
            }
            if bulk {
                let staying = std::mem::take(cell).members().into_iter().filter(|&slot| self.balls[slot].guard >= 0.0);
                coming.extend(staying.map(|slot| (group, slot)));
            }
        }
        coming.sort_unstable();
        for run in coming.chunk_by(|a, b| a.0 == b.0) {
            for &(group, slot) in run {
                let Ordered { at, most_hits, guard, .. } = self.ordered[slot as usize];
                let guard = guard.expect("only guarded queries are placed");
                self.balls[slot] = Ball { guard, radius: space.reach(guard), most_hits, ..Ball::new(at, group) };
            }
            let (cell, slots) = (grown(&mut self.cells, run[0].0), run.iter().map(|&(_, slot)| slot));
            if run.len() * BULK > cell.len() {
                *cell = Cell::build(&cell.members().into_iter().chain(slots).collect::<Vec<_>>(), &self.balls);
            } else {
                slots.for_each(|slot| cell.insert(slot, &self.balls));
            }
        }
    }
}
