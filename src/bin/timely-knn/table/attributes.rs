//! Reads the cells that conditions need.
//!
//! The flags' conditions name their columns in advance, and a record keeps only those. A query's own condition may name
//! any, so under `--query-where` a point keeps all its cells but for its *bulk*: a position that is one cell of
//! numbers, such as a vector or a geometry, or that is many columns.

use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use foldhash::HashMap;
use timely_knn::expression::{Attributes, Cell, ColumnKey, Expression, Owner, Row};

use super::catalog::{Catalog, Found, overlap};
use super::cells::{Table, Typed};
use super::choice::{ColumnChoice, Side};
use super::columns::Columns;
use super::header::normal;
use super::numbers::NumberReader;
use super::record::{Axes, Record, Schema};
use crate::fault::{Fault, bad, quoted, utf8};
use crate::limits;

/// How much text of queries' own conditions is remembered, so that one which comes again is not parsed again.
const REMEMBERED_BYTES: usize = 1 << 20;

/// Columns, each with the key under which a condition looks for it.
type Keyed = Vec<(ColumnKey, usize)>;

pub struct AttributeReader {
    side: Side,
    /// What the flags' conditions read.
    shared: Keyed,
    skip: Vec<Expression>,
    skip_columns: Keyed,
    /// Every column but the bulk, if queries have conditions of their own.
    all: Option<Everything>,
    own: Option<OwnConditions>,
}

struct Everything {
    columns: Keyed,
    /// The one cell that is the position, in normal form.
    bulk: Option<String>,
}

struct OwnConditions {
    column: usize,
    of_points: Arc<Catalog>,
    of_queries: Arc<Catalog>,
    parsed: HashMap<Box<str>, Expression>,
    parsed_bytes: usize,
}

impl AttributeReader {
    /// `None` if no condition reads this input. Fills in the schema's part, and adds the columns to those used.
    pub fn new(
        table: &mut impl Table,
        choice: &ColumnChoice,
        columns: &mut Columns,
        schema: &mut Schema,
    ) -> Result<Option<Self>> {
        let conditions = &choice.conditions;
        if conditions.is_empty() || table.names().is_empty() {
            schema.catalog = Arc::new(Catalog::of_nothing());
            return Ok(None);
        }
        let skip_names = conditions.skip.iter().flat_map(Expression::mentions).map(|mention| &mention.name);
        let named = || conditions.names.iter().chain(skip_names.clone());
        let bulk = bulk_columns(columns);
        let bulk_names: Vec<_> = bulk.iter().map(|&column| normal(&table.names()[column])).collect();
        let one_cell = bulk_names.first().filter(|_| bulk.len() == 1).cloned();
        let unnamed = one_cell.as_deref().filter(|bulk| !named().any(|name| overlap(&normal(name), bulk)));
        // Posted points may have any name, so it would be a pass over the body for nothing.
        let catalog = Catalog::new(table, unnamed, !choice.is_posted || conditions.own.is_some());

        let mut resolve = |name: &str, flag: &str| {
            let found =
                catalog.find(name, flag).or_else(|lack| if choice.is_posted { Ok(Found::Unseen) } else { Err(lack) });
            let column = match found.map_err(Error::msg)? {
                Found::Column(column) => Some(column),
                // A record's number is given by the reader, and only once the record is accepted.
                Found::Id if columns.id.is_none() && flag == "--where" => return Ok(None),
                Found::Id => columns.id,
                Found::Field => table.reserve(name),
                Found::Unseen => {
                    schema.doubts.push(unseen(name, flag));
                    table.reserve(name)
                }
            };
            ensure!(column.is_some() || choice.is_posted, catalog.lacks(name, flag));
            Ok(column.map(|column| (ColumnKey::of(name), column)))
        };
        let shared = conditions.names.iter().filter_map(|name| resolve(name, "--where").transpose());
        let shared: Keyed = shared.collect::<Result<_>>()?;
        let skip_columns = skip_names.clone().filter_map(|name| resolve(name, "--skip").transpose());
        let skip_columns: Keyed = skip_columns.collect::<Result<_>>()?;
        let own_column = conditions.own.as_ref().map(|name| resolve(name, "--query-where")).transpose()?.flatten();

        let all = (conditions.keeps_all || own_column.is_some()).then(|| {
            let names = table.names().iter().map(|name| normal(name)).enumerate();
            let is_bulk = |column: usize, name: &str| match &one_cell {
                Some(bulk) => overlap(name, bulk),
                None => bulk.binary_search(&column).is_ok(),
            };
            let kept = names.filter(|(column, name)| !is_bulk(*column, name));
            let kept = kept.map(|(column, name)| (ColumnKey::of(&name), column));
            Everything { columns: kept.chain(columns.id.map(|id| (ColumnKey::of("id"), id))).collect(), bulk: one_cell }
        });
        let used = shared.iter().chain(&skip_columns).chain(&own_column).chain(all.iter().flat_map(|all| &all.columns));
        columns.attributes = used.map(|&(_, column)| column).collect();
        let catalog = Arc::new(catalog.without(bulk_names, &conditions.names));
        schema.catalog = Arc::clone(&catalog);
        let own = own_column.map(|(_, column)| OwnConditions {
            column,
            of_points: conditions.of_points.clone().unwrap_or_else(|| Arc::clone(&catalog)),
            of_queries: catalog,
            parsed: HashMap::default(),
            parsed_bytes: 0,
        });
        Ok(Some(Self { side: choice.side, shared, skip: conditions.skip.clone(), skip_columns, all, own }))
    }

