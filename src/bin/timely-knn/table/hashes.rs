//! The forms that a hash comes in, each as hexadecimal digits.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use timely_knn::dynamic::meaning::{DECIMAL_HASHES, HASHES_JUDGED, is_decimal};

use super::cells::CellType;
use crate::fault::{Fault, bad, quoted};
use crate::limits;

pub fn append_bytes(bytes: &[u8], digits: &mut String) {
    digits.push_str(&hex::encode(bytes));
}

/// Each byte is one bit. The last digit is filled up with zeros.
pub fn append_booleans(bits: &[u8], digits: &mut String) {
    let value = |four: &[u8]| four.iter().zip([8, 4, 2, 1]).map(|(&bit, worth)| u32::from(bit != 0) * worth).sum();
    digits.extend(bits.chunks(4).filter_map(|four| char::from_digit(value(four), 16)));
}

/// How the cells of one column are read.
#[derive(Clone, Copy)]
pub struct HashCells {
    /// The column holds numbers of this many bytes, whose text is decimal.
    number_bytes: Option<usize>,
}

impl HashCells {
    pub const TEXT: Self = Self { number_bytes: None };

    pub fn of(cell_type: &CellType) -> Self {
        let number_bytes = match *cell_type {
            CellType::Integer { bits, .. } => Some(usize::from(bits) / 8),
            CellType::Float { .. } | CellType::Decimal { .. } => Some(8),
            _ => None,
        };
        Self { number_bytes }
    }

    /// The metric checks the digits, and their number.
    pub fn read(self, cell: &str, digits: &mut String) -> Result<(), Fault> {
        let cell = cell.trim();
        digits.clear();
        match (self.number_bytes, cell.strip_prefix('[').and_then(|list| list.strip_suffix(']'))) {
            _ if cell.is_empty() => return Err(bad!("the hash is empty")),
            (Some(bytes), _) => append_number(cell, bytes, digits)?,
            (None, Some(list)) => list.split(',').try_for_each(|item| append_number(item.trim(), 1, digits))?,
            (None, None) => {
                digits.push_str(["0x", "0X"].iter().find_map(|mark| cell.strip_prefix(mark)).unwrap_or(cell))
            }
        }
        Ok(())
    }

    fn digits(self, cell: &[u8]) -> Option<String> {
        let mut digits = String::new();
        self.read(str::from_utf8(cell).ok()?, &mut digits).ok()?;
        Some(digits).filter(|digits| !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    }

    /// The digits of an input's first good hash. `peek` gives the first cell that a test accepts. The first hashes of a job
    /// `are_judged`, since later ones are held to their length.
    pub fn length(
        self,
        are_judged: bool,
        peek: impl FnOnce(&dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>>,
    ) -> Result<Option<usize>> {
        let is_in_doubt = |cell: &[u8]| are_judged && self.number_bytes.is_none() && is_decimal(cell);
        let passed_over = RefCell::new(foldhash::HashSet::default());
        let first = peek(&|cell| match is_in_doubt(cell) {
            true => {
                passed_over.borrow_mut().replace(cell.to_vec()).is_none() && passed_over.borrow().len() >= HASHES_JUDGED
            }
            false => self.digits(cell).is_some(),
        })?;
        let first = first.filter(|cell| !cell.is_empty());
        ensure!(!first.as_deref().map_or(!passed_over.borrow().is_empty(), is_in_doubt), DECIMAL_HASHES);
        let length = first.and_then(|cell| self.digits(&cell)).map(|digits| digits.len());
        let (bits, most) = (4 * length.unwrap_or(0), 4 * limits::DIMENSIONS);
        ensure!(bits <= most, "the first hash has {bits} bits, and the limit is {most}");
        Ok(length)
    }
}

/// A negative number is taken in two's complement.
fn append_number(text: &str, bytes: usize, digits: &mut String) -> Result<(), Fault> {
    let number =
        text.parse::<i128>().ok().filter(|number| (-(1 << (8 * bytes - 1))..1 << (8 * bytes)).contains(number));
    let number =
        number.ok_or_else(|| bad!("{} in the hash is not a whole number of {} bits", quoted(text), 8 * bytes))?;
    append_bytes(&number.to_be_bytes()[16 - bytes..], digits);
    Ok(())
}
