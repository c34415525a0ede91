//! Numbered lines of bounded length, ended by LF, CRLF or CR.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use anyhow::{Context, Result};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lookahead::Lookahead;
use super::reopened::{PlainFile, Reopened};
use crate::fault::{Fault, bad};
use crate::limits;
use crate::mark::Mark;
use crate::table::{Cursor, Cuts};

/// DOS ends a text file with this byte.
pub const END_OF_TEXT: u8 = 0x1a;

/// So much of a file's start goes into every fingerprint, since its header says what the rows mean.
const HEAD_BYTES: u64 = 1 << 20;

pub struct Lines {
    /// The file, if the lines are its very bytes, and the length of its byte order mark.
    file: Option<(PlainFile, u64)>,
    /// The checksum of the file's head, once that is known.
    head: Option<Mark>,
    /// What follows the current record.
    pub reader: Lookahead,
    /// The current record, without its last line end.
    pub text: Vec<u8>,
    /// The line on which it began.
    pub number: u64,
    pub lines_read: u64,
    /// The LF of a CRLF is not waited for, since a pipe may never send one.
    last_end: u8,
    /// The rest of an overlong line is still to be skipped.
    overlong: bool,
}

impl Lines {
    /// Bytes that already claim to be UTF-8 are not checked here, so that a bad one has a line number.
    pub fn new(bytes: Lookahead, encoding: Option<&'static Encoding>) -> Self {
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none()).strip_bom(true);
        let reader = Lookahead::new(decoder.build(bytes));
        Self {
            file: None,
            head: None,
            reader,
            text: Vec::new(),
            number: 0,
            lines_read: 0,
            last_end: b'\n',
            overlong: false,
        }
    }

    pub fn of_file(self, file: Option<(PlainFile, u64)>) -> Self {
        Self { file, ..self }
    }

    pub fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        if self.file.is_some() { Some(self) } else { None }
    }

    /// Moves to the next line that is not blank, or returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            let skipped = std::mem::take(&mut self.overlong);
            self.text.clear();
            self.number = self.lines_read + 1;
            self.skip_line_feed()?;
            match self.append_line() {
                Err(Fault::Bad(_)) if skipped => {}
                Err(fault) => return Err(fault),
                Ok(false) => return Ok(false),
                Ok(true) if skipped || self.text.trim_ascii().is_empty() => {}
                Ok(true) => return Ok(true),
            }
        }
    }

    /// The first line that is good and not blank, or its start if it is very long, without moving to it.
    pub fn peek(&mut self, is_good: impl Fn(&[u8]) -> bool) -> Result<String, io::Error> {
        let mut wanted = 1;
        loop {
            let ahead = self.reader.peek(wanted)?;
            let is_all = ahead.len() < wanted || ahead.len() >= 1 << 17;
            let end = if is_all { ahead.len() } else { memchr::memrchr2(b'\n', b'\r', ahead).unwrap_or(0) };
            let mut lines = ahead[..end].split(|byte| b"\n\r".contains(byte)).map(<[u8]>::trim_ascii_start);
            let found = lines.find(|line| !line.is_empty() && is_good(line));
            if found.is_some() || is_all {
                return Ok(String::from_utf8_lossy(found.unwrap_or_default()).into_owned());
            }
            wanted = ahead.len() + 1;
        }
    }

    /// Adds the line end and the next line to the current record, or returns `false` at the end.
    pub fn extend(&mut self) -> Result<bool, Fault> {
        self.text.push(self.last_end);
        if self.skip_line_feed()? {
            self.text.push(b'\n');
        }
        self.append_line()
    }

    fn skip_line_feed(&mut self) -> Result<bool, Fault> {
        let found = std::mem::replace(&mut self.last_end, b'\n') == b'\r' && self.reader.fill_buf()?.starts_with(b"\n");
        self.reader.consume(found.into());
        Ok(found)
    }

    fn append_line(&mut self) -> Result<bool, Fault> {
        let start = self.text.len();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                self.text.pop_if(|last| *last == END_OF_TEXT);
                return Ok(self.text.len() > start);
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            if self.text.len() + length > limits::RECORD_BYTES {
                self.overlong = true;
                return Err(bad!("the record is longer than the limit of {} MiB", limits::RECORD_BYTES >> 20));
            }
            self.text.extend_from_slice(&buffer[..length]);
            if end.is_some() {
                self.last_end = buffer[length];
                self.lines_read += 1;
                self.reader.consume(length + 1);
                return Ok(true);
            }
            self.reader.consume(length);
        }
    }

    /// The place after the current record.
    pub fn cursor(&self) -> Option<Cursor> {
        let (bytes, lines, after_return) = (self.reader.consumed(), self.lines_read, self.last_end == b'\r');
        (!self.overlong).then_some(Cursor { bytes, lines, after_return, ..Cursor::default() })
    }

    /// Goes there without looking at what lies between. Returns `false` if that place has been passed.
    pub fn skip_to(&mut self, cursor: Cursor) -> io::Result<bool> {
        let Some(mut left) = cursor.bytes.checked_sub(self.reader.consumed()) else { return Ok(false) };
        while left > 0 {
            let count = (self.reader.fill_buf()?.len() as u64).min(left);
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.reader.consume(count as usize);
            left -= count;
        }
        (self.lines_read, self.overlong) = (cursor.lines, false);
        self.last_end = if cursor.after_return { b'\r' } else { b'\n' };
        Ok(true)
    }

    /// The current record for the rejects file. Of an overlong one, only the start.
    pub fn record(&self) -> String {
        let length = if self.overlong { self.text.len().min(1024) } else { self.text.len() };
        String::from_utf8_lossy(&self.text[..length]).into_owned()
    }
}

impl Cuts for Lines {
    fn end_of_piece(&self, from: u64, bytes: u64) -> Option<u64> {
        let end = self.file.as_ref().map(|(file, start)| file.length - start)?;
        (from < end).then(|| end.min(from + bytes))
    }

    fn guess(&mut self, place: u64) -> Result<Cursor> {
        // A row that ends just before the place needs one of its bytes to be seen, or it would pass for a blank line.
        let ((file, start), before) = (self.file.as_ref().context("it is no file")?, place.saturating_sub(2));
        self.reader = Lookahead::at(before, Reopened::new(&file.path, start + before));
        (self.last_end, self.overlong) = (b'\n', false);
        self.advance().map_err(|fault| fault.at(0))?;
        self.cursor().context("the line is too long")
    }

    fn fingerprint(&mut self, places: Range<u64>) -> Result<u32> {
        let (file, _) = self.file.as_ref().context("it is no file")?;
        let mut mark = match self.head {
            Some(mark) => mark,
            None => *self.head.insert(Mark::of(Reopened::new(&file.path, 0).take(HEAD_BYTES))?),
        };
        let count = (places.end - places.start) as usize;
        mark.extend(&file.length.to_le_bytes());
        mark.extend(self.reader.peek(count)?.get(..count).context("the file is shorter")?);
        Ok(mark.crc)
    }
}
