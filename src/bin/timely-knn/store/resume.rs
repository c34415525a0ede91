//! Finds the checkpoint that a run resumes from, and whether it fits.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::asked;
use super::checkpoint::Checkpoint;
use super::contents::Contents;
use super::directory::Store;
use crate::console::Console;
use crate::flags::Flags;
use crate::mark::Mark;
use crate::sink::Folder;

/// The checkpoint to resume from, if there is one.
pub type Resumed = Option<(Checkpoint, Contents)>;

/// The files that a checkpoint vouches for.
pub struct RunFiles<'a> {
    /// The points and the queries, each with whether it is live, and its name if it is a topic.
    pub inputs: [Option<(&'a Path, bool, Option<&'a str>)>; 2],
    pub output: Option<&'a Path>,
    pub folder: Option<&'a Folder>,
    pub rejects: Option<&'a Path>,
}

/// Locks the directory, and returns the checkpoint to resume from if it has one. No other file is touched.
pub fn open(directory: &Path, flags: &Flags, files: &RunFiles, console: &dyn Console) -> Result<(Store, Resumed)> {
    for path in files.rejects.into_iter().chain(files.output) {
        ensure!(path.is_file() || !path.exists(), "--checkpoint needs {} to be a regular file", path.display());
    }
    let name = directory.display();
    let mut store = Store::lock(directory).with_context(|| format!("cannot use the checkpoint directory {name}"))?;
    let checkpoint = store.load(console).and_then(|found| {
        let Some((checkpoint, _)) = &found else { return Ok(found) };
        let differences = asked::compare(&checkpoint.asked, flags);
        ensure!(differences.refused.is_empty(), "it is for another question: {}", differences.refused.join("; "));
        check(checkpoint, files)?;
        differences.allowed.iter().for_each(|change| console.note(change));
        Ok(found)
    });
    match checkpoint {
        Ok(checkpoint) => Ok((store, checkpoint)),
        Err(error) => bail!(
            "cannot resume from the checkpoint in {name}: {error:#}. To start afresh, give --checkpoint another directory"
        ),
    }
}

fn check(checkpoint: &Checkpoint, files: &RunFiles) -> Result<()> {
    let mut read = Vec::new();
    for (side, input) in files.inputs.iter().enumerate() {
        let Some((path, is_live, topic)) = *input else { continue };
        let was_live = checkpoint.reading.headers[side].is_some();
        let kinds = if was_live { "a file, and was a live input" } else { "a live input, and was a file" };
        ensure!(is_live == was_live, "{} is {kinds}", path.display());
        let was = checkpoint.reading.headers[side].as_ref().and_then(|header| header.topic.as_deref());
        let earlier = was.map_or("a pipe".to_owned(), |name| format!("the topic {name}"));
        ensure!(topic == was, "{} takes the place of {earlier}", path.display());
        // Version 1 cannot tell what was added to a file from what it has dealt with.
        let may_grow = checkpoint.version > 1;
        let mark = checkpoint.inputs.get(side).filter(|_| !is_live);
        read.extend(mark.map(|&mark| (path, Mark { ended: mark.ended && !may_grow, ..mark })));
    }
    let parts = checkpoint.reading.parts.iter().enumerate().skip(1);
    let parts = parts.map(|(process, &mark)| Some((files.folder?.part(process), mark))).collect::<Option<Vec<_>>>();
    let parts = parts.context("its output is a folder of parts, so --output has to end in /")?;
    read.extend(parts.iter().map(|(path, mark)| (&**path, *mark)));
    let written = [(files.output, checkpoint.output), (files.rejects, checkpoint.rejects)];
    let (read, written) = (read.into_iter(), written.into_iter().filter_map(|(path, mark)| Some((path?, mark))));
    for (path, mark) in read.chain(written).filter(|(_, mark)| *mark != Mark::default()) {
        let unchanged = match crate::file_set::list(path)? {
            Some(files) => Mark::of_files(&files).map(|found| found == Mark { ended: true, ..mark }),
            None => mark.holds_for(path),
        };
        let unchanged = unchanged.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(unchanged, "{} has changed since", path.display());
    }
    Ok(())
}
