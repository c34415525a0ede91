//! CSV and its relatives. The header is the first line that the caller takes for one, under any separator.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, bail};
use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::fault::{Fault, bad};
use crate::limits;
use crate::source::bytes::lines::Lines;
use crate::table::{Cursor, Cuts, HeaderMatch, Table};

/// Says how much like a header some names are.
pub type Judge<'a> = &'a dyn Fn(&[String]) -> HeaderMatch;

pub struct Delimited {
    lines: Lines,
    names: Vec<String>,
    separator: u8,
    quoting: csv_core::Reader,
    cells: Vec<Cell>,
    unquoted: Vec<u8>,
    /// An upsert's cells reach the last named column, and only empty ones go beyond the header.
    widths: Range<usize>,
    /// Rows that were looked at early, with their line numbers.
    replay: VecDeque<(u64, Vec<u8>)>,
    /// The current row is one of those, and so has all its lines already.
    replaying: bool,
}

enum Cell {
    InLine(Range<usize>),
    Unquoted(Range<usize>),
}

/// Without a `judge`, there is no header, and the columns are numbered from 1.
pub fn open(lines: Lines, prefers_tabs: bool, judge: Option<Judge>) -> Result<Delimited> {
    let mut table = Delimited {
        lines,
        names: Vec::new(),
        separator: b',',
        quoting: csv_core::Reader::new(),
        cells: Vec::new(),
        unquoted: Vec::new(),
        widths: 0..0,
        replay: VecDeque::new(),
        replaying: false,
    };
    let separators = if prefers_tabs { b"\t,;|" } else { b",\t;|" };
    let names = match judge {
        Some(judge) => table.find_header(separators, judge)?,
        None => table.number_columns()?,
    };
    table.widths = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)..names.len();
    Ok(Delimited { names, ..table })
}

/// Why names that hold no position may not be a header at all.
pub fn diagnose(names: &[String]) -> Option<&'static str> {
    if names.iter().any(|name| name.contains('\0')) {
        Some("this is not UTF-8 text (see --encoding and --input-format)")
    } else if names.first().is_some_and(|name| name.starts_with(['{', '['])) {
        Some("this is not a table (see --input-format)")
    } else {
        looks_like_data(names).then_some("there seems to be no header (see --no-header)")
    }
}

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn count_numbers(cells: &[String]) -> usize {
    cells.iter().filter(|cell| cell.replace(',', ".").parse().is_ok_and(f64::is_finite)).count()
}

fn looks_like_data(cells: &[String]) -> bool {
    count_numbers(cells) >= 2
}

impl Delimited {
    /// Without a header that fits, returns the likeliest one, for the message.
    fn find_header(&mut self, separators: &[u8], judge: Judge) -> Result<Vec<String>> {
        let mut widest = Vec::new();
        for above in 0..=limits::TITLE_LINES {
            if !self.lines.advance().map_err(|fault| fault.at(self.lines.number))? {
                break;
            }
            let (found, separator, names) = self.best_split(separators, judge)?;
            // A row may happen to hold a word such as "text". It has numbers, and lies under a line as full as itself.
            if found != HeaderMatch::No && (count_numbers(&names) == 0 || filled(&names) > filled(&widest)) {
                let surer =
                    if found == HeaderMatch::Likely { self.surer_header(&names, separators, judge)? } else { None };
                let (separator, names) = surer.unwrap_or((separator, names));
                self.use_separator(separator);
                return Ok(names);
            }
            // A pipe may never end, so the search stops where the rows begin.
            let is_data = looks_like_data(&names);
            if is_data && names.len() == widest.len() {
                break;
            }
            if widest.is_empty() || names.len() > widest.len() && !is_data {
                widest = names;
            }
            if above == limits::TITLE_LINES && widest.len() == 1 {
                bail!("no header names a position, within the limit of {above} lines above it: see --coords");
            }
        }
        if widest.is_empty() {
            bail!("the input is empty, and needs at least a header");
        }
        Ok(widest)
    }

    fn best_split(&mut self, separators: &[u8], judge: Judge) -> Result<(HeaderMatch, u8, Vec<String>)> {
        let mut splits = Vec::new();
        // Of equals, `max_by_key` takes the last.
        for &separator in separators.iter().rev() {
            let names = self.split_by(separator)?;
            splits.push((judge(&names), separator, names));
        }
        Ok(splits.into_iter().max_by_key(|(found, _, names)| (*found, names.len())).expect("there are separators"))
    }

