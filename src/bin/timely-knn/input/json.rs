//! JSON Lines. The keys of the first objects stand for a header.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, bail};
use foldhash::HashMap;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::{Columns, ID, TIME, Wanted, normal};
use super::fields::Table;
use super::lines::{Lines, utf8};
use super::{Fault, bad};
use crate::console::quoted;
use crate::limits;

/// How far ahead keys are looked for. A pipe is read only up to its first position.
const SAMPLED_LINES: usize = 1_000;

pub struct Objects {
    lines: Lines,
    /// The sampled lines and their numbers. An overlong one has its fault.
    replay: VecDeque<(u64, Vec<u8>, Option<Fault>)>,
    columns: HashMap<String, usize>,
    /// Keys that would change the meaning of the records before them, had they been there from the start.
    unexpected: Vec<&'static str>,
    cells: Vec<Cell>,
    text: Vec<u8>,
}

#[derive(Clone)]
enum Cell {
    Missing,
    At(Range<usize>),
    Twice,
}

pub fn open(mut lines: Lines, live: bool, wanted: &Wanted) -> Result<(Objects, Columns)> {
    let (mut names, mut columns, mut replay) = (Vec::new(), HashMap::default(), VecDeque::new());
    let mut add = |names: &mut Vec<String>, key: &str| {
        if *columns.entry(normal(key)).or_insert(names.len()) == names.len() {
            names.push(key.to_owned());
        }
    };
    let (mut bytes, mut first_fault) = (0, None);
    while replay.len() < SAMPLED_LINES && bytes < limits::RECORD_BYTES && !(live && wanted.has_position(&names)) {
        let overlong = match lines.advance() {
            Ok(false) => break,
            Ok(true) => None,
            Err(Fault::Bad(reason)) if !names.is_empty() => Some(Fault::Bad(reason)),
            Err(fault) => return Err(fault.at(lines.number)),
        };
        let members = for_each_member(&lines.text, |key, _| {
            if names.len() <= limits::COLUMNS {
                add(&mut names, key);
            }
        });
        if names.len() > limits::COLUMNS {
            return Err(bad!("the first objects are beyond the limit of {} keys", limits::COLUMNS).at(lines.number));
        }
        if let Err(fault) = members {
            first_fault.get_or_insert_with(|| fault.at(lines.number));
        }
        bytes += lines.text.len();
        replay.push_back((lines.number, lines.text.clone(), overlong));
    }
    let resolved = match first_fault {
        Some(error) if names.is_empty() => bail!(error),
        _ if replay.is_empty() => Columns::default(),
        _ => {
            // Resolved first without these, so that a message lists only the keys that are really there.
            wanted.resolve(names.clone())?;
            ["op", "k", "radius"].into_iter().for_each(|key| add(&mut names, key));
            wanted.resolve(names)?
        }
    };
    let absent = [(ID, resolved.id), (TIME, resolved.time)].into_iter().filter(|(_, column)| column.is_none());
    let unexpected = absent.flat_map(|(keys, _)| keys).copied().collect();
    let cells = vec![Cell::Missing; resolved.names.len()];
    Ok((Objects { lines, replay, columns, unexpected, cells, text: Vec::new() }, resolved))
}

/// Calls `visit` with each key of the line's object, and the JSON text of its value.
fn for_each_member(line: &[u8], visit: impl FnMut(&str, &str)) -> Result<(), Fault> {
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Members<F>(F);

    impl<'de, F: FnMut(&str, &str)> Visitor<'de> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("one object on each line")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((key, value)) = members.next_entry::<Key, &RawValue>()? {
                self.0(&key.0, value.get());
            }
            Ok(())
        }
    }

    if nests_too_deep(line) {
        return Err(bad!("the JSON nesting is beyond the limit of {} levels", limits::JSON_NESTING));
    }
    let mut parser = serde_json::Deserializer::from_str(utf8(line)?);
    parser.deserialize_map(Members(visit)).and_then(|()| parser.end()).map_err(|error| {
        let message = error.to_string();
        let cause: String = message.split(" at line ").next().unwrap_or_default().chars().take(200).collect();
        bad!("not JSON Lines, which has a whole object on each line: {cause} at column {}", error.column())
    })
}

/// The parser skips the values that we do not read at any depth, so the limit is ours to apply.
fn nests_too_deep(line: &[u8]) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    memchr::memchr2_iter(b'[', b'{', line).nth(limits::JSON_NESTING).is_some()
        && line.iter().any(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > limits::JSON_NESTING
        })
}

impl Table for Objects {
    const SINGLE_VECTORS: bool = true;

    fn advance(&mut self) -> Result<bool, Fault> {
        if let Some((number, text, overlong)) = self.replay.pop_front() {
            (self.lines.number, self.lines.text) = (number, text);
            overlong.map_or(Ok(()), Err)?;
        } else if !self.lines.advance()? {
            return Ok(false);
        }
        self.cells.fill(Cell::Missing);
        self.text.clear();
        let mut fault = None;
        for_each_member(&self.lines.text, |key, value| {
            let Some(&column) = self.columns.get(key).or_else(|| self.columns.get(&normal(key))) else {
                if self.unexpected.contains(&normal(key).as_str()) {
                    fault = Some(bad!("it has the key {}, which the first records lack", quoted(key)));
                }
                return;
            };
            let start = self.text.len();
            match value.strip_prefix('"') {
                None if value == "null" => {}
                None => self.text.extend(value.as_bytes()),
                Some(rest) if !rest.contains('\\') => self.text.extend(&rest.as_bytes()[..rest.len() - 1]),
                Some(_) => match serde_json::from_str::<String>(value) {
                    Ok(text) => self.text.extend(text.as_bytes()),
                    Err(_) => fault = Some(bad!("the value of {} is not Unicode text", quoted(key))),
                },
            }
            let first = matches!(self.cells[column], Cell::Missing);
            self.cells[column] = if first { Cell::At(start..self.text.len()) } else { Cell::Twice };
        })?;
        fault.map_or(Ok(true), Err)
    }

    fn check_complete(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn cell(&self, column: usize) -> Result<&[u8], Fault> {
        match &self.cells[column] {
            Cell::Missing => Ok(&[]),
            Cell::At(range) => Ok(&self.text[range.clone()]),
            Cell::Twice => Err(bad!("the object has one key twice")),
        }
    }

    /// Of the sampled cells, one with the commonest number of items, so that a bad first vector is just a bad record.
    fn peek(&mut self, column: usize) -> Result<Option<Vec<u8>>> {
        let mut by_length = HashMap::default();
        for (number, line, _) in &self.replay {
            drop(for_each_member(line, |key, value| {
                if self.columns.get(&normal(key)) == Some(&column) && !matches!(value, "null" | "[]" | "\"\"") {
                    let first = || (0, Reverse(*number), value.trim_matches('"').as_bytes().to_vec());
                    by_length.entry(value.matches(',').count()).or_insert_with(first).0 += 1;
                }
            }));
        }
        Ok(by_length.into_values().max().map(|(_, _, cell)| cell))
    }

    fn expects_decimal_commas(&self) -> bool {
        false
    }

    fn line(&self) -> u64 {
        self.lines.number
    }

    fn record(&self) -> String {
        self.lines.record()
    }
}
