//! Ids and group names as keys of 16 bytes.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const SHORT: u8 = 1;
const LONG: u8 = 2;
/// Integers of this many digits fit in the 15 bytes after the tag.
const MOST_DIGITS: usize = 36;

/// The id of a point, a query or a group. The default is the number 0, and stands for no group.
///
/// Equal distances rank by id: plain integers by value, then other texts of up to 15 bytes by their bytes, and then longer
/// ones by their SHA-256. An id holds only that hash of a longer text, so whoever prints ids keeps such texts.
// Its layout is stored: a tag byte, and then an integer, a text or a hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(u64, u64);

/// What an id holds of its text.
pub enum Spelling<'a> {
    /// The number that its digits spell.
    Integer(u128),
    /// UTF-8.
    Text(&'a [u8]),
    /// Nothing that can be read.
    Hashed,
}

impl Id {
    /// The same id as that of its digits.
    #[inline]
    pub fn from_number(number: u64) -> Self {
        Self(0, number)
    }

    /// The id of a plain integer: digits alone, with no leading zero.
    #[inline]
    pub fn from_digits(text: &[u8]) -> Option<Self> {
        let plain = matches!(text, [b'0'] | [b'1'..=b'9', ..]) && text.len() <= MOST_DIGITS;
        let value = || text.iter().fold(0, |value, digit| value * 10 + u128::from(digit - b'0'));
        (plain && text.iter().all(u8::is_ascii_digit)).then(|| Self::from_bits(value()))
    }

    /// The number, if it is one of up to 64 bits.
    #[inline]
    pub fn number(self) -> Option<u64> {
        (self.0 == 0).then_some(self.1)
    }

    /// Two texts have one id only if they are equal.
    pub fn from_text(text: &str) -> Self {
        let text = text.as_bytes();
        Self::from_digits(text).unwrap_or_else(|| {
            let mut bytes = [0; 16];
            if text.len() < 16 && !text.contains(&0) {
                bytes[0] = SHORT;
                bytes[1..=text.len()].copy_from_slice(text);
            } else {
                bytes[0] = LONG;
                bytes[1..].copy_from_slice(&Sha256::digest(text)[..15]);
            }
            Self::from_bits(u128::from_be_bytes(bytes))
        })
    }

    fn from_bits(bits: u128) -> Self {
        Self((bits >> 64) as u64, bits as u64)
    }

    /// Whether the text has to be kept elsewhere.
    #[inline]
    pub fn is_hashed(self) -> bool {
        self.0 >> 56 == u64::from(LONG)
    }

    /// A short text is written into `bytes`.
    pub fn spelling(self, bytes: &mut [u8; 16]) -> Spelling<'_> {
        let bits = u128::from(self.0) << 64 | u128::from(self.1);
        *bytes = bits.to_be_bytes();
        match bytes[0] {
            SHORT => Spelling::Text(&bytes[1..16 - bits.trailing_zeros() as usize / 8]),
            LONG => Spelling::Hashed,
            _ => Spelling::Integer(bits),
        }
    }
}
