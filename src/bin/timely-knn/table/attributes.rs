//! Reads the cells that conditions need.
//!
//! The flags' conditions name their columns in advance, and a record keeps only those. A query's own condition may name
//! any, so under `--query-where` a point keeps all its cells but for its *bulk*: a position that is one cell of
//! numbers, such as a vector or a geometry, or that is many columns.

use std::sync::{Arc, OnceLock};

use anyhow::{Error, Result, anyhow, ensure};
use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey, Expression, Mention, Owner, Row};
use timely_knn::dynamic::meaning::{check_name, dates, list_names};

use super::catalog::{Catalog, Lookup, overlap};
use super::cells::{Table, Typed};
use super::choice::{ColumnChoice, Side};
use super::columns::Columns;
use super::findings::{Findings, MOST_NAMES};
use super::header::normal;
use super::numbers::NumberReader;
use super::record::{Axes, Record, Schema};
use crate::clock::{StampKind, StampReader};
use crate::fault::{Fault, bad, quoted, utf8};
use crate::limits;

/// How much text of queries' own conditions is remembered, so that one which comes again is not parsed again.
const REMEMBERED_BYTES: usize = 1 << 20;

/// Columns, each with the key under which a condition looks for it.
type Keyed = Vec<(ColumnKey, usize)>;

/// What turns an input's texts into values, with all that it has learned of their spelling.
pub struct Readers {
    pub numbers: NumberReader,
    pub stamps: StampReader,
    /// The column of the stamps, if they have only one.
    pub time: Option<usize>,
}

pub struct AttributeReader {
    side: Side,
    /// What the flags' conditions read.
    shared: Keyed,
    /// A cell that has to hold a number, with its name.
    number: Option<(ColumnKey, String)>,
    /// A condition compares dates, so one whose day and month could be either way round is refused.
    needs_moments: bool,
    skip: Vec<Expression>,
    skip_columns: Keyed,
    /// Every column but the bulk, if queries have conditions of their own.
    all: Option<AllColumns>,
    own: Option<OwnConditions>,
    /// The flags' names that no record has had so far, each with its flag and its column.
    awaited: Vec<(Mention, &'static str, usize)>,
    catalog: Arc<Catalog>,
    findings: Arc<Findings>,
    /// A record has been read, and so have all before it.
    has_begun: bool,
}

struct AllColumns {
    columns: Keyed,
    /// The one cell that is the position, in normal form.
    bulk: Option<String>,
    /// The fields that the findings have been told of.
    told: HashSet<ColumnKey>,
    named: Arc<OnceLock<HashSet<ColumnKey>>>,
}

struct OwnConditions {
    column: usize,
    of_points: Arc<Catalog>,
    of_queries: Arc<Catalog>,
    parsed: HashMap<Box<str>, Expression>,
    parsed_bytes: usize,
    is_fragment: bool,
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
        let skip_names = conditions.skip.iter().flat_map(Expression::mentions);
        let named = || conditions.names.iter().chain(skip_names.clone());
        let bulk = bulk_columns(columns);
        let bulk_names: Vec<_> = bulk.iter().map(|&column| normal(&table.names()[column])).collect();
        let one_cell = bulk_names.first().filter(|_| bulk.len() == 1).cloned();
        let unnamed = one_cell.as_deref().filter(|bulk| !named().any(|mention| overlap(&normal(&mention.name), bulk)));
        // Posted points may have any name, so it would be a pass over the body for nothing.
        let has_paths = !choice.is_fragment
            || conditions.own.is_some()
            || named().any(|mention| mention.name.contains('.'))
            || conditions.values.iter().any(|(name, _)| name.contains('.'));
        let (catalog, mut awaited) = (Catalog::new(table, unnamed, has_paths), Vec::new());

        let mut resolve = |mention: &Mention, flag: &'static str| {
            let name = &*mention.name;
            let found = catalog
                .find(name, flag)
                .or_else(|lack| if choice.is_fragment { Ok(Lookup::Unseen) } else { Err(lack) });
            let column = match found.map_err(Error::msg)? {
                Lookup::Column(column) => Some(column),
                // A record's number is given by the reader, and only once the record is accepted.
                Lookup::Id if columns.id.is_none() && flag == "--where" => return Ok(None),
                Lookup::Id => columns.id,
                Lookup::Field => table.reserve(name),
                Lookup::Unseen => {
                    let checked = match choice.side {
                        Side::Points => choice.findings.check_name(mention, &catalog.names()),
                        Side::Queries => check_name(mention, catalog.names().into_iter()),
                    };
                    checked.map_err(|slip| anyhow!("{flag}: {slip}"))?;
                    table.reserve(name).inspect(|&column| awaited.push((mention.clone(), flag, column)))
                }
            };
            ensure!(column.is_some() || choice.is_fragment, catalog.lacks(name, flag));
            Ok(column.map(|column| (ColumnKey::of(name), column)))
        };
        let shared = conditions.names.iter().filter_map(|name| resolve(name, "--where").transpose());
        let mut shared: Keyed = shared.collect::<Result<_>>()?;
        let plain = |name: &String, owner| Mention {
            owner,
            name: name.clone(),
            is_quoted: false,
            needs_moments: false,
            key: ColumnKey::of(name),
        };
        for (name, flag) in &conditions.values {
            shared.extend(resolve(&plain(name, Owner::Point), flag)?);
        }
        let skip_columns = skip_names.clone().filter_map(|name| resolve(name, "--skip").transpose());
        let skip_columns: Keyed = skip_columns.collect::<Result<_>>()?;
        let own_column = match &conditions.own {
            Some(name) => resolve(&plain(name, Owner::Query), "--query-where")?,
            None => None,
        };

