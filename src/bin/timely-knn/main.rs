//! The command line: a job built on the library's public API.

mod args;
mod checkpoint;
mod cluster;
mod console;
mod demo;
mod drill;
mod id;
mod input;
mod job;
mod limits;
mod mark;
mod output;
mod position;
mod settings;
mod shutdown;
mod time;

use std::io::Write;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use args::{Cli, Command};
use settings::{Flags, Settings};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    shutdown::end_on_panic();
    if let Err(error) = run() {
        shutdown::fail(&error);
    }
}

fn run() -> Result<()> {
    let mut parser = Cli::command();
    let matches = parser.get_matches_mut();
    let flags = Flags::given(&parser, &matches);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Watch { args, emit } => job::run(Settings::new(args, Some(emit), flags)?),
        Command::Search { args } => job::run(Settings::new(args, None, flags)?),
        Command::Demo(args) => demo::run(args),
        Command::Devices => list_devices(),
    }
}

fn list_devices() -> Result<()> {
    let lines = match timely_knn::devices() {
        Ok(devices) if devices.is_empty() => vec!["no Vulkan device".to_owned()],
        Ok(devices) => devices.iter().map(ToString::to_string).collect(),
        Err(error) => vec![error.to_string()],
    };
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}
