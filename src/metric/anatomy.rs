//! The parts of a row. Each wrapper adds its part after the row that it wraps, and then a word with that row's length:
//!
//! ```text
//! position | a condition's attributes, length | payload, length
//! ```
//!
//! So all that moves or stores rows carries those parts without knowing it. Payloads stay in the window.

use serde::{Serialize, de::DeserializeOwned};

use super::tracks::Tracks;

/// Flags in a last word.
pub(super) const OF_A_QUERY: u64 = 1 << 63;
pub(crate) const PAYLOAD: u64 = 1 << 62;

#[derive(Clone, Copy, Default)]
pub(crate) struct Anatomy {
    pub has_condition: bool,
    /// Under a condition, a row with nothing to carry may lack the part.
    pub has_payloads: bool,
    pub tracks: Option<Tracks>,
}

/// The wrapped row, and the part after it.
#[inline]
pub(crate) fn split_row(row: &[u64]) -> (&[u64], &[u64]) {
    let (last, rest) = row.split_last().expect("the row has a part");
    rest.split_at((last & !(OF_A_QUERY | PAYLOAD)) as usize)
}

/// Adds a part to the row that began at `start`.
pub(crate) fn append_part(part: &impl Serialize, start: usize, flags: u64, words: &mut Vec<u64>) {
    let (end, bytes) = (words.len(), bincode::serialized_size(part).expect("the part was checked"));
    words.resize(end + (bytes as usize).div_ceil(8), 0);
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut words[end..]);
    bincode::serialize_into(room, part).expect("the part was checked");
    words.push((end - start) as u64 | flags);
}

pub(crate) fn decode_part<A: DeserializeOwned>(words: &[u64]) -> A {
    bincode::deserialize(bytemuck::cast_slice(words)).expect("the part was checked")
}

impl Anatomy {
    /// What an index gets of a row.
    #[inline]
    pub fn without_payload(self, row: &[u64]) -> &[u64] {
        if self.has_payloads && row[row.len() - 1] & PAYLOAD != 0 { split_row(row).0 } else { row }
    }

    /// Of a row without a payload, as are the rows below.
    #[inline]
    pub fn position(self, row: &[u64]) -> &[u64] {
        if self.has_condition { split_row(row).0 } else { row }
    }

    /// Appends a row with the position of `point` and the attributes of `query`.
    pub fn append_moved(self, query: &[u64], point: &[u64], words: &mut Vec<u64>) {
        let position = self.position(point);
        words.extend(position);
        if self.has_condition {
            words.extend(split_row(query).1);
            words.push(position.len() as u64 | (query[query.len() - 1] & OF_A_QUERY));
        }
    }
}
