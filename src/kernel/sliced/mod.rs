//! Counts the bits in which a query's sketch differs from each of 512 others at once.
//!
//! The sketches are *sliced*: row `i` of a block has bit `i` of them all, each in its own *lane*. A number for each lane
//! is likewise held as one row for each binary digit, and is added to with the logic of an adder circuit. That needs only
//! bitwise logic, which every processor has at its full width, and it reads only the rows where the query has a one.
//!
//! Let a sketch have `w` bits, of which `z` are zeros, and let it share `s` of the query's `q` ones. The two differ in
//! `(q - s) + (w - z - s)` bits, which is `q + w - (z + 2s)`. So we add up the *score* `z + 2s`, starting from the
//! zeros, which the block holds in the rows after the sketches'.

mod adders;

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast};

use super::Isa;
use adders::Adder;

pub(crate) const LANES: usize = 512;
/// The rows of a block are numbered in 16 bits.
pub(crate) const MOST_WORDS: usize = 1023;

/// One bit of each lane.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
struct Row([u64; 8]);

impl Row {
    #[inline(always)]
    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(from_fn(|word| combine(self.0[word], other.0[word])))
    }
}

/// A number in each lane, lowest digit first.
struct Scores<A: Adder, const DIGITS: usize> {
    adder: A,
    digits: [A::Row; DIGITS],
}

impl<A: Adder, const DIGITS: usize> Scores<A, DIGITS> {
    /// Adds two rows to one digit, and gives what is carried to the next.
    #[inline(always)]
    fn add_two(&mut self, digit: usize, a: A::Row, b: A::Row) -> A::Row {
        let carry;
        (self.digits[digit], carry) = self.adder.add(self.digits[digit], a, b);
        carry
    }

    /// Adds twice each of four rows, and gives what is carried to digit 3.
    #[inline(always)]
    fn add_four(&mut self, [a, b, c, d]: [A::Row; 4]) -> A::Row {
        let (low, high) = (self.add_two(1, a, b), self.add_two(1, c, d));
        self.add_two(2, low, high)
    }

    /// Adds twice each of eight rows, and gives what is carried to digit 4.
    #[inline(always)]
    fn add_eight(&mut self, row: impl Fn(usize) -> A::Row) -> A::Row {
        let low = self.add_four([row(0), row(1), row(2), row(3)]);
        let high = self.add_four([row(4), row(5), row(6), row(7)]);
        self.add_two(3, low, high)
    }

    #[inline(always)]
    fn carry_to(&mut self, first: usize, mut carry: A::Row) {
        for digit in first..DIGITS {
            carry = self.add_two(digit, carry, Zeroable::zeroed());
        }
    }

    /// The lanes whose score is above `limit`: those that overflow when its complement is added.
    #[inline(always)]
    fn above(&self, limit: usize) -> Row {
        static COMPLEMENTS: [Row; 2] = [Row([!0; 8]), Row([0; 8])];
        let mut carry = Zeroable::zeroed();
        for digit in 0..DIGITS {
            carry = self.adder.add(carry, self.digits[digit], cast(COMPLEMENTS[limit >> digit & 1])).1;
        }
        cast(carry)
    }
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
    words: usize,
}

impl Ones {
    pub fn of(sketch: &[u64]) -> Self {
        let count = sketch.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        let mut rows = vec![[(64 * sketch.len() + 63) as u16; 8]; count.div_ceil(8)];
        let ones = sketch.iter().enumerate().flat_map(|(at, &word)| super::bits(word).map(move |bit| 64 * at + bit));
        rows.as_flattened_mut().iter_mut().zip(ones).for_each(|(row, one)| *row = one as u16);
        Self { rows: rows.into(), count, words: sketch.len() }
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
    #[inline]
    pub fn differing_in(&self, isa: Isa, query: &Ones, range: Range<usize>) -> [u64; 8] {
        match isa {
            Isa::Portable => self.by_length(adders::Portable, query, range),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(token) => token.run(
                #[inline(always)]
                || self.by_length(token, query, range),
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(token) => token.run(
                #[inline(always)]
                || self.by_length(token, query, range),
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => self.by_length(adders::Neon, query, range),
        }
    }

    /// A score is at most twice the bits of a sketch. With its digits counted at compile time, they stay in registers.
    #[inline(always)]
    fn by_length<A: Adder>(&self, adder: A, query: &Ones, range: Range<usize>) -> [u64; 8] {
        match query.words {
            ..4 => self.compare::<A, 9>(adder, query, range),
            4..16 => self.compare::<A, 11>(adder, query, range),
            _ => self.compare::<A, 17>(adder, query, range),
        }
    }

    #[inline(always)]
    fn compare<A: Adder, const DIGITS: usize>(&self, adder: A, query: &Ones, range: Range<usize>) -> [u64; 8] {
        let (rows, width) = (bytemuck::cast_slice::<Row, A::Row>(&self.rows), 64 * query.words);
        assert!(rows.len() == width + 64, "sketches of different lengths are never compared");
        let zeros = rows[width..].first_chunk().expect("a block ends with its counts");
        let mut scores = Scores::<A, DIGITS> { adder, digits: *zeros };
        let listed = |&eight: &[u16; 8]| {
            // SAFETY: `Ones::of` lists only rows below `width + 64`, and the block has that many.
            move |at: usize| unsafe { *rows.get_unchecked(usize::from(eight[at])) }
        };
        let (fours, rest) = query.rows.as_chunks::<4>();
        for four in fours {
            let (a, b) = (scores.add_eight(listed(&four[0])), scores.add_eight(listed(&four[1])));
            let low = scores.add_two(4, a, b);
            let (c, d) = (scores.add_eight(listed(&four[2])), scores.add_eight(listed(&four[3])));
            let high = scores.add_two(4, c, d);
            let carry = scores.add_two(5, low, high);
            scores.carry_to(6, carry);
        }
        for eight in rest {
            let carry = scores.add_eight(listed(eight));
            scores.carry_to(4, carry);
        }
        let fewer_than = {
            #[inline(always)]
            |bits: usize| match (query.count + width).checked_sub(bits) {
                // It fits the digits, as `query.count <= width`.
                Some(limit) => scores.above(limit).with(self.used, |above, used| above & used),
                None => self.used,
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
        for (words, lanes) in [(1, 512), (2, 1), (3, 65), (4, 511), (15, 64), (16, 70), (MOST_WORDS, 6)] {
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
                    let found = block.differing_in(isa, &ones, range.clone());
                    for lane in 0..LANES {
                        let expected = counts.get(lane).is_some_and(|count| range.contains(count));
                        assert_eq!(found[lane / 64] >> (lane % 64) & 1 == 1, expected, "{isa:?}, {words}, {range:?}");
                    }
                }
            }
        }
    }
}
