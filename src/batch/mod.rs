//! The batches and messages that pass between operators.
//!
//! After the first operator a position is a row of words, whatever its type was, so every metric shares this protocol.

mod archive;
mod backlog;
mod columns;
mod delta;
mod protocol;
mod rows;
mod step;
mod updates;

pub(crate) use archive::Archive;
pub(crate) use backlog::{Backlog, Due, Run, Runs};
pub(crate) use columns::{Batch, Entry, Saved, Turn, push_chunked};
pub(crate) use delta::{Delta, DeltaQueue, Edit, Removal, Removed, TimedDelta};
pub(crate) use protocol::{Ask, Candidate, Cut, Guard, Hit, Orders, Reply, Report};
pub(crate) use rows::{Row, Rows, append_words};
pub(crate) use step::{Life, NEVER, Step};
pub(crate) use updates::{Records, Updates};
