//! Arrow's record batches as a table, whichever format they come from. A row's number, from 1, stands for its line.

use std::borrow::Cow;
use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, SchemaRef};
use timely_knn::dynamic::meaning::Declared;

use super::arrow_cells::{Value, cell_type, item_type, member};
use crate::fault::{Fault, bad, catch_panic};
use crate::limits;
use crate::table::{CellType, Cursor, Cuts, GeometryColumn, Table, Typed, VisitField, is_within, normal};

/// How many batches are searched for a column's first value.
const PEEKED_BATCHES: usize = 16;

pub trait Batches: Send + 'static {
    fn schema(&self) -> SchemaRef;
    /// Called once, before `next`. Every batch then has these fields, which are in order, and no others.
    fn project(&mut self, fields: &[usize]) -> Result<()>;
    fn next(&mut self) -> Result<Option<RecordBatch>>;

    /// Makes the next batch start after so many rows, if the format can.
    fn seek(&mut self, _rows: u64) -> bool {
        false
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        None
    }
}

pub struct ArrowTable {
    batches: Box<dyn Batches>,
    names: Vec<String>,
    columns: Vec<Column>,
    geometries: Vec<GeometryColumn>,
    /// The schema's fields that are read.
    projection: Vec<usize>,
    peeked: VecDeque<RecordBatch>,
    /// For each field of the schema, its array in the current batch.
    arrays: Vec<Option<ArrayRef>>,
    /// Those again, if they have the commonest types and no nulls, which spares each cell a look at its type.
    plain: Vec<Plain>,
    row: usize,
    rows: usize,
    line: u64,
}

#[derive(Clone)]
enum Plain {
    Floats(ScalarBuffer<f64>),
    Integers(ScalarBuffer<i64>),
    No,
}

impl Plain {
    fn of(array: &ArrayRef) -> Self {
        match array.data_type() {
            _ if array.null_count() > 0 => Self::No,
            DataType::Float64 => Self::Floats(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Int64 => Self::Integers(array.as_primitive::<Int64Type>().values().clone()),
            _ => Self::No,
        }
    }
}

#[derive(Clone)]
struct Column {
    field: usize,
    /// The way down from the field, through structs and lists.
    steps: Vec<usize>,
    stored: DataType,
}

impl Column {
    fn child(&self, index: usize, stored: &DataType) -> Self {
        Self { field: self.field, steps: [&self.steps[..], &[index]].concat(), stored: stored.clone() }
    }

    /// The column at a path within this one. The path is empty, or starts with a dot.
    fn descend(&self, path: &str) -> Option<Self> {
        let Some(path) = path.strip_prefix('.') else { return path.is_empty().then(|| self.clone()) };
        if let DataType::Struct(fields) = &self.stored {
            let mut fields = fields.iter().enumerate();
            return fields.find_map(|(index, field)| {
                self.child(index, field.data_type()).descend(path.strip_prefix(&normal(field.name()))?)
            });
        }
        let (index, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
        self.child(index.parse().ok()?, item_type(&self.stored)?).descend(rest)
    }

    /// Visits the paths within this column, which is at `path`.
    fn for_each_path(&self, path: &str, visit: &mut dyn FnMut(&str)) {
        let children: Vec<_> = match &self.stored {
            DataType::Struct(fields) => fields.iter().map(|field| (field.name().trim(), field.data_type())).collect(),
            other => item_type(other).map(|item| ("0", item)).into_iter().collect(),
        };
        for (index, (name, stored)) in children.into_iter().enumerate() {
            let path = format!("{path}.{name}");
            visit(&path);
            self.child(index, stored).for_each_path(&path, visit);
        }
    }

    #[inline]
    fn value<'a>(&self, array: &'a ArrayRef, row: usize) -> Option<Value<'a>> {
        self.steps.iter().try_fold(Value::at(array.as_ref(), row)?, |value, &step| value.child(step))
    }
}

