//! Turns the cells of a table's rows into records.

use std::borrow::Cow;
use std::fmt::Write;

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use timely_knn::geo_types::Geometry;

use super::attributes::AttributeReader;
use super::cells::{Crs, Table, Typed};
use super::choice::{ColumnChoice, Side};
use super::columns::Columns;
use super::cursor::{Cursor, Habits};
use super::geometry;
use super::groups::{GROUPS_COMPARED, GroupCensus};
use super::hashes::HashCells;
use super::header::{Header, normal};
use super::metric::Compares;
use super::numbers::{NumberReader, Radius};
use super::record::{Axes, Label, LabelChange, Op, Record, Records, Schema};
use super::shape::Shape;
use crate::clock::{StampKind, StampReader, Time, whole_number};
use crate::fault::{Fault, bad, quoted, utf8};
use crate::id::Id;
use crate::limits;

const OPS: [(&str, Op); 9] = [
    ("delete", Op::Delete),
    ("tick", Op::Tick),
    ("upsert", Op::Upsert),
    ("insert", Op::Upsert),
    ("update", Op::Upsert),
    ("c", Op::Upsert),
    ("r", Op::Upsert),
    ("u", Op::Upsert),
    ("d", Op::Delete),
];
const TRUTHS: [(&str, bool); 8] = [
    ("false", false),
    ("true", true),
    ("0", false),
    ("1", true),
    ("f", false),
    ("t", true),
    ("no", false),
    ("yes", true),
];

struct Decoder<T> {
    table: T,
    columns: Columns,
    side: Side,
    labelled: bool,
    is_time_optional: bool,
    /// One cell holds all the coordinates.
    is_vector: bool,
    single: bool,
    hashes: Option<HashCells>,
    numbers: NumberReader,
    stamps: StampReader,
    census: GroupCensus,
    counted_groups: HashSet<Id>,
    /// Several cells as one text.
    joined: String,
    /// Of the first coordinate, over the rows so far.
    sum: f64,
    summed_rows: u64,
    attributes: Option<AttributeReader>,
    /// What was read in looking for the first row that is not skipped: how many were, and how the look ended.
    skipped_ahead: u64,
    row_ahead: Option<Result<bool, Fault>>,
}

/// Finds the columns, and looks at the first rows for what their names do not tell.
pub fn decode(
    mut table: impl Table,
    choice: &ColumnChoice,
    census: &GroupCensus,
) -> Result<(Box<dyn Records>, Schema)> {
    if choice.is_posted && !table.names().is_empty() {
        choice.keep.iter().for_each(|name| _ = table.reserve(name));
    }
    let mut columns = if table.names().is_empty() { Columns::default() } else { Columns::find(&table, choice)? };
    let header = Header::new(table.names());
    let mut schema = Schema {
        has_ids: columns.id.is_some(),
        has_radii: columns.radius.is_some(),
        timed: !columns.time.is_empty(),
        group_columns: columns.group.len(),
        kept_types: columns.keep.iter().map(|&column| table.cell_type(column)).collect(),
        position_names: match columns.position[..] {
            [first, second] => vec![header.quote(&[first]), header.quote(&[second])],
            _ => vec![header.quote(&columns.position)],
        },
        other_names: columns.describe(&header),
        doubts: columns.doubt.take().into_iter().collect(),
        ..Schema::default()
    };
    let attributes = AttributeReader::new(&mut table, choice, &mut columns, &mut schema)?;
    columns.select_in(&mut table, choice.side)?;
    let numbers = NumberReader::new(choice.decimal, table.expects_decimal_commas());
    let (mut skipped_ahead, mut row_ahead) = (0, None);
    let name = columns.position.first().map(|&column| normal(&table.names()[column]));
    let is_called_vector = matches!(name.as_deref(), Some("vector" | "embedding"));
    let is_hash = columns.axes == Axes::Text && choice.compares() == Some(Compares::Hashes);
    let hashes = is_hash.then(|| HashCells::of(&table.cell_type(columns.position[0])));
    let mut first_cell = |column| -> Result<_> {
        let early = table.peek(column, &|cell| hashes.is_none_or(|hashes| hashes.is_good(cell)))?;
        let Some(attributes) = attributes.as_ref().filter(|_| !choice.conditions.skip.is_empty()) else {
            return Ok(early);
        };
        // A skipped row must not decide the dimensions.
        let outcome = row_ahead.insert(loop {
            match table.advance().and_then(|found| Ok((found, found && attributes.skips(&table, &numbers)?))) {
                Ok((_, true)) => skipped_ahead += 1,
                other => break other.map(|(found, _)| found),
            }
        });
        Ok(match outcome {
            Ok(true) => table.cell(column).ok().filter(|cell| !cell.is_empty()).map(Cow::into_owned).or(early),
            Ok(false) => None,
            Err(_) => early,
        })
    };
    let mut is_vector = false;
    if let Some(hashes) = hashes {
        hashes.describe(&first_cell(columns.position[0])?.unwrap_or_default(), &mut schema);
    } else {
        (columns.axes, schema.dimensions, is_vector) = inspect_position(&columns, is_called_vector, first_cell)?;
    }
    let (found, most) = (schema.dimensions.unwrap_or(0), limits::DIMENSIONS);
    ensure!(found <= most, "the first position has {found} dimensions, and the limit is {most}");
    schema.axes = columns.axes;
    schema.single = is_vector && table.has_single_vectors(columns.position[0]) || columns.axes == Axes::Unknown;
    let decoder = Decoder {
        numbers,
        stamps: StampReader::new(&choice.stamps),
        table,
        columns,
        side: choice.side,
        labelled: choice.labelled,
        is_time_optional: choice.is_posted,
        is_vector,
        single: schema.single,
        hashes,
        census: census.clone(),
        counted_groups: HashSet::default(),
        joined: String::new(),
        sum: 0.0,
        summed_rows: 0,
        attributes,
        skipped_ahead,
        row_ahead,
    };
    Ok((Box::new(decoder), schema))
}

