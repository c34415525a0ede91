//! Writes each tick's rows.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::{Found, Id};
use timely_knn::{Neighbor, Summary};

use super::drafts::{Drafts, RowAt, write_rows};
use super::file::OutputFile;
use super::labels::Labels;
use super::layout::{Layout, PairRow, Remark};
use super::opening::Opening;
use super::rows::RowWriter;
use super::settings::{Mode, OutputFormat, OutputSettings};
use super::tap::Tap;
use super::text::{Destination, TextWriter};
use crate::clock::{Time, Timing};
use crate::mark::Mark;
use crate::table::{CellType, Label, LabelChange, Side};

/// The labels that came with one tick's records.
#[derive(Default)]
pub struct TickLabels {
    pub points: Vec<LabelChange>,
    pub queries: Vec<LabelChange>,
}

/// What a checkpoint holds of the labels.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedLabels {
    pub point_labels: Vec<(Id, Label)>,
    pub query_labels: Vec<(Id, Label)>,
}

pub struct Printer {
    /// How many changes, events or neighbours have been reported.
    pub rows: u64,
    writer: Box<dyn RowWriter>,
    mode: Mode,
    layout: Layout,
    /// `None` unless the rows are text that goes to one place.
    drafts: Option<Drafts>,
    /// The current tick, until it has a row. Most ticks of a fine clock have none, and are never formatted.
    unused_tick: Option<Time>,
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
        let draft = |_| TextWriter::new(None, settings.format == OutputFormat::JsonLines, &names, timing);
        let is_drafted = settings.listener.is_none() && settings.format != OutputFormat::Parquet;
        let drafts =
            is_drafted.then(|| (0..settings.threads).map(draft).collect::<Result<_>>().map(Drafts)).transpose()?;
        if let Some(claim) = &opening.claim {
            let asking = if settings.self_join { &saved.point_labels } else { &saved.query_labels };
            settings.addresses.open(claim.writers, asking);
        }
        let layout =
            Layout::new(settings, timing, Labels::restore(saved.point_labels), Labels::restore(saved.query_labels));
        Ok(Self { rows: 0, writer, mode: settings.mode, layout, drafts, unused_tick: None })
    }

    /// The labels of the points, and those of the queries.
    pub fn labels(&self) -> (&Labels, &Labels) {
        (&self.layout.points, self.layout.asking())
    }

    /// Whether a row may depend on the tick that is current when it is written.
    pub fn has_labels(&self) -> bool {
        !self.layout.points.is_empty() || !self.layout.queries.is_empty()
    }

    pub fn labels_mut(&mut self, side: Side) -> &mut Labels {
        if side == Side::Points { &mut self.layout.points } else { &mut self.layout.queries }
    }

    /// The rows that follow are this tick's.
    pub fn begin_tick(&mut self, tick: Time, labels: TickLabels) {
        self.layout.points.apply(labels.points, true);
        self.layout.queries.apply(labels.queries, self.mode.is_search());
        self.unused_tick = Some(tick);
    }

    /// Call it for each point that has a label, and a new record or none.
    pub fn set_live(&mut self, point: Id, live: bool) {
        self.layout.points.set_live(point, live);
    }

    /// While it is muted, rows go only to the listener.
    pub fn mute_output(&mut self, is_muted: bool) {
        self.writer.mute(is_muted);
    }

    pub fn end_tick(&mut self) {
        self.layout.points.drop_unused();
        self.layout.queries.drop_unused();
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
            let closest_at = details.get(place).and_then(|detail| detail.closest_at);
            let (pair, remark) = (Neighbor::new(answer.query, point, distance), Remark::Rank(place as i64 + 1));
            self.write_pair(PairRow { pair, remark, closest_at })
        })
    }

    pub fn write_summary(&mut self, summary: &Summary<Id>) -> Result<()> {
        self.start_row(1)?;
        self.layout.write_summary(&mut *self.writer, summary)
    }

    pub fn write_pair(&mut self, row: PairRow) -> Result<()> {
        self.start_row(1)?;
        self.layout.write_pair(&mut *self.writer, row)
    }

    /// Writes many rows, each with the tick that `row_at` gives it.
    pub fn write_pairs(&mut self, mut rows: Range<usize>, row_at: &impl RowAt) -> Result<()> {
        self.rows += rows.len() as u64;
        while !rows.is_empty() {
            rows = match &mut self.drafts {
                Some(drafts) => drafts.write_some(&mut *self.writer, &self.layout, rows, row_at)?,
                None => write_rows(&mut *self.writer, &self.layout, rows.clone(), row_at, |_| true)?..rows.end,
            };
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    /// Covers the rows that have been flushed.
    pub fn mark(&self) -> Mark {
        self.writer.mark()
    }

    /// Covers the rows that a topic had at the last sync.
    pub fn stripes(&self) -> &[Mark] {
        self.writer.stripes()
    }

    /// Puts the rows so far on the disk.
    pub fn sync(&mut self) -> Result<()> {
        self.writer.sync()
    }

    pub fn saved_labels(&self) -> SavedLabels {
        SavedLabels { point_labels: self.layout.points.save(), query_labels: self.layout.queries.save() }
    }

    pub fn drop_stale(&mut self) -> Result<()> {
        self.writer.drop_stale()
    }

    /// Ends the file. Call it after a failure too, so that the complete ticks can be read.
    pub fn finish(&mut self) -> Result<()> {
        self.writer.finish()
    }
}
