//! From files, pipes and topics to batches of checked records in time order.

mod archive;
mod backlog;
mod batch;
mod bookmark;
mod bytes;
mod checker;
mod compression;
mod entry;
mod feed;
mod foreign;
mod format;
mod formats;
mod inlet;
mod input;
mod journal;
mod jumps;
mod lines;
mod lookahead;
mod meter;
mod pipe;
mod reader;
mod rejects;
mod shared;
mod sorter;
#[cfg(feature = "kafka")]
mod topic;

pub use backlog::Backlog;
pub use batch::Run;
pub use bookmark::SavedInput;
pub use checker::Checked;
pub use feed::Feed;
pub use format::Format;
pub use inlet::{BadRecord, Inlet, Load, Replay, Replayed};
pub use input::{Input, InputSettings, Opened, open_body};
pub use meter::Meter;
pub use reader::{ReaderSettings, start_reader};
pub use shared::SharedSorter;
#[cfg(feature = "kafka")]
pub use topic::help_to_read;