/// The axes, the dimensions, and whether one cell holds a vector.
fn inspect_position(
    columns: &Columns,
    is_called_vector: bool,
    first_cell: impl FnOnce(usize) -> Result<Option<Vec<u8>>>,
) -> Result<(Axes, Option<usize>, bool)> {
    let (axes, column) = match (columns.axes, &columns.position[..]) {
        (axes @ (Axes::Text | Axes::Unknown), _) => return Ok((axes, None, false)),
        (axes @ (Axes::Numbers | Axes::Geometry(Crs::Unknown)), &[column]) => (axes, column),
        (axes @ Axes::Geometry(_), _) => return Ok((axes, Some(2), false)),
        (axes, all) => return Ok((axes, Some(all.len()), false)),
    };
    let first = first_cell(column)?.map(|cell| String::from_utf8_lossy(&cell).into_owned());
    let cell = first.as_deref().unwrap_or_default();
    if axes != Axes::Numbers || geometry::is_geometry(cell) {
        let crs = if geometry::is_geojson(cell) { Crs::GeoJson } else { Crs::Unknown };
        return Ok((Axes::Geometry(crs), Some(2), false));
    }
    let is_vector = is_called_vector || cell.starts_with(['[', '{']);
    let items = cell.split([',', ' ', '\t', '\r', '\n', '[', ']', '{', '}']).filter(|item| !item.is_empty()).count();
    Ok((axes, first.as_ref().map(|_| if is_vector { items } else { 1 }), is_vector))
}

fn meaning<V: Copy>(words: &[(&str, V)], text: &str) -> Option<V> {
    words.iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|&(_, meaning)| meaning)
}

/// Calls `read` on the cell's trimmed text, unless there is none.
#[inline]
fn optional<V>(
    table: &impl Table,
    column: Option<usize>,
    read: impl FnOnce(&str) -> Result<V, Fault>,
) -> Result<Option<V>, Fault> {
    let Some(column) = column else { return Ok(None) };
    let cell = table.cell(column)?;
    Some(utf8(&cell)?.trim()).filter(|text| !text.is_empty()).map(read).transpose()
}

impl<T: Table> Decoder<T> {
    fn read_op(&self) -> Result<Op, Fault> {
        let op = optional(&self.table, self.columns.op, |text| {
            meaning(&OPS, text)
                .ok_or_else(|| bad!("the op {} is not upsert, delete, tick, c, r, u, d or empty", quoted(text)))
        })?;
        let deleted = optional(&self.table, self.columns.deleted, |text| {
            meaning(&TRUTHS, text)
                .ok_or_else(|| bad!("__deleted is {}, and must be true, false or empty", quoted(text)))
        })?;
        Ok(if deleted == Some(true) { Op::Delete } else { op.unwrap_or_default() })
    }

