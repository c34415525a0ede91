//! An input's bytes: counted, unzipped and decoded.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::pipe::Pipe;
use crate::mark::Mark;

const BUFFER_BYTES: usize = 1 << 16;

pub type Buffered = BufReader<Box<dyn Read + Send>>;

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub struct Bytes {
    reader: Box<dyn Read + Send>,
    meter: Meter,
}

impl Bytes {
    /// Also returns the length of a regular file.
    pub fn open(path: &Path, name: &str) -> io::Result<(Self, Option<u64>)> {
        let (raw, length): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
            (Box::new(Pipe::new(name, || Ok(io::stdin()))?), None)
        } else if let metadata = fs::metadata(path)?
            && metadata.is_file()
        {
            (Box::new(File::open(path)?), Some(metadata.len()))
        } else {
            let path = path.to_owned();
            (Box::new(Pipe::new(name, || File::open(path))?), None)
        };
        let meter = Meter::default();
        let metered = Metered { raw, meter: meter.clone() };
        let reader: Box<dyn Read + Send> = if is_gzip(path) {
            Box::new(Unzipped { waiting: Some(metered), decoder: None })
        } else {
            Box::new(metered)
        };
        Ok((Self { reader, meter }, length))
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    pub fn plain(self) -> Buffered {
        BufReader::with_capacity(BUFFER_BYTES, self.reader)
    }

    /// The bytes in UTF-8. Those that already claim to be are not checked here, so that a bad one has a line number.
    pub fn decoded(self, encoding: Option<&'static Encoding>) -> Buffered {
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != encoding_rs::UTF_8))
            .bom_override(true)
            .utf8_passthru(encoding.is_none_or(|encoding| encoding == encoding_rs::UTF_8))
            .strip_bom(true)
            .build(self.reader);
        BufReader::with_capacity(BUFFER_BYTES, Box::new(decoder))
    }
}

/// How much of the file has been taken, read-ahead included.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Mark>>);

impl Meter {
    pub fn mark(&self) -> Mark {
        *self.0.lock().expect("a panic ends the process")
    }
}

struct Metered {
    raw: Box<dyn Read + Send>,
    meter: Meter,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.raw.read(buffer)?;
        let mut mark = self.meter.0.lock().expect("a panic ends the process");
        mark.extend(&buffer[..count]);
        mark.ended |= count == 0 && !buffer.is_empty();
        Ok(count)
    }
}

/// Making a decoder reads from its input, so that waits for the first read: a pipe may have no writer yet.
struct Unzipped {
    waiting: Option<Metered>,
    decoder: Option<MultiGzDecoder<Metered>>,
}

impl Read for Unzipped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let decoder = self.decoder.get_or_insert_with(|| MultiGzDecoder::new(self.waiting.take().expect("first read")));
        decoder.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the gzip data is truncated"),
            io::ErrorKind::InvalidInput => io::Error::other(format!("the gzip data is damaged: {error}")),
            _ => error,
        })
    }
}
