//! Cuts JSON text into its records, without holding more than one: lines, an array's elements, or a collection's features.

use std::io::{self, BufRead};

use anyhow::anyhow;
use memchr::memmem;
use timely_knn::dynamic::meaning::System;

use crate::fault::Fault;
use crate::limits;
use crate::source::bytes::lines::{END_OF_TEXT, Lines};
use crate::table::Cursor;

/// Starts each record of a JSON text sequence.
const RECORD_SEPARATOR: u8 = 0x1e;

pub struct Objects {
    /// Holds the current record and its line's number.
    pub lines: Lines,
    place: Layout,
    /// What a collection names before its features, as GeoJSON of 2008 does.
    pub system: Option<System>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// Nothing is known of the layout yet.
    Start,
    /// There is a record on each line, so a bad one spoils only its line.
    Lines,
    /// Between values that may span lines.
    Sequence,
    Array,
    Features,
}

/// Where a scan is within a value.
#[derive(Default)]
struct Scan {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that is not a space.
    last: u8,
}

impl Objects {
    pub fn new(lines: Lines, one_on_each_line: bool) -> Self {
        Self { lines, place: if one_on_each_line { Layout::Lines } else { Layout::Start }, system: None }
    }

    pub fn is_by_lines(&self) -> bool {
        self.place == Layout::Lines
    }

    pub fn cursor(&self) -> Option<Cursor> {
        Some(Cursor { layout: self.place as u8, ..self.lines.cursor()? })
    }

    /// As [`Lines::skip_to`]. A cursor that knows no layout leaves it as it is.
    pub fn skip_to(&mut self, cursor: Cursor) -> io::Result<bool> {
        let places = [Layout::Start, Layout::Lines, Layout::Sequence, Layout::Array, Layout::Features];
        let Some(place) = places.into_iter().find(|&place| place as u8 == cursor.layout) else { return Ok(false) };
        let skipped = self.lines.skip_to(cursor)?;
        self.place = if skipped && place != Layout::Start { place } else { self.place };
        Ok(skipped)
    }

