//! One attribute's value: a text, and the number or the date that it spells.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::number::Number;
use crate::dynamic::meaning::dates::{Dates, may_be_date};

/// The longest text that fits in a cell's 16 bytes.
const SHORT: usize = 14;
/// A decimal of up to this many digits always comes back from an `f64` as it was written.
const FAITHFUL_DIGITS: usize = 15;
/// The longest number that is held without its text.
const NUMBER_BYTES: usize = 32;

/// A cell of a table. Its number is parsed once, and plain numbers and short texts take no allocation.
#[derive(Clone, Debug, Default)]
pub struct Cell(Form);

/// A number is held without its text only if printing it gives that text again. So `7` is `Whole`, and `007` is not.
#[derive(Clone, Debug, Default)]
enum Form {
    #[default]
    Null,
    Whole(i64),
    Decimal {
        value: f64,
        places: u8,
    },
    /// A text that is no number and no date. The bytes beyond its length are zeros.
    Short {
        length: u8,
        bytes: [u8; SHORT],
    },
    Other(Arc<Spelled>),
}

#[derive(Debug)]
struct Spelled {
    number: Option<Number>,
    text: Box<str>,
    /// Found when it is first needed, unless the input has told it.
    moment: OnceLock<Option<Box<i128>>>,
    is_moment_told: bool,
}

impl Cell {
    pub(super) const NULL: &Self = &Self(Form::Null);

    /// An empty cell is NULL.
    pub fn new(text: &str) -> Self {
        if text.is_empty() { Self::default() } else { Self::literal(text) }
    }

    /// As `new`, for a table in which `2,5` is two and a half.
    pub fn with_decimal_comma(text: &str) -> Self {
        match text.contains(',').then(|| Number::parse(&text.trim().replace(',', "."))) {
            Some(number @ Some(_)) => Self::spelled(text, number),
            _ => Self::new(text),
        }
    }

    /// A date that its text alone does not tell, such as a Unix time, in nanoseconds from the epoch.
    pub fn with_moment(text: &str, moment: i128) -> Self {
        let (number, moment) = (Number::parse(text.trim()), Some(Box::new(moment)).into());
        Self(Form::Other(Arc::new(Spelled { number, text: text.into(), moment, is_moment_told: true })))
    }

    /// Never NULL, since `''` in an expression is a text like any other.
    pub(super) fn literal(text: &str) -> Self {
        let number = Number::parse(text.trim());
        let plain = match number {
            None if text.len() <= SHORT && !may_be_date(text) => {
                let mut bytes = [0; SHORT];
                bytes[..text.len()].copy_from_slice(text.as_bytes());
                Some(Form::Short { length: text.len() as u8, bytes })
            }
            None => None,
            Some(Number::Whole(whole)) => {
                whole.try_into().ok().filter(|_| is_plain_whole(text) && text != "-0").map(Form::Whole)
            }
            Some(Number::Float(value)) => plain_places(text, value).map(|places| Form::Decimal { value, places }),
        };
        plain.map_or_else(|| Self::spelled(text, number), Self)
    }

    fn spelled(text: &str, number: Option<Number>) -> Self {
        let moment = if number.is_none() && may_be_date(text) { OnceLock::new() } else { None.into() };
        Self(Form::Other(Arc::new(Spelled { number, text: text.into(), moment, is_moment_told: false })))
    }

    #[inline]
    pub(super) fn is_null(&self) -> bool {
        matches!(self.0, Form::Null)
    }

