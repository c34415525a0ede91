//! Numbers as tables write them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, bad, quoted};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Reads an input's numbers. They all have to use one decimal mark, so that a thousands mark is never taken for it.
pub struct NumberReader {
    pub mark: Option<DecimalMark>,
    /// Whether 1,234 is a fraction before any other number has told, as it is between semicolons.
    expects_commas: bool,
}

impl NumberReader {
    pub fn new(mark: Option<DecimalMark>, expects_commas: bool) -> Self {
        Self { mark, expects_commas }
    }

    /// `what` names the number in a message.
    #[inline]
    pub fn read(&mut self, cell: &[u8], what: &str) -> Result<f64, Fault> {
        if self.mark != Some(DecimalMark::Comma)
            && let Some(number) = str::from_utf8(cell).ok().and_then(|text| text.parse().ok())
        {
            if self.mark.is_none() && cell.contains(&b'.') {
                self.mark = Some(DecimalMark::Point);
            }
            return Ok(number);
        }
        self.read_unusual(String::from_utf8_lossy(cell).trim(), what)
    }

    /// Whether `text`, if it is a number at all, has a comma for its decimal mark. This settles nothing.
    #[inline]
    pub fn has_decimal_comma(&self, text: &str) -> bool {
        match self.mark {
            Some(mark) => mark == DecimalMark::Comma,
            None => text.contains(',') && (self.expects_commas || !could_be_thousands(&text.trim().replace(',', "."))),
        }
    }

    fn read_unusual(&mut self, text: &str, what: &str) -> Result<f64, Fault> {
        let plain = text.replace(',', ".").replace('\u{2212}', "-");
        let Ok(number) = plain.parse() else {
            return Err(if text.is_empty() {
                bad!("{what} is empty")
            } else {
                bad!("{what} {} is not a number", quoted(text))
            });
        };
        let mark = match (text.contains(','), text.contains('.')) {
            (true, _) => DecimalMark::Comma,
            (_, true) => DecimalMark::Point,
            _ => return Ok(number),
        };
        if self.mark.is_none() && mark == DecimalMark::Comma && !self.expects_commas && could_be_thousands(&plain) {
            return Err(bad!("the comma in {what} {} could mark thousands: if not, use --decimal comma", quoted(text)));
        }
        if *self.mark.get_or_insert(mark) != mark {
            return Err(bad!("{what} {} has another decimal mark than the rest: see --decimal", quoted(text)));
        }
        Ok(number)
    }

    /// Appends the numbers of a list such as `[1, 2.5]`, `{1,2.5}` or `1 2.5`.
    pub fn read_list(cell: &[u8], single: bool, numbers: &mut Vec<f64>) -> Result<(), Fault> {
        let text = str::from_utf8(cell).map_err(|_| bad!("the vector is not text"))?.trim();
        let within = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let list = within('[', ']').or_else(|| within('{', '}')).unwrap_or(text).trim();
        if list.is_empty() {
            return Err(bad!("the vector is empty"));
        }
        let mut push = |item: &str| {
            let number = if single { item.parse::<f32>().map(f64::from) } else { item.parse() };
            let unreadable = |_| bad!("coordinate {}, {}, is not a number", numbers.len() + 1, quoted(item));
            numbers.push(number.map_err(unreadable)?);
            Ok(())
        };
        if list.contains(',') {
            list.split(',').map(|item| item.trim_ascii().trim_matches('"')).try_for_each(push)
        } else {
            list.split_ascii_whitespace().try_for_each(&mut push)
        }
    }
}

fn could_be_thousands(plain: &str) -> bool {
    let (whole, fraction) = plain.trim_start_matches(['-', '+']).split_once('.').unwrap_or_default();
    (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3
}

#[derive(Clone, Copy)]
pub struct Radius {
    pub value: f64,
    /// The radius came with a unit of length, which only haversine has.
    pub in_metres: bool,
}

impl Radius {
    pub fn parse<E>(text: &str, number: impl FnOnce(&str) -> Result<f64, E>) -> Result<Self, E> {
        let units = [("km", 1_000.0), ("nmi", 1_852.0), ("mi", 1_609.344), ("m", 1.0)];
        let with_unit = units.into_iter().find_map(|(unit, metres)| Some((text.strip_suffix(unit)?, metres)));
        let (digits, factor) = with_unit.unwrap_or((text, 1.0));
        let value = number(digits.trim())?;
        // 1.001km must equal 1001m, and a product of floats would fall just short of it.
        let shifted = format!("{value}e3").parse().ok().filter(|_| factor == 1_000.0);
        Ok(Self { value: shifted.unwrap_or(value * factor), in_metres: with_unit.is_some() })
    }
}

impl FromStr for Radius {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, str::parse).map_err(|_| "expected a number, which may end in m, km, mi or nmi")
    }
}