        let all = (conditions.keeps_all || own_column.is_some()).then(|| {
            let names = table.names().iter().map(|name| normal(name)).enumerate();
            let is_bulk = |column: usize, name: &str| match &one_cell {
                Some(bulk) => overlap(name, bulk),
                None => bulk.binary_search(&column).is_ok(),
            };
            let kept = names.filter(|(column, name)| !is_bulk(*column, name));
            let kept = kept.map(|(column, name)| (ColumnKey::of(&name), column));
            let columns = kept.chain(columns.id.map(|id| (ColumnKey::of("id"), id))).collect();
            AllColumns { columns, bulk: one_cell, told: HashSet::default(), named: Arc::clone(&conditions.own_names) }
        });
        let used = shared.iter().chain(&skip_columns).chain(&own_column).chain(all.iter().flat_map(|all| &all.columns));
        columns.attributes = used.map(|&(_, column)| column).collect();
        let catalog = Arc::new(catalog.without(bulk_names, &conditions.names));
        schema.catalog = Arc::clone(&catalog);
        let own = own_column.map(|(_, column)| OwnConditions {
            column,
            of_points: conditions.of_points.clone().unwrap_or_else(|| Arc::clone(&catalog)),
            of_queries: Arc::clone(&catalog),
            is_fragment: choice.is_fragment,
            parsed: HashMap::default(),
            parsed_bytes: 0,
        });
        let (side, skip, findings) = (choice.side, conditions.skip.clone(), Arc::clone(&choice.findings));
        let needs_moments = named().any(|mention| mention.needs_moments);
        Ok(Some(Self {
            side,
            shared,
            number: conditions.number.as_ref().map(|name| (ColumnKey::of(name), quoted(name))),
            needs_moments,
            skip,
            skip_columns,
            all,
            own,
            awaited,
            catalog,
            findings,
            has_begun: false,
        }))
    }

    /// Whether the row is to be left out. Every row comes here first.
    #[inline]
    pub fn skips(&mut self, table: &impl Table, readers: &mut Readers) -> Result<bool, Fault> {
        let findings = Some(&self.findings).filter(|_| self.side == Side::Points);
        if !std::mem::replace(&mut self.has_begun, true) {
            if let Some(findings) = findings {
                self.catalog.names().into_iter().for_each(|name| findings.add_name(name));
                table.names().iter().for_each(|name| findings.add_spelling(name));
            }
            if let Some(AllColumns { columns, named, .. }) = &mut self.all {
                columns.retain(|(key, _)| named.get().is_none_or(|named| named.contains(key)));
            }
        }
        let has_come = |(.., column): &mut (_, _, usize)| !table.cell(*column).is_ok_and(|cell| cell.is_empty());
        for (mention, ..) in self.awaited.extract_if(.., has_come) {
            findings.inspect(|findings| findings.add_name(&mention.name));
        }
        if self.skip.is_empty() {
            return Ok(false);
        }
        let row = cells(table, &self.skip_columns, readers, self.needs_moments).collect::<Result<Row, _>>()?;
        Ok(self.skip.iter().any(|skip| skip.evaluate(&Row::default(), &row) == Some(true)))
    }

    pub fn awaits_names(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Fails if no record had a name that a flag needs. The input must have been read from its start to its end.
    pub fn check_awaited(&self) -> Result<(), Fault> {
        let Some((mention, flag, _)) = self.awaited.first().filter(|_| self.has_begun) else { return Ok(()) };
        let (name, names) = (quoted(&mention.name), list_names(self.catalog.names().into_iter()));
        Err(anyhow!("the input has ended, and no record had {name} for {flag}. The first ones have {names}").into())
    }

    /// Reads an upsert's attributes.
    pub fn read(&mut self, table: &impl Table, readers: &mut Readers, record: &mut Record) -> Result<(), Fault> {
        let mut row = cells(table, &self.shared, readers, self.needs_moments).collect::<Result<Row, _>>()?;
        if let Some((key, name)) = self.number.as_ref().filter(|(key, _)| row.number(*key).is_none())
            && !row.text(*key).trim().is_empty()
        {
            return Err(bad!(
                "{name} is {}, and --adapt needs a number, or a --vote under search --self",
                quoted(row.text(*key))
            ));
        }
        let condition = self.own.as_mut().map(|own| own.read(table, &self.findings)).transpose()?.flatten();
        if let Some(all) = &mut self.all {
            let mentions = condition.iter().flat_map(Expression::mentions);
            let mut own_keys: Vec<_> = mentions.filter(|m| m.owner == Owner::Query).map(|m| m.key).collect();
            own_keys.sort_unstable();
            match self.side {
                Side::Points => row.extend(all.read(table, readers, Some(&self.findings), |_| true)?),
                Side::Queries if own_keys.is_empty() => {}
                Side::Queries => row.extend(all.read(table, readers, None, |key| own_keys.binary_search(key).is_ok())?),
            }
        }
        record.attributes = Attributes { row, condition };
        Ok(())
    }
}