    fn read_id(&self, record: &mut Record) -> Result<(), Fault> {
        let mut long_text = Cow::default();
        match self.columns.id.map(|column| (column, self.table.typed(column))) {
            Some((_, Some(Typed::Integer(number @ 0..)))) => record.id = Some(Id::from_number(number as u64)),
            Some((column, _)) => {
                let cell = self.table.cell(column)?;
                if cell.is_empty() {
                    return Err(bad!("the id is empty"));
                }
                let id = Id::from_digits(&cell).map_or_else(|| utf8(&cell).map(Id::from_text), Ok)?;
                if id.is_hashed() {
                    long_text = cell;
                }
                record.id = Some(id);
            }
            None if record.op == Op::Delete => return Err(bad!("a delete needs an id column")),
            None => {}
        }
        if self.labelled && !(long_text.is_empty() && self.columns.keep.is_empty()) {
            let kept = self.columns.keep.iter().map(|&column| Ok(utf8(&self.table.cell(column)?)?.into()));
            let label = match record.op {
                Op::Upsert => {
                    Some(Label { id_text: utf8(&long_text)?.into(), kept: kept.collect::<Result<_, Fault>>()? })
                }
                _ => None,
            };
            record.label = Some(Box::new(LabelChange { id: Id::default(), label }));
        }
        Ok(())
    }

    fn read_position(&mut self, record: &mut Record) -> Result<(), Fault> {
        record.numbers.clear();
        record.shape = None;
        let (table, numbers) = (&self.table, &mut self.numbers);
        let mut number = |column| match table.typed(column) {
            Some(Typed::Float(number)) => Ok(number),
            Some(Typed::Integer(number)) => Ok(number as f64),
            _ => numbers.read(&table.cell(column)?, &table.names()[column]),
        };
        match (self.columns.axes, &self.columns.position[..]) {
            (Axes::Text, &[column]) => {
                let cell = table.cell(column)?;
                match self.hashes {
                    Some(hashes) => hashes.read(utf8(&cell)?, &mut record.text)?,
                    None => utf8(&cell)?.clone_into(&mut record.text),
                }
                if record.text.is_empty() {
                    return Err(bad!("the text is empty"));
                }
            }
            (Axes::Geometry(_), &[column]) => {
                let geometry = match table.typed(column) {
                    Some(Typed::Binary(bytes)) => geometry::from_wkb(bytes, self.side)?,
                    _ => geometry::from_text(&table.cell(column)?, self.side)?,
                };
                match geometry {
                    Geometry::Point(point) => record.numbers.extend([point.x(), point.y()]),
                    other => record.shape = Some(Arc::new(Shape(other))),
                }
            }
            (_, &[column]) if self.is_vector => {
                if !table.append_list(column, &mut record.numbers) {
                    NumberReader::read_list(&table.cell(column)?, self.single, &mut record.numbers)?;
                }
            }
            (_, &[column]) => match number(column) {
                Err(Fault::Bad(reason)) => return Err(bad!("{reason}: to compare text, use --metric levenshtein")),
                number => record.numbers.push(number?),
            },
            (_, []) => return Err(bad!("the record has no position")),
            (_, columns) => {
                for &column in columns {
                    record.numbers.push(number(column)?);
                }
                self.refuse_totals(record.numbers[0])?;
            }
        }
        Ok(())
    }

    /// A spreadsheet's row of totals would pass for a point, if it did not both add up and say so.
    fn refuse_totals(&mut self, first: f64) -> Result<(), Fault> {
        let says_total = |column| {
            let words: [&[u8]; 4] = [b"total", b"totals", b"grand total", b"sum"];
            self.table.cell(column).is_ok_and(|cell| words.iter().any(|word| cell.eq_ignore_ascii_case(word)))
        };
        let adds_up = self.summed_rows >= 2 && (first - self.sum).abs() < 1e-6 * self.sum.abs();
        if adds_up && (0..self.table.names().len()).any(says_total) {
            return Err(bad!("the row holds the totals of the rows above it"));
        }
        if first.is_finite() {
            (self.sum, self.summed_rows) = (self.sum + first, self.summed_rows + 1);
        }
        Ok(())
    }