/// `paths` become columns if the schema has them, and so do the fields of the structs that they name.
pub fn open(batches: impl Batches, paths: &[&str]) -> Result<ArrowTable> {
    let schema = batches.schema();
    let count = schema.fields().len();
    ensure!(
        (1..=limits::COLUMNS).contains(&count),
        "the table has {count} columns, and the limit is from 1 to {}",
        limits::COLUMNS
    );
    let mut names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let fields = schema.fields().iter().enumerate();
    let mut columns: Vec<_> =
        fields.map(|(field, of)| Column { field, steps: Vec::new(), stored: of.data_type().clone() }).collect();
    let nested: Vec<_> = (names.iter().zip(&columns))
        .filter(|(_, column)| column.stored.is_nested())
        .map(|(name, column)| (normal(name), column.clone()))
        .collect();
    let mut taken: foldhash::HashSet<_> = names.iter().map(|name| normal(name)).collect();
    for path in paths {
        let normal_path = normal(path);
        let Some(column) = nested.iter().find_map(|(name, column)| column.descend(normal_path.strip_prefix(name)?))
        else {
            continue;
        };
        let mut found = vec![(path.trim().to_owned(), column.clone())];
        if let DataType::Struct(fields) = &column.stored {
            let fields = fields.iter().enumerate();
            found.extend(fields.map(|(index, field)| {
                (format!("{}.{}", path.trim(), field.name()), column.child(index, field.data_type()))
            }));
        }
        for (name, column) in found.into_iter().filter(|(name, _)| taken.insert(normal(name))) {
            names.push(name);
            columns.push(column);
        }
    }
    Ok(ArrowTable {
        geometries: geometries(&schema),
        batches: Box::new(batches),
        names,
        columns,
        projection: Vec::new(),
        peeked: VecDeque::new(),
        arrays: vec![None; count],
        plain: vec![Plain::No; count],
        row: 0,
        rows: 0,
        line: 0,
    })
}

/// By GeoParquet's metadata, or else GeoArrow's.
fn geometries(schema: &SchemaRef) -> Vec<GeometryColumn> {
    let geo: serde_json::Value =
        schema.metadata().get("geo").and_then(|geo| serde_json::from_str(geo).ok()).unwrap_or_default();
    let declared = schema.fields().iter().enumerate().filter_map(|(column, field)| {
        let of_field = || Declared::of_geoarrow(field.extension_type_name()?, field.extension_type_metadata());
        let declared = geo["columns"].get(field.name()).map(Declared::of_geoparquet).or_else(of_field)?;
        Some(GeometryColumn { column, declared, is_feature: false })
    });
    let mut declared: Vec<_> = declared.collect();
    declared.sort_by_key(|found| geo["primary_column"] != **schema.field(found.column).name());
    declared
}

/// Visits all within the value at `path`, as `Table::for_each_field` does.
fn unfold(path: &str, value: Value, bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
    value.try_for_each_child(|name, child| {
        let path = format!("{path}.{}", name.trim());
        match bulk.map(|bulk| (bulk, normal(&path))) {
            Some((bulk, path)) if path == bulk => return Ok(()),
            Some((bulk, path)) if is_within(bulk, &path) => {}
            _ => visit(&path, &child.text()?)?,
        }
        unfold(&path, child, bulk, visit)
    })
}

impl ArrowTable {
    /// The schema's own fields that hold others, and their names.
    fn nested(&self) -> impl Iterator<Item = (usize, &str)> {
        let fields = self.columns.iter().zip(&self.names).take(self.arrays.len());
        fields.filter(|(column, _)| column.stored.is_nested()).map(|(column, name)| (column.field, name.trim()))
    }

    fn read_batch(&mut self) -> Result<Option<RecordBatch>> {
        catch_panic(|| self.batches.next())
    }

    #[inline]
    fn value(&self, column: usize) -> Option<Value<'_>> {
        let column = &self.columns[column];
        column.value(self.arrays[column.field].as_ref()?, self.row)
    }
}

impl Table for ArrowTable {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn reserve(&mut self, name: &str) -> Option<usize> {
        let path = normal(name);
        let within = |(field, name): (usize, &str)| {
            self.columns[field].descend(path.strip_prefix(&normal(name)).filter(|rest| !rest.is_empty())?)
        };
        let column = self.nested().find_map(within)?;
        self.names.push(name.to_owned());
        self.columns.push(column);
        Some(self.columns.len() - 1)
    }

    fn for_each_path(&self, _: Option<&str>, visit: &mut dyn FnMut(&str)) {
        self.nested().for_each(|(field, name)| self.columns[field].for_each_path(name, visit));
    }

    fn for_each_field(&self, bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
        let fields = self.nested().filter(|(_, name)| bulk.is_none_or(|bulk| normal(name) != bulk));
        let mut values = fields.filter_map(|(field, name)| Some((name, self.value(field)?)));
        values.try_for_each(|(name, value)| unfold(name, value, bulk, visit))
    }

