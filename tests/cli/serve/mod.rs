//! `serve`, over loopback.

mod access;
pub mod client;
mod log;
mod records;
mod requests;
#[cfg(unix)]
mod state;
mod streams;
