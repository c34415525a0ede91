//! Writes each tick's rows, in one order.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use timely_knn::Cause;

use super::file::OutputFile;
use super::labels::Labels;
use super::rows::RowWriter;
use super::text::TextWriter;
use crate::clock::{Time, Timing};
use crate::id::{Id, Spelling};
use crate::mark::Mark;
use crate::table::{CellType, Label, LabelChange};

/// What a run reports: one of `watch`'s four forms, or `search`'s answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Changes,
    Events,
    Counts,
    Final,
    Search,
}

impl Mode {
    /// Whether answers are printed whole, with ranks.
    pub fn ranks(self) -> bool {
        matches!(self, Self::Final | Self::Search)
    }

    /// The columns between the time and the attributes.
    fn columns(self) -> Vec<(String, CellType)> {
        let names: &[_] = match self {
            Self::Changes => &["query", "point", "distance", "diff"],
            Self::Events => &["query", "point", "distance", "event", "cause"],
            Self::Counts => &["added", "removed"],
            Self::Final | Self::Search => &["query", "rank", "point", "distance"],
        };
        let cell_type = |name| match name {
            "distance" => CellType::Float { bits: 64 },
            "diff" | "added" | "removed" | "rank" => CellType::Integer { bits: 64, signed: true },
            _ => CellType::Text,
        };
        names.iter().map(|&name| (name.to_owned(), cell_type(name))).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Csv,
    JsonLines,
    Parquet,
}

pub struct OutputSettings {
    /// `None` is standard output.
    pub path: Option<PathBuf>,
    pub format: OutputFormat,
    pub mode: Mode,
    /// The queries are the points. One label then holds the point's attributes, and after them the query's.
    pub self_join: bool,
    /// The names of the attributes that are printed.
    pub point_attributes: Vec<String>,
    pub query_attributes: Vec<String>,
}

/// A neighbour that joined or left an answer, or that is in one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub query: Id,
    pub point: Id,
    pub distance: f64,
    pub joined: bool,
    pub cause: Option<Cause>,
}

/// Departures come before arrivals, so that the rows can be applied one by one.
pub fn sort(pairs: &mut [Pair]) {
    pairs.sort_by(|a, b| {
        let by_distance = || a.distance.total_cmp(&b.distance).then(a.point.cmp(&b.point));
        (a.query, a.joined).cmp(&(b.query, b.joined)).then_with(by_distance)
    });
}

/// All that the output needs of one tick.
#[derive(Default)]
pub struct TickResults {
    /// In any order.
    pub pairs: Vec<Pair>,
    pub added: u64,
    pub removed: u64,
    pub point_labels: Vec<LabelChange>,
    pub query_labels: Vec<LabelChange>,
    /// Points that have labels and a new record or none, and whether each is live.
    pub liveness: Vec<(Id, bool)>,
}

/// What a checkpoint holds of the output.
#[derive(Default)]
pub struct SavedOutput {
    pub mark: Mark,
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
}

pub struct Printer {
    /// Changes, events or neighbours.
    pub rows: u64,
    writer: Box<dyn RowWriter>,
    mode: Mode,
    self_join: bool,
    points: Labels,
    queries: Labels,
    /// How many attributes of the point a row has, and how many of the query.
    kept: (usize, usize),
    word: String,
}

