//! The batches and messages that pass between operators.
//!
//! After the first operator a position is a row of words, whatever its type was, so every metric shares this protocol.

mod archive;
mod delta;
mod protocol;
mod rows;

pub(crate) use archive::Archive;
pub(crate) use delta::{Batch, Delta, Entry, Removal, Saved, Updates, push_chunked};
pub(crate) use protocol::{Ask, Candidate, Cut, Hit, Orders, Reply, Report};
pub(crate) use rows::{Row, Rows};
