//! A query's shape with its guard, and the list of those.

use smallvec::SmallVec;

use crate::metric::shapes::{Bounds, Shape, Strip, Surface};

pub(super) struct Fence {
    pub shape: Shape,
    /// No other fence has had this number.
    pub serial: u64,
    /// Negative while there is no guard.
    pub guard: f64,
    /// It has every place within the guard. It is narrowed when the fence joins the atlas.
    pub strip: Strip,
    /// The atlas has it with this guard.
    pub is_mapped: bool,
    /// While it is not mapped: how many more of the points that its balls caught were in vain than twice the others.
    pub waste: i32,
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

impl Fences {
    /// The fence that an entry of the atlas stands for, unless that has changed since.
    #[inline]
    pub fn mapped(&self, slot: u32) -> Option<&Fence> {
        self.0[slot as usize].as_ref().filter(|fence| fence.is_mapped)
    }
}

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
