//! A column of encoded positions.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// One encoded position on its own. Up to three coordinates need no allocation.
pub(crate) type Row = smallvec::SmallVec<[u64; 3]>;

/// Positions end to end in one buffer. On the wire it is two plain copies, with no work per position.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rows {
    ends: Vec<u32>,
    words: Vec<u64>,
}

impl Rows {
    /// Batches are cut at about 2 MiB, so that a large time is freed piece by piece as it is used.
    pub fn is_full(&self) -> bool {
        self.words.len() >= 1 << 18
    }

    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u64>)) {
        write(&mut self.words);
        self.ends.push(u32::try_from(self.words.len()).expect("a batch is cut long before 32 GiB"));
    }

    #[inline]
    pub fn push(&mut self, row: &[u64]) {
        self.push_with(|words| words.extend_from_slice(row));
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u64] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.words[start as usize..self.ends[index] as usize]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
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
        Wire(Cow::Borrowed(bytemuck::cast_slice(&self.ends)), Cow::Borrowed(bytemuck::cast_slice(&self.words)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Wire(ends, words) = Wire::deserialize(deserializer)?;
        let rows = Self { ends: bytemuck::pod_collect_to_vec(&ends), words: bytemuck::pod_collect_to_vec(&words) };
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
        let good = Rows { ends: vec![2, 2, 3], words: vec![7, 8, 9] };
        assert_eq!(decode(&good).unwrap().iter().collect::<Vec<_>>(), [&[7, 8][..], &[], &[9]]);
        for ends in [vec![2, 4], vec![2], vec![3, 1, 3], vec![]] {
            assert!(decode(&Rows { ends, ..good.clone() }).is_err());
        }
    }
}
