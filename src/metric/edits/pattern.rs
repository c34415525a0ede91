//! Edit distance by Myers's bit-parallel method, with Hyyrö's step for swaps, within a band.
//!
//! The edit table has a row for each character of the pattern and a column for each of the other text. A word holds the
//! differences down 64 rows of one column. The distance is in the last cell, and values never fall along a diagonal. So we
//! follow the diagonal that ends in that cell, and stop as soon as it passes the cutoff.

use smallvec::{SmallVec, smallvec};

use super::text::Text;

const PLACES: usize = 128;
/// Up to this length, stopping early costs more in mispredicted branches than it saves.
const SHORT: usize = 16;

/// Where each character stands among 64 of a pattern's.
struct Block {
    /// For each character below 256, its entry in `positions`. Entry 0 is for those that the block lacks.
    narrow: [u8; 256],
    /// The other characters with their entries, in a hash table that is at most half full. Zero is a free place.
    wide: Option<Box<[(u32, u8); PLACES]>>,
    positions: [u64; 65],
}

impl Block {
    fn new(characters: impl Iterator<Item = u32>) -> Self {
        let mut block = Self { narrow: [0; 256], wide: None, positions: [0; 65] };
        for (position, character) in characters.enumerate() {
            let entry = block.narrow.get_mut(character as usize).unwrap_or_else(|| {
                let table = block.wide.get_or_insert_with(|| Box::new([(0, 0); PLACES]));
                let (key, entry) = &mut table[Self::place(table, character)];
                *key = character;
                entry
            });
            *entry = if *entry == 0 { position as u8 + 1 } else { *entry };
            block.positions[usize::from(*entry)] |= 1 << position;
        }
        block
    }

    #[inline]
    fn place(table: &[(u32, u8); PLACES], character: u32) -> usize {
        let mut place = character as usize % PLACES;
        // One test for "this character or none", so that the letters of one alphabet never mispredict.
        while (table[place].0 ^ character).min(table[place].0) != 0 {
            place = (place + 1) % PLACES;
        }
        place
    }

    #[inline(always)]
    fn positions_of(&self, character: u32) -> u64 {
        let wide = || self.wide.as_ref().map_or(0, |table| table[Self::place(table, character)].1);
        self.positions[usize::from(self.narrow.get(character as usize).copied().unwrap_or_else(wide))]
    }
}

/// 64 rows of one column, with a bit for each.
#[derive(Clone, Copy)]
struct Column {
    /// The cell is one more, or one less, than the cell above.
    up: u64,
    down: u64,
    /// The cell equals the one before it on its diagonal.
    level: u64,
    /// The row's character is the column's.
    equal: u64,
}

/// What the last row of one block passes to the first row of the next, each as 0 or 1.
#[derive(Clone, Copy)]
struct Carry {
    rise: u64,
    fall: u64,
    swap: u64,
}

impl Carry {
    const TOP: Self = Self { rise: 1, fall: 0, swap: 0 };
}

impl Column {
    const FIRST: Self = Self { up: !0, down: 0, level: 0, equal: 0 };

    /// Moves one column right.
    #[inline(always)]
    fn advance<const SWAPS: bool>(&mut self, equal: u64, above: Carry) -> Carry {
        let half_swapped = if SWAPS { equal & !self.level } else { 0 };
        let swapped = if SWAPS { (half_swapped << 1 | above.swap) & self.equal } else { 0 };
        let free = equal | above.fall;
        let level = ((free & self.up).wrapping_add(self.up) ^ self.up) | free | self.down | swapped;
        let (rises, falls) = (self.down | !(level | self.up), level & self.up);
        let (shifted_rises, shifted_falls) = (rises << 1 | above.rise, falls << 1 | above.fall);
        *self = Self { up: shifted_falls | !(level | shifted_rises), down: shifted_rises & level, level, equal };
        Carry { rise: rises >> 63, fall: falls >> 63, swap: half_swapped >> 63 }
    }
}

/// A text prepared for comparison with many others.
pub(super) struct Pattern<'a, const SWAPS: bool> {
    text: Text<'a>,
    blocks: SmallVec<[Block; 1]>,
}

