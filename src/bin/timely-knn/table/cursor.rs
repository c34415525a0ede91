//! What a later run needs in order to go on reading a table where this one stopped.

use serde::{Deserialize, Serialize};

use super::numbers::DecimalMark;

/// A place between two rows of a text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// Of the text once it is unpacked and in UTF-8.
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
