//! JSON objects and GeoJSON features as rows. The keys of the first ones stand for a header.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use timely_knn::dynamic::meaning::Declared;

use super::json_members::{at_path, cell_text, for_each_member, unfold};
use super::json_objects::Objects;
use crate::fault::{Fault, bad, quoted};
use crate::limits;
use crate::table::{CellType, Cursor, Cuts, GeometryColumn, Table, VisitField, normal};

/// How far ahead keys are looked for.
const SAMPLED_RECORDS: usize = 1_000;

pub struct JsonTable {
    objects: Objects,
    /// The sampled records and their lines' numbers. An overlong one has its fault.
    replay: VecDeque<(u64, Vec<u8>, Option<Fault>)>,
    sampled_all: bool,
    /// The records are GeoJSON features, whose properties are columns.
    features: bool,
    names: Vec<String>,
    columns: HashMap<String, usize>,
    /// For a key, the paths within its value that are columns.
    nested: HashMap<String, Vec<(String, usize)>>,
    forbidden: Vec<&'static str>,
    cells: Vec<Cell>,
    text: Vec<u8>,
}

#[derive(Clone)]
enum Cell {
    Missing,
    At(Range<usize>),
    /// A feature's own member, which gives way to a property.
    Fallback(Range<usize>),
    Twice,
}

/// `paths` become columns if a sampled record has them. The sample ends early once there are `enough` names.
pub fn open(objects: Objects, paths: &[&str], is_live: bool, enough: &dyn Fn(&[String]) -> bool) -> Result<JsonTable> {
    let mut table = JsonTable {
        objects,
        replay: VecDeque::new(),
        sampled_all: false,
        features: false,
        names: Vec::new(),
        columns: HashMap::default(),
        nested: HashMap::default(),
        forbidden: Vec::new(),
        cells: Vec::new(),
        text: Vec::new(),
    };
    let (mut bytes, mut first_fault, mut found_paths) = (0, None, Vec::new());
    // The first well-formed record says whether they are all features.
    let mut settled = false;
    let mut paths: Vec<_> = paths.iter().map(|path| (path.trim(), normal(path))).collect();
    while table.replay.len() < SAMPLED_RECORDS && bytes < limits::RECORD_BYTES {
        let advanced = table.objects.advance();
        let (number, record) = (table.objects.lines.number, table.objects.lines.text.clone());
        let overlong = match advanced {
            Ok(false) => {
                table.sampled_all = true;
                break;
            }
            Ok(true) => None,
            Err(Fault::Bad(reason)) if !table.names.is_empty() => Some(Fault::Bad(reason)),
            Err(fault) => return Err(fault.at(number)),
        };
        if table.replay.is_empty() && table.objects.is_by_lines() && record.trim_ascii_start().starts_with(b"[") {
            return Err(
                bad!("this is a JSON array, and not JSON Lines: call it .json, or see --input-format").at(number)
            );
        }
        if !settled && is_feature(&record, enough) {
            // Any names so far are from malformed features, taken as plain objects.
            (table.features, table.names, table.columns, table.cells) =
                (true, Vec::new(), HashMap::default(), Vec::new());
        }
        let members = for_each_cell(&record, table.features, |key, value, is_column| {
            if is_column.is_some() && table.names.len() <= limits::COLUMNS {
                table.add(key);
            }
            if value.starts_with(['{', '[']) {
                paths.retain(|(path, normal_path)| !find_paths(path, normal_path, key, value, &mut found_paths));
            }
        });
        if table.names.len() > limits::COLUMNS {
            return Err(bad!("the first objects are beyond the limit of {} keys", limits::COLUMNS).at(number));
        }
        settled |= members.is_ok();
        if let Err(fault) = members {
            first_fault.get_or_insert_with(|| fault.at(number));
        }
        bytes += record.len();
        table.replay.push_back((number, record, overlong));
        if is_live && enough(&[&table.names[..], &found_paths].concat()) {
            break;
        }
    }
    if (table.names.is_empty() || !settled && !enough(&table.names)) && !table.replay.is_empty() {
        return Err(first_fault.unwrap_or_else(|| bad!("the first objects have no keys, and so no position").at(1)));
    }
    for path in found_paths.iter().take(limits::COLUMNS) {
        // A key with exactly this name wins.
        table.reserve(path);
    }
    Ok(table)
}

