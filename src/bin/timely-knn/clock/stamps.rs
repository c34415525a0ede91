//! Reads the text of a time column.

use anyhow::anyhow;
use timely_knn::dynamic::meaning::dates::{self, Dates, Unread};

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

#[derive(Default)]
pub struct StampReader {
    format: StampFormat,
    pub dates: Dates,
    /// Neighbouring records often share a stamp.
    last: Option<(StampKind, Time)>,
    last_text: Vec<u8>,
}

impl StampReader {
    pub fn new(format: &StampFormat) -> Self {
        Self { format: format.clone(), ..Self::default() }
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
        if self.format.unit.is_none() && self.format.pattern.is_none() {
            return Ok((StampKind::Integer, number.into()));
        }
        self.read(itoa::Buffer::new().format(number).as_bytes())
    }

    fn parse(&mut self, text: &str) -> Result<(StampKind, Time), Fault> {
        if text.is_empty() {
            return Err(bad!("the time is empty"));
        }
        // A pattern such as %Y%m%d makes dates of what look like numbers.
        let by_pattern = self.format.pattern.as_ref().map(|pattern| (pattern, dates::by_pattern(pattern, text)));
        if let Some((_, Ok(date))) = by_pattern {
            return Ok((StampKind::Date, date));
        }
        let digits = self.format.unit.map_or(0, Unit::digits);
        match (scaled(text, digits), self.format.unit) {
            (Some((time, _)), Some(_)) if dates::civil(time).is_some() => Ok((StampKind::Date, time)),
            (Some(_), Some(_)) => Err(bad!("the time {} is beyond the year 9999: check --time-unit", quoted(text))),
            (Some(_), None) if self.format.pattern.is_none() => match whole_number(text) {
                Some(time) => Ok((StampKind::Integer, time)),
                None => Err(bad!("the time {} is not a plain integer: for Unix times, use --time-unit", quoted(text))),
            },
            (None, _) if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number.abs() >= 1e9) => {
                Err(bad!("the time {} is beyond the limit of 10^30, or for dates the year 9999", quoted(text)))
            }
            _ => match by_pattern {
                Some((pattern, Err(why))) => dates::iso_8601(text)
                    .ok_or_else(|| bad!("the time {} does not fit --time-format {pattern}: {why}", quoted(text))),
                _ => self
                    .read_date(text)?
                    .ok_or_else(|| bad!("cannot read the time {}: if it is a date, give --time-format", quoted(text))),
            }
            .map(|date| (StampKind::Date, date)),
        }
    }

    /// Reads a cell of any column, if it is a date.
    pub fn read_date(&mut self, text: &str) -> Result<Option<Time>, Fault> {
        let given = self.format.pattern.as_ref().and_then(|pattern| dates::by_pattern(pattern, text).ok());
        match given.map_or_else(|| self.dates.read(text), Ok) {
            Ok(date) => Ok(Some(date)),
            Err(Unread::NoDate) => Ok(None),
            // Not a bad record: the whole column would go to the rejects.
            Err(Unread::TwoWays(month_first, day_first)) => {
                let cures = format!("--time-format '{month_first}' or --time-format '{day_first}'");
                Err(anyhow!("the date {} could be read two ways: use {cures}", quoted(text)).into())
            }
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
