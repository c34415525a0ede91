//! An input's bytes: read, counted, unpacked and cut into lines.

mod archive;
pub mod backlog;
mod compression;
pub mod lines;
pub mod lookahead;
pub mod meter;
mod pipe;
pub mod reopened;
pub mod stream;
