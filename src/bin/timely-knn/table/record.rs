//! One record of an input, and what holds for all of them.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::expression::{Attributes, ColumnKey};
use timely_knn::dynamic::{Compares, Id, Metric};

use super::catalog::Catalog;
use super::cells::{CellType, Crs};
use super::cursor::{Conventions, Cursor, Cuts};
use super::numbers::Radius;
use super::shape::Shape;
use super::velocities::Velocity;
use crate::clock::{StampKind, Time, TimeLength};
use crate::fault::Fault;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Op {
    #[default]
    Upsert,
    Delete,
    Tick,
    /// Left out by `--skip`. Nothing else of the record has been read.
    Skip,
    /// It stands for records with its stamp that another thread has read.
    Parsed,
}

/// One record, in buffers that the next one reuses. An input sets only the fields that it has.
#[derive(Default)]
pub struct Record {
    pub op: Op,
    pub id: Option<Id>,
    pub stamp: Option<(StampKind, Time)>,
    pub group: Id,
    pub numbers: Vec<f64>,
    pub text: String,
    /// A query's geometry, unless that is a point. It has no numbers then.
    pub shape: Option<Arc<Shape>>,
    pub k: Option<usize>,
    /// The cell says `none`, so the flag's default does not apply.
    pub has_no_k: bool,
    pub has_no_radius: bool,
    pub radius: Option<Radius>,
    pub velocity: Velocity,
    /// The point that a query follows. It has no position then.
    pub follow: Option<String>,
    pub exit_margin: Option<Radius>,
    pub dwell: Option<TimeLength>,
    pub label: Option<Box<LabelChange>>,
    pub attributes: Attributes,
}

impl Record {
    /// Swaps two coordinates, and the two parts of a velocity along them.
    pub fn swap_axes(&mut self) {
        self.numbers.reverse();
        if !self.velocity.is_course {
            self.velocity.numbers.reverse();
        }
    }

    /// Whether it only adds a point, whose id and stamp are to be its number.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.op == Op::Upsert
            && self.id.is_none()
            && self.stamp.is_none()
            && self.label.is_none()
            && self.shape.is_none()
    }
}

pub trait Records: Send {
    /// Reads the next record, or returns `false` at the end.
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault>;
    /// Where the last record began, from 1.
    fn line(&self) -> u64;
    /// The last record, for the rejects file.
    fn text_of(&self, record: &Record) -> String;

    /// Reads so many records, good or bad, and forgets them.
    fn pass_over(&mut self, count: u64) -> Result<(), Fault> {
        let mut record = Record::default();
        (0..count).try_for_each(|_| match self.read(&mut record) {
            Err(fault @ Fault::Fatal(_)) => Err(fault),
            _ => Ok(()),
        })
    }

    /// The last record as a JSON object, if the format has all of it at hand.
    fn object(&self) -> Option<String> {
        None
    }

    /// The place after the last record, if the format can go straight there in a later run.
    fn cursor(&self) -> Option<Cursor> {
        None
    }

    /// Goes forward to there, or returns `false` and stays.
    fn skip_to(&mut self, _cursor: Cursor) -> Result<bool> {
        Ok(false)
    }

    /// `None` too while this reader has to see every record.
    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        None
    }

    fn conventions(&self) -> Conventions {
        Conventions::default()
    }

    /// Takes on what an earlier run had learned.
    fn set_conventions(&mut self, _conventions: Conventions) {}
}

/// What the start of an input tells about all its records. Checkpoints store that of a live input, in JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    pub axes: Axes,
    /// For a hash, its hexadecimal digits. `None` for text, and where there is no record to tell.
    pub dimensions: Option<usize>,
    /// Every coordinate is an `f32`.
    pub single: bool,
    pub has_ids: bool,
    /// Some of the queries have radii or shapes, so a point without a limit has lost it.
    pub has_radii: bool,
    /// Later records may turn out to have radii or shapes.
    pub may_have_radii: bool,
    /// The queries have exit margins or dwell times of their own, or later ones may.
    pub has_rules: bool,
    pub may_have_rules: bool,
    /// A column beside the coordinates may hold shapes.
    pub has_shapes: bool,
    pub has_hemispheres: bool,
    /// One cell holds two numbers and no brackets, which only degrees are known to do.
    pub is_pair: bool,
    pub timed: bool,
    pub group_columns: usize,
    #[serde(skip)]
    pub kept_types: Vec<CellType>,
    /// The position's columns in quotes: each of two, or else all in one. Empty in a format without columns.
    pub position_names: Vec<String>,
    /// The other columns that are read, each with its meaning.
    pub other_names: Vec<String>,
    /// What a query's own condition may name, if there can be such conditions.
    pub catalog: Arc<Catalog>,
    /// Stored for a topic, which may have lost that message by the time of a later run.
    pub sample: Option<Sample>,
}

