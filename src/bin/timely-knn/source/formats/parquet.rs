//! Parquet, a few pages at a time, and only the columns that are used.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::arrow_table::Batches;
use super::parquet_schema;
use super::parquet_vectors::{self, VectorReader};
use crate::fault::{printable, quoted};
use crate::limits;
use crate::mark::Mark;
use crate::source::bytes::meter::Meter;
use crate::source::bytes::stream::Bytes;
use crate::table::{Cursor, Cuts};

/// A batch of about this size stays in the processor's cache.
const BATCH_BYTES: u64 = 256 << 10;
const BATCH_ROWS: u64 = 4_096;
/// So many bytes of values take about as long to decode as one byte of text, counting what it costs to start a piece.
const BYTES_PER_TEXT_BYTE: u64 = 8;
const TAIL_BYTES: u64 = 1 << 20;
const PAGE_BYTES: u64 = 256 << 20;
const PAGE_VALUES: u64 = 32 << 20;

pub struct Parquet {
    file: Guarded,
    metadata: ArrowReaderMetadata,
    /// For a second decoding, if a column that is used has INT96 dates.
    far_dates: Option<ArrowReaderMetadata>,
    /// The fields that Arrow's reader decodes.
    mask: ProjectionMask,
    /// The others: each one's place in a batch, and its column in the file.
    vectors: Vec<(usize, usize)>,
    /// Those that have rows.
    groups: Vec<Group>,
    /// The row group whose fingerprint was taken last, and that.
    fingerprint: Option<(usize, u32)>,
    /// For the current row group.
    group_end: u64,
    reader: Option<ParquetRecordBatchReader>,
    far_reader: Option<ParquetRecordBatchReader>,
    vector_readers: Vec<VectorReader>,
    meter: Meter,
    rows_read: u64,
}

struct Group {
    index: usize,
    /// Counted from the start of the file.
    rows: Range<u64>,
    /// What the used columns of a row come to.
    row_bytes: u64,
}

pub fn open(bytes: Bytes) -> Result<Parquet> {
    let meter = bytes.meter.clone();
    let file = Guarded(match bytes.seekable()? {
        Some(_) if let Some(file) = bytes.plain_file.clone().filter(|_| bytes.is_one_of_many) => {
            Arc::new(Storage::Reopened(file.path, file.length))
        }
        Some(file) => Arc::new(Storage::File(file)),
        None => Arc::new(Storage::Memory(bytes.whole()?.into())),
    });
    let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
        .map_err(readable)
        .context("this is not Parquet, or it is truncated")?;
    Ok(Parquet {
        file,
        metadata: decoding(&stored, false)?,
        far_dates: None,
        far_reader: None,
        mask: ProjectionMask::all(),
        groups: Vec::new(),
        fingerprint: None,
        group_end: 0,
        reader: None,
        vectors: Vec::new(),
        vector_readers: Vec::new(),
        meter,
        rows_read: 0,
    })
}

fn decoding(stored: &ArrowReaderMetadata, far_dates: bool) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(Arc::new(parquet_schema::decoded(stored, far_dates)));
    ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options).map_err(readable)
}

fn readable(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(printable(error.to_string().as_bytes(), 300))
}

impl Parquet {
    fn group_of(&self, row: u64) -> Option<&Group> {
        self.groups.get(self.groups.partition_point(|group| group.rows.end <= row))
    }

    fn move_to(&mut self, rows: u64) {
        self.rows_read = rows;
        let share = rows as f64 / self.metadata.metadata().file_metadata().num_rows() as f64;
        self.meter.progress().bytes = (share * self.file.len() as f64) as u64;
    }

    fn with_vectors(&mut self, others: &RecordBatch) -> Result<RecordBatch> {
        let mut arrays = match self.far_reader.as_mut().and_then(Iterator::next) {
            Some(coarse) => parquet_schema::finest(others, &coarse?),
            None => others.columns().to_vec(),
        };
        for (&(place, _), read) in self.vectors.iter().zip(&mut self.vector_readers) {
            arrays.insert(place, read(others.num_rows())?);
        }
        // The table knows the arrays by their places.
        Ok(RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?)
    }
}

