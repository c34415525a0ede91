//! From a tick's results to rows in a file or a topic.

#[cfg(feature = "kafka")]
mod courier;
mod file;
mod labels;
mod opening;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_columns;
mod printer;
mod rows;
mod settings;
mod tap;
mod text;
#[cfg(feature = "kafka")]
mod topic;

pub use file::OutputFile;
pub use labels::Labels;
pub use opening::Opening;
pub use printer::{Printer, Remark, SavedLabels, TickLabels};
pub use settings::{Mode, OutputFormat, OutputSettings};
pub use tap::{Rows, TickRows};
