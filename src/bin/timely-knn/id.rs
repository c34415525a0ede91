//! Ids and group names as keys of 16 bytes.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const SHORT: u8 = 1;
const LONG: u8 = 2;
/// Integers of this many digits fit in the 15 bytes after the tag.
const MOST_DIGITS: usize = 36;

/// A tag byte, then an integer, up to 15 bytes of text, or the hash of a longer text. They order in that way too.
///
/// Checkpoints store ids, so this layout is part of their format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(u64, u64);

/// What an id holds of its text.
pub enum Spelling<'a> {
    Integer(u128),
    Text(&'a [u8]),
    Hashed,
}

impl Id {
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

    pub fn from_bits(bits: u128) -> Self {
        Self((bits >> 64) as u64, bits as u64)
    }

    /// Whether the text has to be kept elsewhere.
    #[inline]
    pub fn is_hashed(self) -> bool {
        self.0 >> 56 == u64::from(LONG)
    }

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

/// The types of a run's keys and groups. Each can hold what those before it can. Checkpoints store this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeyType {
    /// Record numbers as `u64`, and no groups.
    Numbers,
    /// [`Id`]s, and no groups.
    Ids,
    /// [`Id`]s for both.
    Grouped,
}

/// A type that the engine can use in place of the ids that an input has.
pub trait IdKey: timely_knn::Key + Copy {
    fn from_id(id: Id) -> Self;
    fn id(self) -> Id;
}

impl IdKey for Id {
    #[inline]
    fn from_id(id: Id) -> Self {
        id
    }

    #[inline]
    fn id(self) -> Id {
        self
    }
}

/// For record numbers.
impl IdKey for u64 {
    #[inline]
    fn from_id(id: Id) -> Self {
        id.1
    }

    #[inline]
    fn id(self) -> Id {
        Id::from_number(self)
    }
}

/// For the one group of an input that has none.
impl IdKey for () {
    fn from_id(_: Id) {}

    fn id(self) -> Id {
        Id::default()
    }
}
