//! The queries as the grid knows them.

#[derive(Clone, Copy)]
pub(super) struct Ball<const D: usize> {
    pub at: [f64; D],
    /// In the embedding.
    pub radius: f64,
    /// Negative while there is none. The query is in the cells while it has one.
    pub guard: f64,
    pub group: u32,
    pub most_hits: u32,
    /// In the push that `round` names.
    pub hits: u32,
    pub round: u32,
}

impl<const D: usize> Ball<D> {
    pub fn new(at: [f64; D], group: u32) -> Self {
        Self { at, radius: 0.0, guard: -1.0, group, most_hits: 0, hits: 0, round: 0 }
    }
}

/// When the parts of the query index split.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The paper's MAX: the most queries in a grid cell.
    pub cell: usize,
    /// The most in a leaf of a KDB-tree.
    pub leaf: usize,
}

impl Sizes {
    /// The benchmark's `index-costs` scenario compares these with others. Unit tests split sooner, to split often.
    pub const CHOSEN: Self = if cfg!(test) { Self { cell: 256, leaf: 32 } } else { Self { cell: 1024, leaf: 64 } };
}

pub(super) struct Balls<const D: usize> {
    pub by_slot: Vec<Ball<D>>,
    pub sizes: Sizes,
}

impl<const D: usize> std::ops::Index<u32> for Balls<D> {
    type Output = Ball<D>;

    #[inline]
    fn index(&self, slot: u32) -> &Ball<D> {
        &self.by_slot[slot as usize]
    }
}

impl<const D: usize> std::ops::IndexMut<u32> for Balls<D> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Ball<D> {
        &mut self.by_slot[slot as usize]
    }
}
