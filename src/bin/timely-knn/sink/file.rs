//! A file or standard output, and how much of it has been written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::disk;
use crate::mark::Mark;

pub struct OutputFile {
    pub mark: Mark,
    name: String,
    file: Option<File>,
    /// What an earlier run wrote beyond the mark. This run should come to the same bytes, and leaves them in place.
    ahead: u64,
}

impl OutputFile {
    pub fn standard_output() -> Self {
        Self { mark: Mark::default(), name: "standard output".to_owned(), file: None, ahead: 0 }
    }

    /// Goes on from `kept`, or else starts an empty file. A `durable` one has its name on the disk.
    pub fn open(path: &Path, kept: Option<Mark>, durable: bool) -> Result<Self> {
        let (name, mark) = (path.display().to_string(), kept.unwrap_or_default());
        let open = || {
            let Some(mark) = kept else { return io::Result::Ok((File::create(path)?, 0)) };
            let mut file = File::options().create(true).read(true).write(true).truncate(false).open(path)?;
            let ahead = file.metadata()?.len().saturating_sub(mark.bytes);
            file.seek(SeekFrom::Start(mark.bytes)).map(|_| (file, ahead))
        };
        let opened =
            open().and_then(|opened| if durable { disk::sync_name(path).map(|()| opened) } else { Ok(opened) });
        let (file, ahead) = opened.with_context(|| format!("cannot write {name}"))?;
        Ok(Self { mark, name, file: Some(file), ahead })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let written = match &mut self.file {
            Some(file) => skip_written(file, &mut self.ahead, bytes).and_then(|rest| file.write_all(rest)),
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        };
        self.mark.extend(bytes);
        written.with_context(|| format!("cannot write {}", self.name))
    }

    /// At the end of a run: drops what an earlier one wrote and this one did not come to.
    pub fn drop_stale(&mut self) -> Result<()> {
        let stale = self.file.as_ref().filter(|_| std::mem::take(&mut self.ahead) > 0);
        stale
            .map_or(Ok(()), |file| file.set_len(self.mark.bytes))
            .with_context(|| format!("cannot write {}", self.name))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).with_context(|| format!("cannot write {}", self.name))
    }
}

/// Passes over the bytes that the file has already, and gives the rest. The file ends where it differs.
fn skip_written<'a>(file: &mut File, ahead: &mut u64, bytes: &'a [u8]) -> io::Result<&'a [u8]> {
    let mut found = vec![0; (bytes.len() as u64).min(*ahead) as usize];
    file.read_exact(&mut found)?;
    *ahead -= found.len() as u64;
    let same = found.iter().zip(bytes).take_while(|(found, wanted)| found == wanted).count();
    if same < found.len() {
        let end = file.seek(SeekFrom::Current(same as i64 - found.len() as i64))?;
        file.set_len(end)?;
        *ahead = 0;
    }
    Ok(&bytes[same..])
}
