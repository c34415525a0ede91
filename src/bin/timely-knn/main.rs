//! The command line: a job built on the library's public API.
//!
//! Each floor imports only those below it:
//!
//! | Floor | Job |
//! |---|---|
//! | `main`, `configure`, `args`, `demo`, `shutdown`, `console` | flags into plain settings; all that prints or exits |
//! | `run` | the loop from the sources through the engine to the sinks |
//! | `cluster` | other processes |
//! | `store` | checkpoints |
//! | `source`, `sink` | files, pipes and their formats |
//! | `table`, `clock` | cells into records; stamps, lateness and ticks |
//! | the other files | small types that all floors share |

mod args;
mod clock;
mod cluster;
mod configure;
mod console;
mod demo;
mod disk;
mod drill;
mod fault;
mod flags;
mod host;
mod id;
mod limits;
mod mark;
mod run;
mod shutdown;
mod sink;
mod source;
mod store;
mod table;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use args::{Cli, Command};
use console::Console;
use host::Host;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    shutdown::end_on_panic();
    if let Err(error) = run_command() {
        shutdown::fail(&error);
    }
}

fn run_command() -> Result<()> {
    let mut parser = Cli::command();
    let matches = parser.get_matches_mut();
    let (args, mode) = match Cli::from_arg_matches(&matches)?.command {
        Command::Watch { args, emit } | Command::Search { args, emit } => (args, emit),
        Command::Demo(args) => return demo::run(args),
        Command::Devices => return list_devices(),
    };
    let settings = configure::run_settings(args, mode, &parser, &matches, Arc::new(Console))?;
    // Rows on the same terminal would tear the bar.
    if settings.output.path.is_none() && io::stdout().is_terminal() {
        Console.end_progress();
    }
    drill::prepare()?;
    shutdown::catch_interrupts()?;
    let (cluster, mailbox) = cluster::connect(&settings.cluster, &settings.flags, shutdown::on_alarm)?;
    shutdown::share_with(cluster.peers());
    run::run(&settings, cluster, &mailbox)
}

fn list_devices() -> Result<()> {
    let lines = match timely_knn::devices() {
        Ok(devices) if devices.is_empty() => vec!["no Vulkan device".to_owned()],
        Ok(devices) => devices.iter().map(ToString::to_string).collect(),
        Err(error) => vec![error.to_string()],
    };
    Ok(writeln!(io::stdout(), "{}", lines.join("\n"))?)
}
