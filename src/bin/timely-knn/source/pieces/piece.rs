//! What a parser is asked for, and what it gives back. Both may go to another process.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clock::{StampKind, Time};
use crate::source::formats::format::Format;
use crate::source::order::entry::Entry;
use crate::source::order::parcel::Holder;
use crate::table::{Axes, Changes, Conventions, Cursor, Found, LabelChange};

/// A file that is neither packed nor live.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PlainFile {
    pub path: String,
    pub format: Format,
    pub length: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub file: PlainFile,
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
    pub steps: VecDeque<Step>,
    pub has_ids: bool,
    /// Each with its row.
    pub labels: VecDeque<(usize, LabelChange)>,
    /// The good upserts and deletes, unless they stay with a `holder`.
    pub rows: Option<Changes>,
    #[serde(skip)]
    pub holder: Option<Arc<dyn Holder>>,
}

/// Records that follow each other, and that the sorter can judge as one.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub stamp: Option<(StampKind, Time)>,
    /// Of the last, as the piece's cursors count.
    pub line: u64,
    pub kind: StepKind,
}

#[derive(Serialize, Deserialize)]
pub enum StepKind {
    /// So many of the piece's rows.
    Rows(usize),
    /// One heartbeat, or one record that is bad or skipped. Its origin is still to be set.
    Other(Box<Entry>),
}
