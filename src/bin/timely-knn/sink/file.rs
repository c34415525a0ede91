//! A file or standard output, and how much of it has been written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::mark::Mark;

pub struct OutputFile {
    pub mark: Mark,
    name: String,
    file: Option<File>,
}

impl OutputFile {
    pub fn standard_output() -> Self {
        Self { mark: Mark::default(), name: "standard output".to_owned(), file: None }
    }

    /// Keeps what the file holds up to `kept`, and drops the rest.
    pub fn open(path: &Path, kept: Option<Mark>) -> Result<Self> {
        let name = path.display().to_string();
        let file = match kept {
            None => File::create(path),
            Some(mark) => (File::options().create(true).write(true).truncate(false).open(path)).and_then(|mut file| {
                file.set_len(mark.bytes)?;
                io::Seek::seek(&mut file, io::SeekFrom::End(0)).map(|_| file)
            }),
        };
        let file = Some(file.with_context(|| format!("cannot write {name}"))?);
        Ok(Self { mark: kept.unwrap_or_default(), name, file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.mark.extend(bytes);
        let written = match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        };
        written.with_context(|| format!("cannot write {}", self.name))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).with_context(|| format!("cannot write {}", self.name))
    }
}
