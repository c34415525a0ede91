//! How far a file has been read or written, in a form that shows whether it has changed since.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub bytes: u64,
    pub crc: u32,
    /// The end of the file was seen, and acted on.
    pub ended: bool,
}

impl Mark {
    pub fn extend(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        self.crc = hasher.finalize();
        self.bytes += bytes.len() as u64;
    }

    /// The one that is further on in the same bytes.
    pub fn or_later(self, other: Self) -> Self {
        if other.bytes > self.bytes { other } else { self }
    }

    pub fn of(bytes: impl Read) -> io::Result<Self> {
        Self::default().followed_by(bytes)
    }

    fn followed_by(mut self, bytes: impl Read) -> io::Result<Self> {
        io::copy(&mut BufReader::with_capacity(1 << 16, bytes), &mut self).map(|_| self)
    }

    pub fn of_whole(path: &Path) -> io::Result<Self> {
        Ok(Self { ended: true, ..Self::of(File::open(path)?)? })
    }

    /// Of their names and contents. No file may be added or grow, since its records could fall among those that were read.
    pub fn of_files(files: &[PathBuf]) -> io::Result<Self> {
        files.iter().try_fold(Self { ended: true, ..Self::default() }, |mark, path| {
            mark.followed_by(path.file_name().unwrap_or_default().as_encoded_bytes().chain(File::open(path)?))
        })
    }

    /// Whether the file still starts with the bytes that were marked.
    pub fn holds_for(self, path: &Path) -> io::Result<bool> {
        let found = Self::of(File::open(path)?.take(self.bytes.saturating_add(self.ended.into())))?;
        Ok(Self { ended: self.ended, ..found } == self)
    }
}

impl Write for Mark {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
