//! The formats. Each gives rows of cells, or bare positions, and knows nothing of what a column means.

#[cfg(feature = "parquet")]
pub mod arrow_cells;
#[cfg(feature = "parquet")]
pub mod arrow_ipc;
#[cfg(feature = "parquet")]
pub mod arrow_table;
pub mod delimited;
pub mod foreign;
pub mod format;
pub mod json;
mod json_members;
pub mod json_objects;
pub mod matrix;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "parquet")]
mod parquet_schema;
#[cfg(feature = "parquet")]
mod parquet_vectors;
pub mod words;
