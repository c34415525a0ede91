//! Hamming distance between strings of bits. A row is the bits, and is its own sketch.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use super::encoding::sketched_distance;
use super::sketch::{Layout, Measure, Sketched};
use super::{Codec, Encoding, Metric, Sealed, append_padded};
use crate::kernel::Isa;
use crate::kernel::sliced::differing_bits;
use crate::{ConfigError, Reason};

const LONGEST: usize = 65_536;

/// The number of bits in which two hashes differ. A hash is bytes, or a text of hexadecimal digits.
///
/// ```
/// use timely_knn::{Hamming, Metric};
///
/// assert_eq!(Hamming::new(2).distance(&vec![0xff, 0x01], &vec![0x0f, 0x00]), 5.0);
/// assert_eq!(Hamming::hexadecimal(4).distance(&"ff01".into(), &"0x0F00".into()), 5.0);
/// ```
#[derive(Clone, Debug)]
pub struct Hamming<P = Vec<u8>> {
    length: usize,
    position: PhantomData<fn(P)>,
}

impl Hamming {
    /// The metric for hashes of this many bytes, from 1 to 65,536.
    pub fn new(bytes: usize) -> Self {
        Self { length: bytes, position: PhantomData }
    }
}

impl Hamming<String> {
    /// The metric for hashes of this many digits, from 1 to 65,536. They may be in either case, and follow `0x`.
    pub fn hexadecimal(digits: usize) -> Self {
        Self { length: digits, position: PhantomData }
    }
}

macro_rules! hash_metric {
    ($position:ty) => {
        impl Metric for Hamming<$position> {
            type Point = $position;

            fn distance(&self, a: &$position, b: &$position) -> f64 {
                sketched_distance(&Bits { length: self.length, isa: Isa::Portable }, a, b)
            }

            fn obeys_triangle_inequality(&self) -> bool {
                true
            }

            fn check(&self, hash: &$position) -> Result<(), Reason> {
                Bits { length: self.length, isa: Isa::Portable }.check(hash)
            }

            fn into_space(self, Sealed(isa): Sealed) -> Result<Encoding<$position>, ConfigError> {
                match self.length {
                    length @ 1..=LONGEST => Ok(Encoding::sketched(Bits { length, isa })),
                    length => Err(ConfigError::Dimensions(length)),
                }
            }
        }
    };
}

hash_metric!(Vec<u8>);
hash_metric!(String);

struct Bits {
    /// In bytes or digits.
    length: usize,
    isa: Isa,
}

impl Codec<Vec<u8>> for Bits {
    fn check(&self, bytes: &Vec<u8>) -> Result<(), Reason> {
        let (expected, found) = (self.length, bytes.len());
        if found == expected { Ok(()) } else { Err(Reason::HashBits { expected: 8 * expected, found: 8 * found }) }
    }

    fn encode(&self, bytes: &Vec<u8>, words: &mut Vec<u64>) {
        append_padded(words, bytes);
    }

    fn decode(&self, row: &[u64]) -> Vec<u8> {
        bytemuck::cast_slice(row)[..self.length].to_vec()
    }
}

fn digits(text: &str) -> &[u8] {
    match text.as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] | digits => digits,
    }
}

impl Codec<String> for Bits {
    fn check(&self, text: &String) -> Result<(), Reason> {
        // No early exit, so that the loop is vectorised.
        if !digits(text).iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit()) {
            return Err(Reason::NotHexadecimal);
        }
        let (expected, found) = (self.length, digits(text).len());
        if found == expected { Ok(()) } else { Err(Reason::HashBits { expected: 4 * expected, found: 4 * found }) }
    }

    fn encode(&self, text: &String, words: &mut Vec<u64>) {
        // A letter has bit 6 set, and its low bits count from 1.
        let value = |digit: &u8| u64::from((digit & 15) + 9 * (digit >> 6));
        let word = |digits: &[u8]| digits.iter().rfold(0, |word, digit| word << 4 | value(digit));
        words.extend(digits(text).chunks(16).map(word));
    }

    fn decode(&self, row: &[u64]) -> String {
        (0..self.length)
            .map(|at| char::from(b"0123456789abcdef"[(row[at / 16] >> (at % 16 * 4) & 15) as usize]))
            .collect()
    }
}

impl Sketched for Bits {
    fn name(&self) -> &'static str {
        "hamming"
    }

    fn measure_from<'a>(&self, row: &'a [u64]) -> Measure<'a> {
        let isa = self.isa;
        Box::new(move |other, _| {
            isa.run(
                #[inline(always)]
                || differing_bits(row, other) as f64,
            )
        })
    }

    fn suits_tree(&self) -> bool {
        true
    }

    fn size(&self, _: &[u64]) -> usize {
        0
    }

    fn layout(&self, row: &[u64]) -> Layout {
        Layout { words: row.len() as u32, kind: 0 }
    }

    fn sketch(&self, row: &[u64], _: Layout, sketch: &mut [u64]) {
        sketch.copy_from_slice(row);
    }

    /// The differing bits are the distance, and are a whole number.
    fn most_differing(&self, _: Layout, _: usize, _: RangeInclusive<usize>, bound: f64) -> Option<usize> {
        Some(bound as usize)
    }

    fn sketch_is_exact(&self) -> bool {
        true
    }
}
