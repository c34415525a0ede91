//! What a format gives: rows of named cells, with no notion of what the columns mean.

use std::borrow::Cow;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::meaning::{Declared, System};

use super::cursor::{Cursor, Cuts};
use crate::clock::{Time, Unit};
use crate::fault::{Fault, utf8};

/// Every cell can be read as text. A format with types of its own may offer those too, which is quicker.
pub trait Table: Send + 'static {
    /// The columns. There are none if the input holds nothing at all.
    fn names(&self) -> &[String];

    /// Makes a column of a path into nested cells, or of a name that later rows may have, if the format has such.
    fn reserve(&mut self, _name: &str) -> Option<usize> {
        None
    }

    /// Whether no later row can bring a name that the first ones lack.
    fn has_shown_all_names(&self) -> bool {
        true
    }

    /// Visits the paths that [`for_each_field`](Self::for_each_field) is known to give, before any row is read. One
    /// index may stand for all of a list's.
    fn for_each_path(&self, _bulk: Option<&str>, _visit: &mut dyn FnMut(&str)) {}

    /// Visits what the row has beyond its columns: the fields within selected cells, and keys that the header lacks.
    ///
    /// The cell whose name in normal form is `bulk` is left out, and so is the text of any that holds it.
    fn for_each_field(&self, _bulk: Option<&str>, _visit: VisitField) -> Result<(), Fault> {
        Ok(())
    }

    /// Says, before any row is read, which columns will be. A row that brings a `forbidden` name is bad.
    fn select(&mut self, _used: &[usize], _forbidden: &[&'static str]) -> Result<()> {
        Ok(())
    }

    /// An early cell of this column that is good, and not empty. The rows that were looked at are still to come.
    fn peek(&mut self, column: usize, is_good: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>>;

    /// Moves to the next row, or returns `false` at the end.
    fn advance(&mut self) -> Result<bool, Fault>;

    /// Fails if the row lacks cells that an upsert should have, whether or not they are used.
    fn check_complete(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// A cell that is missing is empty.
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>, Fault>;

    fn typed(&self, _column: usize) -> Option<Typed<'_>> {
        None
    }

    /// Appends a cell that is stored as a list of numbers. Any other has to be read as text.
    fn append_list(&self, _column: usize, _numbers: &mut Vec<f64>) -> bool {
        false
    }

    fn cell_type(&self, _column: usize) -> CellType {
        CellType::Text
    }

    /// Whether the column's vectors are `f32`.
    fn has_single_vectors(&self, _column: usize) -> bool {
        false
    }

    /// The columns that the format itself declares to be geometries, the main one first.
    fn geometries(&self) -> Vec<GeometryColumn> {
        Vec::new()
    }

    fn expects_decimal_commas(&self) -> bool {
        false
    }

    /// The place after the last row, if the format can go straight there in a later run.
    fn cursor(&self) -> Option<Cursor> {
        None
    }

    /// Goes forward to there, or returns `false` and stays.
    fn skip_to(&mut self, _cursor: Cursor) -> Result<bool> {
        Ok(false)
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        None
    }

    /// Where the row began, from 1.
    fn line(&self) -> u64;

    /// The row, for the rejects file.
    fn row_text(&self) -> String;

    /// The row as a JSON object, if the format has all of it at hand.
    fn row_object(&self) -> Option<String> {
        None
    }
}

/// A row of texts as a JSON object. A cell that spells a plain number is one, and an empty cell is null.
pub fn object_of(table: &impl Table) -> Result<String, Fault> {
    let member = |(column, name): (usize, &String)| {
        let (cell, name) = (table.cell(column)?, serde_json::Value::from(name.trim()));
        Ok(match utf8(&cell)? {
            "" => format!("{name}:null"),
            text if text.parse::<serde_json::Number>().is_ok() && !text.contains(['e', 'E']) => {
                format!("{name}:{text}")
            }
            text => format!("{name}:{}", serde_json::Value::from(text)),
        })
    };
    Ok(format!("{{{}}}", table.names().iter().enumerate().map(member).collect::<Result<Vec<_>, Fault>>()?.join(",")))
}

/// Takes a field's path and its text.
pub type VisitField<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), Fault>;

/// Whether `path` is `outer` or a field within it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub enum Typed<'a> {
    Integer(i64),
    Float(f64),
    Date(Time),
    Binary(&'a [u8]),
}

/// What a column held before its cells became text, so that a typed output can hold the same.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub enum CellType {
    #[default]
    Text,
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    Float {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// An integer or a date, as the run's stamps are. No input has it.
    Moment,
    Day,
    TimeOfDay,
    Duration(Unit),
    Timestamp {
        unit: Unit,
        zone: Option<std::sync::Arc<str>>,
    },
    /// As text, hexadecimal digits.
    Binary,
    /// As text, a JSON array.
    List(Box<CellType>),
    /// As text, a JSON object.
    Struct(Vec<(String, CellType)>),
}

#[derive(Clone)]
pub struct GeometryColumn {
    pub column: usize,
    pub declared: Declared,
    /// It is a GeoJSON feature's, and so in degrees unless a system is named.
    pub is_feature: bool,
}

impl GeometryColumn {
    pub fn crs(&self) -> Crs {
        match Crs::of(self.declared.system.as_ref()) {
            Crs::Geographic | Crs::Unknown if self.is_feature => Crs::GeoJson,
            crs => crs,
        }
    }
}

/// What a file says about the coordinates of its geometry.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crs {
    /// Longitude and latitude, and the geometry is the position whatever the other columns are called.
    GeoJson,
    Geographic,
    Projected,
    Unknown,
}

impl Crs {
    pub fn of(system: Option<&System>) -> Self {
        system.map_or(Self::Unknown, |system| if system.is_degrees { Self::Geographic } else { Self::Projected })
    }
}
