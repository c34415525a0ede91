//! Writes each tick's rows.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use timely_knn::dynamic::{Found, Id, Spelling};
use timely_knn::{Cause, CrossingSide, Neighbor, Summary};

use super::file::OutputFile;
use super::labels::Labels;
use super::opening::Opening;
use super::rows::RowWriter;
use super::settings::{Mode, OutputFormat, OutputSettings};
use super::tap::Tap;
use super::text::{Destination, TextWriter};
use crate::clock::{Time, Timing};
use crate::mark::Mark;
use crate::table::{CellType, Label, LabelChange, Side};

/// What a row says of its query and point.
#[derive(Clone, Copy)]
pub enum Remark {
    Rank(i64),
    Diff(i64),
    /// The event's name, its cause and its side.
    Event(&'static str, Option<Cause>, Option<CrossingSide>),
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
    /// How many means a score has, and how many votes.
    summed: (usize, usize),
    /// Present if a pair has the moment of its closest approach.
    timing: Option<Arc<Timing>>,
    has_sides: bool,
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
        let mut columns = settings.columns();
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
            summed: (settings.means.len(), settings.votes.len()),
            timing: settings.has_moments.then(|| Arc::clone(timing)),
            has_sides: settings.has_sides,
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

    /// While it is muted, rows go only to the listener.
    pub fn mute_output(&mut self, is_muted: bool) {
        self.writer.mute(is_muted);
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

    pub fn write_answer(&mut self, (answer, details): Found) -> Result<()> {
        if self.mode.is_scores() {
            return self.write_summary(&Summary::of(answer, details.iter().map(|detail| detail.values.clone())));
        }
        answer.neighbors.iter().enumerate().try_for_each(|(place, &(point, distance))| {
            let moment = details.get(place).and_then(|detail| detail.closest_at);
            self.write_pair(&Neighbor::new(answer.query, point, distance), Remark::Rank(place as i64 + 1), moment)
        })
    }

    pub fn write_summary(&mut self, Summary { query, found, distance, values, .. }: &Summary<Id>) -> Result<()> {
        self.start_row(1)?;
        let (out, queries) = (&mut *self.writer, if self.self_join { &self.points } else { &self.queries });
        write_id(out, *query, queries);
        match *found {
            Some(found) => out.integer(found as i64),
            None => out.empty(),
        }
        for number in [*distance].into_iter().chain((0..self.summed.0).map(|place| values.number(place))) {
            match number {
                Some(number) => out.float(number),
                None => out.empty(),
            }
        }
        (0..self.summed.1).for_each(|place| write_text(out, values.text(place)));
        // Under `--self`, the point's attributes are the asking point's.
        if self.kept != (0, 0) {
            queries.of(*query).kept.iter().for_each(|text| out.text(text.as_bytes()));
        }
        out.end_row()
    }

    pub fn write_pair(&mut self, pair: &Neighbor<Id, Id>, remark: Remark, closest_at: Option<Time>) -> Result<()> {
        self.start_row(1)?;
        let &Neighbor { query, point, distance, .. } = pair;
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
            Remark::Event(event, cause, _) => {
                out.text(event.as_bytes());
                self.word.clear();
                cause.map_or(Ok(()), |cause| write!(self.word, "{cause}"))?;
                out.text(self.word.as_bytes());
            }
        }
        match (&self.timing, closest_at) {
            (Some(timing), Some(moment)) => out.moment(timing.rounded(moment))?,
            (Some(_), None) => out.empty(),
            (None, _) => {}
        }
        if let (Remark::Event(.., side), true) = (remark, self.has_sides) {
            write_text(out, side.map(CrossingSide::name));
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

fn write_text(out: &mut dyn RowWriter, text: Option<&str>) {
    match text {
        Some(text) => out.text(text.as_bytes()),
        None => out.empty(),
    }
}

fn write_id(out: &mut dyn RowWriter, id: Id, labels: &Labels) {
    match id.spelling(&mut [0; 16]) {
        Spelling::Integer(value) => out.digits(value),
        Spelling::Text(text) => out.text(text),
        Spelling::Hashed => out.text(labels.of(id).id_text.as_bytes()),
    }
}