impl Batches for Parquet {
    fn schema(&self) -> SchemaRef {
        Arc::new(parquet_schema::with_geometries(&self.metadata))
    }

    fn project(&mut self, fields: &[usize]) -> Result<()> {
        let leaves = self.metadata.parquet_schema();
        let used = ProjectionMask::roots(leaves, fields.iter().copied());
        for (leaf, column) in leaves.columns().iter().enumerate() {
            let field = leaves.get_column_root_idx(leaf);
            if column.physical_type() == Type::INT96 && used.leaf_included(leaf) && self.far_dates.is_none() {
                self.far_dates = Some(decoding(&self.metadata, true)?);
            }
            if parquet_vectors::is_vector(self.metadata.schema().field(field).data_type(), column) {
                self.vectors.extend(fields.binary_search(&field).ok().map(|place| (place, leaf)));
            }
        }
        let others =
            fields.iter().enumerate().filter(|(place, _)| self.vectors.iter().all(|vector| vector.0 != *place));
        self.mask = ProjectionMask::roots(leaves, others.map(|(_, &field)| field));
        for (index, group) in
            self.metadata.metadata().row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0)
        {
            let (rows, mut row_bytes) = (group.num_rows() as u64, 1_u64);
            for (_, chunk) in group.columns().iter().enumerate().filter(|&(leaf, _)| used.leaf_included(leaf)) {
                let [values, bytes] = [chunk.num_values(), chunk.uncompressed_size()].map(|total| total as u64 / rows);
                ensure!(
                    values <= limits::DIMENSIONS as u64 && bytes <= limits::RECORD_BYTES as u64,
                    "the rows of {} are beyond the limit of {} values or 16 MiB",
                    quoted(chunk.column_path().string()),
                    limits::DIMENSIONS
                );
                row_bytes += bytes.max(4 * values);
            }
            let start = self.groups.last().map_or(0, |last| last.rows.end);
            self.groups.push(Group { index, rows: start..start.saturating_add(rows), row_bytes });
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.reader.as_mut().and_then(Iterator::next) {
                let batch = batch.map_err(Into::into).and_then(|batch| self.with_vectors(&batch)).map_err(readable);
                let batch = batch.context("cannot read the Parquet data")?;
                self.move_to(self.rows_read + batch.num_rows() as u64);
                return Ok(Some(batch));
            }
            let claimed = self.groups.last().map_or(0, |last| last.rows.end);
            let is_whole = self.reader.take().is_none() || self.rows_read == self.group_end;
            ensure!(is_whole, "the Parquet data is damaged: it claims {claimed} rows");
            let Some(&Group { index: group, ref rows, row_bytes }) = self.group_of(self.rows_read) else {
                return Ok(None);
            };
            let (end, skipped, rows) =
                (rows.end, self.rows_read - rows.start, (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS) as usize);
            let build = |metadata: &ArrowReaderMetadata| {
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata.clone());
                let builder = builder.with_row_groups(vec![group]).with_projection(self.mask.clone());
                let builder = if skipped > 0 { builder.with_offset(skipped as usize) } else { builder };
                builder.with_batch_size(rows).build().map_err(readable)
            };
            (self.reader, self.far_reader) =
                (Some(build(&self.metadata)?), self.far_dates.as_ref().map(build).transpose()?);
            self.group_end = end;
            let group = self.metadata.metadata().row_group(group);
            let reader = |&(_, leaf): &(usize, usize)| {
                let chunk = group.column(leaf);
                let pages =
                    SerializedPageReader::new(Arc::new(self.file.clone()), chunk, group.num_rows() as usize, None);
                Ok(parquet_vectors::reader(chunk.column_descr_ptr(), Box::new(pages.map_err(readable)?)))
            };
            self.vector_readers = self.vectors.iter().map(reader).collect::<Result<_>>()?;
        }
    }

    /// The readers of vectors cannot start within a row group.
    fn seek(&mut self, rows: u64) -> bool {
        if self.vectors.is_empty() {
            self.reader = None;
            self.move_to(rows);
        }
        self.vectors.is_empty()
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        if self.vectors.is_empty() { Some(self) } else { None }
    }
}

