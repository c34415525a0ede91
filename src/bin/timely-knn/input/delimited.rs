//! CSV and its relatives. The header is the first line that names a position, under whichever separator shows one.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use csv_core::{ReadFieldResult, ReaderBuilder};

use super::columns::{Columns, Wanted};
use super::fields::Table;
use super::lines::Lines;
use super::{Fault, Format, Side, bad};
use crate::limits;

pub struct Delimited {
    lines: Lines,
    separator: u8,
    quoting: csv_core::Reader,
    cells: Vec<Cell>,
    unquoted: Vec<u8>,
    /// An upsert's cells reach the last named column, and only empty ones go beyond the header.
    widths: Range<usize>,
    /// Rows that were looked at early, with their line numbers.
    replay: VecDeque<(u64, Vec<u8>)>,
}

enum Cell {
    InLine(Range<usize>),
    Unquoted(Range<usize>),
}

pub fn open(lines: Lines, format: Format, wanted: &Wanted) -> Result<(Delimited, Columns)> {
    let (cells, unquoted, replay) = (Vec::new(), Vec::new(), VecDeque::new());
    let mut table =
        Delimited { lines, separator: b',', quoting: csv_core::Reader::new(), cells, unquoted, widths: 0..0, replay };
    let separators = if format == Format::Tsv { b"\t,;|" } else { b",\t;|" };
    // Queries are often a small file of one's own, with a header, whatever the points look like.
    let by_name = wanted.coords.iter().all(|name| !name.trim().starts_with(|c: char| c.is_ascii_digit()));
    let numbered = wanted.no_header && !(wanted.side == Side::Queries && by_name);
    let names = if numbered { table.number_columns()? } else { table.find_header(separators, wanted)? };
    table.widths = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)..names.len();
    let hint = match () {
        () if wanted.has_position(&names) => None,
        () if names.iter().any(|name| name.contains('\0')) => Some("this is not UTF-8 text (see --encoding)"),
        () if names.first().is_some_and(|name| name.starts_with('{')) => {
            Some("this is not a table (see --input-format)")
        }
        () if !wanted.no_header && looks_like_data(&names) => Some("there seems to be no header (see --no-header)"),
        () => None,
    };
    let columns = wanted.resolve(names);
    Ok((table, if let Some(hint) = hint { columns.context(hint)? } else { columns? }))
}

fn count_numbers(cells: &[String]) -> usize {
    cells.iter().filter(|cell| cell.replace(',', ".").parse().is_ok_and(f64::is_finite)).count()
}

fn looks_like_data(cells: &[String]) -> bool {
    count_numbers(cells) >= 2
}

impl Delimited {
    /// Without a header that fits, returns the likeliest one, for the message.
    fn find_header(&mut self, separators: &[u8], wanted: &Wanted) -> Result<Vec<String>> {
        let mut widest = Vec::new();
        for _ in 0..=limits::TITLE_LINES {
            if !self.lines.advance().map_err(|fault| fault.at(self.lines.number))? {
                break;
            }
            let mut best = None;
            for &separator in separators {
                let names = self.split_by(separator)?;
                let merit = (wanted.has_position(&names), names.len());
                if best.as_ref().is_none_or(|(best, _, _)| merit > *best) {
                    best = Some((merit, separator, names));
                }
            }
            let ((is_header, _), separator, names) = best.expect("there are separators");
            // A row may happen to hold a word such as "text". It has numbers, and lies under a line as full as itself.
            let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.is_empty()).count();
            if is_header && (count_numbers(&names) == 0 || filled(&names) > filled(&widest)) {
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
        }
        if widest.is_empty() {
            bail!("the input is empty, and needs at least a header");
        }
        Ok(widest)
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
            let line = &self.lines.text[..];
            at += line[at..].iter().take_while(|&&byte| byte == b' ').count();
            if line.get(at) == Some(&b'"') {
                at = self.unquote(at)?;
            } else {
                let end = at + line[at..].iter().take_while(|&&byte| byte != self.separator).count();
                self.cells.push(Cell::InLine(at..at + line[at..end].trim_ascii_end().len()));
                at = end + 1;
            }
        }
        Ok(())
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
    const SINGLE_VECTORS: bool = false;

    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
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
    fn cell(&self, column: usize) -> Result<&[u8], Fault> {
        Ok(self.text(column))
    }

    fn peek(&mut self, column: usize) -> Result<Option<Vec<u8>>> {
        let (mut seen, mut found, mut bytes) = (VecDeque::new(), None, 0);
        while found.is_none() && bytes < limits::RECORD_BYTES {
            match self.advance() {
                Ok(false) => break,
                Ok(true) => found = Some(self.text(column).to_vec()).filter(|cell| !cell.is_empty()),
                Err(Fault::Bad(_)) if self.cells.len() > self.widths.end => {}
                Err(fault) => return Err(fault.at(self.lines.number)),
            }
            bytes += self.lines.text.len() + 64;
            seen.push_back((self.lines.number, self.lines.text.clone()));
        }
        self.replay = seen;
        Ok(found)
    }

    fn expects_decimal_commas(&self) -> bool {
        self.separator == b';'
    }

    fn line(&self) -> u64 {
        self.lines.number
    }

    fn record(&self) -> String {
        self.lines.record()
    }
}