impl Printer {
    /// Opens the file, and cuts it back to where a checkpoint left it.
    ///
    /// `types` are those of the points' attributes and then the queries', as far as they are known.
    pub fn open(
        settings: &OutputSettings,
        types: &[CellType],
        timing: &Arc<Timing>,
        saved: Option<SavedOutput>,
    ) -> Result<Self> {
        let (of_point, of_query) = (&settings.point_attributes, &settings.query_attributes);
        let attributes = (of_point.iter().map(|name| format!("point.{}", name.trim())))
            .chain(of_query.iter().map(|name| format!("query.{}", name.trim())));
        let mut columns = settings.mode.columns();
        columns.extend(attributes.zip(types.iter().cloned().chain(std::iter::repeat(CellType::Text))));
        let file = || match &settings.path {
            Some(path) => OutputFile::open(path, saved.as_ref().map(|saved| saved.mark)),
            None => Ok(OutputFile::standard_output()),
        };
        let writer: Box<dyn RowWriter> = match settings.format {
            #[cfg(feature = "parquet")]
            OutputFormat::Parquet => Box::new(super::parquet::ParquetWriter::new(file()?, columns, timing)),
            #[cfg(not(feature = "parquet"))]
            OutputFormat::Parquet => anyhow::bail!("Parquet output needs a build with the `parquet` feature"),
            format => {
                let names: Vec<_> =
                    ["time".to_owned()].into_iter().chain(columns.into_iter().map(|(name, _)| name)).collect();
                Box::new(TextWriter::new(file()?, format == OutputFormat::JsonLines, &names, timing)?)
            }
        };
        let saved = saved.unwrap_or_default();
        Ok(Self {
            rows: 0,
            writer,
            mode: settings.mode,
            self_join: settings.self_join,
            points: Labels::restore(saved.point_labels),
            queries: Labels::restore(saved.query_labels),
            kept: (of_point.len(), of_query.len()),
            word: String::new(),
        })
    }

    pub fn write_tick(&mut self, tick: Time, results: TickResults) -> Result<()> {
        let TickResults { mut pairs, added, removed, point_labels, query_labels, liveness } = results;
        self.points.apply(point_labels, true);
        self.queries.apply(query_labels, self.mode == Mode::Search);
        liveness.into_iter().for_each(|(id, live)| self.points.set_live(id, live));
        self.rows += pairs.len() as u64 + added + removed;
        if added + removed > 0 || !pairs.is_empty() {
            self.writer.set_time(tick)?;
        }
        if added + removed > 0 {
            self.writer.start_row();
            self.writer.integer(added as i64);
            self.writer.integer(removed as i64);
            self.writer.end_row()?;
        }
        sort(&mut pairs);
        for answer in pairs.chunk_by(|a, b| a.query == b.query) {
            (1..).zip(answer).try_for_each(|(rank, pair)| self.write_pair(rank, pair))?;
        }
        self.points.drop_unused();
        self.queries.drop_unused();
        Ok(())
    }

    fn write_pair(&mut self, rank: i64, pair: &Pair) -> Result<()> {
        let (out, queries) = (&mut *self.writer, if self.self_join { &self.points } else { &self.queries });
        out.start_row();
        write_id(out, pair.query, queries);
        if self.mode.ranks() {
            out.integer(rank);
        }
        write_id(out, pair.point, &self.points);
        out.float(pair.distance);
        if let Some(cause) = pair.cause {
            out.text(if pair.joined { b"enter" } else { b"exit" });
            self.word.clear();
            write!(self.word, "{cause}")?;
            out.text(self.word.as_bytes());
        } else if !self.mode.ranks() {
            out.integer(if pair.joined { 1 } else { -1 });
        }
        let skipped = if self.self_join { self.kept.0 } else { 0 };
        for (labels, id, range) in
            [(&self.points, pair.point, 0..self.kept.0), (queries, pair.query, skipped..skipped + self.kept.1)]
        {
            if !range.is_empty() {
                labels.of(id).kept[range].iter().for_each(|text| out.text(text.as_bytes()));
            }
        }
        out.end_row()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    /// Puts the rows so far on the disk.
    pub fn save(&mut self) -> Result<SavedOutput> {
        Ok(SavedOutput {
            mark: self.writer.sync()?,
            point_labels: self.points.save(),
            query_labels: self.queries.save(),
        })
    }

    /// Ends the file. Call it after a failure too, so that the complete ticks can be read.
    pub fn finish(&mut self) -> Result<()> {
        self.writer.finish()
    }
}

fn write_id(out: &mut dyn RowWriter, id: Id, labels: &Labels) {
    match id.spelling(&mut [0; 16]) {
        Spelling::Integer(value) => out.digits(value),
        Spelling::Text(text) => out.text(text),
        Spelling::Hashed => out.text(labels.of(id).id_text.as_bytes()),
    }
}