    /// Looks under a `likely` header, past any short subtitles, for a line that shows it to be a title.
    fn surer_header(
        &mut self,
        likely: &[String],
        separators: &[u8],
        judge: Judge,
    ) -> Result<Option<(u8, Vec<String>)>> {
        while self.replay.len() < limits::TITLE_LINES
            && self.lines.advance().map_err(|fault| fault.at(self.lines.number))?
        {
            // A line that cannot be split is a row, and is refused in its turn.
            let split = self.best_split(separators, judge).ok();
            self.replay.push_back((self.lines.number, self.lines.text.clone()));
            match split {
                Some((HeaderMatch::Sure, separator, names)) if filled(&names) > filled(likely) => {
                    self.replay.clear();
                    return Ok(Some((separator, names)));
                }
                Some((_, _, names))
                    if filled(&names) == 0
                        || !self.lines.text.iter().any(u8::is_ascii_digit)
                            && filled(&names) == 1
                            && self.lines.text.len() < 1024 => {}
                _ => break,
            }
        }
        Ok(None)
    }

    fn number_columns(&mut self) -> Result<Vec<String>> {
        if !self.lines.advance().map_err(|fault| fault.at(self.lines.number))? {
            bail!("the input is empty, and under --no-header needs a row to show its columns");
        }
        // Commas come last, since they may be decimal marks.
        for separator in *b"\t;|," {
            if self.split_by(separator)?.len() > 1 {
                break;
            }
        }
        self.replay.push_back((self.lines.number, self.lines.text.clone()));
        let last = (0..self.cells.len()).rposition(|column| !self.text(column).is_empty());
        Ok((1..=last.map_or(0, |last| last + 1)).map(|number| number.to_string()).collect())
    }

    fn use_separator(&mut self, separator: u8) {
        (self.separator, self.quoting) = (separator, ReaderBuilder::new().delimiter(separator).build());
    }

    fn split_by(&mut self, separator: u8) -> Result<Vec<String>> {
        self.use_separator(separator);
        self.split().map_err(|fault| fault.at(self.lines.number))?;
        Ok((0..self.cells.len()).map(|column| String::from_utf8_lossy(self.text(column)).into_owned()).collect())
    }

    /// Splits the current line. Spaces around a cell count only inside quotes.
    fn split(&mut self) -> Result<(), Fault> {
        self.cells.clear();
        self.unquoted.clear();
        let mut at = 0;
        while at <= self.lines.text.len() {
            if self.cells.len() == limits::COLUMNS {
                return Err(bad!("the row is beyond the limit of {} columns", limits::COLUMNS));
            }
            at += self.lines.text[at..].iter().take_while(|&&byte| byte == b' ').count();
            if self.lines.text.get(at) == Some(&b'"') && (self.separator != b'\t' || self.quotes_whole_cell(at)?) {
                at = self.unquote(at)?;
            } else {
                let line = &self.lines.text[..];
                let end = at + line[at..].iter().take_while(|&&byte| byte != self.separator).count();
                self.cells.push(Cell::InLine(at..at + line[at..end].trim_ascii_end().len()));
                at = end + 1;
            }
        }
        Ok(())
    }

    /// Between tabs, most writers quote nothing. So a quote opens a cell only if the next undoubled one ends a cell.
    fn quotes_whole_cell(&mut self, opening: usize) -> Result<bool, Fault> {
        /// Whether the quotes that are open at the start of `text` close a cell, or `None` if they stay open.
        fn closes(text: &[u8], is_whole: bool) -> Option<bool> {
            let mut quotes = memchr::memchr_iter(b'"', text);
            let mut after = quotes.next()? + 1;
            while text.get(after) == Some(&b'"') {
                after = quotes.nth(1)? + 1;
            }
            let next = text[after..].iter().find(|&&byte| byte != b' ');
            next.map(|next| b"\t\r\n".contains(next)).or(is_whole.then_some(true))
        }

        if let Some(closed) = closes(&self.lines.text[opening + 1..], true).or(self.replaying.then_some(false)) {
            return Ok(closed);
        }
        let mut wanted = 1;
        while wanted <= limits::RECORD_BYTES {
            let ahead = self.lines.reader.peek(wanted)?;
            let ended = ahead.len() < wanted;
            if let Some(closed) = closes(ahead, ended).or(ended.then_some(false)) {
                return Ok(closed);
            }
            wanted = ahead.len() + 1;
        }
        Ok(false)
    }

