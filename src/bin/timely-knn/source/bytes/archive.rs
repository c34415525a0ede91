//! Reads the one file in a `.zip` or `.npz`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::compression::named;
use super::lookahead::Stream;
use super::meter::Meter;
use crate::fault::quoted;

/// The member's name and contents.
pub fn only_member(mut file: File, meter: &Meter) -> Result<(PathBuf, Stream)> {
    let mut archive = ZipArchive::new(BufReader::new(&file)).context("the zip archive is truncated or damaged")?;
    let names = archive.file_names_raw().map(String::from_utf8_lossy).enumerate();
    // Folders, and what macOS adds to an archive, are nothing that its maker meant to put in.
    let is_file = |name: &str| !name.ends_with('/') && !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store");
    let files: Vec<_> =
        names.filter(|(_, name)| is_file(name)).map(|(index, name)| (index, name.into_owned())).collect();
    let [(index, name)] = &files[..] else {
        let shown: Vec<_> = files.iter().take(10).map(|(_, name)| quoted(name)).collect();
        bail!("the archive must hold one file, and holds {} ({}): unpack it", files.len(), shown.join(", "));
    };
    let member = archive.by_index_raw(*index)?;
    ensure!(!member.encrypted(), "the archive is encrypted: unpack it");
    let (start, length) = (member.data_start().context("the zip archive is damaged")?, member.compressed_size());
    let (method, size, crc) = (member.compression(), member.size(), member.crc32());
    drop(member);
    // The crate's own reader borrows its archive, and so cannot be handed to another thread.
    file.seek(SeekFrom::Start(start))?;
    let packed = meter.wrap(file).take(length);
    let unpacked: Stream = match method {
        CompressionMethod::Stored => Box::new(packed),
        CompressionMethod::Deflated => Box::new(DeflateDecoder::new(packed)),
        _ => bail!("the archive is compressed by another method than deflate: unpack it"),
    };
    Ok((name.into(), named("zip", Verified { contents: CrcReader::new(unpacked.take(size)), crc })))
}

struct Verified<R> {
    contents: CrcReader<R>,
    crc: u32,
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.contents.read(buffer)? {
            0 if !buffer.is_empty() && self.contents.crc().sum() != self.crc => {
                Err(io::Error::other("the checksum fails"))
            }
            count => Ok(count),
        }
    }
}