/// An object whose own members are `enough` is read as any other, whatever its type says.
fn is_feature(record: &[u8], enough: &dyn Fn(&[String]) -> bool) -> bool {
    let (mut marked, mut has_geometry, mut others) = (false, false, Vec::new());
    drop(for_each_member(record, |key, value| match key {
        "type" => marked |= value == "\"Feature\"",
        "properties" => marked = true,
        "geometry" => has_geometry = true,
        _ => others.push(key.to_owned()),
    }));
    // Geocoders put a place's name in a member called text.
    others.retain(|key| key != "text");
    marked && has_geometry && !enough(&others)
}

/// Whether `path` leads into this member. If so it is added to `found`, with the fields of the object that it names.
fn find_paths(path: &str, normal_path: &str, key: &str, value: &str, found: &mut Vec<String>) -> bool {
    let named = match normal_path.strip_prefix(&normal(key)) {
        Some("") => Some(value),
        rest => rest.and_then(|rest| at_path(value, rest.strip_prefix('.')?)),
    };
    let Some(named) = named else { return false };
    found.push(path.to_owned());
    if named.starts_with('{') {
        drop(for_each_member(named.as_bytes(), |field, _| found.push(format!("{path}.{field}"))));
    }
    true
}

/// Where in a record a column's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Member,
    /// A member of a feature, other than its geometry.
    BesideProperties,
}

/// Visits an object's members, and a feature's properties too. Those without an origin are not columns themselves.
fn for_each_cell(
    record: &[u8],
    features: bool,
    mut visit: impl FnMut(&str, &str, Option<Origin>),
) -> Result<(), Fault> {
    if !features {
        return for_each_member(record, |key, value| visit(key, value, Some(Origin::Member)));
    }
    let mut properties = "";
    for_each_member(record, |key, value| match key {
        "type" => {}
        "properties" => {
            properties = value;
            visit(key, value, None);
        }
        "geometry" => visit(key, value, Some(Origin::Member)),
        _ => visit(key, value, Some(Origin::BesideProperties)),
    })?;
    if !properties.starts_with('{') {
        return Ok(());
    }
    for_each_member(properties.as_bytes(), |key, value| {
        visit(key, value, (!key.eq_ignore_ascii_case("geometry")).then_some(Origin::Member))
    })
}

impl JsonTable {
    /// The path to an array of objects in the first record, as a reply has that wraps its records.
    pub fn array_of_records(&self) -> Option<String> {
        fn within(object: &[u8]) -> Option<String> {
            let mut found = None;
            drop(for_each_member(object, |key, value| match value.strip_prefix('[') {
                _ if found.is_some() => {}
                Some(items) => found = items.trim_start().starts_with('{').then(|| key.to_owned()),
                None if value.starts_with('{') => found = within(value.as_bytes()).map(|path| format!("{key}.{path}")),
                None => {}
            }));
            found
        }
        within(&self.replay.front()?.1).map(quoted)
    }

    /// Returns the column if it is new.
    fn add(&mut self, name: &str) -> Option<usize> {
        let column = self.names.len();
        (*self.columns.entry(normal(name)).or_insert(column) == column).then(|| {
            self.names.push(name.to_owned());
            self.cells.push(Cell::Missing);
            column
        })
    }

    /// Makes `text` the current row, and leaves a spare buffer in its place.
    #[cfg(feature = "kafka")]
    pub fn take_record(&mut self, text: &mut Vec<u8>) -> Result<bool, Fault> {
        std::mem::swap(&mut self.objects.lines.text, text);
        self.find_cells()
    }

