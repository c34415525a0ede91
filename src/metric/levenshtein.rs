//! Edit distance, by Myers's bit-parallel method. A row is the scalar values, two to a word.

use std::sync::Arc;

use super::{Codec, Encoding, Metric, Sealed, Space};
use crate::{ConfigError, Reason};

/// No character has this value. It pads odd rows and marks free places in a [`Block`].
const NO_CHARACTER: u32 = u32::MAX;
const PLACES: usize = 128;

/// The fewest insertions, deletions and replacements of Unicode scalar values that turn one string into another.
///
/// ```
/// use timely_knn::{Levenshtein, Metric};
///
/// assert_eq!(Levenshtein::new().distance(&"año".into(), &"anos".into()), 2.0);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Levenshtein;

impl Levenshtein {
    /// The metric. Strings may have any length, and are compared as they are: no case folding, no normalisation.
    pub fn new() -> Self {
        Self
    }
}

impl Metric for Levenshtein {
    type Point = String;

    fn distance(&self, a: &String, b: &String) -> f64 {
        let [a, b] = [a, b].map(|text| text.chars().map(u32::from).collect::<Vec<_>>());
        Pattern::new(&a).distance(&b, usize::MAX) as f64
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }

    fn into_space(self, _: Sealed) -> Result<Encoding<String>, ConfigError> {
        Ok(Encoding { space: Space::Text, codec: Arc::new(self) })
    }
}

impl Codec<String> for Levenshtein {
    fn check(&self, _: &String) -> Result<(), Reason> {
        Ok(())
    }

    fn encode(&self, text: &String, words: &mut Vec<u64>) {
        let mut values = text.chars().map(u32::from);
        while let Some(first) = values.next() {
            words.push(bytemuck::cast([first, values.next().unwrap_or(NO_CHARACTER)]));
        }
    }

    fn decode(&self, row: &[u64]) -> String {
        characters(row).iter().map(|&value| char::from_u32(value).expect("rows hold characters")).collect()
    }
}

#[inline]
pub(crate) fn characters(row: &[u64]) -> &[u32] {
    let values = bytemuck::cast_slice(row);
    values.strip_suffix(&[NO_CHARACTER]).unwrap_or(values)
}

/// Where each character stands among 64 of a pattern's: a hash table that is at most half full.
struct Block {
    characters: [u32; PLACES],
    positions: [u64; PLACES],
}

impl Block {
    fn new(characters: &[u32]) -> Self {
        let mut block = Self { characters: [NO_CHARACTER; PLACES], positions: [0; PLACES] };
        for (position, &character) in characters.iter().enumerate() {
            let place = block.place(character);
            block.characters[place] = character;
            block.positions[place] |= 1 << position;
        }
        block
    }

    #[inline]
    fn place(&self, character: u32) -> usize {
        let mut place = character as usize % PLACES;
        // One test for "this character or none", so that ASCII never mispredicts.
        while (self.characters[place] ^ character).min(!self.characters[place]) != 0 {
            place = (place + 1) % PLACES;
        }
        place
    }
}

/// The differences down 64 rows of one column of the edit table: bits that rise and bits that fall.
#[derive(Clone, Copy)]
struct Column {
    up: u64,
    down: u64,
}

impl Column {
    const FIRST: Self = Self { up: !0, down: 0 };

    /// Moves one column right. Takes the horizontal difference above the block, and gives that at row `last`.
    #[inline(always)]
    fn advance(&mut self, block: &Block, character: u32, (rise, fall): (u64, u64), last: usize) -> (u64, u64) {
        let equal = block.positions[block.place(character)] | fall;
        let diagonal = ((equal & self.up).wrapping_add(self.up) ^ self.up) | equal | self.down;
        let (rises, falls) = (self.down | !(diagonal | self.up), diagonal & self.up);
        let (shifted_rises, shifted_falls) = (rises << 1 | rise, falls << 1 | fall);
        *self = Self { up: shifted_falls | !(diagonal | shifted_rises), down: shifted_rises & diagonal };
        (rises >> last & 1, falls >> last & 1)
    }
}

/// A string prepared for comparison with many others.
pub(crate) struct Pattern {
    len: usize,
    blocks: smallvec::SmallVec<[Block; 1]>,
}

impl Pattern {
    pub fn new(characters: &[u32]) -> Self {
        Self { len: characters.len(), blocks: characters.chunks(64).map(Block::new).collect() }
    }

    /// The distance if it is at most `cutoff`, and otherwise some number above `cutoff`.
    #[inline]
    pub fn distance(&self, text: &[u32], cutoff: usize) -> usize {
        let gap = self.len.abs_diff(text.len());
        let Some((last, upper)) = self.blocks.split_last().filter(|_| gap <= cutoff) else { return gap };
        let (mut score, mut bottom) = (self.len, Column::FIRST);
        let mut columns = vec![Column::FIRST; upper.len()];
        for (done, &character) in text.iter().enumerate() {
            let carry = columns
                .iter_mut()
                .zip(upper)
                .fold((1, 0), |carry, (column, block)| column.advance(block, character, carry, 63));
            let (rise, fall) = bottom.advance(last, character, carry, (self.len - 1) % 64);
            score = score + rise as usize - fall as usize;
            // Each remaining character lowers the score by one at most.
            if score.saturating_sub(text.len() - done - 1) > cutoff {
                break;
            }
        }
        score
    }
}
