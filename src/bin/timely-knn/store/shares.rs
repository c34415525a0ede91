//! The points that the other processes have saved of a checkpoint. They count once process 0 commits that.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::sealed;
use crate::disk;

const SHARES: &str = "shares";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shares {
    /// Random, so that a process of a run that has died cannot write over a later share.
    name: u64,
    /// From process 1 on.
    count: usize,
}

/// For a job, or for one checkpoint's shares.
pub(super) fn random_name() -> Result<u64> {
    getrandom::u64().map_err(|error| anyhow!("no random numbers: {error}"))
}

impl Shares {
    pub fn new(count: usize) -> Result<Self> {
        Ok(Self { name: random_name()?, count })
    }

    fn folder(self, directory: &Path) -> PathBuf {
        directory.join(SHARES).join(format!("{:016x}", self.name))
    }

    pub(super) fn prepare(self, directory: &Path) -> io::Result<()> {
        disk::create_directory(&self.folder(directory))
    }

    /// In another process than the first.
    pub fn write(
        self,
        directory: &Path,
        process: usize,
        body: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let path = self.folder(directory).join(process.to_string());
        sealed::write(&path, VERSION, body).and_then(|()| Ok(disk::sync_name(&path)?)).with_context(|| {
            format!("cannot write {}, in the checkpoint directory that all processes have to share", path.display())
        })
    }

    /// `None` if one is missing or damaged.
    pub(super) fn open(self, directory: &Path) -> io::Result<Option<Vec<BufReader<File>>>> {
        let open = |process: usize| match File::open(self.folder(directory).join(process.to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Ok(sealed::unseal(file?)?.filter(|&(version, _)| version == VERSION).map(|(_, body)| body)),
        };
        (1..=self.count).map(open).collect()
    }

    /// What cannot be removed now is tried again after the next checkpoint.
    pub(super) fn remove_all_but(kept: [Option<Self>; 2], directory: &Path) {
        let folders = fs::read_dir(directory.join(SHARES)).into_iter().flatten().flatten().map(|entry| entry.path());
        for stale in folders.filter(|folder| kept.iter().flatten().all(|kept| kept.folder(directory) != *folder)) {
            drop(fs::remove_dir_all(stale));
        }
    }
}
