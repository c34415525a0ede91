//! An output that is a folder, with a part for each process.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::disk;
use crate::mark::Mark;

pub struct Folder {
    pub path: PathBuf,
    pub extension: &'static str,
}

impl Folder {
    pub fn part(&self, process: usize) -> PathBuf {
        self.path.join(format!("part-{process:05}.{}", self.extension))
    }

    /// The process whose part has this file's name.
    fn process_of(&self, file: &Path) -> Option<usize> {
        let process = file.file_stem()?.to_str()?.strip_prefix("part-")?.parse().ok()?;
        (self.part(process).file_name() == file.file_name()).then_some(process)
    }

    /// Whether a run would write over this file, or remove it.
    pub fn has_part(&self, file: &Path) -> bool {
        let is_part = |file: &Path| {
            let parent = file.parent().filter(|_| self.process_of(file).is_some());
            parent.is_some_and(|parent| same_file::is_same_file(parent, &self.path).unwrap_or(parent == self.path))
        };
        [fs::canonicalize(file), std::path::absolute(file)].iter().flatten().any(|file| is_part(file))
    }

    pub fn create(&self) -> Result<()> {
        disk::create_directory(&self.path).with_context(|| format!("cannot create {}", self.path.display()))
    }

    /// Cuts each part back to its mark, and removes those that have none, but for the first.
    ///
    /// A later run may deal its rows to the processes in another way, so no row after a checkpoint can stay.
    pub fn cut_back(&self, marks: &[Mark], patience: Duration) -> Result<()> {
        for entry in fs::read_dir(&self.path).with_context(|| format!("cannot read {}", self.path.display()))? {
            let path = entry?.path();
            let Some(process) = self.process_of(&path).filter(|&process| process > 0 || !marks.is_empty()) else {
                continue;
            };
            let cut = |file: File| match marks.get(process) {
                Some(mark) => Ok(file.set_len(mark.bytes)?),
                None => Ok(fs::remove_file(&path)?),
            };
            lock(&path, patience).and_then(cut).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// While this is held, no later run cuts the part back.
    pub fn hold(&self, process: usize) -> Result<File> {
        lock(&self.part(process), Duration::ZERO)
    }
}

/// A process of an earlier run may go on writing for a moment after the others have died.
fn lock(path: &Path, patience: Duration) -> Result<File> {
    let (file, start) = (File::options().write(true).open(path)?, Instant::now());
    while cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        ensure!(start.elapsed() < patience, "another run is still writing {}", path.display());
        thread::sleep(Duration::from_millis(20));
    }
    Ok(file)
}
