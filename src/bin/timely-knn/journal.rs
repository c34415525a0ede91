//! Entries that are only appended: those of an input that cannot be read again, or a server's rows.
//!
//! A journal is a directory of segments, each named by the offset of its first byte. An entry is a length and a CRC-32,
//! and then that many bytes of bincode.
//!
//! After a failed write or sync, the file's contents are unknown. So the journal takes nothing more, and whatever is
//! wrong with it is at its end, where the next run drops it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Serialize, de::DeserializeOwned};

use crate::console::Console;
use crate::disk;

const FRAME_BYTES: usize = 8;
const BUFFER_BYTES: usize = 1 << 16;

/// The type of a journal's entries. It is an enum, so in bincode each entry starts with a number below `VARIANTS`.
pub trait Journalled: Serialize + DeserializeOwned {
    const VARIANTS: u32;

    /// How far this entry moves a journal's offset.
    #[cfg(feature = "serve")]
    fn journalled_bytes(&self) -> u64 {
        FRAME_BYTES as u64 + bincode::serialized_size(self).expect("any entry has a size")
    }
}

pub struct Journal<E> {
    directory: PathBuf,
    /// Where each segment starts. The last is being written.
    starts: Vec<u64>,
    file: Arc<File>,
    /// Whole entries that the file does not have yet.
    buffer: Vec<u8>,
    /// Where the next entry goes.
    pub offset: u64,
    failure: Option<String>,
    entries: PhantomData<E>,
}

fn segment(directory: &Path, start: u64) -> PathBuf {
    directory.join(format!("{start:020}"))
}

impl<E: Journalled> Journal<E> {
    /// Visits the entries from the offset `from` on, each with the offset after it, and is then ready for more.
    pub fn open(
        directory: &Path,
        from: u64,
        console: &dyn Console,
        visit: &mut dyn FnMut(E, u64) -> Result<()>,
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
                let (good, name) = (offset - start, path.display());
                ensure!(
                    next.is_none() && !has_entry_after(&file, good, E::VARIANTS).with_context(failed)?,
                    "{}: {name} is damaged at byte {good}, and has been left as it is. Restore the directory from a \
                     backup. Or keep a copy, and cut the journal off at that byte to go on without all that follows",
                    failed()
                );
                console.note(&format!("the last {} bytes of {name} are an entry that was cut short", end - offset));
                file.set_len(good).and_then(|()| file.sync_data()).with_context(failed)?;
            }
        }
        ensure!(!starts.is_empty() || from == 0, "{}: it is missing", failed());
        if starts.is_empty() {
            starts.push(0);
        }
        let file = append_to(directory, starts[starts.len() - 1]).with_context(|| cannot_write(directory))?;
        Ok(Self {
            directory: directory.to_owned(),
            starts,
            file,
            buffer: Vec::new(),
            offset,
            failure: None,
            entries: PhantomData,
        })
    }

    /// Gives the first failure, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(anyhow!("{}: {cause}", cannot_write(&self.directory))))
    }

    /// Takes the outcome of a write or a sync, and gives the first failure.
    pub fn record(&mut self, outcome: io::Result<()>) -> Result<()> {
        if let Err(error) = outcome {
            self.failure.get_or_insert(error.to_string());
        }
        self.check()
    }

    pub fn append(&mut self, entry: &E) -> Result<()> {
        self.check()?;
        let start = self.buffer.len();
        self.buffer.extend([0; FRAME_BYTES]);
        bincode::serialize_into(&mut self.buffer, entry).expect("a vector takes any entry");
        let (head, body) = self.buffer[start..].split_at_mut(FRAME_BYTES);
        head.copy_from_slice([body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes).as_flattened());
        self.offset += (self.buffer.len() - start) as u64;
        if self.buffer.len() >= BUFFER_BYTES { self.flush().map(drop) } else { Ok(()) }
    }

    /// From here on, a kill loses no entry. Syncing the file that it gives makes them safe from a power cut too.
    pub fn flush(&mut self) -> Result<Arc<File>> {
        self.check()?;
        let written = self.file.write_all(&self.buffer);
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        self.record(written).map(|()| Arc::clone(&self.file))
    }

    /// Goes on in a new segment, unless the last one is empty.
    pub fn start_segment(&mut self) -> Result<()> {
        if self.starts.last() != Some(&self.offset) {
            let next = self.flush()?.sync_data().and_then(|()| append_to(&self.directory, self.offset));
            let started = next.map(|file| self.file = file);
            self.record(started)?;
            self.starts.push(self.offset);
        }
        Ok(())
    }

    /// Deletes the segments that have nothing from `kept` on.
    pub fn drop_before(&mut self, kept: u64) -> Result<()> {
        while self.starts.get(1).is_some_and(|&next| next <= kept) {
            let oldest = segment(&self.directory, self.starts.remove(0));
            disk::remove_quickly(&oldest).with_context(|| cannot_write(&self.directory))?;
        }
        Ok(())
    }
}

#[cfg(feature = "serve")]
impl<E: Journalled> Journal<E> {
    /// The segments, oldest first, each with its offsets.
    pub fn segments(&self) -> impl Iterator<Item = (PathBuf, std::ops::Range<u64>)> {
        let ends = self.starts[1..].iter().chain([&self.offset]);
        self.starts.iter().zip(ends).map(|(&start, &end)| (segment(&self.directory, start), start..end))
    }

    /// Drops the entries from `offset` on, which are all in the last segment.
    pub fn truncate(&mut self, offset: u64) -> Result<()> {
        let length = offset - self.starts[self.starts.len() - 1];
        let truncated = self.flush()?.set_len(length);
        self.record(truncated).map(|()| self.offset = offset)
    }

    /// Reads the entry at this byte of a segment. `None` if no whole entry starts there.
    pub fn read(segment: &Path, byte: u64) -> io::Result<Option<E>> {
        let (mut file, mut body) = (File::open(segment)?, Vec::new());
        file.seek(SeekFrom::Start(byte))?;
        let left = file.metadata()?.len().saturating_sub(byte);
        Ok(read_frame(&mut file, left, &mut body)?.then(|| bincode::deserialize(&body).ok()).flatten())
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

fn append_to(directory: &Path, start: u64) -> io::Result<Arc<File>> {
    let path = segment(directory, start);
    let file = File::options().create(true).append(true).open(&path)?;
    disk::sync_name(&path).map(|()| Arc::new(file))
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

/// Whether a good entry starts anywhere after the byte `bad`. A damaged length does not tell where the next one is.
fn has_entry_after(file: &File, bad: u64, variants: u32) -> io::Result<bool> {
    let (end, mut reader, mut body) = (file.metadata()?.len(), BufReader::new(file), Vec::new());
    reader.seek(SeekFrom::Start(bad + 1))?;
    for start in bad + 1..end.saturating_sub(FRAME_BYTES as u64 + 3) {
        let mut head = [[0; 4]; 3];
        reader.read_exact(head.as_flattened_mut())?;
        reader.seek_relative(-(size_of_val(&head) as i64))?;
        // Bincode is full of small numbers with zeros after them. Summing up from each would take quadratic time.
        let [length, crc, variant] = head.map(u32::from_le_bytes);
        if length >= 4 && crc != 0 && variant < variants && u64::from(length) < end - start {
            if read_frame(&mut reader, end - start, &mut body)? {
                return Ok(true);
            }
            reader.seek(SeekFrom::Start(start))?;
        }
        reader.seek_relative(1)?;
    }
    Ok(false)
}
