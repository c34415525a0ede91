//! A column of encoded positions.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// One encoded position on its own. Up to three coordinates need no allocation.
pub(crate) type Row = smallvec::SmallVec<[u64; 3]>;

/// A copy of unknown length is a call, which would cost more than a position in the plane does.
#[inline(always)]
pub(crate) fn append_words(words: &mut Vec<u64>, more: &[u64]) {
    if let &[x, y] = more { words.extend([x, y]) } else { words.extend_from_slice(more) }
}

/// Positions end to end in one buffer. On the wire it is two plain copies, with no work per position.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rows {
    ends: Vec<u32>,
    words: Vec<u64>,
    /// After [`share`](Self::share), the first rows are here, and the buffer has those that follow them.
    shared: Vec<Arc<[u64]>>,
}

/// An empty column with room for a little more than this one has.
pub(super) fn room_like<V>(column: &[V]) -> Vec<V> {
    Vec::with_capacity(column.len() + column.len() / 16)
}

impl Rows {
    /// From this many words, a row is worth an allocation that several holders share.
    pub const LONG: usize = 12;
    /// Batches are cut at about 2 MiB, so that a large time is freed piece by piece as it is used.
    pub const FULL: usize = 1 << 18;

    pub(super) fn empty_like(&self) -> Self {
        Self { ends: room_like(&self.ends), words: room_like(&self.words), shared: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.words.len() >= Self::FULL
    }

    /// `write` must leave the words as they were if it fails.
    #[inline]
    pub fn try_push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u64>) -> Result<(), E>) -> Result<(), E> {
        write(&mut self.words).map(|()| self.end_row())
    }

    #[inline]
    pub fn push(&mut self, row: &[u64]) {
        append_words(&mut self.words, row);
        self.end_row();
    }

    #[inline]
    fn end_row(&mut self) {
        self.ends.push(u32::try_from(self.words.len()).expect("a batch is cut long before 32 GiB"));
    }

    #[inline]
    pub fn push_from(&mut self, other: &Self, index: usize) {
        match other.shared.get(index) {
            Some(row) => self.push_shared(row),
            None => self.push(other.get(index)),
        }
    }

    #[inline]
    pub fn push_shared(&mut self, row: &Arc<[u64]>) {
        if self.ends.is_empty() { self.shared.push(Arc::clone(row)) } else { self.push(row) }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u64] {
        let Some(index) = index.checked_sub(self.shared.len()) else { return &self.shared[index] };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.words[start as usize..self.ends[index] as usize]
    }

    /// For rows that have not been shared.
    pub fn get_mut(&mut self, index: usize) -> &mut [u64] {
        assert!(self.shared.is_empty(), "shared rows never change");
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &mut self.words[start as usize..self.ends[index] as usize]
    }

    /// A row to keep. It is a copy unless the rows are shared.
    pub fn shared(&self, index: usize) -> Arc<[u64]> {
        self.shared.get(index).cloned().unwrap_or_else(|| self.get(index).into())
    }

    /// Gives long rows an allocation each, so that all who keep one keep the same copy.
    pub fn share(&mut self) {
        if self.words.len() >= Self::LONG * self.ends.len() {
            *self = Self { shared: (0..self.len()).map(|index| self.shared(index)).collect(), ..Self::default() };
        }
    }

    /// The number of words in the buffer.
    #[inline]
    pub fn words(&self) -> usize {
        self.words.len()
    }

    pub fn len(&self) -> usize {
        self.shared.len() + self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u64]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Borrowed from the message, so that decoding copies the positions once.
#[derive(Serialize, Deserialize)]
struct Wire<'a>(
    #[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>,
    #[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>,
);

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.shared.is_empty() {
            let mut flat = Self::default();
            self.iter().for_each(|row| flat.push(row));
            return flat.serialize(serializer);
        }
        Wire(Cow::Borrowed(bytemuck::cast_slice(&self.ends)), Cow::Borrowed(bytemuck::cast_slice(&self.words)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Wire(ends, words) = Wire::deserialize(deserializer)?;
        let rows = Self {
            ends: bytemuck::pod_collect_to_vec(&ends),
            words: bytemuck::pod_collect_to_vec(&words),
            shared: Vec::new(),
        };
        let claimed = rows.ends.last().map_or(0, |&end| end as usize);
        if ends.len() % 4 != 0 || words.len() != claimed * 8 || !rows.ends.is_sorted() {
            return Err(D::Error::custom("the lengths in a batch of positions do not add up"));
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_checks_the_lengths() {
        let decode = |rows: &Rows| bincode::deserialize::<Rows>(&bincode::serialize(rows).unwrap());
        let good = Rows { ends: vec![2, 2, 3], words: vec![7, 8, 9], shared: Vec::new() };
        assert_eq!(decode(&good).unwrap().iter().collect::<Vec<_>>(), [&[7, 8][..], &[], &[9]]);
        for ends in [vec![2, 4], vec![2], vec![3, 1, 3], vec![]] {
            assert!(decode(&Rows { ends, ..good.clone() }).is_err());
        }
    }
}
