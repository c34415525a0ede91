//! Turns the cells of a table's row into a record.

use anyhow::{Result, ensure};

use super::columns::Columns;
use super::lines::utf8;
use super::numbers::NumberReader;
use super::{Axes, Fault, Op, Radius, Row, Shape, Source, bad};
use crate::console::quoted;
use crate::id::Id;
use crate::limits;
use crate::output::{Label, LabelChange};
use crate::settings::Settings;
use crate::time::{StampReader, whole_number};

/// Rows of named cells: CSV or JSON Lines.
pub trait Table: Send + 'static {
    /// Whether a vector in one cell is read as `f32`.
    const SINGLE_VECTORS: bool;

    /// Moves to the next row, or returns `false` at the end.
    fn advance(&mut self) -> Result<bool, Fault>;
    /// Fails if the row lacks cells that an upsert should have, whether or not they are used.
    fn check_complete(&self) -> Result<(), Fault>;
    /// A cell that is missing is empty.
    fn cell(&self, column: usize) -> Result<&[u8], Fault>;
    /// An early cell of this column that is not empty. The rows that were looked at are still to come.
    fn peek(&mut self, column: usize) -> Result<Option<Vec<u8>>>;
    fn expects_decimal_commas(&self) -> bool;
    fn line(&self) -> u64;
    fn record(&self) -> String;
}

pub struct Fields<T> {
    table: T,
    columns: Columns,
    /// One cell holds all the coordinates.
    is_vector: bool,
    numbers: NumberReader,
    stamps: StampReader,
    /// Of the first coordinate, over the rows so far.
    sum: f64,
    summed_rows: u64,
}

impl<T: Table> Fields<T> {
    pub fn open(mut table: T, columns: Columns, settings: &Settings) -> Result<(Box<dyn Source>, Shape)> {
        let (mut is_vector, mut dimensions) = (false, Some(columns.position.len()));
        match (columns.axes, &columns.position[..]) {
            (Axes::Text | Axes::Unknown, _) => dimensions = None,
            (_, &[column]) => {
                let first = table.peek(column)?.map(|cell| String::from_utf8_lossy(&cell).into_owned());
                let items = |cell: &String| {
                    cell.split([',', ' ', '\t', '\n', '[', ']']).filter(|item| !item.is_empty()).count()
                };
                is_vector = columns.names[column].trim().eq_ignore_ascii_case("vector")
                    || first.as_ref().is_some_and(|cell| cell.starts_with('['));
                dimensions = first.map(|cell| if is_vector { items(&cell) } else { 1 });
            }
            _ => {}
        }
        let (found, most) = (dimensions.unwrap_or(0), limits::DIMENSIONS);
        ensure!(found <= most, "the first position has {found} dimensions, and the limit is {most}");
        let shape = Shape {
            axes: columns.axes,
            dimensions,
            single: is_vector && T::SINGLE_VECTORS || columns.axes == Axes::Unknown,
            has_ids: columns.id.is_some(),
            timed: columns.time.is_some(),
        };
        let stamps = StampReader::new(&settings.args.time);
        let numbers = NumberReader::new(settings.args.input.decimal, table.expects_decimal_commas());
        Ok((Box::new(Self { table, columns, is_vector, numbers, stamps, sum: 0.0, summed_rows: 0 }), shape))
    }

    fn optional(&self, column: Option<usize>) -> Result<Option<&str>, Fault> {
        let Some(column) = column else { return Ok(None) };
        Ok(Some(utf8(self.table.cell(column)?)?.trim()).filter(|text| !text.is_empty()))
    }

    fn read_op(&self) -> Result<Op, Fault> {
        let Some(text) = self.optional(self.columns.op)? else { return Ok(Op::Upsert) };
        let known = [
            ("delete", Op::Delete),
            ("tick", Op::Tick),
            ("upsert", Op::Upsert),
            ("insert", Op::Upsert),
            ("update", Op::Upsert),
        ];
        let op = known.into_iter().find(|(name, _)| text.eq_ignore_ascii_case(name));
        op.map(|(_, op)| op).ok_or_else(|| bad!("the op {} is not upsert, delete, tick or empty", quoted(text)))
    }

