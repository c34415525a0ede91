//! A file that is open only during each read, so that thousands of them need no descriptors.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A regular file that is not packed, so that any part of it can be read by opening it again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PlainFile {
    pub path: PathBuf,
    pub length: u64,
}

pub struct Reopened {
    path: PathBuf,
    offset: u64,
}

impl Reopened {
    pub fn new(path: &Path, offset: u64) -> Self {
        Self { path: path.to_owned(), offset }
    }
}

impl Read for Reopened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        file.read(buffer).inspect(|&count| self.offset += count as u64)
    }
}
