//! What a later run, or another thread, needs in order to read a table from the middle.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::numbers::DecimalMark;

/// A place between two rows of a file.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// How many bytes come before it, once the text is unpacked and in UTF-8. In Parquet, how many rows.
    pub bytes: u64,
    pub lines: u64,
    /// A line feed that comes next is no line of its own.
    pub after_return: bool,
    /// In the format's own terms, what surrounds the place.
    pub layout: u8,
    /// The bits of the first coordinates' sum, and their number: a row of totals is known by them.
    pub totals: (u64, u64),
}

/// What earlier rows have shown about how an input is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conventions {
    pub decimal: Option<DecimalMark>,
    pub day_first: Option<bool>,
}

#[cfg(feature = "kafka")]
impl Conventions {
    pub fn or(self, other: Self) -> Self {
        Self { decimal: self.decimal.or(other.decimal), day_first: self.day_first.or(other.day_first) }
    }
}

/// A file whose rows can be read in pieces, each by a reader of its own. A *place* is a [`Cursor::bytes`].
pub trait Cuts {
    /// Where a piece could end that starts at `from`, and takes as long to read as this many `bytes` of text.
    fn end_of_piece(&self, from: u64, bytes: u64) -> Option<u64>;

    /// The cursor of the first row that seems to start at or after `place`, for the next `skip_to`. It counts lines from
    /// anywhere.
    fn guess(&mut self, place: u64) -> Result<Cursor>;

    /// A checksum of the bytes that the rows between these places come from. The reader is at the first.
    fn fingerprint(&mut self, places: Range<u64>) -> Result<u32>;
}