    fn find_cells(&mut self) -> Result<bool, Fault> {
        self.cells.fill(Cell::Missing);
        self.text.clear();
        let (mut not_text, mut forbidden, mut next) = (None, None, 0);
        let mut store = |column: usize, value: &str, origin| {
            let start = self.text.len();
            match cell_text(value) {
                Some(text) => self.text.extend(text.as_bytes()),
                None => not_text = Some(bad!("the value of {} is not Unicode text", quoted(&self.names[column]))),
            }
            let range = start..self.text.len();
            self.cells[column] = match (&self.cells[column], origin) {
                (Cell::Missing, Origin::BesideProperties) => Cell::Fallback(range),
                (Cell::Fallback(_), Origin::Member) if range.is_empty() => return,
                (Cell::Missing | Cell::Fallback(_), Origin::Member) => Cell::At(range),
                _ => Cell::Twice,
            };
        };
        for_each_cell(&self.objects.lines.text, self.features, |key, value, origin| {
            if !self.nested.is_empty() && value.starts_with(['{', '[']) {
                for (path, column) in self.nested.get(&normal(key)).into_iter().flatten() {
                    at_path(value, path).into_iter().for_each(|value| store(*column, value, Origin::Member));
                }
            }
            let Some(origin) = origin else { return };
            // Most records have the keys of the first, in its order.
            let expected = self.names.get(next).is_some_and(|name| name.bytes().eq(key.bytes())).then_some(next);
            match expected.or_else(|| self.columns.get(key).or_else(|| self.columns.get(&normal(key))).copied()) {
                Some(column) => {
                    store(column, value, origin);
                    next = column + 1;
                }
                None if self.forbidden.contains(&normal(key).as_str()) => {
                    forbidden = Some(bad!("it has the key {}, which the first records lack", quoted(key)));
                }
                None => {}
            }
        })?;
        forbidden.or(not_text).map_or(Ok(true), Err)
    }

    fn unfold_record(&self, record: &[u8], bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
        let mut outcome = Ok(());
        for_each_cell(record, self.features, |key, value, origin| {
            let has_column = || self.columns.contains_key(key) || self.columns.contains_key(&normal(key));
            if outcome.is_ok() {
                outcome = unfold(key.trim(), value, origin.is_some() && !has_column(), bulk, visit);
            }
        })?;
        outcome
    }

    /// Calls `visit` with each sampled value of the column that is not empty, and its line's number.
    fn sample(&self, column: usize, mut visit: impl FnMut(u64, &str)) {
        for (number, record, _) in &self.replay {
            drop(for_each_cell(record, self.features, |key, value, origin| {
                let key = normal(key);
                let own = origin.and(self.columns.get(&key)).filter(|&&own| own == column).map(|_| value);
                let paths = self.nested.get(&key).into_iter().flatten().filter(|(_, nested)| *nested == column);
                let values = own.into_iter().chain(paths.filter_map(|(path, _)| at_path(value, path)));
                values
                    .filter(|value| !matches!(*value, "null" | "[]" | "\"\""))
                    .for_each(|value| visit(*number, value));
            }));
        }
    }
}

impl Table for JsonTable {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn reserve(&mut self, name: &str) -> Option<usize> {
        let path = normal(name);
        let Some(column) = self.add(name) else { return self.columns.get(&path).copied() };
        for (dot, _) in path.match_indices('.') {
            self.nested.entry(path[..dot].to_owned()).or_default().push((path[dot + 1..].to_owned(), column));
        }
        Some(column)
    }

    fn has_shown_all_names(&self) -> bool {
        self.sampled_all
    }