    /// Moves to the next record, or returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        while self.place == Layout::Lines {
            if !self.lines.advance()? {
                return Ok(false);
            }
            let separators = self.lines.text.iter().take_while(|&&byte| byte == RECORD_SEPARATOR).count();
            self.lines.text.drain(..separators);
            if !self.lines.text.is_empty() {
                return Ok(true);
            }
        }
        loop {
            let first = self.skip_gap()?;
            self.lines.text.clear();
            self.lines.number = self.lines.lines_read + 1;
            match (first, self.place) {
                (None, Layout::Array | Layout::Features) => return Err(truncated()),
                (None, _) => return Ok(false),
                (Some(b'['), Layout::Start | Layout::Sequence) => self.place = Layout::Array,
                (Some(b']'), Layout::Array) => self.place = Layout::Sequence,
                (Some(b']'), Layout::Features) => {
                    self.scan(&mut Scan { depth: 2, ..Scan::default() }, |scan| scan.depth == 0)?;
                    let late = system_in(&[br#"{"features":["#, &self.lines.text[..]].concat());
                    if let Some(late) = late.filter(|late| !late.is_degrees && self.system.as_ref() != Some(late)) {
                        return Err(
                            anyhow!("the features are in {late}, which is named after them: put crs first").into()
                        );
                    }
                    self.place = Layout::Sequence;
                    continue;
                }
                (Some(b'{'), Layout::Start | Layout::Sequence) => match self.read_outermost()? {
                    true => return Ok(true),
                    false => continue,
                },
                _ => return self.scan(&mut Scan::default(), |scan| scan.depth == 0).map(|()| true),
            }
            self.lines.reader.consume(1);
        }
    }

    /// Passes over what lies between records, and gives the byte after it.
    fn skip_gap(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            match self.lines.reader.fill_buf()?.first().copied() {
                Some(b'\n') => self.lines.lines_read += 1,
                Some(b' ' | b'\t' | b'\r' | b',' | RECORD_SEPARATOR | END_OF_TEXT) => {}
                other => return Ok(other),
            }
            self.lines.reader.consume(1);
        }
    }

    /// Reads an object that may be a FeatureCollection, and returns whether the current text is now a record.
    fn read_outermost(&mut self) -> Result<bool, Fault> {
        let mut scan = Scan::default();
        let holds = |text: &[u8], word: &[u8]| memmem::find(text, word).is_some();
        loop {
            self.scan(&mut scan, |scan| scan.depth == 0 || scan.depth == 2 && scan.last == b'[')?;
            if scan.depth == 0 {
                break;
            }
            let before = self.lines.text[..self.lines.text.len() - 1].trim_ascii_end();
            if !before.strip_suffix(b":").is_some_and(|key| key.trim_ascii_end().ends_with(b"\"features\"")) {
                continue;
            }
            self.system = system_in(&[before, b"0}"].concat()).or(self.system.take());
            if holds(before, b"\"FeatureCollection\"") {
                self.place = Layout::Features;
                return Ok(false);
            }
            // The type may come last, and an ordinary record may have "features" too. The first element tells.
            let (start, lines_before) = (self.lines.text.len(), self.lines.lines_read);
            self.scan(&mut scan, |scan| scan.depth < 2 || scan.depth == 2 && scan.last == b'}')?;
            let element = &self.lines.text[start..];
            if scan.depth == 2 && holds(element, b"\"Feature\"") && holds(element, b"\"geometry\"") {
                let gap = element.len() - element.trim_ascii_start().len();
                self.lines.number = lines_before + 1 + memchr::memchr_iter(b'\n', &element[..gap]).count() as u64;
                self.lines.text.drain(..start + gap);
                self.place = Layout::Features;
                return Ok(true);
            }
            if scan.depth == 0 {
                break;
            }
        }
        if holds(&self.lines.text, b"\"FeatureCollection\"")
            && holds(&self.lines.text, b"\"features\"")
            && !holds(&self.lines.text, b"\"geometry\"")
        {
            return Ok(false);
        }
        if self.place == Layout::Start {
            let on_one_line = self.lines.number == self.lines.lines_read + 1;
            let ends_line = matches!(self.lines.reader.fill_buf()?.first(), Some(b'\n' | b'\r'));
            self.place = if on_one_line && ends_line { Layout::Lines } else { Layout::Sequence };
        }
        Ok(true)
    }

    /// Appends to the current text, up to a bracket after which `stop` holds.
    ///
    /// Where the text cannot be JSON it stops early, at depth 0, so that the next record is not taken along.
    fn scan(&mut self, scan: &mut Scan, stop: impl Fn(&Scan) -> bool) -> Result<(), Fault> {
        let in_array = matches!(self.place, Layout::Array | Layout::Features);
        loop {
            let buffer = self.lines.reader.fill_buf()?;
            if buffer.is_empty() {
                scan.depth = 0;
                return if in_array { Err(truncated()) } else { Ok(()) };
            }
            let is_first = self.lines.text.is_empty();
            let end = buffer.iter().enumerate().find_map(|(at, &byte)| {
                let broken = match byte {
                    b'\n' => scan.in_string || scan.depth == 0,
                    b',' | b']' => !scan.in_string && scan.depth == 0,
                    b'{' => !scan.in_string && !b"[,:".contains(&scan.last),
                    _ => false,
                };
                if broken && !(is_first && at == 0) {
                    scan.depth = 0;
                    return Some(at);
                }
                (scan.step(byte) && stop(scan)).then_some(at + 1)
            });
            let taken = &buffer[..end.unwrap_or(buffer.len())];
            if self.lines.text.len() + taken.len() > limits::RECORD_BYTES {
                return Err(anyhow!("the record is longer than the limit of {} MiB", limits::RECORD_BYTES >> 20).into());
            }
            self.lines.text.extend_from_slice(taken);
            self.lines.lines_read += memchr::memchr_iter(b'\n', taken).count() as u64;
            let count = taken.len();
            self.lines.reader.consume(count);
            if end.is_some() {
                return Ok(());
            }
        }
    }
}

impl Scan {
    /// Returns whether the byte is a bracket.
    #[inline]
    fn step(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return false;
        }
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => return false,
            b'"' => self.in_string = true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.last = byte;
        b"[]{}".contains(&byte)
    }
}

fn system_in(collection: &[u8]) -> Option<System> {
    System::of_json(&serde_json::from_slice::<serde_json::Value>(collection).ok()?["crs"]["properties"]["name"])
}

fn truncated() -> Fault {
    anyhow!("the JSON is truncated: its array is never closed").into()
}
