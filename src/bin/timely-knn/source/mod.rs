//! From files and pipes to batches of checked records in time order.

mod archive;
mod bytes;
mod compression;
mod feed;
mod foreign;
mod format;
mod formats;
mod input;
mod lines;
mod lookahead;
mod meter;
mod pipe;
mod reader;

pub use feed::{Feed, Run};
pub use format::Format;
pub use input::{Input, InputSettings, Opened};
pub use reader::{ReaderSettings, start_reader};