    fn select(&mut self, used: &[usize], _: &[&'static str]) -> Result<()> {
        self.projection = used.iter().map(|&column| self.columns[column].field).collect();
        self.projection.sort_unstable();
        self.projection.dedup();
        catch_panic(|| self.batches.project(&self.projection))
    }

    fn peek(&mut self, column: usize, is_good: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        let column = self.columns[column].clone();
        let index = self.projection.binary_search(&column.field).ok().context("the column is not selected")?;
        let mut found = None;
        while found.is_none()
            && self.peeked.len() < PEEKED_BATCHES
            && self.peeked.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() < 4 * limits::RECORD_BYTES
            && let Some(batch) = self.read_batch()?
        {
            for (row, value) in
                (0..batch.num_rows()).filter_map(|row| Some((row, column.value(batch.column(index), row)?)))
            {
                let before: usize = self.peeked.iter().map(RecordBatch::num_rows).sum();
                let text = value.text().map_err(|fault| fault.at((before + row + 1) as u64))?;
                if !matches!(&*text, "" | "[]") && is_good(text.as_bytes()) {
                    found = Some(text.as_bytes().to_vec());
                    break;
                }
            }
            self.peeked.push_back(batch);
        }
        Ok(found)
    }

    fn advance(&mut self) -> Result<bool, Fault> {
        self.row += 1;
        self.line += 1;
        while self.row >= self.rows {
            // The last batch goes first, so that two large ones are never held.
            self.arrays.fill(None);
            self.plain.fill(Plain::No);
            let Some(batch) = self.peeked.pop_front().map_or_else(|| self.read_batch(), |batch| Ok(Some(batch)))?
            else {
                self.line -= 1;
                return Ok(false);
            };
            for (&field, array) in self.projection.iter().zip(batch.columns()) {
                (self.arrays[field], self.plain[field]) = (Some(array.clone()), Plain::of(array));
            }
            (self.row, self.rows) = (0, batch.num_rows());
        }
        Ok(true)
    }

    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>, Fault> {
        match self.value(column).map(Value::text).transpose()?.unwrap_or_default() {
            text if text.len() > limits::RECORD_BYTES => Err(bad!("a cell is longer than the limit of 16 MiB")),
            Cow::Borrowed(text) => Ok(text.as_bytes().into()),
            Cow::Owned(text) => Ok(text.into_bytes().into()),
        }
    }

    #[inline(always)]
    fn typed(&self, column: usize) -> Option<Typed<'_>> {
        // The schema's own fields are the first columns.
        match self.plain.get(column) {
            Some(Plain::Floats(numbers)) => Some(Typed::Float(numbers[self.row])),
            Some(Plain::Integers(numbers)) => Some(Typed::Integer(numbers[self.row])),
            _ => self.value(column)?.typed(),
        }
    }

    fn append_list(&self, column: usize, numbers: &mut Vec<f64>) -> bool {
        self.value(column).is_some_and(|value| value.append_list(numbers))
    }

    fn cell_type(&self, column: usize) -> CellType {
        cell_type(&self.columns[column].stored)
    }

    fn has_single_vectors(&self, column: usize) -> bool {
        let fits =
            |item: &DataType| *item == DataType::Float32 || item.primitive_width().is_some_and(|bytes| bytes <= 2);
        item_type(&self.columns[column].stored).is_some_and(fits)
    }

    fn geometries(&self) -> Vec<GeometryColumn> {
        self.geometries.clone()
    }

    fn cursor(&self) -> Option<Cursor> {
        Some(Cursor { bytes: self.line, lines: self.line, ..Cursor::default() })
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        let skipped = self.batches.seek(cursor.bytes);
        if skipped {
            (self.row, self.rows, self.line) = (0, 0, cursor.bytes);
            self.peeked.clear();
        }
        Ok(skipped)
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        self.batches.cuts()
    }

    fn line(&self) -> u64 {
        self.line
    }

    /// A JSON object of the columns that are read.
    fn row_text(&self) -> String {
        let members = self.projection.iter().filter_map(|&field| member(&self.names[field], self.value(field)).ok());
        format!("{{{}}}", members.filter(|text| text.len() <= limits::RECORD_BYTES).collect::<Vec<_>>().join(","))
    }
}
