//! Counts the bits in which a query's sketch differs from each of 512 others at once.
//!
//! The sketches are *sliced*: row `i` of a block has bit `i` of them all, each in its own *lane*. A number for each lane
//! is likewise held as one row for each binary digit, and is added to with the logic of an adder circuit. That needs only
//! AND, OR and XOR, which every processor has at its full width, and it reads only the rows where the query has a one.
//!
//! Let a sketch have `w` bits, of which `z` are zeros, and let it share `s` of the query's `q` ones. The two differ in
//! `(q - s) + (w - z - s)` bits, which is `q + w - (z + 2s)`. So we add up the *score* `z + 2s`, starting from the
//! zeros, which the block holds in the rows after the sketches'.

use std::array::from_fn;
use std::ops::Range;

use super::Isa;

pub(crate) const LANES: usize = 512;
/// The rows of a block are numbered in 16 bits.
pub(crate) const MOST_WORDS: usize = 1023;
/// A score is at most twice the bits of a sketch.
const MOST_DIGITS: usize = 17;

/// One bit of each lane.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Row([u64; 8]);

impl Row {
    #[inline(always)]
    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(from_fn(|word| combine(self.0[word], other.0[word])))
    }

    /// Adds two rows to this digit, and gives what is carried to the next.
    #[inline(always)]
    fn add(&mut self, a: Self, b: Self) -> Self {
        let (either, both) = (a.with(b, |a, b| a ^ b), a.with(b, |a, b| a & b));
        let carry = self.with(either, |own, either| own & either).with(both, |a, b| a | b);
        *self = self.with(either, |own, either| own ^ either);
        carry
    }
}

/// Adds eight rows to three digits, and gives what is carried to the fourth.
#[inline(always)]
fn add_eight([ones, twos, fours]: &mut [Row; 3], row: impl Fn(usize) -> Row) -> Row {
    let low = twos.add(ones.add(row(0), row(1)), ones.add(row(2), row(3)));
    let high = twos.add(ones.add(row(4), row(5)), ones.add(row(6), row(7)));
    fours.add(low, high)
}

#[inline(always)]
pub(crate) fn differing_bits(a: &[u64], b: &[u64]) -> usize {
    a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones() as usize).sum()
}

/// A query's sketch as the rows to add, in eights. The last eight is filled up with a row that is all zeros.
#[derive(Default)]
pub(crate) struct Ones {
    rows: Box<[[u16; 8]]>,
    count: usize,
}

impl Ones {
    pub fn of(sketch: &[u64]) -> Self {
        let count = sketch.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        let mut rows = vec![[(64 * sketch.len() + 63) as u16; 8]; count.div_ceil(8)];
        let ones = sketch.iter().enumerate().flat_map(|(at, &word)| super::bits(word).map(move |bit| 64 * at + bit));
        rows.as_flattened_mut().iter_mut().zip(ones).for_each(|(row, one)| *row = one as u16);
        Self { rows: rows.into(), count }
    }

    pub fn prefetch(&self) {
        super::prefetch(&self.rows);
    }
}

/// Up to [`LANES`] sketches of one length.
pub(crate) struct Block {
    rows: Box<[Row]>,
    /// The lanes that hold a sketch.
    used: Row,
}

impl Block {
    /// The sketches lie end to end, and each has `words` words.
    pub fn new(isa: Isa, sketches: &[u64], words: usize) -> Self {
        let (mut rows, mut used) = (vec![Row::default(); 64 * (words + 1)], Row::default());
        isa.run(
            #[inline(always)]
            || {
                for (lane, sketch) in sketches.chunks_exact(words).enumerate() {
                    let zeros = sketch.iter().map(|word| u64::from(word.count_zeros())).sum();
                    for (square, &word) in rows.as_chunks_mut::<64>().0.iter_mut().zip(sketch.iter().chain([&zeros])) {
                        square[lane % 64].0[lane / 64] = word;
                    }
                    used.0[lane / 64] |= 1 << (lane % 64);
                }
                for square in rows.as_chunks_mut().0 {
                    transpose(square);
                }
            },
        );
        Self { rows: rows.into(), used }
    }