/// The message whose keys stand for a topic's header.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    pub value: Vec<u8>,
    pub has_key: bool,
}

impl Schema {
    pub fn may_have_shapes(&self) -> bool {
        self.has_shapes || matches!(self.axes, Axes::Geometry(_))
    }

    /// Whether `later` can be more of the same input.
    pub fn is_like(&self, later: &Self) -> bool {
        let kind = |axes| if let Axes::Geometry(_) = axes { Axes::Geometry(Crs::Unknown) } else { axes };
        let outline = |schema: &Self| (kind(schema.axes), schema.has_ids, schema.timed);
        later.axes == Axes::Unknown || outline(self) == outline(later)
    }

    /// How the input is read, for the user to check.
    pub fn describe(&self, metric: Metric) -> String {
        let on_globe = metric == Metric::Haversine;
        let position = match (self.axes, &self.position_names[..]) {
            (Axes::Unknown, _) => if self.other_names.is_empty() { "no records" } else { "no position" }.to_owned(),
            (Axes::Text, names) if metric.compares() == Compares::Hashes => {
                let bits = self.dimensions.map(|digits| format!(" of {} bits", 4 * digits)).unwrap_or_default();
                format!("{}{bits}", names.first().map_or("hashes".to_owned(), |name| format!("hash {name}")))
            }
            (Axes::Text, []) => "a text on each line".to_owned(),
            (Axes::Text, [name]) => format!("text {name}"),
            (Axes::Geometry(_), [name]) => {
                format!("geometry {name} with {} first", if on_globe { "the longitude" } else { "x" })
            }
            (_, [latitude, longitude]) if on_globe => format!("latitude {latitude}, longitude {longitude}"),
            (_, []) if on_globe => "rows with the latitude first".to_owned(),
            (_, []) => format!("rows of {} numbers", self.dimensions.unwrap_or(0)),
            (_, [name]) if on_globe => format!("position {name} with the latitude first"),
            (_, names) => format!("position {}", names.join(" and ")),
        };
        [&[position], &self.other_names[..]].concat().join(", ")
    }
}

/// What a position's numbers stand for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Axes {
    /// The input is empty.
    #[default]
    Unknown,
    LatLon,
    /// Columns that were found by the names x and y.
    Xy,
    /// A point whose x or longitude comes first.
    Geometry(Crs),
    Numbers,
    /// A text, or the digits of a hash.
    Text,
}

/// What is printed of a point or query besides its key. Checkpoints store these.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Label {
    /// Empty unless the id is a hash.
    pub id_text: Box<str>,
    pub kept: Box<[Box<str>]>,
}

impl Label {
    /// The label with the columns `now`, of a record whose `old` one had the columns `earlier`.
    pub fn anew(old: Option<Self>, earlier: &[String], now: &[String], attributes: Option<&Attributes>) -> Self {
        let Self { id_text, kept } = old.unwrap_or_default();
        let cell = |key| match earlier.iter().zip(&kept).find(|(name, _)| ColumnKey::of(name) == key) {
            Some((_, cell)) => cell.clone(),
            None => attributes.map(|attributes| attributes.row.text(key).into()).unwrap_or_default(),
        };
        Self { id_text, kept: now.iter().map(|name| cell(ColumnKey::of(name))).collect() }
    }
}

/// The columns of one side's labels. A server's may change between runs.
#[derive(Clone, Default)]
pub struct KeptColumns {
    /// The columns of the run that took the checkpoint.
    pub earlier: Vec<String>,
    pub now: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LabelChange {
    pub id: Id,
    /// `None` for a delete.
    pub label: Option<Label>,
}

impl LabelChange {
    pub fn bytes(&self) -> usize {
        let texts = self.label.iter().flat_map(|label| label.kept.iter().chain([&label.id_text]));
        size_of::<Self>() + texts.map(|text| text.len() + size_of_val(text)).sum::<usize>()
    }
}
