//! From files, pipes and topics to batches of checked records in time order.
//!
//! | A record meets | Which |
//! |---|---|
//! | `bytes` | reads, unpacks and counts an input's bytes |
//! | `formats` | cuts those into rows |
//! | `pieces`, `parser` | have other threads and processes read parts of a file |
//! | `fetching` | has other processes read partitions of a topic |
//! | `steps` | holds what those have read and checked |
//! | `input` | opens an input in its format |
//! | `merged` | makes one input of many files |
//! | `reader`, `topic` or `inlet` | takes each record from a file or a pipe, from Kafka, or from another thread |
//! | `order` | checks it, journals it, and gives it its tick |
//! | `feed` | hands it to the job |

mod bytes;
mod feed;
mod fetching;
mod formats;
mod inlet;
mod input;
mod merged;
mod opened;
mod order;
mod parser;
mod pieces;
mod reader;
mod steps;
#[cfg(feature = "kafka")]
mod topic;

pub use bytes::backlog::Backlog;
pub use bytes::meter::Meter;
pub use feed::Feed;
pub use fetching::{Briefing, FetchOrder, FetchReport, RemoteFetcher};
pub use formats::format::Format;
pub use inlet::{BadRecord, Inlet, Load, Replay, Replayed};
pub use input::{Input, for_each_object, open_body};
pub use opened::{InputSettings, Opened};
pub use order::batch::Run;
pub use order::bookmark::SavedInput;
pub use order::checked::Checked;
pub use order::parcel::Holder;
pub use order::settings::ReaderSettings;
pub use parser::Parsers;
pub use pieces::{Parsed, Reply, Site, Sites, Task};
pub use reader::{Help, start_reader};
pub use steps::Steps;
#[cfg(feature = "kafka")]
pub use topic::Fetchers;
