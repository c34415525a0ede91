//! The queries, each with a sketch in every layout that it has met.

use std::sync::OnceLock;

use smallvec::{SmallVec, smallvec};

use crate::batch::Row;
use crate::kernel::sliced::{MOST_WORDS, Ones};
use crate::metric::{Layout, Sketched};
use crate::slots::grown;

#[derive(Default)]
pub(super) struct Query {
    pub row: Row,
    pub size: usize,
}

pub(super) struct QuerySketch {
    pub words: SmallVec<[u64; 4]>,
    pub ones: Ones,
}

/// The queries' sketches in one layout, by slot. Each is made by the first search that needs it.
pub(super) struct Sketches {
    layout: Layout,
    by_slot: Vec<OnceLock<QuerySketch>>,
}

impl Sketches {
    #[inline]
    pub fn get(&self, slot: u32, query: &Query, metric: &dyn Sketched) -> &QuerySketch {
        self.by_slot[slot as usize].get_or_init(|| {
            let mut words = smallvec![0; self.layout.words as usize];
            metric.sketch(&query.row, self.layout, &mut words);
            QuerySketch { ones: if words.len() <= MOST_WORDS { Ones::of(&words) } else { Ones::default() }, words }
        })
    }

    #[inline]
    pub fn prefetch(&self, slot: u32) {
        self.by_slot[slot as usize].get().inspect(|sketch| sketch.ones.prefetch());
    }
}

#[derive(Default)]
pub(super) struct Queries {
    pub by_slot: Vec<Query>,
    sketches: Vec<Sketches>,
}

impl Queries {
    pub fn set(&mut self, slot: u32, query: Query) {
        *grown(&mut self.by_slot, slot) = query;
        self.sketches.iter_mut().for_each(|sketches| *grown(&mut sketches.by_slot, slot) = OnceLock::new());
    }

    /// Makes room for sketches in this layout.
    pub fn expect(&mut self, layout: Layout) {
        if self.sketches.iter().all(|sketches| sketches.layout != layout) {
            self.sketches.push(Sketches { layout, by_slot: self.by_slot.iter().map(|_| OnceLock::new()).collect() });
        }
    }

    pub fn sketches(&self, layout: Layout) -> &Sketches {
        self.sketches.iter().find(|sketches| sketches.layout == layout).expect("the layout was expected")
    }
}