    /// Reads the quoted cell that starts here, over as many lines as it takes. Returns where the next one starts.
    fn unquote(&mut self, mut at: usize) -> Result<usize, Fault> {
        let (start, mut piece) = (self.unquoted.len(), [0; 128]);
        self.quoting.reset();
        loop {
            let rest = &self.lines.text[at..];
            // A line end closes the cell unless it is inside the quotes, and then `extend` supplies the real one.
            let (result, read, written) =
                self.quoting.read_field(if rest.is_empty() { b"\n" } else { rest }, &mut piece);
            if !rest.is_empty() {
                self.unquoted.extend_from_slice(&piece[..written]);
                at += read;
            } else if matches!(result, ReadFieldResult::Field { .. }) {
                at += 1;
            } else if !self.lines.extend()? {
                return Err(bad!("a quote is never closed"));
            }
            if matches!(result, ReadFieldResult::Field { .. }) {
                let padding = self.lines.text[..at - 1].iter().rev().take_while(|&&byte| byte == b' ').count();
                self.cells.push(Cell::Unquoted(start..(self.unquoted.len().saturating_sub(padding)).max(start)));
                return Ok(at);
            }
        }
    }

    #[inline]
    fn text(&self, column: usize) -> &[u8] {
        match self.cells.get(column) {
            Some(Cell::InLine(range)) => &self.lines.text[range.clone()],
            Some(Cell::Unquoted(range)) => &self.unquoted[range.clone()],
            None => &[],
        }
    }

    fn is_empty_from(&self, column: usize) -> bool {
        (column..self.cells.len()).all(|column| self.text(column).trim_ascii().is_empty())
    }

    fn wrong_width(&self) -> Fault {
        bad!("the row has {} cells, and the table has {} columns", self.cells.len(), self.widths.end)
    }
}

impl Table for Delimited {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            self.replaying = !self.replay.is_empty();
            if let Some(row) = self.replay.pop_front() {
                (self.lines.number, self.lines.text) = row;
            } else if !self.lines.advance()? {
                return Ok(false);
            }
            self.split()?;
            if !self.is_empty_from(0) {
                return if self.is_empty_from(self.widths.end) { Ok(true) } else { Err(self.wrong_width()) };
            }
        }
    }

    fn check_complete(&self) -> Result<(), Fault> {
        if self.cells.len() < self.widths.start { Err(self.wrong_width()) } else { Ok(()) }
    }

    #[inline]
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>, Fault> {
        Ok(self.text(column).into())
    }

    fn peek(&mut self, column: usize, is_good: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        let (mut seen, mut found, mut bytes) = (VecDeque::new(), None, 0);
        while found.is_none() && bytes < limits::RECORD_BYTES {
            match self.advance() {
                Ok(false) => break,
                Ok(true) => found = Some(self.text(column).to_vec()).filter(|cell| !cell.is_empty() && is_good(cell)),
                Err(Fault::Bad(_)) if self.cells.len() > self.widths.end => {}
                Err(fault) => return Err(fault.at(self.lines.number)),
            }
            bytes += self.lines.text.len() + 64;
            seen.push_back((self.lines.number, self.lines.text.clone()));
        }
        seen.append(&mut self.replay);
        self.replay = seen;
        Ok(found)
    }

    fn expects_decimal_commas(&self) -> bool {
        self.separator == b';'
    }

    fn cursor(&self) -> Option<Cursor> {
        self.lines.cursor().filter(|_| self.replay.is_empty())
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        let skipped = self.lines.skip_to(cursor)?;
        self.replay.retain(|_| !skipped);
        Ok(skipped)
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        self.lines.cuts()
    }

    fn line(&self) -> u64 {
        self.lines.number
    }

    fn row_object(&self) -> Option<String> {
        crate::table::object_of(self).ok()
    }

    fn row_text(&self) -> String {
        self.lines.record()
    }
}
