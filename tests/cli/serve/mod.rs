//! `serve`, over loopback.

mod client;
mod requests;
mod streams;
