//! The flags once they are known to fit together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ArgMatches;
use serde::{Deserialize, Serialize};

use crate::args::{Args, Clock, Emit};
use crate::time::Timing;

pub struct Settings {
    pub args: Args,
    /// `None` for `search`.
    pub emit: Option<Emit>,
    pub timing: Timing,
    pub flags: Flags,
}

impl Settings {
    pub fn new(args: Args, emit: Option<Emit>, flags: Flags) -> Result<Self> {
        let Args { input, output, engine, time, question } = &args;
        let (process, processes) = (engine.process, engine.processes);
        ensure!(process < processes, "-p {process} is not among the -n {processes} processes, which count from 0");
        let stdin = Path::new("-");
        ensure!(
            input.points != stdin || input.queries.as_deref() != Some(stdin),
            "--points and --queries cannot both be standard input: make one a named pipe, or use --self"
        );
        ensure!(
            output.checkpoint.is_none() || time.clock == Clock::Event,
            "--checkpoint cannot repeat the stamps of --clock arrival: give the records a time column"
        );
        Ok(Self { timing: Timing::new(time, question.window)?, args, emit, flags })
    }

    /// Whether answers are printed whole, with ranks.
    pub fn ranks(&self) -> bool {
        matches!(self.emit, None | Some(Emit::Final))
    }
}

/// The command and those flags that differ from their defaults, for comparing one run with another.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Flags(BTreeMap<String, String>);

impl Flags {
    pub fn given(parser: &clap::Command, matches: &ArgMatches) -> Self {
        let Some((name, matches)) = matches.subcommand() else { return Self::default() };
        let mut flags = BTreeMap::from([("the command".to_owned(), name.to_owned())]);
        for flag in parser.find_subcommand(name).into_iter().flat_map(clap::Command::get_arguments) {
            let Ok(Some(values)) = matches.try_get_raw(flag.get_id().as_str()) else { continue };
            if !values.clone().eq(flag.get_default_values().iter().map(|value| value.as_os_str())) {
                let name = flag.get_long().map_or_else(|| format!("-{}", flag.get_id()), |long| format!("--{long}"));
                flags.insert(name, values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(","));
            }
        }
        Self(flags)
    }

    pub fn without(&self, names: &[&str]) -> Self {
        let mut flags = self.0.clone();
        flags.retain(|name, _| !names.contains(&name.as_str()));
        Self(flags)
    }

    /// Describes how the flags `there` differ from these, if they do.
    pub fn difference(&self, there: &Self) -> Option<String> {
        let names: BTreeSet<_> = self.0.keys().chain(there.0.keys()).collect();
        let differences: Vec<_> = (names.into_iter().filter(|&name| self.0.get(name) != there.0.get(name)))
            .map(|name| {
                let [here, there] = [self, there].map(|flags| flags.0.get(name).map_or("unset", String::as_str));
                format!("{name} is {there} there and {here} here")
            })
            .collect();
        (!differences.is_empty()).then(|| differences.join("; "))
    }
}
