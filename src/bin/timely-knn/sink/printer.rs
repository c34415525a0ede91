//! Writes each tick's rows.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use timely_knn::Cause;
use timely_knn::dynamic::{Id, Spelling};

use super::file::OutputFile;
use super::labels::Labels;
use super::opening::Opening;
use super::rows::RowWriter;
use super::tap::{Listener, Tap};
use super::text::{Destination, TextWriter};
use crate::clock::{Time, Timing};
use crate::kafka::Topic;
use crate::mark::Mark;
use crate::table::{CellType, Label, LabelChange, Side};

/// What a run reports: one of `watch`'s four forms, or `search`'s answers or their scores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Changes,
    Events,
    Counts,
    Final,
    Search,
    Scores,
}

impl Mode {
    /// Whether answers are printed whole, and not as changes.
    pub fn ranks(self) -> bool {
        self == Self::Final || self.is_search()
    }

    pub fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::Scores)
    }

    /// The columns between the time and the attributes.
    fn columns(self) -> Vec<(String, CellType)> {
        let names: &[_] = match self {
            Self::Changes => &["query", "point", "distance", "diff"],
            Self::Events => &["query", "point", "distance", "event", "cause"],
            Self::Counts => &["added", "removed"],
            Self::Final | Self::Search => &["query", "rank", "point", "distance"],
            Self::Scores => &["query", "found", "distance"],
        };
        let cell_type = |name| match name {
            "distance" => CellType::Float { bits: 64 },
            "diff" | "added" | "removed" | "rank" | "found" => CellType::Integer { bits: 64, signed: true },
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
    /// `None` is standard output, unless there is a listener.
    pub path: Option<PathBuf>,
    /// What the path names, if that is no file.
    pub topic: Option<Arc<Topic>>,
    pub listener: Option<Listener>,
    pub format: OutputFormat,
    pub mode: Mode,
    /// The queries are the points. One label then holds the point's attributes, and after them the query's.
    pub self_join: bool,
    /// The names of the attributes that are printed.
    pub point_attributes: Vec<String>,
    pub query_attributes: Vec<String>,
    pub marks_ticks: bool,
}

impl OutputSettings {
    pub fn is_topic(&self) -> bool {
        self.topic.is_some()
    }
}

/// What a row says of its query and point.
#[derive(Clone, Copy)]
pub enum Remark {
    Rank(i64),
    Diff(i64),
    /// The event's name and its cause.
    Event(&'static str, Option<Cause>),
}

/// The labels that came with one tick's records.
#[derive(Default)]
pub struct TickLabels {
    pub points: Vec<LabelChange>,
    pub queries: Vec<LabelChange>,
}

/// What a checkpoint holds of the labels.
#[derive(Default)]
pub struct SavedLabels {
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
    /// The current tick, until it has a row. Most ticks of a fine clock have none, and are never formatted.
    unused_tick: Option<Time>,
    word: String,
}

impl Printer {
    /// `types` are those of the points' attributes and then the queries', as far as they are known.
    pub fn open(
        settings: &OutputSettings,
        types: &[CellType],
        timing: &Arc<Timing>,
        opening: &Opening,
        saved: SavedLabels,
    ) -> Result<Self> {
        let (of_point, of_query) = (&settings.point_attributes, &settings.query_attributes);
        let attributes = (of_point.iter().map(|name| format!("point.{}", name.trim())))
            .chain(of_query.iter().map(|name| format!("query.{}", name.trim())));
        let mut columns = settings.mode.columns();
        columns.extend(attributes.zip(types.iter().cloned().chain(std::iter::repeat(CellType::Text))));
        let file = || match &settings.path {
            Some(path) => OutputFile::open(path, opening.kept, opening.is_durable).map(|mut file| {
                file.vouched = opening.vouched;
                file
            }),
            None => Ok(OutputFile::standard_output()),
        };
        let names: Vec<_> =
            ["time".to_owned()].into_iter().chain(columns.iter().map(|(name, _)| name.clone())).collect();
        let json = || TextWriter::new(None, true, &names, timing);
        let writer: Box<dyn RowWriter> = match settings.format {
            _ if settings.path.is_none() && settings.listener.is_some() => Box::new(json()?),
            #[cfg(feature = "parquet")]
            OutputFormat::Parquet => Box::new(super::parquet::ParquetWriter::new(file()?, columns, timing)),
            #[cfg(not(feature = "parquet"))]
            OutputFormat::Parquet => anyhow::bail!("Parquet output needs a build with the `parquet` feature"),
            format => {
                let destination: Box<dyn Destination> = match &settings.topic {
                    #[cfg(feature = "kafka")]
                    Some(topic) => Box::new(super::topic::TopicWriter::open(topic, opening)?),
                    _ => Box::new(file()?),
                };
                Box::new(TextWriter::new(Some(destination), format == OutputFormat::JsonLines, &names, timing)?)
            }
        };
        let writer = match settings.listener.clone() {
            Some(listener) => Box::new(Tap::new(listener, json()?, settings.path.is_some().then_some(writer))),
            None => writer,
        };
        Ok(Self {
            rows: 0,
            writer,
            mode: settings.mode,
            self_join: settings.self_join,
            points: Labels::restore(saved.point_labels),
            queries: Labels::restore(saved.query_labels),
            kept: (of_point.len(), of_query.len()),
            unused_tick: None,
            word: String::new(),
        })
    }

    /// Those of the points, and those of the queries.
    pub fn labels(&self) -> (&Labels, &Labels) {
        (&self.points, if self.self_join { &self.points } else { &self.queries })
    }

    pub fn labels_mut(&mut self, side: Side) -> &mut Labels {
        if side == Side::Points { &mut self.points } else { &mut self.queries }
    }

    /// The rows that follow are this tick's.
    pub fn begin_tick(&mut self, tick: Time, labels: TickLabels) {
        self.points.apply(labels.points, true);
        self.queries.apply(labels.queries, self.mode.is_search());
        self.unused_tick = Some(tick);
    }

    /// Call it for each point that has a label, and a new record or none.
    pub fn set_live(&mut self, point: Id, live: bool) {
        self.points.set_live(point, live);
    }

    pub fn end_tick(&mut self) {
        self.points.drop_unused();
        self.queries.drop_unused();
    }

    fn start_row(&mut self, counts_as: u64) -> Result<()> {
        self.unused_tick.take().map_or(Ok(()), |tick| self.writer.set_time(tick))?;
        self.rows += counts_as;
        self.writer.start_row();
        Ok(())
    }

    /// A row that has only the time.
    pub fn write_mark(&mut self) -> Result<()> {
        self.start_row(0)?;
        self.writer.end_mark()
    }

    pub fn write_counts(&mut self, added: u64, removed: u64) -> Result<()> {
        self.start_row(added + removed)?;
        self.writer.integer(added as i64);
        self.writer.integer(removed as i64);
        self.writer.end_row()
    }

    /// The neighbours come nearest first.
    pub fn write_answer(&mut self, query: Id, neighbors: impl ExactSizeIterator<Item = (Id, f64)>) -> Result<()> {
        if self.mode != Mode::Scores {
            let mut ranked = (1..).zip(neighbors);
            return ranked
                .try_for_each(|(rank, (point, distance))| self.write_pair(query, point, distance, Remark::Rank(rank)));
        }
        self.start_row(1)?;
        let (out, queries) = (&mut *self.writer, if self.self_join { &self.points } else { &self.queries });
        write_id(out, query, queries);
        out.integer(neighbors.len() as i64);
        match neighbors.last() {
            Some((_, distance)) => out.float(distance),
            None => out.no_float(),
        }
        // Under `--self`, the point's attributes are the asking point's.
        if self.kept != (0, 0) {
            queries.of(query).kept.iter().for_each(|text| out.text(text.as_bytes()));
        }
        out.end_row()
    }

    pub fn write_pair(&mut self, query: Id, point: Id, distance: f64, remark: Remark) -> Result<()> {
        self.start_row(1)?;
        let (out, queries) = (&mut *self.writer, if self.self_join { &self.points } else { &self.queries });
        write_id(out, query, queries);
        if let Remark::Rank(rank) = remark {
            out.integer(rank);
        }
        write_id(out, point, &self.points);
        out.float(distance);
        match remark {
            Remark::Rank(_) => {}
            Remark::Diff(diff) => out.integer(diff),
            Remark::Event(event, cause) => {
                out.text(event.as_bytes());
                self.word.clear();
                cause.map_or(Ok(()), |cause| write!(self.word, "{cause}"))?;
                out.text(self.word.as_bytes());
            }
        }
        let skipped = if self.self_join { self.kept.0 } else { 0 };
        for (labels, id, range) in
            [(&self.points, point, 0..self.kept.0), (queries, query, skipped..skipped + self.kept.1)]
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

    /// Covers the rows that have been flushed.
    pub fn mark(&self) -> Mark {
        self.writer.mark()
    }

    /// Puts the rows so far on the disk.
    pub fn save(&mut self) -> Result<SavedLabels> {
        self.writer.sync()?;
        Ok(SavedLabels { point_labels: self.points.save(), query_labels: self.queries.save() })
    }

    pub fn drop_stale(&mut self) -> Result<()> {
        self.writer.drop_stale()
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
