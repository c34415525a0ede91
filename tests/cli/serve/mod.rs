//! `serve`, over loopback.

pub mod client;
mod requests;
#[cfg(unix)]
mod state;
mod streams;
