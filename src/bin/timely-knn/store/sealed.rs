//! A file that says its version, and ends in its own length and checksum.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::Result;

use crate::drill::Step;
use crate::mark::Mark;

const MAGIC: &[u8; 8] = b"TKNNCKPT";
const SEAL_BYTES: u64 = 12;
const BUFFER_BYTES: usize = 1 << 16;
/// A journal's sync waits behind whatever else the disk is writing, so a checkpoint goes there in pieces of this size.
const SYNC_BYTES: u64 = 4 << 20;

/// Returns once the file's contents are on the disk.
pub fn write(path: &Path, version: u32, body: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut writer =
        BufWriter::with_capacity(BUFFER_BYTES, Summed { file: File::create(path)?, mark: Mark::default() });
    writer.write_all(MAGIC)?;
    writer.write_all(&version.to_le_bytes())?;
    body(&mut writer)?;
    let Summed { mut file, mark } = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
    Step::CommitHalfWritten.reach();
    file.write_all(&seal(mark))?;
    Ok(file.sync_all()?)
}

/// The length and checksum of all that comes before it.
fn seal(mark: Mark) -> Vec<u8> {
    [&mark.bytes.to_le_bytes()[..], &mark.crc.to_le_bytes()].concat()
}

/// The version and what follows it, unless the file is damaged. It is read twice, so that it need not fit in memory.
pub fn unseal(file: File) -> io::Result<Option<(u32, BufReader<File>)>> {
    let (mut start, mut version, mut found) = ([0; MAGIC.len()], [0; 4], Vec::new());
    let sealed = file.metadata()?.len().saturating_sub(SEAL_BYTES);
    let (mut reader, mut mark) = (BufReader::with_capacity(BUFFER_BYTES, file), Mark::default());
    io::copy(&mut reader.by_ref().take(sealed), &mut mark)?;
    reader.read_to_end(&mut found)?;
    if seal(mark) != found {
        return Ok(None);
    }
    reader.rewind()?;
    reader.read_exact(&mut start)?;
    reader.read_exact(&mut version)?;
    Ok((start == *MAGIC).then_some((u32::from_le_bytes(version), reader)))
}

struct Summed {
    file: File,
    mark: Mark,
}

impl Write for Summed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (count, before) = (self.file.write(bytes)?, self.mark.bytes);
        self.mark.extend(&bytes[..count]);
        if before / SYNC_BYTES < self.mark.bytes / SYNC_BYTES {
            self.file.sync_data()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
