//! The smallest parts of an expression. Each parser here takes the spaces after what it reads.

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, opt, preceded, repeat, terminated};
use winnow::error::{ErrMode, ParserError};
use winnow::stream::Stateful;
use winnow::token::{one_of, take_till, take_while};
use winnow::{ModalResult, Parser};

use super::cell::Cell;
use super::row::{ColumnKey, Mention, Owner};
use crate::dynamic::meaning::dates::{Dates, Unread, iso_8601, may_be_date};

const RESERVED: [&str; 9] = ["and", "or", "not", "in", "between", "is", "null", "true", "false"];

pub type Input<'a> = Stateful<&'a str, State>;
pub type Parsed<T> = ModalResult<T, Failure>;

#[derive(Debug, Default)]
pub struct State {
    /// How deep the parser is nested.
    pub depth: usize,
    /// With repeats.
    pub mentions: Vec<Mention>,
    pub doubt: Option<String>,
    /// There is an order, arithmetic or a date.
    pub needs_moments: bool,
}

#[derive(Debug)]
pub struct Failure {
    /// How many bytes of the text come after the place.
    pub remaining: usize,
    pub reason: &'static str,
}

impl ParserError<Input<'_>> for Failure {
    type Inner = Self;

    fn from_input(input: &Input) -> Self {
        Self { remaining: input.len(), reason: "this is not expected" }
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

/// Ends the parse, with no other reading tried.
pub fn refuse<T>(remaining: usize, reason: &'static str) -> Parsed<T> {
    Err(ErrMode::Cut(Failure { remaining, reason }))
}

/// Ends the parse where `parser` does not match.
pub fn expect<'a, T>(
    parser: impl Parser<Input<'a>, T, ErrMode<Failure>>,
    reason: &'static str,
    input: &mut Input<'a>,
) -> Parsed<T> {
    opt(parser).parse_next(input)?.map_or_else(|| refuse(input.len(), reason), Ok)
}

/// For the parsers that never end the parse.
pub fn maybe<'a, T>(parser: impl Parser<Input<'a>, T, ErrMode<Failure>>, input: &mut Input<'a>) -> Option<T> {
    opt(parser).parse_next(input).ok()?
}

pub fn spaces(input: &mut Input) -> Parsed<()> {
    take_while(0.., char::is_whitespace).void().parse_next(input)
}

pub fn symbol<'a>(symbol: &'static str) -> impl Parser<Input<'a>, (), ErrMode<Failure>> {
    (symbol, spaces).void()
}

pub fn keyword<'a>(keyword: &'static str) -> impl Parser<Input<'a>, (), ErrMode<Failure>> {
    (word.verify(move |word: &str| word.eq_ignore_ascii_case(keyword)), spaces).void()
}

/// Many scripts have marks within words that are not letters, so all beyond ASCII counts.
fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii() && !c.is_whitespace()
}

fn word<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    take_while(1.., is_in_word).parse_next(input)
}

/// What is between two of `quote`, in which a doubled one stands for itself.
fn quoted(mut quote: char, input: &mut Input) -> Parsed<String> {
    let start = input.len();
    quote.parse_next(input)?;
    let piece = alt((take_till(1.., quote), preceded(quote, quote.take())));
    let text = repeat(0.., piece).parse_next(input)?;
    opt(quote).parse_next(input)?.map_or_else(|| refuse(start, "this quote is never closed"), |_| Ok(text))
}

pub fn text(input: &mut Input) -> Parsed<Cell> {
    let text = terminated(|input: &mut Input| quoted('\'', input), spaces).parse_next(input)?;
    if may_be_date(&text) && matches!(Dates::default().read(text.trim()), Err(Unread::TwoWays(..))) {
        input.state.doubt = Some(format!("the date '{}' could be read two ways: write it as YYYY-MM-DD", text.trim()));
    }
    input.state.needs_moments |= may_be_date(&text);
    Ok(Cell::literal(&text))
}

/// With its sign, so that a negative number is a constant too.
pub fn number(input: &mut Input) -> Parsed<Cell> {
    let start = input.len();
    if let Some(day) = input.get(..10).filter(|day| day.as_bytes()[4] == b'-' && iso_8601(day).is_some()) {
        input.state.doubt = Some(format!("{day} would be a subtraction: write a date in quotes, as '{day}'"));
    }
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let cell = Cell::literal((opt('-'), digits, opt(exponent)).take().parse_next(input)?);
    if input.starts_with(is_in_word) {
        return refuse(start, "a number has no unit, and a name that starts with a digit needs double quotes");
    }
    if cell.number().is_none() {
        return refuse(start, "this number is too large");
    }
    spaces(input).map(|()| cell)
}

/// Parts with dots between them, each a word or in double quotes. The column is added to the mentions.
pub fn column(input: &mut Input) -> Parsed<(Owner, ColumnKey)> {
    let start = input.input;
    let in_quotes = |input: &mut Input| quoted('"', input);
    let is_free = |word: &str| !RESERVED.iter().any(|reserved| word.eq_ignore_ascii_case(reserved));
    let mut parts = vec![alt((in_quotes, word.verify(is_free).map(str::to_owned))).parse_next(input)?];
    while opt('.').parse_next(input)?.is_some() {
        parts.push(expect(alt((in_quotes, word.map(str::to_owned))), "expected a name after the dot", input)?);
    }
    let (owner, path) = match &parts[..] {
        [first, _, ..] if first.eq_ignore_ascii_case("query") => (Owner::Query, &parts[1..]),
        [first, _, ..] if first.eq_ignore_ascii_case("point") => (Owner::Point, &parts[1..]),
        all => (Owner::Point, all),
    };
    let name = path.join(".");
    let (key, is_quoted) = (ColumnKey::of(&name), start[..start.len() - input.len()].contains('"'));
    input.state.mentions.push(Mention { owner, name, is_quoted, needs_moments: false, key });
    spaces(input).map(|()| (owner, key))
}
