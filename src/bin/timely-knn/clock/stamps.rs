//! Reads the text of a time column.

use super::dates::DateReader;
use super::time::{StampKind, Time, Unit};
use crate::fault::{Fault, bad, quoted};
use crate::limits;

/// How stamps are written, where their text does not tell.
#[derive(Clone, Default)]
pub struct StampFormat {
    /// Numbers are Unix times in this unit.
    pub unit: Option<Unit>,
    /// A strftime pattern.
    pub pattern: Option<String>,
}

pub struct StampReader {
    unit: Option<Unit>,
    pub dates: DateReader,
    /// Neighbouring records often share a stamp.
    last: Option<(StampKind, Time)>,
    last_text: Vec<u8>,
}

impl StampReader {
    pub fn new(format: &StampFormat) -> Self {
        Self { unit: format.unit, dates: DateReader::new(format.pattern.clone()), last: None, last_text: Vec::new() }
    }

    pub fn read(&mut self, text: &[u8]) -> Result<(StampKind, Time), Fault> {
        if let Some(stamp) = self.last.filter(|_| text == self.last_text) {
            return Ok(stamp);
        }
        let stamp = self.parse(String::from_utf8_lossy(text).trim())?;
        self.last = Some(stamp);
        text.clone_into(&mut self.last_text);
        Ok(stamp)
    }

    /// Reads a cell that is stored as an integer.
    pub fn read_integer(&mut self, number: i64) -> Result<(StampKind, Time), Fault> {
        if self.unit.is_none() && !self.dates.has_pattern() {
            return Ok((StampKind::Integer, number.into()));
        }
        self.read(itoa::Buffer::new().format(number).as_bytes())
    }

    fn parse(&mut self, text: &str) -> Result<(StampKind, Time), Fault> {
        if text.is_empty() {
            return Err(bad!("the time is empty"));
        }
        // A pattern such as %Y%m%d makes dates of what look like numbers.
        if let Some(date) = self.dates.by_given_pattern(text) {
            return Ok((StampKind::Date, date));
        }
        let digits = self.unit.map_or(0, Unit::digits);
        match (scaled(text, digits), self.unit) {
            (Some((time, _)), Some(_)) if jiff::Timestamp::from_nanosecond(time).is_ok() => Ok((StampKind::Date, time)),
            (Some(_), Some(_)) => Err(bad!("the time {} is beyond the year 9999: check --time-unit", quoted(text))),
            (Some(_), None) if !self.dates.has_pattern() => match whole_number(text) {
                Some(time) => Ok((StampKind::Integer, time)),
                None => Err(bad!("the time {} is not a plain integer: for Unix times, use --time-unit", quoted(text))),
            },
            _ => Ok((StampKind::Date, self.dates.read(text)?)),
        }
    }
}

/// Reads 12, 12.0 and 1.2e1, but not 12.000, which is twelve thousand in much of the world.
pub fn whole_number(text: &str) -> Option<i128> {
    let grouped = text.ends_with(".000") || text.ends_with(",000");
    scaled(text, 0).filter(|&(_, exact)| exact && !grouped).map(|(number, _)| number)
}

/// A decimal number times `10^digits`, rounded down, and whether that is exact. An `f64` would lose nanoseconds.
pub fn scaled(text: &str, digits: i32) -> Option<(i128, bool)> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i8>().ok()?),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let append = |value: i128, digit: char| value.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let size = whole.chars().chain(fraction.chars()).try_fold(0, append)?;
    let value = if number.starts_with('-') { -size } else { size };
    let shift = digits + i32::from(exponent) - fraction.len() as i32;
    let power = 10_i128.checked_pow(shift.unsigned_abs())?;
    let (value, exact) =
        if shift >= 0 { (value.checked_mul(power)?, true) } else { (value.div_euclid(power), value % power == 0) };
    (-limits::TIME < value && value < limits::TIME).then_some((value, exact))
}
