//! Turns the cells of a table's rows into records.

use std::borrow::Cow;
use std::fmt::Write;

use anyhow::Result;
use foldhash::HashSet;
use timely_knn::dynamic::Id;
use timely_knn::dynamic::meaning::group_text;

use super::attributes::{AttributeReader, Readers};
use super::cells::{Table, Typed};
use super::choice::{ColumnChoice, Side};
use super::columns::Columns;
use super::cursor::{Conventions, Cursor, Cuts};
use super::groups::{GROUPS_COMPARED, GroupCensus};
use super::header::Header;
use super::numbers::{NumberReader, Radius};
use super::places::PositionReader;
use super::record::{Label, LabelChange, Op, Record, Records, Schema};
use super::velocities::VelocityChoice;
use crate::clock::{StampKind, StampReader, Time, whole_number};
use crate::fault::{Fault, bad, quoted, utf8};

const OPS: [(&str, Op); 10] = [
    ("delete", Op::Delete),
    ("tick", Op::Tick),
    ("upsert", Op::Upsert),
    ("insert", Op::Upsert),
    ("update", Op::Upsert),
    ("i", Op::Upsert),
    ("c", Op::Upsert),
    ("r", Op::Upsert),
    ("u", Op::Upsert),
    ("d", Op::Delete),
];
const TRUTHS: [(&str, bool); 10] = [
    ("false", false),
    ("true", true),
    ("0", false),
    ("1", true),
    ("f", false),
    ("t", true),
    ("n", false),
    ("y", true),
    ("no", false),
    ("yes", true),
];

struct Decoder<T> {
    table: T,
    columns: Columns,
    side: Side,
    labelled: bool,
    /// As [`ColumnChoice::is_fragment`].
    is_fragment: bool,
    places: PositionReader,
    velocity: VelocityChoice,
    /// The header could not show that the velocity's columns exist, and no record has had them yet.
    awaits_velocity: bool,
    readers: Readers,
    /// The ids so far, in an input where a second record would hide the first.
    ids: Option<HashSet<Id>>,
    /// The table is a whole input, and this run reads it from its start.
    is_whole: bool,
    census: GroupCensus,
    counted_groups: HashSet<Id>,
    /// Several cells as one text.
    joined: String,
    attributes: Option<AttributeReader>,
    /// `decode` may look for the first row that is not skipped: how many rows it skipped, and how its last read ended.
    skipped_ahead: u64,
    row_ahead: Option<Result<bool, Fault>>,
}

/// Finds the columns, and looks at the first rows for what their names do not tell.
pub fn decode<T: Table>(
    mut table: T,
    choice: &ColumnChoice,
    census: &GroupCensus,
) -> Result<(Box<dyn Records>, Schema)> {
    if choice.is_fragment && !table.names().is_empty() {
        choice.keep.iter().for_each(|name| _ = table.reserve(name));
    }
    let mut columns = if table.names().is_empty() { Columns::default() } else { Columns::find(&table, choice)? };
    let names = table.names().len();
    if names > 0 {
        columns.velocity = choice.velocity.find(&mut table, choice.is_fragment)?;
    }
    let awaits_velocity = !choice.is_fragment && columns.velocity.iter().any(|&column| column >= names);
    let header = Header::new(table.names());
    let mut schema = Schema {
        has_ids: columns.id.is_some(),
        has_radii: columns.has_radii,
        has_rules: columns.rules != [None; 2],
        may_have_rules: choice.reads_rules && !table.has_shown_all_names(),
        timed: !columns.time.is_empty(),
        group_columns: columns.group.len(),
        kept_types: columns.keep.iter().map(|&column| table.cell_type(column)).collect(),
        position_names: match columns.position[..] {
            [first, second] => vec![header.quote(&[first]), header.quote(&[second])],
            _ => vec![header.quote(&columns.position)],
        },
        other_names: columns.describe(&header),
        ..Schema::default()
    };
    let mut attributes = AttributeReader::new(&mut table, choice, &mut columns, &mut schema)?;
    columns.select_in(&mut table, choice)?;
    let mut readers = Readers {
        numbers: NumberReader::new(choice.decimal, table.expects_decimal_commas()),
        stamps: StampReader::new(&choice.stamps),
        time: columns.time.first().copied().filter(|_| columns.time.len() == 1),
    };
    let (mut skipped_ahead, mut row_ahead) = (0, None);
    let mut first_cell = |table: &mut T, column, is_good: &dyn Fn(&[u8]) -> bool| -> Result<_> {
        let early = table.peek(column, is_good)?;
        let Some(attributes) = attributes.as_mut().filter(|_| !choice.conditions.skip.is_empty()) else {
            return Ok(early);
        };
        // A skipped row must not decide the dimensions.
        let outcome = row_ahead.insert(loop {
            match table.advance().and_then(|found| Ok((found, found && attributes.skips(table, &mut readers)?))) {
                Ok((_, true)) => skipped_ahead += 1,
                other => break other.map(|(found, _)| found),
            }
        });
        Ok(match outcome {
            Ok(true) => {
                table.cell(column).ok().filter(|cell| !cell.is_empty() && is_good(cell)).map(Cow::into_owned).or(early)
            }
            Ok(false) => None,
            Err(_) => early,
        })
    };
    let places = PositionReader::new(&mut table, &columns, choice, &mut schema, &mut first_cell)?;
    let decoder = Decoder {
        places,
        velocity: choice.velocity.clone(),
        awaits_velocity,
        readers,
        ids: (choice.is_list && !columns.has_updates).then(HashSet::default),
        is_whole: !choice.is_fragment && !choice.reads_pieces,
        table,
        columns,
        side: choice.side,
        labelled: choice.labelled,
        is_fragment: choice.is_fragment,
        census: census.clone(),
        counted_groups: HashSet::default(),
        joined: String::new(),
        attributes,
        skipped_ahead,
        row_ahead,
    };
    Ok((Box::new(decoder), schema))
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

fn group_cell<'a>(table: &'a impl Table, numbers: &NumberReader, column: usize) -> Result<Cow<'a, str>, Fault> {
    let text = match (table.typed(column), table.cell(column)?) {
        (Some(Typed::Float(number)), _) if number.fract() == 0.0 && number.abs() < 1e19 => (number as i128).to_string(),
        (_, cell) if cell.ends_with(b",0") && numbers.has_decimal_comma(utf8(&cell)?) => {
            utf8(&cell)?.replace(",0", ".0")
        }
        (_, Cow::Borrowed(cell)) => return Ok(group_text(utf8(cell)?).into()),
        (_, Cow::Owned(cell)) => utf8(&cell)?.to_owned(),
    };
    Ok(group_text(&text).to_owned().into())
}

