//! Rows as CSV or JSON Lines.

use std::sync::Arc;

use anyhow::Result;

use super::file::OutputFile;
use super::rows::RowWriter;
use crate::clock::{Time, Timing};
use crate::mark::Mark;

const BUFFER_BYTES: usize = 1 << 16;

/// Takes whole rows.
pub trait Destination: Send {
    /// Covers what earlier runs wrote too.
    fn mark(&self) -> Mark;
    /// As `RowWriter::stripes`.
    fn stripes(&self) -> &[Mark] {
        &[]
    }
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    /// For a destination that may have to start again.
    fn set_header(&mut self, _: &[u8]) {}
    /// Returns once the rows so far would survive a power cut.
    fn sync(&mut self) -> Result<()>;
    /// Drops what an earlier run wrote and this one did not come to, if it can.
    fn drop_stale(&mut self) -> Result<()> {
        Ok(())
    }
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Destination for OutputFile {
    fn mark(&self) -> Mark {
        self.mark
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        OutputFile::write(self, bytes)
    }

    fn set_header(&mut self, header: &[u8]) {
        self.header = header.to_vec();
    }

    fn sync(&mut self) -> Result<()> {
        OutputFile::sync(self)
    }

    fn drop_stale(&mut self) -> Result<()> {
        OutputFile::drop_stale(self)
    }
}

pub struct TextWriter {
    /// Without one, the rows wait to be taken.
    file: Option<Box<dyn Destination>>,
    timing: Arc<Timing>,
    bytes: Vec<u8>,
    json: bool,
    /// What goes before each column's value.
    leads: Vec<Vec<u8>>,
    time: String,
    column: usize,
}

impl TextWriter {
    /// Writes the header, unless the file has one already.
    pub fn new(file: Option<Box<dyn Destination>>, json: bool, names: &[String], timing: &Arc<Timing>) -> Result<Self> {
        let lead = |(column, name): (usize, &String)| match (json, column) {
            (false, 0) => String::new(),
            (false, _) => ",".to_owned(),
            (true, 0) => format!("{{{}:", serde_json::Value::from(name.as_str())),
            (true, _) => format!(",{}:", serde_json::Value::from(name.as_str())),
        };
        let (leads, timing) =
            (names.iter().enumerate().map(lead).map(String::into_bytes).collect(), Arc::clone(timing));
        let mut writer = Self { file, timing, bytes: Vec::new(), json, leads, time: String::new(), column: 0 };
        if let Some(mut file) = writer.file.take_if(|_| !json) {
            names.iter().for_each(|name| writer.text(name.as_bytes()));
            writer.end_row()?;
            file.set_header(&writer.bytes);
            writer.bytes.retain(|_| file.mark().bytes == 0);
            writer.file = Some(file);
        }
        writer.flush().map(|()| writer)
    }

    /// The rows so far, of a writer that has no file.
    pub fn take(&mut self) -> std::vec::Drain<'_, u8> {
        self.bytes.drain(..)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn spelled(&self, time: Time) -> Result<String> {
        let time = self.timing.format(time)?;
        Ok(if self.json && self.timing.has_dates() { format!("\"{time}\"") } else { time })
    }

    fn lead(&mut self) {
        match self.leads[self.column][..] {
            [comma] => self.bytes.push(comma),
            ref lead => self.bytes.extend(lead),
        }
        self.column += 1;
    }

    fn bare(&mut self, text: &str) {
        self.lead();
        self.bytes.extend(text.as_bytes());
    }
}

impl RowWriter for TextWriter {
    fn set_time(&mut self, tick: Time) -> Result<()> {
        self.time = self.spelled(tick)?;
        Ok(())
    }

    fn start_row(&mut self) {
        self.lead();
        self.bytes.extend(self.time.as_bytes());
    }

    fn integer(&mut self, value: i64) {
        self.bare(itoa::Buffer::new().format(value));
    }

    /// The shortest digits that read back as the same number.
    fn float(&mut self, value: f64) {
        self.bare(zmij::Buffer::new().format(value));
    }

    fn moment(&mut self, time: Time) -> Result<()> {
        self.bare(&self.spelled(time)?);
        Ok(())
    }

    fn empty(&mut self) {
        self.bare(if self.json { "null" } else { "" });
    }

    fn digits(&mut self, value: u128) {
        match u64::try_from(value) {
            Ok(value) if !self.json => self.bare(itoa::Buffer::new().format(value)),
            _ => self.text(itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    fn text(&mut self, text: &[u8]) {
        self.lead();
        if self.json {
            return serde_json::to_writer(&mut self.bytes, &String::from_utf8_lossy(text))
                .expect("a vector takes any bytes");
        }
        // Semicolons and tabs are quoted too, since some spreadsheets split on them and would start a new cell.
        let quoted = text.trim_ascii() != text || text.iter().any(|byte| b",\"\r\n;\t".contains(byte));
        self.bytes.extend(quoted.then_some(b'"'));
        self.bytes.extend(is_formula(text).then_some(b'\''));
        for piece in text.split_inclusive(|&byte| byte == b'"') {
            self.bytes.extend(piece);
            self.bytes.extend(piece.ends_with(b"\"").then_some(b'"'));
        }
        self.bytes.extend(quoted.then_some(b'"'));
    }

    fn end_row(&mut self) -> Result<()> {
        self.bytes.extend(if self.json { &b"}\n"[..] } else { b"\n" });
        self.column = 0;
        if self.bytes.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn end_mark(&mut self) -> Result<()> {
        match self.json {
            true => self.bytes.extend(br#","tick":true"#),
            false => self.bytes.extend(self.leads[1..].concat()),
        }
        self.end_row()
    }

    fn append(&mut self, rows: &[u8]) -> Result<()> {
        if self.bytes.len() + rows.len() < BUFFER_BYTES {
            self.bytes.extend(rows);
            return Ok(());
        }
        self.flush().and_then(|()| self.file.as_mut().map_or(Ok(()), |file| file.write(rows)))
    }

    fn flush(&mut self) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let written = file.write(&self.bytes);
        self.bytes.clear();
        written
    }

    fn mark(&self) -> Mark {
        self.file.as_ref().map(|file| file.mark()).unwrap_or_default()
    }

    fn stripes(&self) -> &[Mark] {
        self.file.as_ref().map_or(&[], |file| file.stripes())
    }

    fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.file.as_mut().map_or(Ok(()), |file| file.sync())
    }

    fn drop_stale(&mut self) -> Result<()> {
        self.flush().and_then(|()| self.file.as_mut().map_or(Ok(()), |file| file.drop_stale()))
    }

    fn finish(&mut self) -> Result<()> {
        self.flush().and_then(|()| self.file.as_mut().map_or(Ok(()), |file| file.finish()))
    }
}

/// Whether a spreadsheet might run the text. Leading apostrophes are looked past, so that adding one can be undone.
fn is_formula(text: &[u8]) -> bool {
    let text = &text[text.iter().take_while(|&&byte| byte == b'\'').count()..];
    let is_number = || str::from_utf8(text).is_ok_and(|text| text.replace(',', ".").parse().is_ok_and(f64::is_finite));
    matches!(text, [b'\t' | b'\r', ..])
        || matches!(text.trim_ascii_start(), [b'=' | b'@' | b'+' | b'-', _, ..]) && !is_number()
}
