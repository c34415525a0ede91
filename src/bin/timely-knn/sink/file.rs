//! A file or standard output, and how much of it has been written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::disk;
use crate::mark::Mark;

#[derive(Default)]
pub struct OutputFile {
    pub mark: Mark,
    name: String,
    file: Option<File>,
    /// What an earlier run wrote beyond the mark. This run should come to the same bytes, and leaves them in place.
    ahead: u64,
    /// The bytes at the file's start that this run has to come to again, and may not replace.
    pub vouched: u64,
    /// What a file starts with again, if it is emptied while the run goes on.
    pub header: Vec<u8>,
    is_durable: bool,
    failure: Option<String>,
}

const OTHER_ROWS: &str = "the checkpoint is from a release that read these inputs in another way, and wrote other \
                          rows: see the changelog, and start afresh with another --checkpoint and --output";

impl OutputFile {
    pub fn standard_output() -> Self {
        Self { name: "standard output".to_owned(), ..Self::default() }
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
        Ok(Self { mark, name, file: Some(file), ahead, is_durable: durable, ..Self::default() })
    }

    /// Goes on after whatever the file has. Its mark then means nothing.
    pub fn append(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file =
            File::options().create(true).append(true).open(path).with_context(|| format!("cannot write {name}"))?;
        Ok(Self { name, file: Some(file), ..Self::default() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        ensure!(self.failure.is_none(), "cannot write {}: {}", self.name, self.failure.as_deref().unwrap_or_default());
        if bytes.is_empty() {
            return Ok(());
        }
        if self.was_emptied().with_context(|| self.cannot_write())? {
            (self.mark, self.ahead, self.vouched) = Default::default();
            self.write(&self.header.clone())?;
        }
        let written = match &mut self.file {
            Some(file) => {
                skip_written(file, &mut self.ahead, self.vouched, bytes).and_then(|rest| file.write_all(rest))
            }
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        };
        self.mark.extend(bytes);
        // The file may now end in part of a row, so nothing may follow.
        self.failure = written.as_ref().err().map(ToString::to_string);
        written.with_context(|| self.cannot_write())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.name)
    }

    /// Tools that rotate logs empty a file in place. The next write would then leave zeros where the old rows were.
    fn was_emptied(&mut self) -> io::Result<bool> {
        let Some(file) = self.file.as_mut().filter(|_| self.mark.bytes > 0) else { return Ok(false) };
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() == 0 { file.rewind().map(|()| true) } else { Ok(false) }
    }

    /// At the end of a run: drops what an earlier one wrote and this one did not come to.
    pub fn drop_stale(&mut self) -> Result<()> {
        ensure!(self.mark.bytes >= self.vouched, "cannot write {}: {OTHER_ROWS}", self.name);
        let stale = self.file.as_ref().filter(|_| std::mem::take(&mut self.ahead) > 0);
        stale.map_or(Ok(()), |file| file.set_len(self.mark.bytes)).with_context(|| self.cannot_write())
    }

    pub fn sync(&self) -> Result<()> {
        let file = self.file.as_ref().filter(|_| self.is_durable);
        file.map_or(Ok(()), File::sync_data).with_context(|| self.cannot_write())
    }
}

/// Passes over the bytes that the file has already, and gives the rest. The file ends where it differs.
fn skip_written<'a>(file: &mut File, ahead: &mut u64, vouched: u64, bytes: &'a [u8]) -> io::Result<&'a [u8]> {
    let mut found = vec![0; (bytes.len() as u64).min(*ahead) as usize];
    file.read_exact(&mut found)?;
    *ahead -= found.len() as u64;
    let same = found.iter().zip(bytes).take_while(|(found, wanted)| found == wanted).count();
    if same < found.len() {
        let end = file.seek(SeekFrom::Current(same as i64 - found.len() as i64))?;
        if end < vouched {
            return Err(io::Error::other(OTHER_ROWS));
        }
        file.set_len(end)?;
        *ahead = 0;
    }
    Ok(&bytes[same..])
}