    fn read_id(&self, row: &mut Row) -> Result<(), Fault> {
        let mut long_text = "";
        if let Some(column) = self.columns.id {
            let cell = self.table.cell(column)?;
            if cell.is_empty() {
                return Err(bad!("the id is empty"));
            }
            let id = Id::from_digits(cell).map_or_else(|| utf8(cell).map(Id::from_text), Ok)?;
            if id.is_hashed() {
                long_text = utf8(cell)?;
            }
            row.id = Some(id);
        } else if row.op == Op::Delete {
            return Err(bad!("a delete needs an id column"));
        }
        if self.columns.labelled && !(long_text.is_empty() && self.columns.keep.is_empty()) {
            let kept = self.columns.keep.iter().map(|&column| Ok(utf8(self.table.cell(column)?)?.into()));
            let label = match row.op {
                Op::Upsert => Some(Label { id_text: long_text.into(), kept: kept.collect::<Result<_, Fault>>()? }),
                _ => None,
            };
            row.label = Some(Box::new(LabelChange { id: Id::default(), label }));
        }
        Ok(())
    }

    fn read_position(&mut self, row: &mut Row) -> Result<(), Fault> {
        row.numbers.clear();
        match (self.columns.axes, &self.columns.position[..]) {
            (Axes::Text, &[column]) => {
                utf8(self.table.cell(column)?)?.clone_into(&mut row.text);
                if row.text.is_empty() {
                    return Err(bad!("the text is empty"));
                }
            }
            (_, &[column]) if self.is_vector => {
                NumberReader::read_list(self.table.cell(column)?, T::SINGLE_VECTORS, &mut row.numbers)?;
            }
            (_, &[column]) => match self.numbers.read(self.table.cell(column)?, &self.columns.names[column]) {
                Err(Fault::Bad(reason)) => return Err(bad!("{reason}: to compare text, use --metric levenshtein")),
                number => row.numbers.push(number?),
            },
            (_, []) => return Err(bad!("the record has no position")),
            (_, columns) => {
                for &column in columns {
                    row.numbers.push(self.numbers.read(self.table.cell(column)?, &self.columns.names[column])?);
                }
                self.refuse_totals(row.numbers[0])?;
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
        if adds_up && (0..self.columns.names.len()).any(says_total) {
            return Err(bad!("the row holds the totals of the rows above it"));
        }
        if first.is_finite() {
            (self.sum, self.summed_rows) = (self.sum + first, self.summed_rows + 1);
        }
        Ok(())
    }

    fn read_limit(&mut self, row: &mut Row) -> Result<(), Fault> {
        let k = |text| {
            whole_number(text).and_then(|k| k.try_into().ok()).ok_or_else(|| bad!("k {} is not a count", quoted(text)))
        };
        row.k = self.optional(self.columns.k)?.map(k).transpose()?;
        row.radius = match self.optional(self.columns.radius)?.map(str::to_owned) {
            Some(text) => Some(Radius::parse(&text, |number| self.numbers.read(number.as_bytes(), "the radius"))?),
            None => None,
        };
        Ok(())
    }
}

impl<T: Table> Source for Fields<T> {
    fn read(&mut self, row: &mut Row) -> Result<bool, Fault> {
        if !self.table.advance()? {
            return Ok(false);
        }
        (row.op, row.label) = (self.read_op()?, None);
        if row.op == Op::Upsert {
            self.table.check_complete()?;
            self.read_position(row)?;
            self.read_limit(row)?;
            if let Some(column) = self.columns.group {
                row.group = Id::from_text(utf8(self.table.cell(column)?)?);
            }
        }
        if row.op != Op::Tick {
            self.read_id(row)?;
        }
        if let Some(column) = self.columns.time {
            row.stamp = Some(self.stamps.read(self.table.cell(column)?)?);
        }
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.table.line()
    }

    fn record(&self, _: &Row) -> String {
        self.table.record()
    }
}