impl AllColumns {
    fn read(
        &mut self,
        table: &impl Table,
        readers: &mut Readers,
        findings: Option<&Findings>,
        wanted: impl Fn(&ColumnKey) -> bool,
    ) -> Result<Vec<(ColumnKey, Cell)>, Fault> {
        let columns = self.columns.iter().filter(|(key, _)| wanted(key));
        let mut found = cells(table, columns, readers, false).collect::<Result<Vec<_>, _>>()?;
        // Each level of nesting holds the text of all below it, so a record can unfold to many times its size.
        let mut bytes = 0;
        table.for_each_field(self.bulk.as_deref(), &mut |path, text| {
            bytes += path.len() + text.len() + size_of::<(ColumnKey, Cell)>();
            if bytes > limits::RECORD_BYTES {
                return Err(bad!("the nested fields, which --query-where keeps, are beyond the limit of 16 MiB"));
            }
            let key = ColumnKey::of(path);
            if let Some(findings) = findings.filter(|_| !self.told.contains(&key)) {
                self.told.extend((self.told.len() < 10 * MOST_NAMES).then_some(key));
                findings.add_name(path);
            }
            let is_named = self.named.get().is_none_or(|named| named.contains(&key));
            found.extend(Some(key).filter(|key| is_named && wanted(key)).map(|key| (key, Cell::new(text))));
            Ok(())
        })?;
        Ok(found)
    }
}

impl OwnConditions {
    fn read(&mut self, table: &impl Table, findings: &Findings) -> Result<Option<Expression>, Fault> {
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
        condition.check().map_err(|doubt| bad!("{doubt}"))?;
        for mention in condition.mentions() {
            let (catalog, user) = match mention.owner {
                Owner::Point => (&self.of_points, "the points in this query's condition"),
                Owner::Query => (&self.of_queries, "the query in its own condition"),
            };
            if let Lookup::Unseen = catalog.find(&mention.name, user).map_err(Fault::Bad)? {
                // The findings grow as the points are read, so a file's queries must not depend on them.
                let checked = match mention.owner {
                    Owner::Point if self.is_fragment => findings.check_name(mention, &[]),
                    _ => check_name(mention, catalog.names().into_iter()),
                };
                checked.map_err(|slip| bad!("the condition in {column}: {slip}"))?;
                if mention.owner == Owner::Point && !self.is_fragment {
                    findings.await_name(&mention.name);
                }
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

/// The columns of the bulk, in order.
fn bulk_columns(columns: &Columns) -> Vec<usize> {
    let mut bulk = columns.position.clone();
    bulk.sort_unstable();
    let is_small = match bulk[..] {
        [_] => columns.axes == Axes::Text,
        _ => bulk.len() <= limits::KEPT_COORDINATES,
    };
    if is_small { Vec::new() } else { bulk }
}

/// A date that could be read two ways is refused if a condition `needs_moments`, and is else no date.
#[inline]
fn cells<'a>(
    table: &impl Table,
    columns: impl IntoIterator<Item = &'a (ColumnKey, usize)>,
    readers: &mut Readers,
    needs_moments: bool,
) -> impl Iterator<Item = Result<(ColumnKey, Cell), Fault>> {
    columns.into_iter().map(move |&(key, column)| {
        let is_time = readers.time == Some(column);
        match table.typed(column) {
            // A float goes by its text, in which an f32 of 0.1 is 0.1 too.
            Some(Typed::Integer(whole)) if !is_time => return Ok((key, whole.into())),
            Some(Typed::Date(date)) if is_time => {
                return Ok((key, Cell::new(&dates::rfc_3339(date).unwrap_or_default())));
            }
            _ => {}
        }
        let cell = table.cell(column)?;
        let text = utf8(&cell)?;
        let moment = match is_time {
            true => readers.stamps.read(&cell).ok().filter(|(kind, _)| *kind == StampKind::Date).map(|(_, date)| date),
            // Other dates tell their own moments, when a condition needs them.
            false if dates::may_be_date(text) && (needs_moments || dates::needs_order(text)) => readers
                .stamps
                .read_date(text.trim())
                .or_else(|fault| if needs_moments { Err(fault) } else { Ok(None) })?,
            false => None,
        };
        let cell = match moment {
            Some(moment) => Cell::with_moment(text, moment),
            None if readers.numbers.has_decimal_comma(text) => Cell::with_decimal_comma(text),
            None => Cell::new(text),
        };
        Ok((key, cell))
    })
}
