//! Rows as Parquet. The file can be read once the run has ended.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::file::OutputFile;
use super::parquet_columns::{array, timestamps};
use super::rows::RowWriter;
use crate::clock::{Time, Timing, Unit};
use crate::table::CellType;

const BATCH_ROWS: usize = 8_192;
const BATCH_BYTES: usize = 8 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetWriter {
    file: OutputFile,
    timing: Arc<Timing>,
    /// Made with the first batch, since until a record is read, times may be integers or dates.
    encoder: Option<ArrowWriter<Vec<u8>>>,
    tick: Time,
    times: Vec<Option<Time>>,
    /// The columns after the time.
    columns: Vec<Column>,
    next_column: usize,
    text_bytes: usize,
}

/// A column gets integers, floats, moments or texts, and no mixture.
#[derive(Default)]
struct Column {
    name: String,
    cell_type: CellType,
    integers: Vec<Option<i64>>,
    moments: Vec<Option<Time>>,
    floats: Vec<Option<f64>>,
    texts: String,
    ends: Vec<usize>,
}

impl Column {
    fn take(&mut self, timing: &Timing) -> Result<ArrayRef> {
        if let CellType::Moment = self.cell_type {
            return times(&std::mem::take(&mut self.moments), timing, Unit::Ms);
        }
        if !self.integers.is_empty() {
            return Ok(Arc::new(Int64Array::from(std::mem::take(&mut self.integers))));
        }
        if !self.floats.is_empty() {
            return Ok(Arc::new(Float64Array::from(std::mem::take(&mut self.floats))));
        }
        let (texts, mut start) = (std::mem::take(&mut self.texts), 0);
        let cells = self.ends.drain(..).map(|end| Some(&texts[std::mem::replace(&mut start, end)..end]));
        let cells: Vec<_> = cells.map(|cell| cell.filter(|text| !text.is_empty())).collect();
        array(&self.cell_type, &cells).with_context(|| format!("cannot write {} in Parquet", self.name))
    }
}

/// `unit` is for dates.
fn times(times: &[Option<Time>], timing: &Timing, unit: Unit) -> Result<ArrayRef> {
    if timing.has_dates() {
        return timestamps(times, unit, Some("UTC".into()));
    }
    let integers = times.iter().map(|time| time.map(i64::try_from).transpose()).collect::<Result<Int64Array, _>>();
    Ok(Arc::new(integers.ok().context("a tick is beyond Parquet's 64 bits: write CSV or JSON Lines")?))
}

impl ParquetWriter {
    /// `columns` are those after the time.
    pub fn new(file: OutputFile, columns: Vec<(String, CellType)>, timing: &Arc<Timing>) -> Self {
        let columns =
            columns.into_iter().map(|(name, cell_type)| Column { name, cell_type, ..Column::default() }).collect();
        let timing = Arc::clone(timing);
        Self { file, timing, encoder: None, tick: 0, times: Vec::new(), columns, next_column: 0, text_bytes: 0 }
    }

    fn column(&mut self) -> &mut Column {
        self.next_column += 1;
        &mut self.columns[self.next_column - 1]
    }

    fn take_batch(&mut self) -> Result<RecordBatch> {
        let ticks = std::mem::take(&mut self.times);
        // Every column is emptied, whichever fails.
        let arrays: Vec<_> = self.columns.iter_mut().map(|column| column.take(&self.timing)).collect();
        self.text_bytes = 0;
        let times = times(&ticks, &self.timing, if self.timing.slide % 1_000 == 0 { Unit::Us } else { Unit::Ns })?;
        let names = self.columns.iter().map(|column| column.name.as_str());
        let arrays = [("time", times)].into_iter().chain(names.zip(arrays.into_iter().collect::<Result<Vec<_>>>()?));
        Ok(RecordBatch::try_from_iter_with_nullable(arrays.map(|(name, array)| (name, array, true)))?)
    }

    fn write_batch(&mut self, is_last: bool) -> Result<()> {
        let batch = self.take_batch()?;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
                let properties = properties.set_max_row_group_bytes(Some(ROW_GROUP_BYTES)).build();
                none.insert(ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))?)
            }
        };
        encoder.write(&batch)?;
        if is_last {
            encoder.finish()?;
        }
        // The encoder counts its bytes itself, so they can be taken from under it.
        self.file.write(&std::mem::take(encoder.inner_mut()))
    }
}

impl RowWriter for ParquetWriter {
    fn set_time(&mut self, tick: Time) -> Result<()> {
        self.tick = tick;
        Ok(())
    }

    fn start_row(&mut self) {
        self.times.push(Some(self.tick));
        self.next_column = 0;
    }

    fn integer(&mut self, value: i64) {
        self.column().integers.push(Some(value));
    }

    fn float(&mut self, value: f64) {
        self.column().floats.push(Some(value));
    }

    fn moment(&mut self, time: Time) -> Result<()> {
        self.column().moments.push(Some(time));
        Ok(())
    }

    fn empty(&mut self) {
        let column = self.column();
        match column.cell_type {
            CellType::Integer { .. } => column.integers.push(None),
            CellType::Float { .. } => column.floats.push(None),
            CellType::Moment => column.moments.push(None),
            _ => column.ends.push(column.texts.len()),
        }
    }

    fn digits(&mut self, value: u128) {
        self.text(itoa::Buffer::new().format(value).as_bytes());
    }

    fn text(&mut self, text: &[u8]) {
        self.text_bytes += text.len();
        let column = self.column();
        column.texts += &String::from_utf8_lossy(text);
        column.ends.push(column.texts.len());
    }

    fn end_row(&mut self) -> Result<()> {
        if self.times.len() >= BATCH_ROWS || self.text_bytes >= BATCH_BYTES { self.write_batch(false) } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.write_batch(true)
    }
}
