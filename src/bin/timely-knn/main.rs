//! The command line: a job built on the library's public API.
//!
//! Each floor imports only those below it:
//!
//! | Floor | Job |
//! |---|---|
//! | `main`, `configure`, `args`, `demo`, `shutdown`, `terminal` | flags into plain settings; all that prints or exits |
//! | `serve` | HTTP: requests into records and questions, and ticks into streams |
//! | `run` | the loop from the sources through the engine to the sinks |
//! | `cluster` | other processes |
//! | `store` | checkpoints |
//! | `flags` | what runs and processes compare |
//! | `source`, `sink` | files, pipes, topics and their formats |
//! | `kafka` | a topic's address and clients |
//! | `table`, `clock` | cells into records; stamps, lateness and ticks |
//! | the other files | journals, sets of files, and small types that all floors share |

#![cfg_attr(not(feature = "serve"), allow(dead_code, unused_imports, reason = "only a server is a service of a run"))]

mod args;
mod clock;
mod cluster;
mod configure;
mod console;
mod demo;
mod disk;
mod drill;
mod fault;
mod file_set;
mod flags;
mod journal;
mod kafka;
mod limits;
mod mark;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod shutdown;
mod sink;
mod source;
mod store;
mod table;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use args::{Cli, Command};
use console::Console;
use terminal::Terminal;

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
        #[cfg(feature = "serve")]
        Command::Serve { .. } => return serve(&parser, &matches, None),
        #[cfg(feature = "serve")]
        Command::Demo(args) if args.serve => {
            let matches = parser.try_get_matches_from_mut(demo::served::command(&args))?;
            return serve(&parser, &matches, Some(Box::new(move |client| demo::served::drive(&args, client))));
        }
        Command::Demo(args) => return demo::run(args),
        Command::Devices => return list_devices(),
    };
    let settings = configure::run_settings(args, mode, &parser, &matches, Arc::new(Terminal))?;
    // Rows on the same terminal would tear the bar.
    if settings.output.path.is_none() && io::stdout().is_terminal() {
        Terminal.end_progress();
    }
    prepare()?;
    connect_and_run(&settings, None)
}

/// `matches` are those of a `serve` command.
#[cfg(feature = "serve")]
fn serve(parser: &clap::Command, matches: &clap::ArgMatches, local: Option<serve::LocalClient>) -> Result<()> {
    let Command::Serve { server, args, emit } = Cli::from_arg_matches(matches)?.command else {
        unreachable!("another command")
    };
    let (server, settings) = configure::serve_settings(server, args, emit, parser, matches, Arc::new(Terminal))?;
    prepare()?;
    if settings.cluster.process > 0 {
        return connect_and_run(&settings, None);
    }
    let (settings, service) = serve::start(server, settings, local)?;
    connect_and_run(&settings, Some(service))
}

/// Before any thread is started.
fn prepare() -> Result<()> {
    drill::prepare()?;
    shutdown::catch_interrupts()
}

fn connect_and_run(settings: &run::RunSettings, service: Option<Box<dyn run::Service>>) -> Result<()> {
    let (cluster, mailbox) = cluster::connect(&settings.cluster, &settings.flags, shutdown::on_alarm)?;
    shutdown::share_with(cluster.peers());
    run::run(settings, cluster, &mailbox, service)
}

fn list_devices() -> Result<()> {
    let lines = match timely_knn::devices() {
        Ok(devices) if devices.is_empty() => vec!["no Vulkan device".to_owned()],
        Ok(devices) => devices.iter().map(ToString::to_string).collect(),
        Err(error) => vec![error.to_string()],
    };
    Ok(writeln!(io::stdout(), "{}", lines.join("\n"))?)
}
