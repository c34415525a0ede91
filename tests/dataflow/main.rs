//! The operators, through the public API, against recomputing everything at every time.

#[cfg(feature = "differential")]
mod collections;
mod histories;
mod oracle;
mod order;
mod payloads;
#[path = "../common/ports.rs"]
mod ports;
mod processes;
mod progress;
mod rejects;
mod repeated_keys;
mod run;
mod script;
mod sharing;
mod spans;
