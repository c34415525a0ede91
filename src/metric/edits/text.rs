//! A text as a row: a byte for each character if all are below 256, and otherwise four bytes.
//!
//! The row's last byte says which, and how many bytes after the characters are padding.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::metric::append_padded;

const WIDE: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [u32]),
}

impl<'a> Text<'a> {
    pub fn encode(text: &str, words: &mut Vec<u64>) {
        let start = words.len();
        let mut append = |bytes: &[u8], flag: u8| {
            append_padded(words, bytes);
            words.resize(start + bytes.len() / 8 + 1, 0);
            *cast_slice_mut(words).last_mut().expect("the row has a word") = flag | (8 - bytes.len() % 8) as u8;
        };
        if text.is_ascii() {
            append(text.as_bytes(), 0);
        } else if let Ok(narrow) = text.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>() {
            append(&narrow, 0);
        } else {
            append(cast_slice(&text.chars().map(u32::from).collect::<Vec<_>>()), WIDE);
        }
    }

    #[inline]
    pub fn of(row: &'a [u64]) -> Self {
        let bytes: &[u8] = cast_slice(row);
        let last = bytes[bytes.len() - 1];
        let length = bytes.len() - usize::from(last & !WIDE);
        if last & WIDE == 0 { Self::Narrow(&bytes[..length]) } else { Self::Wide(&cast_slice(row)[..length / 4]) }
    }

    pub fn decode(self) -> String {
        (0..self.len()).map(|at| char::from_u32(self.get(at)).expect("rows hold characters")).collect()
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Narrow(characters) => characters.len(),
            Self::Wide(characters) => characters.len(),
        }
    }

    #[inline]
    pub fn get(self, at: usize) -> u32 {
        match self {
            Self::Narrow(characters) => characters[at].into(),
            Self::Wide(characters) => characters[at],
        }
    }

    /// How many characters the texts share at their starts, and how many more at their ends.
    pub fn shared_ends(self, other: Self) -> (usize, usize) {
        let (ours, theirs) = (self.len(), other.len());
        let (mut start, mut end, most) = (0, 0, ours.min(theirs));
        if let (Self::Narrow(a), Self::Narrow(b)) = (self, other) {
            let same = |(a, b): &(&[u8; 8], &[u8; 8])| a == b;
            start = 8 * a.as_chunks().0.iter().zip(b.as_chunks().0).take_while(same).count();
            let (a, b) = (a[start..].as_rchunks().1.iter().rev(), b[start..].as_rchunks().1.iter().rev());
            end = 8 * a.zip(b).take_while(same).count();
        }
        start += (start..most - end).take_while(|&at| self.get(at) == other.get(at)).count();
        end += (end..most - start).take_while(|&at| self.get(ours - 1 - at) == other.get(theirs - 1 - at)).count();
        (start, end)
    }
}
