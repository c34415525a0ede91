//! The entries of an input that cannot be read again, from its oldest bookmark on.
//!
//! A journal is a directory of segments, each named by the offset of its first byte. An entry is a length and a CRC-32,
//! and then that many bytes of bincode.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::entry::Entry;
use crate::disk;
use crate::host::Host;

const FRAME_BYTES: usize = 8;
const BUFFER_BYTES: usize = 1 << 16;

pub struct Journal {
    directory: PathBuf,
    /// Where each segment starts. The last is being written.
    starts: Vec<u64>,
    writer: BufWriter<Arc<File>>,
    /// Where the next entry goes.
    pub offset: u64,
    frame: Vec<u8>,
}

fn segment(directory: &Path, start: u64) -> PathBuf {
    directory.join(format!("{start:020}"))
}

impl Journal {
    /// Visits the entries from the offset `from` on, each with the offset after it, and is then ready for more.
    pub fn open(
        directory: &Path,
        from: u64,
        host: &dyn Host,
        visit: &mut dyn FnMut(Entry, u64) -> Result<()>,
    ) -> Result<Self> {
        let failed = || format!("cannot read the checkpoint's journal in {}", directory.display());
        let mut starts = list(directory).with_context(failed)?;
        let mut offset = from;
        for (place, &start) in starts.iter().enumerate() {
            let next = starts.get(place + 1);
            if next.is_some_and(|&next| next <= from) {
                continue;
            }
            let path = segment(directory, start);
            let file = File::options().read(true).write(true).open(&path).with_context(failed)?;
            let end = start + file.metadata()?.len();
            ensure!((start..=end).contains(&offset), "{}: part of it is missing", failed());
            // A run that was killed may have left entries that are not on the disk yet.
            file.sync_data().with_context(failed)?;
            let (mut reader, mut body) = (BufReader::with_capacity(BUFFER_BYTES, &file), Vec::new());
            reader.seek(SeekFrom::Start(offset - start))?;
            while read_frame(&mut reader, end - offset, &mut body).with_context(failed)? {
                offset += (FRAME_BYTES + body.len()) as u64;
                visit(bincode::deserialize(&body).with_context(failed)?, offset)?;
            }
            if offset < end {
                ensure!(next.is_none(), "{}: {} is damaged", failed(), path.display());
                host.note(&format!("the last {} bytes of {} are cut short or damaged", end - offset, path.display()));
                file.set_len(offset - start).with_context(failed)?;
            }
        }
        ensure!(!starts.is_empty() || from == 0, "{}: it is missing", failed());
        if starts.is_empty() {
            starts.push(0);
        }
        let writer = append_to(directory, starts[starts.len() - 1]).with_context(|| cannot_write(directory))?;
        Ok(Self { directory: directory.to_owned(), starts, writer, offset, frame: Vec::new() })
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.frame.clear();
        self.frame.extend([0; FRAME_BYTES]);
        bincode::serialize_into(&mut self.frame, entry)?;
        let (head, body) = self.frame.split_at_mut(FRAME_BYTES);
        head.copy_from_slice([body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes).as_flattened());
        self.offset += self.frame.len() as u64;
        self.writer.write_all(&self.frame).with_context(|| cannot_write(&self.directory))
    }

    /// From here on, a kill loses no entry. Syncing the file that it gives makes them safe from a power cut too.
    pub fn flush(&mut self) -> Result<Arc<File>> {
        self.writer.flush().with_context(|| cannot_write(&self.directory))?;
        Ok(Arc::clone(self.writer.get_ref()))
    }

    /// Starts a new segment, and deletes those that have nothing from `kept` on.
    pub fn cut(&mut self, kept: u64) -> Result<()> {
        if self.starts.last() != Some(&self.offset) {
            self.flush()?.sync_data()?;
            self.writer = append_to(&self.directory, self.offset).with_context(|| cannot_write(&self.directory))?;
            self.starts.push(self.offset);
        }
        while self.starts.get(1).is_some_and(|&next| next <= kept) {
            let oldest = segment(&self.directory, self.starts.remove(0));
            disk::remove_quickly(&oldest).with_context(|| cannot_write(&self.directory))?;
        }
        Ok(())
    }
}

fn cannot_write(directory: &Path) -> String {
    format!("cannot write the checkpoint's journal in {}", directory.display())
}

fn list(directory: &Path) -> io::Result<Vec<u64>> {
    disk::create_directory(directory)?;
    let mut starts = Vec::new();
    for file in fs::read_dir(directory)? {
        starts.extend(file?.file_name().to_string_lossy().parse::<u64>());
    }
    starts.sort_unstable();
    Ok(starts)
}

fn append_to(directory: &Path, start: u64) -> io::Result<BufWriter<Arc<File>>> {
    let path = segment(directory, start);
    let file = File::options().create(true).append(true).open(&path)?;
    disk::sync_name(&path)?;
    Ok(BufWriter::with_capacity(BUFFER_BYTES, Arc::new(file)))
}

/// Returns `false` unless a whole entry lies in the `left` bytes.
fn read_frame(reader: &mut impl Read, left: u64, body: &mut Vec<u8>) -> io::Result<bool> {
    let Some(left) = left.checked_sub(FRAME_BYTES as u64) else { return Ok(false) };
    let mut head = [[0; 4]; 2];
    reader.read_exact(head.as_flattened_mut())?;
    let [length, crc] = head.map(u32::from_le_bytes);
    if length == 0 || u64::from(length) > left {
        return Ok(false);
    }
    body.resize(length as usize, 0);
    reader.read_exact(body)?;
    Ok(crc32fast::hash(body) == crc)
}
