//! Arrow's file and stream formats. Each message's claims are checked before memory is set aside for it.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_schema::SchemaRef;

use super::arrow_table::Batches;
use crate::limits;
use crate::source::bytes::lookahead::Lookahead;
use crate::source::bytes::meter::Meter;
use crate::source::bytes::stream::Bytes;

const TRUNCATED: &str = "the Arrow data is truncated";
const DAMAGED: &str = "the Arrow data is damaged";
const TOO_LARGE: &str = "a record batch is beyond the limit of 512 MiB: write smaller batches, or Parquet";

trait Seekable: Read + Seek + Send {}
impl<R: Read + Seek + Send> Seekable for R {}

enum Messages {
    Stream(Lookahead),
    /// The footer says where the messages are.
    File {
        file: Box<dyn Seekable>,
        offsets: VecDeque<u64>,
        meter: Meter,
    },
}

pub struct Ipc {
    messages: Messages,
    schema: SchemaRef,
    projection: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
}

pub fn open(mut bytes: Bytes) -> Result<Ipc> {
    let start = bytes.stream.peek(6)?;
    ensure!(!start.starts_with(b"FEA1"), "this is Feather version 1, which is not read: save it as version 2");
    let (messages, schema) = if start.starts_with(b"ARROW1") {
        let meter = bytes.meter.clone();
        let mut file: Box<dyn Seekable> = match bytes.seekable()? {
            Some(file) => Box::new(file),
            None => Box::new(Cursor::new(bytes.whole()?)),
        };
        let footer = read_footer(&mut file).context("the Arrow file is truncated, or its footer is damaged")?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| anyhow!(DAMAGED))?;
        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let offsets = blocks.map(|block| block.offset() as u64).collect();
        (Messages::File { file, offsets, meter }, try_fb_to_schema(footer.schema().context(DAMAGED)?)?)
    } else {
        ensure!(start.starts_with(&[0xff; 4]), "this is not an Arrow file or stream");
        let mut messages = Messages::Stream(bytes.stream);
        let (header, _) = messages.next()?.context(TRUNCATED)?;
        let schema = try_fb_to_schema(parse(&header)?.header_as_schema().context(DAMAGED)?)?;
        (messages, schema)
    };
    Ok(Ipc { messages, schema: Arc::new(schema), projection: Vec::new(), dictionaries: HashMap::new() })
}

fn read_footer(file: &mut dyn Seekable) -> Result<Vec<u8>> {
    let mut end = [0; 10];
    file.seek(SeekFrom::End(-10))?;
    file.read_exact(&mut end)?;
    let length = read_footer_length(end)?;
    file.seek(SeekFrom::End(-10 - length as i64))?;
    read_claimed(file, length as u64)
}

fn read_claimed(reader: &mut dyn Read, length: u64) -> Result<Vec<u8>> {
    ensure!(length <= limits::WHOLE_BYTES, TOO_LARGE);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    ensure!(reader.take(length).read_to_end(&mut bytes)? as u64 == length, TRUNCATED);
    Ok(bytes)
}

fn parse(header: &[u8]) -> Result<arrow_ipc::Message<'_>> {
    arrow_ipc::root_as_message(header).map_err(|_| anyhow!(DAMAGED))
}

impl Messages {
    /// A message's header and body.
    fn next(&mut self) -> Result<Option<(Vec<u8>, Buffer)>> {
        let reader: &mut dyn Read = match self {
            Self::Stream(stream) => {
                if stream.fill_buf()?.is_empty() {
                    return Ok(None);
                }
                stream
            }
            Self::File { file, offsets, meter } => {
                let Some(offset) = offsets.pop_front() else { return Ok(None) };
                meter.progress().bytes = file.seek(SeekFrom::Start(offset))?;
                file
            }
        };
        let mut word = || anyhow::Ok(u32::from_le_bytes(read_claimed(reader, 4)?[..].try_into()?));
        // Files from before Arrow 0.15 have no marker in front of the length.
        let length = match word()? {
            u32::MAX => word()?,
            length => length,
        };
        if length == 0 {
            let ended = match self {
                Self::Stream(stream) => stream.fill_buf()?.is_empty(),
                Self::File { .. } => false,
            };
            ensure!(ended, "data follows the end of the Arrow stream");
            return Ok(None);
        }
        let header = read_claimed(reader, length.into())?;
        let body = read_claimed(reader, parse(&header)?.bodyLength() as u64)?;
        Ok(Some((header, Buffer::from_vec(body))))
    }
}

/// Each compressed buffer starts with the length that it unpacks to.
fn check_unpacked_size(batch: arrow_ipc::RecordBatch, body: &[u8]) -> Result<()> {
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten().filter(|buffer| buffer.length() >= 8);
    let claims = buffers.filter_map(|buffer| body.get(buffer.offset() as usize..)?.first_chunk().copied());
    let total = claims.fold(0_u64, |total, claim| total.saturating_add(i64::from_le_bytes(claim).max(0) as u64));
    ensure!(total <= limits::WHOLE_BYTES, TOO_LARGE);
    Ok(())
}

impl Batches for Ipc {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn project(&mut self, fields: &[usize]) -> Result<()> {
        self.projection = fields.to_vec();
        Ok(())
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some((header, body)) = self.messages.next()? {
            let message = parse(&header)?;
            if let Some(batch) = message.header_as_record_batch() {
                check_unpacked_size(batch, &body)?;
                let projection = Some(&self.projection[..]);
                let read =
                    read_record_batch(&body, batch, self.schema(), &self.dictionaries, projection, &message.version());
                return read.map(Some).context(DAMAGED);
            }
            let Some(dictionary) = message.header_as_dictionary_batch() else { bail!(DAMAGED) };
            check_unpacked_size(dictionary.data().context(DAMAGED)?, &body)?;
            read_dictionary(&body, dictionary, &self.schema, &mut self.dictionaries, &message.version())
                .context(DAMAGED)?;
            let held: usize = self.dictionaries.values().map(|values| values.get_array_memory_size()).sum();
            ensure!(held as u64 <= limits::WHOLE_BYTES, "the dictionaries are beyond the limit of 512 MiB");
        }
        Ok(None)
    }
}