    fn read_limit(&mut self, record: &mut Record) -> Result<(), Fault> {
        record.k = optional(&self.table, self.columns.k, |text| {
            whole_number(text).and_then(|k| k.try_into().ok()).ok_or_else(|| bad!("k {} is not a count", quoted(text)))
        })?;
        record.radius = optional(&self.table, self.columns.radius, |text| {
            Radius::parse(text, |number| self.numbers.read(number.as_bytes(), "the radius"))
        })?;
        Ok(())
    }

    fn read_group(&mut self) -> Result<Id, Fault> {
        let group = match self.columns.group[..] {
            [] => return Ok(Id::default()),
            [column] => match self.table.typed(column) {
                Some(Typed::Integer(number @ 0..)) => Id::from_number(number as u64),
                _ => Id::from_text(utf8(&self.table.cell(column)?)?),
            },
            ref columns => {
                self.joined.clear();
                for &column in columns {
                    // With their lengths, the cells "ab" and "c" differ from "a" and "bc".
                    let cell = self.table.cell(column)?;
                    write!(self.joined, "{}:{}", cell.len(), utf8(&cell)?)?;
                }
                Id::from_text(&self.joined)
            }
        };
        if self.counted_groups.len() < GROUPS_COMPARED && self.counted_groups.insert(group) {
            let start = |&column: &usize| Ok(utf8(&self.table.cell(column)?)?.chars().take(100).collect());
            self.census.add(self.side, self.columns.group.iter().map(start).collect::<Result<_, Fault>>()?);
        }
        Ok(group)
    }

    fn read_stamp(&mut self) -> Result<Option<(StampKind, Time)>, Fault> {
        Ok(Some(match self.columns.time[..] {
            [] => return Ok(None),
            [first, ..] if self.is_time_optional && self.table.cell(first)?.is_empty() => return Ok(None),
            [column] => match self.table.typed(column) {
                Some(Typed::Date(date)) => (StampKind::Date, date),
                Some(Typed::Integer(number)) => self.stamps.read_integer(number)?,
                _ => self.stamps.read(&self.table.cell(column)?)?,
            },
            ref columns => {
                self.joined.clear();
                for &column in columns {
                    let appended = optional(&self.table, Some(column), |text| Ok(write!(self.joined, "{text} ")?))?;
                    appended.ok_or_else(|| bad!("{} is empty", quoted(&self.table.names()[column])))?;
                }
                self.stamps.read(self.joined.as_bytes())?
            }
        }))
    }
}

impl<T: Table> Records for Decoder<T> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        if self.skipped_ahead > 0 {
            (self.skipped_ahead, record.op) = (self.skipped_ahead - 1, Op::Skip);
            return Ok(true);
        }
        if !self.row_ahead.take().unwrap_or_else(|| self.table.advance())? {
            return Ok(false);
        }
        if let Some(attributes) = &self.attributes
            && attributes.skips(&self.table, &self.numbers)?
        {
            record.op = Op::Skip;
            return Ok(true);
        }
        (record.op, record.label) = (self.read_op()?, None);
        if record.op == Op::Upsert {
            self.table.check_complete()?;
            self.read_position(record)?;
            self.read_limit(record)?;
            record.group = self.read_group()?;
            if let Some(attributes) = &mut self.attributes {
                attributes.read(&self.table, &self.numbers, record)?;
            }
        }
        if record.op != Op::Tick {
            self.read_id(record)?;
        }
        record.stamp = self.read_stamp()?;
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.table.line()
    }

    fn text_of(&self, _: &Record) -> String {
        self.table.row_text()
    }

    fn cursor(&self) -> Option<Cursor> {
        let cursor = self.table.cursor().filter(|_| self.skipped_ahead == 0 && self.row_ahead.is_none())?;
        Some(Cursor { totals: (self.sum.to_bits(), self.summed_rows), ..cursor })
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        let skipped = self.table.skip_to(cursor)?;
        if skipped {
            (self.skipped_ahead, self.row_ahead) = (0, None);
            (self.sum, self.summed_rows) = (f64::from_bits(cursor.totals.0), cursor.totals.1);
        }
        Ok(skipped)
    }

    fn habits(&self) -> Habits {
        Habits { decimal: self.numbers.mark, day_first: self.stamps.dates.day_first }
    }

    fn set_habits(&mut self, Habits { decimal, day_first }: Habits) {
        (self.numbers.mark, self.stamps.dates.day_first) = (self.numbers.mark.or(decimal), day_first);
    }
}
