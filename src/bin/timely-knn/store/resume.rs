//! Finds the checkpoint that a run resumes from, and whether it fits.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::checkpoint::{Checkpoint, Contents};
use super::directory::Store;
use crate::flags::Flags;
use crate::host::Host;
use crate::mark::Mark;

/// The checkpoint to resume from, if there is one.
pub type Resumed = Option<(Checkpoint, Contents)>;

/// The files that a checkpoint vouches for.
pub struct RunFiles<'a> {
    /// The points, then the queries if there are any.
    pub inputs: Vec<&'a Path>,
    pub output: &'a Path,
    pub rejects: Option<&'a Path>,
}

/// Locks the directory, and returns the checkpoint to resume from if it has one. No other file is touched.
pub fn open(directory: &Path, flags: &Flags, files: &RunFiles, host: &dyn Host) -> Result<(Store, Resumed)> {
    for path in files.rejects.into_iter().chain([files.output]) {
        ensure!(path.is_file() || !path.exists(), "--checkpoint needs {} to be a regular file", path.display());
    }
    let name = directory.display();
    let store = Store::lock(directory).with_context(|| format!("cannot use the checkpoint directory {name}"))?;
    let checkpoint = store.load(host).and_then(|found| {
        found.as_ref().map_or(Ok(()), |(checkpoint, _)| check(checkpoint, flags, files))?;
        Ok(found)
    });
    match checkpoint {
        Ok(checkpoint) => Ok((store, checkpoint)),
        Err(error) => bail!("cannot resume from the checkpoint in {name}: {error:#}. To start again, delete {name}"),
    }
}

fn check(checkpoint: &Checkpoint, flags: &Flags, files: &RunFiles) -> Result<()> {
    if let Some(difference) = checkpoint.difference(flags) {
        bail!("it is for another question: {difference}");
    }
    let read = files.inputs.iter().copied().zip(checkpoint.inputs.iter().copied());
    let written =
        [(files.output, checkpoint.output)].into_iter().chain(files.rejects.map(|path| (path, checkpoint.rejects)));
    for (path, mark) in read.chain(written).filter(|(_, mark)| *mark != Mark::default()) {
        let unchanged = mark.holds_for(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(unchanged, "{} has changed since", path.display());
    }
    Ok(())
}
