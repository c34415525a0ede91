//! From files and pipes to checked records in time order.

mod bytes;
mod columns;
mod delimited;
mod feed;
mod fields;
mod json;
mod lines;
mod matrix;
mod numbers;
mod order;
mod pipe;
mod reader;
mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;

pub use columns::expand_ranges;
pub use feed::{Feed, Run};
pub use numbers::{DecimalMark, Radius};
pub use pipe::stop_reading_ahead;
pub use reader::{Change, Reading};

use crate::id::Id;
use crate::output::LabelChange;
use crate::settings::Settings;
use crate::time::{Kind, Time};
use bytes::{Bytes, Meter};
use columns::Wanted;
use fields::Fields;
use lines::Lines;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Csv,
    Tsv,
    #[value(aliases = ["ndjson", "json"])]
    Jsonl,
    Npy,
    Fvecs,
    #[value(alias = "dic")]
    Txt,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        let path = if bytes::is_gzip(path) { Path::new(path.file_stem()?) } else { path };
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Points,
    Queries,
}

/// Why a record could not be read.
pub enum Fault {
    /// This record is bad, and the next can still be read.
    Bad(String),
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Fault {
    fn at(self, line: u64) -> anyhow::Error {
        match self {
            Self::Bad(reason) => anyhow::anyhow!(reason),
            Self::Fatal(error) => error,
        }
        .context(format!("line {line}"))
    }
}

macro_rules! bad {
    ($($message:tt)*) => { $crate::input::Fault::Bad(format!($($message)*)) };
}
pub(crate) use bad;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Op {
    #[default]
    Upsert,
    Delete,
    Tick,
}

/// One record, in buffers that the next one reuses. A source sets only the fields that its format has.
#[derive(Default)]
pub struct Row {
    pub op: Op,
    pub id: Option<Id>,
    pub stamp: Option<(Kind, Time)>,
    pub group: Id,
    pub numbers: Vec<f64>,
    pub text: String,
    pub k: Option<usize>,
    pub radius: Option<Radius>,
    pub label: Option<Box<LabelChange>>,
}

trait Source: Send {
    /// Reads the next record, or returns `false` at the end.
    fn read(&mut self, row: &mut Row) -> Result<bool, Fault>;
    /// Where the last record began, from 1.
    fn line(&self) -> u64;
    /// The last record, for the rejects file.
    fn record(&self, row: &Row) -> String;
}

/// What the start of an input tells about all its records.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub axes: Axes,
    /// `None` for text, and where there is no record to tell.
    pub dimensions: Option<usize>,
    /// Every coordinate is an `f32`.
    pub single: bool,
    pub has_ids: bool,
    pub timed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Axes {
    /// The input is empty.
    #[default]
    Unknown,
    LatLon,
    /// Columns that were found by the names x and y.
    Xy,
    Numbers,
    Text,
}

/// An input from which nothing has been read yet.
pub struct Input {
    pub name: String,
    pub path: PathBuf,
    /// The size of a regular file. Anything else is live: it may pause, and cannot be read again.
    pub length: Option<u64>,
    side: Side,
    format: Format,
    bytes: Bytes,
}

/// An input whose header has been read.
pub struct Opened {
    pub shape: Shape,
    source: Box<dyn Source>,
    meter: Meter,
}

impl Input {
    pub fn new(path: &Path, side: Side, settings: &Settings) -> Result<Self> {
        let args = &settings.args.input;
        let queries_need_format = args.query_format.is_none() && args.queries.as_deref().map(Format::of) == Some(None);
        let format = match side {
            Side::Points if queries_need_format => Format::of(path).or(args.input_format),
            Side::Points => args.input_format.or(Format::of(path)),
            Side::Queries => args.query_format.or(Format::of(path)).or(args.input_format),
        };
        let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        let (bytes, length) = Bytes::open(path, &name).with_context(|| format!("cannot open {name}"))?;
        Ok(Self { name, path: path.to_owned(), length, side, format: format.unwrap_or(Format::Csv), bytes })
    }

    pub fn open(self, settings: &Arc<Settings>) -> Result<Opened> {
        let Self { name, path, length, side, format, bytes } = self;
        let (wanted, meter) = (Wanted::new(side, settings), bytes.meter());
        let lines = |bytes: Bytes| Lines::new(bytes.decoded(settings.args.input.encoding));
        let (source, shape) = match format {
            Format::Csv | Format::Tsv => delimited::open(lines(bytes), format, &wanted)
                .and_then(|(table, columns)| Fields::open(table, columns, settings)),
            Format::Jsonl => json::open(lines(bytes), length.is_none(), &wanted)
                .and_then(|(table, columns)| Fields::open(table, columns, settings)),
            Format::Txt => wanted.refuse_columns().map(|()| words::open(lines(bytes))),
            Format::Fvecs => wanted.refuse_columns().and_then(|()| matrix::open_fvecs(bytes.plain())),
            Format::Npy => (wanted.refuse_columns())
                .and_then(|()| matrix::open_npy(bytes.plain(), length.filter(|_| !bytes::is_gzip(&path)))),
        }
        .context(name)?;
        Ok(Opened { shape, source, meter })
    }
}
