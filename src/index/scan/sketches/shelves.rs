//! Points sorted onto shelves, each for one range of sizes and one layout of sketch.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::kernel::Isa;
use crate::kernel::sliced::{Block, LANES, MOST_WORDS};
use crate::metric::Layout;

/// Fewer sketches than this are compared one by one, since a block costs the same however empty it is.
const FEWEST_TO_SLICE: usize = 24;

/// Which shelf a point belongs on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label {
    least_size: usize,
    pub layout: Layout,
}

impl Label {
    pub fn new(size: usize, layout: Layout) -> Self {
        Self { least_size: size & !Self::spread(size), layout }
    }

    /// Sizes share a shelf if their first five binary digits agree.
    fn spread(size: usize) -> usize {
        (size + 1).next_power_of_two().div_ceil(32) - 1
    }

    #[inline]
    pub fn sizes(&self) -> RangeInclusive<usize> {
        self.least_size..=self.least_size + Self::spread(self.least_size)
    }
}

/// Points in parallel columns, without gaps. A *place* is an index into them.
#[derive(Default)]
pub(super) struct Shelf {
    pub label: Label,
    pub slots: Vec<u32>,
    /// Empty if the sketches are exact.
    pub rows: Vec<Arc<[u64]>>,
    sketches: Vec<u64>,
    /// The sketches again, sliced. A change drops its block, and the next search that needs it makes it again.
    blocks: Vec<Option<Block>>,
}

impl Shelf {
    #[inline]
    pub fn sketch(&self, place: usize) -> &[u64] {
        let words = self.label.layout.words as usize;
        &self.sketches[place * words..][..words]
    }

    /// Its places in runs of up to [`LANES`].
    #[inline]
    pub fn run(&self, number: usize) -> (Range<usize>, Option<&Block>) {
        let places = number * LANES..self.slots.len().min((number + 1) * LANES);
        (places, self.blocks.get(number).and_then(Option::as_ref))
    }

    pub fn runs(&self) -> usize {
        self.slots.len().div_ceil(LANES)
    }

    fn drop_block_at(&mut self, place: usize) {
        self.blocks.get_mut(place / LANES).map(Option::take);
    }

    fn slice(&mut self, isa: Isa) {
        let words = self.label.layout.words as usize;
        if self.slots.len() < FEWEST_TO_SLICE || words > MOST_WORDS {
            return self.blocks.clear();
        }
        self.blocks.resize_with(self.runs(), || None);
        for (block, sketches) in self.blocks.iter_mut().zip(self.sketches.chunks(LANES * words)) {
            if block.is_none() && sketches.len() >= FEWEST_TO_SLICE * words {
                *block = Some(Block::new(isa, sketches, words));
            }
        }
    }
}

/// In order of their labels. None is empty.
#[derive(Default)]
pub(super) struct Shelves(Vec<Shelf>);

impl Shelves {
    pub fn all(&self) -> &[Shelf] {
        &self.0
    }

    fn find(&self, label: Label) -> Result<usize, usize> {
        self.0.binary_search_by_key(&label, |shelf| shelf.label)
    }

    pub fn get(&self, label: Label) -> &Shelf {
        &self.0[self.find(label).expect("a live point has a shelf")]
    }

    /// Gives the point's place. `sketch` fills in its sketch.
    pub fn insert(&mut self, label: Label, slot: u32, row: Option<Arc<[u64]>>, sketch: impl FnOnce(&mut [u64])) -> u32 {
        let index = self.find(label).unwrap_or_else(|index| {
            self.0.insert(index, Shelf { label, ..Shelf::default() });
            index
        });
        let shelf = &mut self.0[index];
        let (place, start) = (shelf.slots.len(), shelf.sketches.len());
        shelf.slots.push(slot);
        shelf.rows.extend(row);
        shelf.sketches.resize(start + label.layout.words as usize, 0);
        sketch(&mut shelf.sketches[start..]);
        shelf.drop_block_at(place);
        place as u32
    }

    /// Gives the slot of the point that takes over the place, if one does.
    pub fn remove(&mut self, label: Label, place: u32) -> Option<u32> {
        let index = self.find(label).expect("a live point has a shelf");
        let (shelf, place, words) = (&mut self.0[index], place as usize, label.layout.words as usize);
        let last = shelf.slots.len() - 1;
        if last == 0 {
            self.0.remove(index);
            if self.0.is_empty() {
                self.0 = Vec::new();
            }
            return None;
        }
        shelf.slots.swap_remove(place);
        if !shelf.rows.is_empty() {
            shelf.rows.swap_remove(place);
        }
        shelf.sketches.copy_within(last * words.., place * words);
        shelf.sketches.truncate(last * words);
        shelf.drop_block_at(place);
        shelf.drop_block_at(last);
        if 8 * last < shelf.slots.capacity() {
            shelf.slots.shrink_to(2 * last);
            shelf.rows.shrink_to(2 * last);
            shelf.sketches.shrink_to(2 * last * words);
        }
        shelf.slots.get(place).copied()
    }

    /// Brings the blocks up to date.
    pub fn slice(&mut self, isa: Isa) {
        self.0.iter_mut().for_each(|shelf| shelf.slice(isa));
    }
}