    /// Whether the row is to be left out.
    #[inline]
    pub fn skips(&self, table: &impl Table, numbers: &NumberReader) -> Result<bool, Fault> {
        if self.skip.is_empty() {
            return Ok(false);
        }
        let row = cells(table, &self.skip_columns, numbers).collect::<Result<Row, _>>()?;
        Ok(self.skip.iter().any(|skip| skip.evaluate(&Row::default(), &row) == Some(true)))
    }

    /// For an upsert.
    pub fn read(&mut self, table: &impl Table, numbers: &NumberReader, record: &mut Record) -> Result<(), Fault> {
        let mut row = cells(table, &self.shared, numbers).collect::<Result<Row, _>>()?;
        let condition = self.own.as_mut().map(|own| own.read(table, &mut record.doubt)).transpose()?.flatten();
        if let Some(all) = &self.all {
            let mentions = condition.iter().flat_map(Expression::mentions);
            let mut own_keys: Vec<_> = mentions.filter(|m| m.owner == Owner::Query).map(|m| m.key).collect();
            own_keys.sort_unstable();
            match self.side {
                Side::Points => row.extend(all.read(table, numbers, |_| true)?),
                Side::Queries if own_keys.is_empty() => {}
                Side::Queries => row.extend(all.read(table, numbers, |key| own_keys.binary_search(key).is_ok())?),
            }
        }
        record.attributes = Attributes { row, condition };
        Ok(())
    }
}

impl Everything {
    fn read(
        &self,
        table: &impl Table,
        numbers: &NumberReader,
        wanted: impl Fn(&ColumnKey) -> bool,
    ) -> Result<Vec<(ColumnKey, Cell)>, Fault> {
        let columns = self.columns.iter().filter(|(key, _)| wanted(key));
        let mut found = cells(table, columns, numbers).collect::<Result<Vec<_>, _>>()?;
        // Each level of nesting holds the text of all below it, so a record can unfold to many times its size.
        let mut bytes = 0;
        table.for_each_field(self.bulk.as_deref(), &mut |path, text| {
            bytes += path.len() + text.len() + size_of::<(ColumnKey, Cell)>();
            if bytes > limits::RECORD_BYTES {
                return Err(bad!("the nested fields, which --query-where keeps, are beyond the limit of 16 MiB"));
            }
            found.extend(Some(ColumnKey::of(path)).filter(&wanted).map(|key| (key, Cell::new(text))));
            Ok(())
        })?;
        Ok(found)
    }
}

impl OwnConditions {
    fn read(&mut self, table: &impl Table, doubt: &mut Option<String>) -> Result<Option<Expression>, Fault> {
        let cell = table.cell(self.column)?;
        let text = utf8(&cell)?.trim();
        if text.is_empty() {
            return Ok(None);
        }
        if let Some(condition) = self.parsed.get(text) {
            return Ok(Some(condition.clone()));
        }
        let column = quoted(&table.names()[self.column]);
        let condition: Expression =
            text.parse().map_err(|error| bad!("the condition in {column} cannot be parsed: {error}"))?;
        for mention in condition.mentions() {
            let (catalog, user) = match mention.owner {
                Owner::Point => (&self.of_points, "the points in this query's condition"),
                Owner::Query => (&self.of_queries, "the query in its own condition"),
            };
            if let Found::Unseen = catalog.find(&mention.name, user).map_err(Fault::Bad)? {
                *doubt = Some(unseen(&mention.name, user));
            }
        }
        if self.parsed_bytes > REMEMBERED_BYTES {
            (self.parsed, self.parsed_bytes) = Default::default();
        }
        self.parsed_bytes += text.len();
        self.parsed.insert(text.into(), condition.clone());
        Ok(Some(condition))
    }
}

/// In order.
fn bulk_columns(columns: &Columns) -> Vec<usize> {
    let mut bulk = columns.position.clone();
    bulk.sort_unstable();
    let is_small = match bulk[..] {
        [_] => columns.axes == Axes::Text,
        _ => bulk.len() <= limits::KEPT_COORDINATES,
    };
    if is_small { Vec::new() } else { bulk }
}

fn unseen(name: &str, user: &str) -> String {
    format!("the first records have no key {} for {user}: it is NULL wherever it is missing", quoted(name))
}

#[inline]
fn cells<'a>(
    table: &impl Table,
    columns: impl IntoIterator<Item = &'a (ColumnKey, usize)>,
    numbers: &NumberReader,
) -> impl Iterator<Item = Result<(ColumnKey, Cell), Fault>> {
    columns.into_iter().map(move |&(key, column)| {
        // A float goes by its text, in which an f32 of 0.1 is 0.1 too.
        if let Some(Typed::Integer(whole)) = table.typed(column) {
            return Ok((key, whole.into()));
        }
        let cell = table.cell(column)?;
        let text = utf8(&cell)?;
        Ok((key, if numbers.has_decimal_comma(text) { Cell::with_decimal_comma(text) } else { Cell::new(text) }))
    })
}