    /// The bytes that it holds outside itself.
    pub(super) fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Other(spelled) => size_of::<Spelled>() + spelled.text.len(),
            _ => 0,
        }
    }

    #[inline]
    pub(super) fn number(&self) -> Option<Number> {
        match &self.0 {
            Form::Whole(whole) => Some(Number::Whole((*whole).into())),
            Form::Decimal { value, .. } => Some(Number::Float(*value)),
            Form::Other(spelled) => spelled.number,
            Form::Null | Form::Short { .. } => None,
        }
    }

    #[inline]
    pub(super) fn moment(&self) -> Option<i128> {
        let Form::Other(spelled) = &self.0 else { return None };
        spelled.moment.get_or_init(|| Dates::default().read(spelled.text.trim()).ok().map(Box::new)).as_deref().copied()
    }

    /// The boolean that it spells, and whether it spells it out. A short word such as `n` may also mean other things.
    #[inline]
    pub(super) fn truth(&self) -> Option<(bool, bool)> {
        let word = self.held_text()?.trim_ascii();
        let spellings: &[&str] = match word.first()?.to_ascii_lowercase() {
            b't' => &["true", "t"],
            b'f' => &["false", "f"],
            b'y' => &["yes", "y"],
            b'n' => &["no", "n"],
            _ => return None,
        };
        let is_spelled = spellings.iter().any(|spelling| word.eq_ignore_ascii_case(spelling.as_bytes()));
        is_spelled.then(|| (matches!(spellings[1], "t" | "y"), word.len() > 3))
    }

    /// As `number`, with the words for true and false as 1 and 0.
    #[inline]
    pub(super) fn number_or_truth(&self) -> Option<Number> {
        self.number().or_else(|| Some(Number::Whole(self.truth()?.0.into())))
    }

    /// `None` unless both are numbers.
    #[inline]
    pub(super) fn compare_numbers(&self, other: &Self) -> Option<Ordering> {
        match (&self.0, &other.0) {
            (Form::Whole(left), Form::Whole(right)) => Some(left.cmp(right)),
            _ => Some(self.number()?.compare(other.number()?)),
        }
    }

    /// Whether `compare_texts` would find them equal. This never has to print a number.
    #[inline]
    pub(super) fn has_text_of(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Short { length, bytes }, Form::Short { length: other_length, bytes: other_bytes }) => {
                length == other_length && bytes == other_bytes
            }
            (Form::Whole(left), Form::Whole(right)) => left == right,
            (Form::Decimal { value, places }, Form::Decimal { value: other_value, places: other_places }) => {
                value.to_bits() == other_value.to_bits() && places == other_places
            }
            _ => self.held_text().is_some_and(|text| other.held_text() == Some(text)),
        }
    }

    pub(super) fn has_text_that(&self, passes: fn(&str) -> bool) -> bool {
        str::from_utf8(self.text(&mut [0; NUMBER_BYTES])).is_ok_and(passes)
    }

    /// By code points. NULL has the empty text.
    pub(super) fn compare_texts(&self, other: &Self) -> Ordering {
        self.text(&mut [0; NUMBER_BYTES]).cmp(other.text(&mut [0; NUMBER_BYTES]))
    }

    #[inline]
    fn held_text(&self) -> Option<&[u8]> {
        match &self.0 {
            Form::Short { length, bytes } => Some(&bytes[..usize::from(*length)]),
            Form::Other(spelled) => Some(spelled.text.as_bytes()),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn text<'a>(&'a self, buffer: &'a mut [u8; NUMBER_BYTES]) -> &'a [u8] {
        self.held_text().unwrap_or_else(|| print(&self.0, buffer))
    }
}

/// The text of a number that is held without it, cut to the buffer's length.
fn print<'a>(form: &Form, buffer: &'a mut [u8; NUMBER_BYTES]) -> &'a [u8] {
    let mut rest = &mut buffer[..];
    drop(match *form {
        Form::Whole(whole) => write!(rest, "{whole}"),
        Form::Decimal { value, places } => write!(rest, "{value:.*}", usize::from(places)),
        _ => Ok(()),
    });
    let length = NUMBER_BYTES - rest.len();
    &buffer[..length]
}

fn is_plain_whole(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.iter().all(u8::is_ascii_digit)
}

/// The places with which `value` prints as `text`, if there are such.
fn plain_places(text: &str, value: f64) -> Option<u8> {
    let (whole, fraction) = text.split_once('.')?;
    let places = u8::try_from(fraction.len()).ok().filter(|&places| places > 0)?;
    let plain = is_plain_whole(whole) && fraction.bytes().all(|byte| byte.is_ascii_digit());
    let prints_alike = || print(&Form::Decimal { value, places }, &mut [0; NUMBER_BYTES]) == text.as_bytes();
    let short = whole.len() + fraction.len() <= FAITHFUL_DIGITS;
    (plain && (short || text.len() < NUMBER_BYTES && prints_alike())).then_some(places)
}

impl From<i64> for Cell {
    fn from(whole: i64) -> Self {
        Self(Form::Whole(whole))
    }
}

/// Checkpoints hold cells in this form, so variants may only be added, and at the end.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Null,
    Whole(i64),
    Decimal(f64, u8),
    Text(#[serde(borrow)] Cow<'a, str>),
    WithDecimalComma(#[serde(borrow)] Cow<'a, str>),
    WithMoment(#[serde(borrow)] Cow<'a, str>, i128),
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match &self.0 {
            Form::Null => Stored::Null,
            Form::Whole(whole) => Stored::Whole(*whole),
            Form::Decimal { value, places } => Stored::Decimal(*value, *places),
            Form::Short { length, bytes } => Stored::Text(String::from_utf8_lossy(&bytes[..usize::from(*length)])),
            Form::Other(spelled) if spelled.is_moment_told => {
                Stored::WithMoment(Cow::Borrowed(&spelled.text), self.moment().expect("it was told"))
            }
            Form::Other(spelled) if spelled.number.is_some() && spelled.text.contains(',') => {
                Stored::WithDecimalComma(Cow::Borrowed(&spelled.text))
            }
            Form::Other(spelled) => Stored::Text(Cow::Borrowed(&spelled.text)),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Null => Self::default(),
            Stored::Whole(whole) => whole.into(),
            Stored::Decimal(value, places) => Self(Form::Decimal { value, places }),
            Stored::Text(text) => Self::literal(&text),
            Stored::WithDecimalComma(text) => Self::with_decimal_comma(&text),
            Stored::WithMoment(text, moment) => Self::with_moment(&text, moment),
        })
    }
}
