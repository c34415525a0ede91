//! What a parser is asked for, and what it gives back. Both may go to another process.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::source::bytes::reopened::PlainFile;
use crate::source::formats::format::Format;
use crate::source::steps::Steps;
use crate::table::{Axes, Conventions, Cursor, Found};

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub file: PlainFile,
    pub format: Format,
    /// Those of the whole input.
    pub axes: Axes,
    /// The piece ends with the first row that reaches the end of these.
    pub places: Range<u64>,
    pub conventions: Conventions,
}

pub type Reply = Box<dyn FnOnce(Parsed) + Send>;

#[derive(Serialize, Deserialize)]
pub enum Parsed {
    Piece(Box<Piece>),
    /// The lead has to read these rows.
    InDoubt,
    NoFile,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub start: Cursor,
    /// Its totals are those of the piece.
    pub end: Cursor,
    pub fingerprint: u32,
    pub found: Found,
    /// Those that the parser has met for the first time.
    pub groups: Vec<Vec<String>>,
    /// Their lines count as the cursors do.
    pub steps: Steps,
}
