//! What a checkpoint holds, and whether it fits the run that finds it. See `docs/clusters-and-recovery.md`.

mod store;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use store::Store;

use crate::id::Id;
use crate::input::Input;
use crate::mark::Mark;
use crate::output::Label;
use crate::settings::{Flags, Settings};
use crate::time::Time;

/// The flags that may change between runs. Files are known by their contents, so they may move.
#[rustfmt::skip]
const FREE_FLAGS: &[&str] = &[
    "--points", "--queries", "--output", "--rejects", "--checkpoint", "--checkpoint-every", "--stats", "--backend",
    "--index", "--routing", "--threads", "--workers", "--processes", "--process", "--hostfile", "--peer-timeout",
];

/// The state after a tick. Any change to these fields needs a new version of the format.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub asked: Flags,
    pub tick: Time,
    /// The points, then the queries if there are any.
    pub inputs: Vec<Mark>,
    pub output: Mark,
    pub rejects: Mark,
    /// Lists of the library's `SavedPoint` and `Query`, each in bincode.
    pub points: Vec<ByteBuf>,
    pub queries: Vec<ByteBuf>,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
}

impl Checkpoint {
    pub fn new(settings: &Settings, tick: Time, inputs: Vec<Mark>, rejects: Mark) -> Self {
        Self { asked: settings.flags.without(FREE_FLAGS), tick, inputs, rejects, ..Self::default() }
    }

    fn check(&self, settings: &Settings, inputs: &[&Input]) -> Result<()> {
        if let Some(difference) = settings.flags.without(FREE_FLAGS).difference(&self.asked) {
            bail!("it is for another question: {difference}");
        }
        let output = &settings.args.output;
        let written = [(&output.output, self.output), (&output.rejects, self.rejects)];
        let written = written.into_iter().filter_map(|(path, mark)| Some((path.as_ref()?, mark)));
        let read = inputs.iter().map(|input| &input.path).zip(self.inputs.iter().copied());
        for (path, mark) in read.chain(written).filter(|(_, mark)| *mark != Mark::default()) {
            let unchanged = mark.holds_for(path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(unchanged, "{} has changed since", path.display());
        }
        Ok(())
    }
}

/// Locks the directory, and returns the checkpoint to resume from if it has one. No other file is touched.
pub fn open(directory: &Path, settings: &Settings, inputs: &[&Input]) -> Result<(Store, Option<Checkpoint>)> {
    if let Some(pipe) = inputs.iter().find(|input| input.length.is_none()) {
        bail!("--checkpoint needs inputs that can be read again, and {} is a pipe", pipe.name);
    }
    let output = &settings.args.output;
    ensure!(
        output.output.is_some(),
        "--checkpoint needs --output FILE, since rows sent down a pipe cannot be taken back"
    );
    for path in output.output.iter().chain(&output.rejects) {
        ensure!(path.is_file() || !path.exists(), "--checkpoint needs {} to be a regular file", path.display());
    }
    let name = directory.display();
    let store = Store::lock(directory).with_context(|| format!("cannot use the checkpoint directory {name}"))?;
    let checkpoint = store.load().and_then(|found| {
        found.as_ref().map_or(Ok(()), |checkpoint| checkpoint.check(settings, inputs))?;
        Ok(found)
    });
    match checkpoint {
        Ok(checkpoint) => Ok((store, checkpoint)),
        Err(error) => bail!("cannot resume from the checkpoint in {name}: {error:#}. To start again, delete {name}"),
    }
}
