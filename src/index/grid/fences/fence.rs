//! A query's shape with its guard, and the list of those.

use smallvec::SmallVec;

use crate::metric::shapes::{Bounds, Shape, Surface};

pub(super) struct Fence {
    pub shape: Shape,
    /// No other fence has had it.
    pub serial: u64,
    /// Negative while there is none.
    pub guard: f64,
    pub group: u32,
    /// As in its last pull.
    pub want: u32,
    /// In the push that `round` names.
    pub hits: u32,
    pub round: u32,
}

impl Fence {
    /// Boxes that share no place, and have every place within the guard.
    pub fn surroundings(&self, surface: Surface) -> SmallVec<[Bounds; 2]> {
        if self.guard < 0.0 { SmallVec::new() } else { surface.surroundings(&self.shape.outline().bounds, self.guard) }
    }
}

/// By slot.
#[derive(Default)]
pub(super) struct Fences(pub Vec<Option<Fence>>);

impl std::ops::Index<u32> for Fences {
    type Output = Fence;

    #[inline]
    fn index(&self, slot: u32) -> &Fence {
        self.0[slot as usize].as_ref().expect("the slot is in use")
    }
}

impl std::ops::IndexMut<u32> for Fences {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Fence {
        self.0[slot as usize].as_mut().expect("the slot is in use")
    }
}