impl Cuts for Parquet {
    fn end_of_piece(&self, from: u64, bytes: u64) -> Option<u64> {
        self.group_of(from).map(|group| group.rows.end.min(from + 1 + BYTES_PER_TEXT_BYTE * bytes / group.row_bytes))
    }

    fn guess(&mut self, place: u64) -> Result<Cursor> {
        Ok(Cursor { bytes: place, lines: place, ..Cursor::default() })
    }

    /// Of the file's end, which says what the columns are, and of the used ones in the piece's row group.
    fn fingerprint(&mut self, places: Range<u64>) -> Result<u32> {
        let index = self.group_of(places.start).context("the file is shorter")?.index;
        if let Some((_, known)) = self.fingerprint.filter(|&(group, _)| group == index) {
            return Ok(known);
        }
        let chunks = self.metadata.metadata().row_group(index).columns().iter().enumerate();
        let used = chunks.filter(|&(leaf, _)| self.mask.leaf_included(leaf)).map(|(_, chunk)| {
            (chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64, chunk.compressed_size() as u64)
        });
        let mut all = Mark::default();
        for (start, length) in used.chain([(self.file.len().saturating_sub(TAIL_BYTES), TAIL_BYTES)]) {
            all.extend(&Mark::of(self.file.get_read(start)?.stream.take(length))?.crc.to_le_bytes());
        }
        Ok(self.fingerprint.insert((index, all.crc)).1)
    }
}

enum Storage {
    File(File),
    /// It is open only during each read. It has this length.
    Reopened(PathBuf, u64),
    Memory(bytes::Bytes),
}

/// The decoder sets aside whatever memory a page's header claims, so each header is looked at on its way there.
#[derive(Clone)]
struct Guarded(Arc<Storage>);

impl Length for Guarded {
    fn len(&self) -> u64 {
        match &*self.0 {
            Storage::File(file) => Length::len(file),
            Storage::Reopened(_, length) => *length,
            Storage::Memory(bytes) => Length::len(bytes),
        }
    }
}

impl ChunkReader for Guarded {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> parquet::errors::Result<PageHeader> {
        let stream = match &*self.0 {
            Storage::File(file) => Box::new(file.get_read(start)?) as Box<dyn BufRead>,
            Storage::Reopened(path, _) => Box::new(File::open(path)?.get_read(start)?),
            Storage::Memory(bytes) => Box::new(bytes.get_read(start)?),
        };
        Ok(PageHeader { stream, checked: false })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<bytes::Bytes> {
        match &*self.0 {
            _ if length as u64 > PAGE_BYTES => {
                Err(io::Error::other("a page or the footer is beyond the limit of 256 MiB").into())
            }
            Storage::File(file) => file.get_bytes(start, length),
            Storage::Reopened(path, _) => File::open(path)?.get_bytes(start, length),
            Storage::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

struct PageHeader {
    stream: Box<dyn BufRead>,
    checked: bool,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.checked, true)
            && claims(self.stream.fill_buf()?).is_some_and(|(bytes, values)| bytes > PAGE_BYTES || values > PAGE_VALUES)
        {
            return Err(io::Error::other("a page is beyond the limit of 256 MiB or 32 million values"));
        }
        self.stream.read(buffer)
    }
}

/// The unpacked bytes and the values that a page's header claims.
///
/// In Thrift's compact form, it starts with the integers kind, unpacked size, packed size and perhaps checksum. A struct
/// follows, whose first integer is the number of values.
fn claims(mut header: &[u8]) -> Option<(u64, u64)> {
    fn integer(header: &mut &[u8]) -> Option<u64> {
        const NEXT_FIELD_I32: u8 = 0x15;
        let digits = header.strip_prefix(&[NEXT_FIELD_I32])?;
        let length = digits.iter().take(9).position(|digit| digit & 0x80 == 0)? + 1;
        *header = &digits[length..];
        Some(digits[..length].iter().rev().fold(0, |value, digit| value << 7 | u64::from(digit & 0x7f)) >> 1)
    }

    let [_, bytes, ..] = [(); 4].map(|()| integer(&mut header));
    Some((bytes?, integer(&mut header.get(1..)?).unwrap_or(0)))
}