impl<'a, const SWAPS: bool> Pattern<'a, SWAPS> {
    pub fn new(text: Text<'a>) -> Self {
        let block = |first: usize| Block::new((first..text.len().min(first + 64)).map(|at| text.get(at)));
        Self { text, blocks: (0..text.len()).step_by(64).map(block).collect() }
    }

    /// The distance if it is at most `cutoff`, and otherwise some number above `cutoff`.
    #[inline]
    pub fn distance(&self, other: Text, cutoff: usize) -> usize {
        let gap = self.text.len().abs_diff(other.len());
        match (&self.blocks[..], other) {
            ([], _) => gap,
            _ if gap > cutoff => gap,
            ([block], Text::Narrow(other)) => self.in_one_block(block, other, cutoff),
            ([block], Text::Wide(other)) => self.in_one_block(block, other, cutoff),
            _ => self.in_widening_bands(other, gap, cutoff),
        }
    }

    #[inline]
    fn in_one_block<C: Copy + Into<u32>>(&self, block: &Block, other: &[C], cutoff: usize) -> usize {
        let (rows, mut column) = (self.text.len(), Column::FIRST);
        let (before, along) = other.split_at(other.len().saturating_sub(rows));
        for &character in before {
            column.advance::<SWAPS>(block.positions_of(character.into()), Carry::TOP);
        }
        let mut score = rows.abs_diff(other.len());
        let cutoff = if along.len() <= SHORT { usize::MAX } else { cutoff };
        for (row, &character) in (rows - along.len()..).zip(along) {
            column.advance::<SWAPS>(block.positions_of(character.into()), Carry::TOP);
            score += (!column.level >> row & 1) as usize;
            if score > cutoff {
                break;
            }
        }
        score
    }

    /// A band that proves too narrow is soon left, so near texts cost little however high the cutoff is.
    fn in_widening_bands(&self, other: Text, gap: usize, cutoff: usize) -> usize {
        let (start, end) = self.text.shared_ends(other);
        let (rows, columns) = (self.text.len() - end, other.len() - end);
        let cutoff = cutoff.min(rows.max(columns) - start);
        let mut trial = gap + 64;
        loop {
            trial = if 4 * trial < cutoff { trial } else { cutoff };
            let score = match other {
                Text::Narrow(other) => self.in_band(rows, &other[..columns], start, trial),
                Text::Wide(other) => self.in_band(rows, &other[..columns], start, trial),
            };
            if score <= trial || trial == cutoff {
                return score;
            }
            trial *= 4;
        }
    }

    /// Compares the pattern's first `rows` characters with `other`. The first `start` of both are the same.
    ///
    /// A path must cross the `gap` diagonals between the first cell's and the last cell's. Each diagonal that it strays
    /// beyond those costs two more edits, so within the cutoff it strays by at most `(cutoff - gap) / 2`. Only the blocks
    /// that meet this band are advanced. Their neighbours are taken to rise by one at each step, as some real path does,
    /// so no cell is too low and those on a path within the band are exact.
    fn in_band<C: Copy + Into<u32>>(&self, rows: usize, other: &[C], start: usize, cutoff: usize) -> usize {
        let (taller, wider) = (rows.saturating_sub(other.len()), other.len().saturating_sub(rows));
        let mut score = taller + wider;
        if rows == start {
            return score;
        }
        // A swap reads the diagonals on either side of its own.
        let stray = (cutoff - score) / 2 + usize::from(SWAPS);
        let mut columns: SmallVec<[Column; 8]> = smallvec![Column::FIRST; rows.div_ceil(64)];
        let columns = &mut columns[..];
        // After the shared start, a cell holds its distance from the main diagonal.
        let falling = (1 << (start % 64)) - 1;
        columns[start / 64] = Column { up: !falling, down: falling, ..Column::FIRST };
        for (at, &character) in other.iter().enumerate().skip(start) {
            let band = at.saturating_sub(wider + stray).max(start) / 64..(at + taller + stray).min(rows - 1) / 64 + 1;
            let mut carry = Carry::TOP;
            for (column, block) in columns[band.clone()].iter_mut().zip(&self.blocks[band]) {
                carry = column.advance::<SWAPS>(block.positions_of(character.into()), carry);
            }
            if at >= start + wider {
                let row = at + taller - wider;
                score += (!columns[row / 64].level >> (row % 64) & 1) as usize;
                if score > cutoff {
                    break;
                }
            }
        }
        score
    }
}
