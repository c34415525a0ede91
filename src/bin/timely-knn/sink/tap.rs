//! Hands each tick's rows to a listener as JSON, besides any other output.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use timely_knn::dynamic::Id;

use super::rows::RowWriter;
use super::text::TextWriter;
use crate::clock::Time;
use crate::mark::Mark;

/// It is called for each tick that has rows, once all are written.
pub type Listener = Arc<dyn Fn(TickRows) + Send + Sync>;

#[derive(Default)]
pub struct TickRows {
    /// JSON objects with commas between them.
    pub text: Vec<u8>,
    /// Where each run of one query's rows is in that text.
    pub queries: Vec<(Id, Range<usize>)>,
}

impl TickRows {
    pub fn push(&mut self, query: Option<Id>, row: &[u8]) {
        self.text.extend((!self.text.is_empty()).then_some(b','));
        let start = self.text.len();
        self.text.extend_from_slice(row);
        match (self.queries.last_mut(), query) {
            (Some((last, rows)), Some(query)) if *last == query && rows.end + 1 == start => rows.end = self.text.len(),
            (_, Some(query)) => self.queries.push((query, start..self.text.len())),
            (_, None) => {}
        }
    }
}

pub struct Tap {
    listener: Listener,
    /// It has no file.
    json: TextWriter,
    output: Option<Box<dyn RowWriter>>,
    rows: TickRows,
    /// The current row's first text, which is its query's id.
    query: Option<Id>,
}

impl Tap {
    pub fn new(listener: Listener, json: TextWriter, output: Option<Box<dyn RowWriter>>) -> Self {
        Self { listener, json, output, rows: TickRows::default(), query: None }
    }

    fn both(&mut self, write: impl Fn(&mut dyn RowWriter)) {
        write(&mut self.json);
        self.output.iter_mut().for_each(|output| write(&mut **output));
    }

    fn output(&mut self, write: impl FnOnce(&mut dyn RowWriter) -> Result<()>) -> Result<()> {
        self.output.as_mut().map_or(Ok(()), |output| write(&mut **output))
    }

    fn end(&mut self, end: fn(&mut dyn RowWriter) -> Result<()>) -> Result<()> {
        end(&mut self.json)?;
        self.rows.push(self.query.take(), self.json.take().as_slice().trim_ascii_end());
        self.output(end)
    }

    fn end_tick(&mut self) {
        if !self.rows.text.is_empty() {
            (self.listener)(std::mem::take(&mut self.rows));
        }
    }
}

impl RowWriter for Tap {
    fn set_time(&mut self, tick: Time) -> Result<()> {
        self.end_tick();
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

    fn no_float(&mut self) {
        self.both(|writer| writer.no_float());
    }

    fn digits(&mut self, value: u128) {
        self.query.get_or_insert_with(|| {
            value.try_into().map_or_else(|_| Id::from_text(&value.to_string()), Id::from_number)
        });
        self.both(|writer| writer.digits(value));
    }

    fn text(&mut self, text: &[u8]) {
        self.query.get_or_insert_with(|| Id::from_text(&String::from_utf8_lossy(text)));
        self.both(|writer| writer.text(text));
    }

    fn end_row(&mut self) -> Result<()> {
        self.end(|writer| writer.end_row())
    }

    fn end_mark(&mut self) -> Result<()> {
        self.end(|writer| writer.end_mark())
    }

    fn flush(&mut self) -> Result<()> {
        self.end_tick();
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