    fn for_each_path(&self, bulk: Option<&str>, visit: &mut dyn FnMut(&str)) {
        for (_, record, _) in &self.replay {
            // A record that fails here is reported when it is read.
            let mut bytes = 0;
            drop(self.unfold_record(record, bulk, &mut |path, text| {
                visit(path);
                bytes += path.len() + text.len();
                if bytes > limits::RECORD_BYTES { Err(bad!("the record unfolds too far")) } else { Ok(()) }
            }));
        }
    }

    fn for_each_field(&self, bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
        self.unfold_record(&self.objects.lines.text, bulk, visit)
    }

    fn select(&mut self, used: &[usize], forbidden: &[&'static str]) -> Result<()> {
        self.nested.values_mut().for_each(|paths| paths.retain(|(_, column)| used.contains(column)));
        self.nested.retain(|_, paths| !paths.is_empty());
        self.forbidden = forbidden.to_vec();
        Ok(())
    }

    /// Of the sampled cells, one with the commonest number of items, so that a bad first vector is just a bad record.
    fn peek(&mut self, column: usize, is_good: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        let mut by_length = HashMap::default();
        self.sample(column, |number, value| {
            let cell = value.trim_matches('"').as_bytes();
            if is_good(cell) {
                let first = || (0, Reverse(number), cell.to_vec());
                by_length.entry(value.matches(',').count()).or_insert_with(first).0 += 1;
            }
        });
        Ok(by_length.into_values().max().map(|(_, _, cell)| cell))
    }

    fn advance(&mut self) -> Result<bool, Fault> {
        if let Some((number, text, overlong)) = self.replay.pop_front() {
            (self.objects.lines.number, self.objects.lines.text) = (number, text);
            overlong.map_or(Ok(()), Err)?;
        } else if self.sampled_all || !self.objects.advance()? {
            return Ok(false);
        }
        self.find_cells()
    }

    #[inline]
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>, Fault> {
        match &self.cells[column] {
            Cell::Missing => Ok(Cow::default()),
            Cell::At(range) | Cell::Fallback(range) => Ok(self.text[range.clone()].into()),
            Cell::Twice => Err(bad!("the object has one key twice")),
        }
    }

    fn cell_type(&self, column: usize) -> CellType {
        let (mut any, mut booleans, mut numbers, mut integers, mut large) = (false, true, true, true, false);
        self.sample(column, |_, value| {
            let integer = value.parse::<i64>().ok();
            any = true;
            booleans &= matches!(value, "true" | "false");
            numbers &= integer.is_some() || value.contains(['.', 'e', 'E']) && value.parse::<f64>().is_ok();
            integers &= integer.is_some();
            large |= integer.is_some_and(|integer| integer.unsigned_abs() > 1 << 53);
        });
        match () {
            () if any && booleans => CellType::Boolean,
            // Many writers drop the point from 3.0, so whole numbers so far do not promise that all are.
            () if any && integers && (self.sampled_all || large) => CellType::Integer { bits: 64, signed: true },
            () if any && numbers && !large => CellType::Float { bits: 64 },
            () => CellType::Text,
        }
    }

    fn has_single_vectors(&self, _: usize) -> bool {
        true
    }

    fn geometries(&self) -> Vec<GeometryColumn> {
        let declared = Declared { system: self.objects.system.clone(), ..Declared::default() };
        let column = self.columns.get("geometry").filter(|_| self.features);
        column.map(|&column| GeometryColumn { column, declared, is_feature: true }).into_iter().collect()
    }

    fn cursor(&self) -> Option<Cursor> {
        self.objects.cursor().filter(|_| self.replay.is_empty())
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        let skipped = self.objects.skip_to(cursor)?;
        self.replay.retain(|_| !skipped);
        Ok(skipped)
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        if self.objects.is_by_lines() && !self.sampled_all { self.objects.lines.cuts() } else { None }
    }

    fn line(&self) -> u64 {
        self.objects.lines.number
    }

    fn row_object(&self) -> Option<String> {
        String::from_utf8(self.objects.lines.text.clone()).ok()
    }

    fn row_text(&self) -> String {
        self.objects.lines.record()
    }
}
