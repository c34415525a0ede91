//! Positions that are kept in case their points or queries must enter another index.

use std::sync::Arc;

use crate::batch::Rows;

/// A place on the globe takes this many words.
const SHORT: usize = 5;

pub(super) enum KeptRow {
    Short(u8, [u64; SHORT]),
    Long(Arc<[u64]>),
}

impl Default for KeptRow {
    fn default() -> Self {
        Self::Short(0, [0; SHORT])
    }
}

impl KeptRow {
    #[inline]
    pub fn new(row: &[u64]) -> Self {
        if row.len() > SHORT {
            return Self::Long(row.into());
        }
        Self::Short(row.len() as u8, std::array::from_fn(|index| row.get(index).copied().unwrap_or(0)))
    }

    #[inline]
    pub fn words(&self) -> &[u64] {
        match self {
            Self::Short(length, words) => &words[..*length as usize],
            Self::Long(words) => words,
        }
    }

    #[inline]
    pub fn append_to(&self, rows: &mut Rows) {
        match self {
            Self::Long(row) => rows.push_shared(row),
            Self::Short(..) => rows.push(self.words()),
        }
    }
}
