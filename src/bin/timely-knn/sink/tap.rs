//! Hands each tick's rows to a listener as JSON, besides any other output.

use std::sync::Arc;

use anyhow::Result;

use super::rows::RowWriter;
use super::text::TextWriter;
use crate::clock::Time;
use crate::mark::Mark;

const PART_BYTES: usize = 32 << 10;

/// Called for each tick that has rows, once all are written.
pub type Listener = Arc<dyn Fn(TickRows) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub struct TickRows {
    pub tick: Time,
    /// Only a part of one row is longer than [`PART_BYTES`].
    pub parts: Vec<Rows>,
}

#[derive(Default)]
pub struct Rows {
    pub count: u64,
    /// JSON objects with commas between them.
    pub text: Vec<u8>,
}

impl TickRows {
    fn push(&mut self, row: &[u8]) {
        if self.parts.last().is_none_or(|part| part.text.len() + row.len() >= PART_BYTES) {
            self.parts.push(Rows::default());
        }
        let part = self.parts.last_mut().expect("there is one");
        part.text.extend((part.count > 0).then_some(b','));
        part.text.extend_from_slice(row);
        part.count += 1;
    }
}

pub struct Tap {
    listener: Listener,
    /// Formats each row for the listener, and has no file.
    json: TextWriter,
    output: Option<Box<dyn RowWriter>>,
    rows: TickRows,
    is_muted: bool,
}

impl Tap {
    pub fn new(listener: Listener, json: TextWriter, output: Option<Box<dyn RowWriter>>) -> Self {
        Self { listener, json, output, rows: TickRows::default(), is_muted: false }
    }

    fn both(&mut self, write: impl Fn(&mut dyn RowWriter)) {
        write(&mut self.json);
        self.output.iter_mut().filter(|_| !self.is_muted).for_each(|output| write(&mut **output));
    }

    fn output(&mut self, write: impl FnOnce(&mut dyn RowWriter) -> Result<()>) -> Result<()> {
        self.output.as_mut().filter(|_| !self.is_muted).map_or(Ok(()), |output| write(&mut **output))
    }

    fn end(&mut self, end: fn(&mut dyn RowWriter) -> Result<()>) -> Result<()> {
        end(&mut self.json)?;
        self.rows.push(self.json.take().as_slice().trim_ascii_end());
        self.output(end)
    }

    fn end_tick(&mut self) -> Result<()> {
        let next = TickRows { tick: self.rows.tick, ..TickRows::default() };
        if self.rows.parts.is_empty() { Ok(()) } else { (self.listener)(std::mem::replace(&mut self.rows, next)) }
    }
}

impl RowWriter for Tap {
    fn set_time(&mut self, tick: Time) -> Result<()> {
        if tick != self.rows.tick {
            self.end_tick()?;
        }
        self.rows.tick = tick;
        self.json.set_time(tick)?;
        self.output(|output| output.set_time(tick))
    }

    fn start_row(&mut self) {
        self.both(|writer| writer.start_row());
    }

    fn integer(&mut self, value: i64) {
        self.both(|writer| writer.integer(value));
    }

    fn float(&mut self, value: f64) {
        self.both(|writer| writer.float(value));
    }

    fn moment(&mut self, time: Time) -> Result<()> {
        self.json.moment(time)?;
        self.output(|output| output.moment(time))
    }

    fn mute(&mut self, is_muted: bool) {
        self.is_muted = is_muted;
    }

    fn empty(&mut self) {
        self.both(|writer| writer.empty());
    }

    fn digits(&mut self, value: u128) {
        self.both(|writer| writer.digits(value));
    }

    fn text(&mut self, text: &[u8]) {
        self.both(|writer| writer.text(text));
    }

    fn end_row(&mut self) -> Result<()> {
        self.end(|writer| writer.end_row())
    }

    fn end_mark(&mut self) -> Result<()> {
        self.end(|writer| writer.end_mark())
    }

    fn flush(&mut self) -> Result<()> {
        self.end_tick()?;
        self.output(|output| output.flush())
    }

    fn mark(&self) -> Mark {
        self.output.as_ref().map(|output| output.mark()).unwrap_or_default()
    }

    fn sync(&mut self) -> Result<()> {
        self.output(|output| output.sync())
    }

    fn drop_stale(&mut self) -> Result<()> {
        self.output(|output| output.drop_stale())
    }

    fn finish(&mut self) -> Result<()> {
        self.output(|output| output.finish())
    }
}
