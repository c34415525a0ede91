//! A record's cells, found by the names of their columns.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh64::xxh64;

use super::cell::Cell;

/// Rows of up to this many cells are searched from the front, which is quicker than halving.
const SCANNED: usize = 8;
/// The keys below this stand for no name.
const RESERVED: u64 = 8;

/// Stands for a column's name, whatever its letter case.
///
/// It is a hash of the name and not a place in a header. So a stored row, or a query that comes later and names any
/// column, needs no header to be understood, and the processes of a cluster need not agree on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnKey(pub(super) u64);

impl ColumnKey {
    pub(crate) const fn reserved(number: u64) -> Self {
        assert!(number < RESERVED);
        Self(number)
    }

    /// Spaces around the name do not count.
    pub fn of(name: &str) -> Self {
        Self(xxh64(name.trim().to_lowercase().as_bytes(), 0))
    }
}

/// Which record of a pair a name refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// `NAME` or `point.NAME`.
    Point,
    /// `query.NAME`.
    Query,
}

/// A column that an expression reads.
#[derive(Clone, Debug)]
pub struct Mention {
    /// Whose column it is.
    pub owner: Owner,
    /// As it was first written, without quotes or `point.` or `query.`.
    pub name: String,
    /// Some of it is in double quotes, so it is meant as it is spelled.
    pub is_quoted: bool,
    /// Its expression has an order, arithmetic or a date, so it matters which moment a cell means.
    pub needs_moments: bool,
    /// The key of that name.
    pub key: ColumnKey,
}

/// The cells that are not NULL, in the order of their keys. So equal rows are stored as equal bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row(SmallVec<[(ColumnKey, Cell); 3]>);

impl Row {
    #[inline]
    pub(super) fn get(&self, key: ColumnKey) -> &Cell {
        let cells = self.0.as_slice();
        let found = match cells.len() {
            ..=SCANNED => cells.iter().find(|(other, _)| *other == key),
            _ => cells.binary_search_by_key(&key, |(other, _)| *other).ok().map(|at| &cells[at]),
        };
        found.map_or(Cell::NULL, |(_, cell)| cell)
    }

    /// The text of a cell, which is empty for NULL.
    pub fn text(&self, key: ColumnKey) -> String {
        String::from_utf8_lossy(self.get(key).text(&mut [0; _])).into_owned()
    }

    /// The number in a cell, if it holds one.
    pub fn number(&self, key: ColumnKey) -> Option<f64> {
        self.get(key).number().map(|number| number.rounded())
    }

    #[inline]
    pub(crate) fn has_reserved(&self) -> bool {
        self.0.first().is_some_and(|(key, _)| key.0 < RESERVED)
    }

    /// The cells under reserved keys, and the others.
    pub(crate) fn split_reserved(&self) -> (Self, Self) {
        let (reserved, named) = self.0.split_at(self.0.partition_point(|(key, _)| key.0 < RESERVED));
        (Self(reserved.into()), Self(named.into()))
    }

    pub(crate) fn into_cells(self) -> impl Iterator<Item = (ColumnKey, Cell)> {
        self.0.into_iter()
    }

    /// The keys of the cells that are not NULL.
    pub fn keys(&self) -> impl Iterator<Item = ColumnKey> {
        self.0.iter().map(|(key, _)| *key).filter(|key| key.0 >= RESERVED)
    }

    /// Roughly how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|entry| size_of_val(entry) + entry.1.heap_bytes()).sum()
    }
}

/// Of several cells with one key, the first counts.
impl Extend<(ColumnKey, Cell)> for Row {
    fn extend<I: IntoIterator<Item = (ColumnKey, Cell)>>(&mut self, cells: I) {
        self.0.extend(cells);
        self.0.sort_by_key(|(key, _)| *key);
        self.0.dedup_by_key(|(key, _)| *key);
        self.0.retain(|(_, cell)| !cell.is_null());
        // A sparse row of a wide table must not keep the room of its empty cells.
        if self.0.capacity() > 2 * self.0.len() + 4 {
            self.0.shrink_to_fit();
        }
    }
}

impl FromIterator<(ColumnKey, Cell)> for Row {
    fn from_iter<I: IntoIterator<Item = (ColumnKey, Cell)>>(cells: I) -> Self {
        let mut row = Self::default();
        row.extend(cells);
        row
    }
}
