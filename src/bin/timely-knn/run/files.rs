//! Whether a run's files fit one another, and its checkpoint.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::settings::RunSettings;
use crate::sink::OutputFormat;
use crate::source::{Input, InputSettings};
use crate::store::{self, Resumed, RunFiles, Store};

/// `inputs` are the points and the queries.
pub fn open_store(directory: &Path, settings: &RunSettings, inputs: [Option<&Input>; 2]) -> Result<(Store, Resumed)> {
    let (output, is_sole_copy) = (settings.output.path.as_deref(), settings.is_sole_copy);
    ensure!(
        output.is_some() || is_sole_copy,
        "--checkpoint needs --output with a file or a topic, since there is no telling which rows have gone down a pipe"
    );
    ensure!(
        settings.output.format != OutputFormat::Parquet || is_sole_copy,
        "--checkpoint needs CSV or JSON Lines output, since a Parquet file cannot be continued"
    );
    let inputs = [inputs[0], inputs[1].filter(|queries| !is_sole_copy || queries.length().is_none())];
    let files = RunFiles {
        inputs: inputs.map(|input| {
            let InputSettings { path, topic, .. } = &input?.settings;
            Some((path.as_path(), input?.length().is_none(), topic.as_ref().map(|topic| &*topic.name)))
        }),
        output: output.filter(|_| !settings.output.is_topic() && !is_sole_copy),
        folder: settings.output.folder.as_ref(),
        rejects: settings.rejects.as_deref().filter(|_| !is_sole_copy),
    };
    store::open(directory, &settings.flags, &files, &*settings.console)
}

pub fn refuse_overwriting(settings: &RunSettings) -> Result<()> {
    // Only regular files are compared, since opening a pipe to do so would wait for its other end.
    let same = |a: &Path, b: &Path| match a.exists() {
        true => a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false),
        false => std::path::absolute(a).is_ok_and(|a| std::path::absolute(b).is_ok_and(|b| a == b)),
    };
    let read =
        [("--points", Some(&settings.points.path)), ("--queries", settings.queries.as_ref().map(|input| &input.path))];
    let written = [("--output", settings.output.path.as_ref()), ("--rejects", settings.rejects.as_ref())];
    for (flag, path) in written.iter().filter_map(|&(flag, path)| Some((flag, path?))) {
        let is_among_points = crate::file_set::would_hold(&settings.points.path, path);
        ensure!(!is_among_points, "{flag} {} would be one of the files of --points: put it elsewhere", path.display());
        for (other, other_path) in read.iter().chain(&written).filter(|(other, _)| *other != flag) {
            let clash = other_path.is_some_and(|other_path| same(path, other_path));
            ensure!(!clash, "{flag} would overwrite {}, which is also {other}", path.display());
        }
    }
    let Some(folder) = &settings.output.folder else { return Ok(()) };
    for (flag, path) in read.iter().chain(&written[1..]).filter_map(|&(flag, path)| Some((flag, path?))) {
        let files = crate::file_set::list(path).ok().flatten().unwrap_or(vec![path.clone()]);
        if let Some(file) = files.iter().find(|file| folder.has_part(file)) {
            bail!("--output would overwrite {}, which is also {flag}", file.display());
        }
    }
    Ok(())
}
