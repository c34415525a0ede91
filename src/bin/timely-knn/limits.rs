//! Bounds on what input may ask of us. They are listed in `docs/command-line.md`.

pub const DIMENSIONS: usize = 65_536;
pub const RECORD_BYTES: usize = 16 << 20;
pub const COLUMNS: usize = 100_000;
/// A position of more columns is not among the attributes that a query's own condition may name.
pub const KEPT_COORDINATES: usize = 64;
pub const JSON_NESTING: usize = 128;
/// Lines above a table's header.
pub const TITLE_LINES: usize = 100;
pub const NPY_HEADER_BYTES: usize = 4096;
/// What the header of a `.npy` file may claim.
pub const MATRIX_BYTES: u64 = 1 << 44;
/// What cannot be read bit by bit: a column-major matrix, an Arrow batch, or Parquet that is not a plain file.
pub const WHOLE_BYTES: u64 = 512 << 20;
/// Stamps and durations, which leaves room to add them in 128 bits.
pub const TIME: i128 = 10_i128.pow(30);
pub const WORKERS: usize = 1024;
pub const PROCESSES: usize = 1024;
