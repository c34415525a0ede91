//! The points that a search cannot simply rank: those that come or go within its span, and stacks.
//!
//! The search gives all of them that lie within its bound. They also lower that bound: once `want` points are there
//! to stay, nothing farther can matter from then on.

use std::collections::BinaryHeap;

use super::Scored;
use crate::batch::Step;

/// What a point is to one search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Hidden,
    /// One point, seen at every step of the search.
    Steady,
    Extra(Presence),
}

/// From step `birth` to the search's last, an extra stands for at least `weight` points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence {
    pub birth: Step,
    pub weight: u32,
    pub is_stack: bool,
}

impl Presence {
    /// Whether it lowers the bound from the first step.
    pub fn counts_throughout(self) -> bool {
        self.birth == 0 && self.weight > 0
    }
}

pub(crate) type Extra = (Scored, Presence);

/// A distance as an integer that orders as it does, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The nearest points whose weights add up to `want`.
struct Nearest {
    by_distance: BinaryHeap<(i64, u32)>,
    weight: usize,
    want: usize,
}

impl Nearest {
    fn add(&mut self, distance: f64, weight: u32) {
        // A tie with the last would only be pushed and popped again, and whole-number distances have thousands.
        if self.bound().is_some_and(|bound| distance >= bound) {
            return;
        }
        self.by_distance.push((ordered(distance.to_bits() as i64), weight));
        self.weight += weight as usize;
        while let Some(&(_, last)) =
            self.by_distance.peek().filter(|(_, last)| self.weight - *last as usize >= self.want)
        {
            self.weight -= last as usize;
            self.by_distance.pop();
        }
    }

    fn bound(&self) -> Option<f64> {
        self.by_distance
            .peek()
            .filter(|_| self.weight >= self.want)
            .map(|&(bits, _)| f64::from_bits(ordered(bits) as u64))
    }
}

/// Drops what lies beyond `within`, or beyond `want` points that stay from its first step on. Ties are kept. Gives the
/// distance that holds `want` points at every step, if there is one. `steady` must lie within `within`.
pub(super) fn thin(steady: &mut Vec<Scored>, extras: &mut Vec<Extra>, want: usize, within: f64) -> Option<f64> {
    extras.retain(|(scored, _)| scored.distance <= within);
    let weight = steady.len() + extras.iter().map(|(_, presence)| presence.weight as usize).sum::<usize>();
    if weight < want {
        return None;
    }
    // If too few are nearer than `within`, it is the bound at every step, and nothing is dropped.
    let nearer = steady.iter().filter(|scored| scored.distance < within).count()
        + extras.iter().filter(|(scored, _)| scored.distance < within).map(|(_, it)| it.weight as usize).sum::<usize>();
    if nearer < want && steady.len() >= want {
        return Some(within);
    }
    let mut nearest = Nearest { by_distance: BinaryHeap::with_capacity(steady.len() + 2), weight: 0, want };
    steady.iter().for_each(|scored| nearest.add(scored.distance, 1));
    extras.sort_unstable_by(|a, b| a.1.birth.cmp(&b.1.birth).then(a.0.distance.total_cmp(&b.0.distance)));
    let mut first_bound = nearest.bound();
    extras.retain(|&(Scored { distance, .. }, presence)| {
        let matters = nearest.bound().is_none_or(|bound| distance <= bound);
        if matters && presence.weight > 0 {
            nearest.add(distance, presence.weight);
            first_bound = if presence.birth == 0 { nearest.bound() } else { first_bound };
        }
        matters
    });
    steady.retain(|scored| first_bound.is_none_or(|bound| scored.distance <= bound));
    first_bound
}
