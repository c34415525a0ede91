//! Unpacks gzip and zstd as they are read.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use super::lookahead::{Lookahead, Stream};
use crate::console::Interrupted;

/// The decoder for a name's extension, if it has one. Nothing is read yet, since a pipe may have no writer.
pub fn decoder_for(extension: &str) -> Option<fn(Stream) -> io::Result<Stream>> {
    match extension {
        "gz" => Some(|packed| Ok(named("gzip", Gzip { between: Some(Lookahead::new(packed)), member: None }))),
        "zst" | "zstd" => Some(|packed| Ok(named("zstd", zstd::Decoder::new(packed)?))),
        _ => None,
    }
}

/// Words a decoder's errors as damage to data of this kind.
pub fn named(kind: &'static str, decoder: impl Read + Send + 'static) -> Stream {
    Box::new(Named { kind, decoder })
}

struct Named<R> {
    kind: &'static str,
    decoder: R,
}

impl<R: Read> Read for Named<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let kind = self.kind;
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.get_ref().is_some_and(|cause| cause.is::<Interrupted>()) {
                error
            } else if error.kind() == io::ErrorKind::UnexpectedEof {
                io::Error::other(format!("the {kind} data is truncated"))
            } else if error.to_string().contains("too much memory") {
                io::Error::other("the zstd window is beyond the limit of 128 MiB: pack it without --long, or unpack it")
            } else {
                io::Error::other(format!("the {kind} data is damaged: {error}"))
            }
        })
    }
}

/// Any number of members, which tapes and some archivers pad with zeros.
struct Gzip {
    /// The input, while a member is about to start.
    between: Option<Lookahead>,
    member: Option<GzDecoder<Lookahead>>,
}

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(packed) = self.between.take() {
                self.member = Some(GzDecoder::new(packed));
            }
            let Some(member) = &mut self.member else { return Ok(0) };
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let packed = member.get_mut();
            while let zeros @ 1.. = packed.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                packed.consume(zeros);
            }
            let more = !packed.fill_buf()?.is_empty();
            self.between = self.member.take().filter(|_| more).map(GzDecoder::into_inner);
        }
    }
}
