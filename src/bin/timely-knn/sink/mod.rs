//! From a tick's results to rows in a file or a topic.

mod addresses;
mod claim;
#[cfg(feature = "kafka")]
mod courier;
mod drafts;
mod file;
mod folder;
mod labels;
mod layout;
mod opening;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_columns;
mod printer;
mod rows;
mod settings;
#[cfg(feature = "kafka")]
mod stripes;
#[cfg(feature = "kafka")]
mod takeover;
mod tap;
mod text;
#[cfg(feature = "kafka")]
mod topic;

pub use addresses::Addresses;
pub use claim::Claim;
pub use file::OutputFile;
pub use folder::Folder;
pub use labels::Labels;
pub use layout::{PairRow, Remark};
pub use opening::Opening;
pub use printer::{Printer, SavedLabels, TickLabels};
pub use settings::{Mode, OutputFormat, OutputSettings};
#[cfg(feature = "kafka")]
pub use takeover::take_over;
pub use tap::{Rows, TickRows};
