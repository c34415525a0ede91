//! Drives the built binary as a user would.

mod answers;
#[cfg(feature = "kafka")]
mod broker;
mod cluster;
#[cfg(feature = "parquet")]
mod columnar;
mod columns;
mod conditions;
#[cfg(feature = "parquet")]
mod declared;
mod doubt;
#[cfg(target_os = "linux")]
mod failing_disk;
mod fences;
mod harness;
mod history;
mod hostile;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(unix)]
mod live;
mod many_files;
mod matrices;
#[cfg(target_os = "linux")]
mod memory;
mod motion;
mod output;
mod parts;
mod pieces;
mod places;
#[path = "../common/ports.rs"]
mod ports;
mod recovery;
#[cfg(unix)]
mod restarts;
#[cfg(feature = "serve")]
mod serve;
mod spaces;
mod summaries;
mod tables;
mod time;