impl<T: Table> Decoder<T> {
    fn read_op(&mut self) -> Result<Op, Fault> {
        let op = optional(&self.table, self.columns.op, |text| {
            meaning(&OPS, text)
                .ok_or_else(|| bad!("the op {} is not upsert, delete, tick, i, c, r, u, d or empty", quoted(text)))
        })?;
        let deleted = optional(&self.table, self.columns.deleted, |text| {
            meaning(&TRUTHS, text)
                .ok_or_else(|| bad!("__deleted is {}, and must be true, false or empty", quoted(text)))
        })?;
        self.ids.take_if(|_| op.is_some() || deleted.is_some());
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
            record.label = Some(Box::new(LabelChange { id: record.id.unwrap_or_default(), label }));
        }
        Ok(())
    }

    fn refuse_repeat(&mut self, record: &Record) -> Result<(), Fault> {
        let (Some(ids), Some(id), Some(column)) = (&mut self.ids, record.id, self.columns.id) else { return Ok(()) };
        if ids.insert(id) {
            return Ok(());
        }
        let id = quoted(self.table.cell(column)?);
        Err(bad!("the id {id} comes twice, so one query would hide the other: join them, or see --query-id"))
    }

    fn read_place(&mut self, record: &mut Record) -> Result<(), Fault> {
        if let Some(column) = self.columns.follow {
            // A column with gaps often comes as floats, in which 7 is 7.0.
            let id = group_cell(&self.table, &self.readers.numbers, column)?;
            record.follow = Some(id.into_owned()).filter(|id| !id.is_empty());
        }
        if record.follow.is_none() {
            self.places.read(&self.table, &mut self.readers.numbers, record)?;
        } else if self.is_fragment && self.places.read(&self.table, &mut self.readers.numbers, record).is_ok() {
            return Err(bad!("the query has a position, and also follows a point: give it one of the two"));
        }
        if !self.columns.velocity.is_empty() {
            self.velocity.read(&self.table, &self.columns.velocity, &mut self.readers.numbers, &mut record.velocity)?;
            self.awaits_velocity &= record.velocity.numbers.is_empty();
        }
        Ok(())
    }

    fn read_limit(&mut self, record: &mut Record) -> Result<(), Fault> {
        let [k, radius] = [self.columns.k, self.columns.radius];
        let is_none = |column| optional(&self.table, column, |text| Ok(text == "none")).map(|is| is == Some(true));
        (record.has_no_k, record.has_no_radius) = (is_none(k)?, is_none(radius)?);
        record.k = optional(&self.table, k.filter(|_| !record.has_no_k), |text| {
            whole_number(text).and_then(|k| k.try_into().ok()).ok_or_else(|| bad!("k {} is not a count", quoted(text)))
        })?;
        record.radius = optional(&self.table, radius.filter(|_| !record.has_no_radius), |text| {
            Radius::parse(text, |number| self.readers.numbers.read(number.as_bytes(), "the radius"))
        })?;
        record.exit_margin = optional(&self.table, self.columns.rules[0], |text| {
            Radius::parse(text, |number| self.readers.numbers.read(number.as_bytes(), "the exit margin"))
        })?;
        record.dwell = optional(&self.table, self.columns.rules[1], |text| {
            text.parse().map_err(|why| bad!("the dwell time {}: {why}", quoted(text)))
        })?;
        Ok(())
    }

    fn read_group(&mut self) -> Result<Id, Fault> {
        let group = match self.columns.group[..] {
            [] => return Ok(Id::default()),
            [column] => match self.table.typed(column) {
                Some(Typed::Integer(number @ 0..)) => Id::from_number(number as u64),
                _ => Id::from_text(&group_cell(&self.table, &self.readers.numbers, column)?),
            },
            ref columns => {
                self.joined.clear();
                for &column in columns {
                    // With their lengths, the cells "ab" and "c" differ from "a" and "bc".
                    let cell = group_cell(&self.table, &self.readers.numbers, column)?;
                    write!(self.joined, "{}:{cell}", cell.len())?;
                }
                Id::from_text(&self.joined)
            }
        };
        if self.counted_groups.len() < GROUPS_COMPARED && self.counted_groups.insert(group) {
            let start = |&column: &usize| {
                Ok(group_cell(&self.table, &self.readers.numbers, column)?.chars().take(100).collect())
            };
            self.census.add(self.side, self.columns.group.iter().map(start).collect::<Result<_, Fault>>()?);
        }
        Ok(group)
    }

    fn read_stamp(&mut self) -> Result<Option<(StampKind, Time)>, Fault> {
        Ok(Some(match self.columns.time[..] {
            [] => return Ok(None),
            [first, ..] if self.is_fragment && self.table.cell(first)?.is_empty() => return Ok(None),
            [column] => match self.table.typed(column) {
                Some(Typed::Date(date)) => (StampKind::Date, date),
                Some(Typed::Integer(number)) => self.readers.stamps.read_integer(number)?,
                _ => self.readers.stamps.read(&self.table.cell(column)?)?,
            },
            ref columns => {
                self.joined.clear();
                for &column in columns {
                    let appended = optional(&self.table, Some(column), |text| Ok(write!(self.joined, "{text} ")?))?;
                    appended.ok_or_else(|| bad!("{} is empty", quoted(&self.table.names()[column])))?;
                }
                self.readers.stamps.read(self.joined.as_bytes())?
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
            if self.awaits_velocity && self.is_whole {
                let (names, flag) = (self.velocity.columns.join(" and "), self.velocity.flag(0));
                return Err(anyhow::anyhow!("the input has ended, and no record had {names} for {flag}").into());
            }
            if let Some(attributes) = self.attributes.as_ref().filter(|_| self.is_whole) {
                attributes.check_awaited()?;
            }
            return Ok(false);
        }
        if let Some(attributes) = &mut self.attributes
            && attributes.skips(&self.table, &mut self.readers)?
        {
            record.op = Op::Skip;
            return Ok(true);
        }
        (record.op, record.label) = (self.read_op()?, None);
        if record.op == Op::Upsert {
            self.table.check_complete()?;
            self.read_place(record)?;
            if self.side == Side::Queries {
                self.read_limit(record)?;
            }
            record.group = self.read_group()?;
            if let Some(attributes) = &mut self.attributes {
                attributes.read(&self.table, &mut self.readers, record)?;
            }
        }
        if record.op != Op::Tick {
            self.read_id(record)?;
            self.refuse_repeat(record)?;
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

    fn object(&self) -> Option<String> {
        self.table.row_object()
    }

    fn cursor(&self) -> Option<Cursor> {
        let cursor = self.table.cursor().filter(|_| self.skipped_ahead == 0 && self.row_ahead.is_none())?;
        Some(Cursor { totals: (self.places.totals.0.to_bits(), self.places.totals.1), ..cursor })
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        let skipped = self.table.skip_to(cursor)?;
        if skipped {
            (self.skipped_ahead, self.row_ahead) = (0, None);
            self.places.totals = (f64::from_bits(cursor.totals.0), cursor.totals.1);
        }
        Ok(skipped)
    }

    fn cuts(&mut self) -> Option<&mut dyn Cuts> {
        let awaits = self.awaits_velocity || self.attributes.as_ref().is_some_and(AttributeReader::awaits_names);
        self.table.cuts().filter(|_| !(awaits && self.is_whole))
    }

    fn conventions(&self) -> Conventions {
        Conventions { decimal: self.readers.numbers.mark, day_first: self.readers.stamps.dates.day_first }
    }

    fn set_conventions(&mut self, Conventions { decimal, day_first }: Conventions) {
        let Readers { numbers, stamps, .. } = &mut self.readers;
        (numbers.mark, stamps.dates.day_first, self.is_whole) = (numbers.mark.or(decimal), day_first, false);
    }
}
