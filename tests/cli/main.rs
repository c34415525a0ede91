//! Drives the built binary as a user would.

mod answers;
mod cluster;
mod harness;
mod history;
mod hostile;
#[cfg(unix)]
mod live;
mod matrices;
mod output;
mod recovery;
mod tables;
mod time;