    /// A bit for each lane whose sketch differs from the query's in a number of bits within the range.
    #[inline(always)]
    pub fn differing_in(&self, query: &Ones, range: Range<usize>) -> [u64; 8] {
        let (rows, width) = (&self.rows[..], self.rows.len() - 64);
        let zeros: &[Row; 64] = rows.last_chunk().expect("a block ends with its counts");
        // Shared ones count double, so they are added from the second digit.
        let (mut low, mut middle): ([Row; 3], [Row; 3]) = (from_fn(|at| zeros[1 + at]), from_fn(|at| zeros[4 + at]));
        let mut high: [Row; MOST_DIGITS - 7] = from_fn(|at| zeros[7 + at]);
        let high = &mut high[..(2 * width).ilog2() as usize + 1 - 7];
        for eights in query.rows.chunks(8) {
            let mut carries = [Row::default(); 8];
            for (carry, eight) in carries.iter_mut().zip(eights) {
                *carry = add_eight(
                    &mut low,
                    #[inline(always)]
                    |at| rows[usize::from(eight[at])],
                );
            }
            let mut carry = add_eight(
                &mut middle,
                #[inline(always)]
                |at| carries[at],
            );
            for digit in &mut *high {
                carry = digit.add(carry, Row::default());
            }
        }
        let fewer_than = {
            #[inline(always)]
            |bits: usize| {
                // No score is above this when `bits` is 0, and it fits the digits as `query.count <= width`.
                let Some(beaten) = (query.count + width).checked_sub(bits) else { return self.used };
                let mut greater = Row::default();
                let mut compare = |at: usize, digit: Row| {
                    let zero = ((beaten >> at & 1) as u64).wrapping_sub(1);
                    greater = greater.with(digit, |greater, digit| greater & digit | zero & (greater | digit));
                };
                compare(0, zeros[0]);
                (0..3).for_each(|at| compare(1 + at, low[at]));
                (0..3).for_each(|at| compare(4 + at, middle[at]));
                high.iter().enumerate().for_each(|(at, &digit)| compare(7 + at, digit));
                greater.with(self.used, |greater, used| greater & used)
            }
        };
        let near = fewer_than(range.end);
        if range.start == 0 { near.0 } else { near.with(fewer_than(range.start), |near, nearer| near & !nearer).0 }
    }
}

/// Transposes eight squares of 64 by 64 bits, which lie side by side, by exchanging ever smaller corners.
#[inline(always)]
fn transpose(square: &mut [Row; 64]) {
    for side in [32, 16, 8, 4, 2, 1] {
        let mask = u64::MAX / ((1 << side) + 1);
        for rows in square.chunks_exact_mut(2 * side) {
            let (upper, lower) = rows.split_at_mut(side);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let change = upper.with(*lower, |upper, lower| (upper >> side ^ lower) & mask);
                *upper = upper.with(change, |upper, change| upper ^ change << side);
                *lower = lower.with(change, |lower, change| lower ^ change);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn a_block_finds_the_sketches_that_differ_in_so_many_bits() {
        let mut rng = Rng::with_seed(7);
        for (words, lanes) in [(1, 512), (2, 1), (3, 65), (4, 511), (9, 64), (32, 70), (MOST_WORDS, 6)] {
            let mut sketch = |density: usize| -> Vec<u64> {
                let mut word = || [0, !0, rng.u64(..), rng.u64(..) & rng.u64(..), 1 << rng.u32(..64)][density % 5];
                (0..words).map(|_| word()).collect()
            };
            let (sketches, queries): (Vec<_>, Vec<_>) =
                ((0..lanes).map(&mut sketch).collect(), (0..5).map(&mut sketch).collect());
            for (isa, query) in Isa::available().flat_map(|isa| queries.iter().map(move |query| (isa, query))) {
                let (block, ones) = (Block::new(isa, &sketches.concat(), words), Ones::of(query));
                let differs = |sketch: &[u64], bit: usize| (sketch[bit / 64] ^ query[bit / 64]) >> (bit % 64) & 1 == 1;
                let counts: Vec<_> =
                    sketches.iter().map(|sketch| (0..64 * words).filter(|&bit| differs(sketch, bit)).count()).collect();
                let edges =
                    counts.iter().take(6).flat_map(|&count| [0..count, count..count + 1, count + 1..usize::MAX]);
                for range in edges.chain([0..usize::MAX, 0..64 * words, 0..1]) {
                    let found = isa.run(|| block.differing_in(&ones, range.clone()));
                    for lane in 0..LANES {
                        let expected = counts.get(lane).is_some_and(|count| range.contains(count));
                        assert_eq!(found[lane / 64] >> (lane % 64) & 1 == 1, expected, "{isa:?}, {words}, {range:?}");
                    }
                }
            }
        }
    }
}
