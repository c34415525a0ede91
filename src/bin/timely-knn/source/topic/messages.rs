//! Messages as the rows of a table, where the key stands in for a missing id and the broker's stamp for a missing time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;
use serde_json::value::RawValue;

use crate::clock::{MILLISECOND, StampKind, Time};
use crate::fault::{Fault, bad, quoted};
use crate::limits;
use crate::source::bytes::lines::Lines;
use crate::source::bytes::lookahead::Lookahead;
use crate::source::formats::json::{self, JsonTable};
use crate::source::formats::json_objects::Objects;
use crate::table::{
    CellType, ColumnChoice, Cursor, GeometryColumn, GroupCensus, HeaderMatch, Record, Records, Sample, Schema, Table,
    Typed, VisitField, decode, match_header, normal,
};

const TOMBSTONE: &[u8] = br#"{"__deleted":true}"#;

#[derive(Default)]
struct Message {
    value: Vec<u8>,
    key: Vec<u8>,
    /// In milliseconds, and of the kind that the other stamps are.
    stamp: Option<(StampKind, i64)>,
}

/// Turns one message at a time into a record.
pub struct MessageReader {
    pub records: Box<dyn Records>,
    /// The decoder owns the table, so this is how a message gets there.
    next: Arc<Mutex<Message>>,
    /// That of the sample's own stamp, until the run says otherwise.
    pub kind: StampKind,
    /// The name of the id, if the messages' values have their own. A key then only stands for that.
    own_id: Option<String>,
}

impl MessageReader {
    pub fn new(sample: &Sample, choice: &ColumnChoice, census: &GroupCensus) -> Result<(Self, Schema)> {
        let mut json = open_json(&sample.value, choice).context("a message must be a JSON object")?;
        let id_name = normal(choice.id.as_deref().unwrap_or("id"));
        let own_id = json.names().iter().any(|name| normal(name) == id_name).then_some(id_name);
        let mut column = |given: &Option<String>, usual: &[&str], adds: bool| {
            let find = |name: &str| json.names().iter().position(|found| normal(found) == normal(name));
            match given {
                Some(name) => find(name),
                None if sample.value.is_empty() => None,
                None => usual.iter().find_map(|name| find(name)).or_else(|| adds.then(|| json.reserve(usual[0]))?),
            }
        };
        let (id, time) =
            (column(&choice.id, &["id"], sample.has_key), column(&choice.time, &["time", "timestamp"], true));
        let next = Arc::<Mutex<Message>>::default();
        let table =
            Messages { json, next: Arc::clone(&next), current: Message::default(), is_sampling: true, id, time };
        let (mut records, schema) = decode(table, choice, census)?;
        let mut first = Record::default();
        let kind = records.read(&mut first).ok().and(first.stamp).map_or(StampKind::Date, |(kind, _)| kind);
        records.skip_to(Cursor::default())?;
        Ok((Self { records, next, kind, own_id }, schema))
    }

    pub fn read(&mut self, message: &BorrowedMessage, record: &mut Record) -> Result<(), Fault> {
        let (value, mut key) =
            (message.payload().filter(|value| !value.is_empty()), Cow::from(message.key().unwrap_or_default()));
        if let Some(name) = self.own_id.as_ref().filter(|_| value.is_none()) {
            key = id_in_key(key, name)?;
        }
        let value = value.unwrap_or(TOMBSTONE);
        if value.len() > limits::RECORD_BYTES {
            return Err(bad!("the record is longer than the limit of {} MiB", limits::RECORD_BYTES >> 20));
        }
        let mut next = self.next.lock().expect("a panic ends the process");
        value.clone_into(&mut next.value);
        (*key).clone_into(&mut next.key);
        next.stamp = message.timestamp().to_millis().map(|stamp| (self.kind, stamp));
        drop(next);
        self.records.read(record).map(drop)
    }
}

/// The id that a tombstone's key stands for. Kafka Connect writes keys in JSON: `"7"`, `{"id":7}`, or either of those
/// as the `payload` beside a `schema`. `name` is the id's, in normal form.
fn id_in_key<'a>(key: Cow<'a, [u8]>, name: &str) -> Result<Cow<'a, [u8]>, Fault> {
    let unknown = || bad!("the key {} of a tombstone does not tell which id it deletes", quoted(&key));
    // A binary key, such as Avro's or a long's, starts with a control byte. As text it would delete nothing.
    if key.first().is_some_and(u8::is_ascii_control) {
        return Err(unknown());
    }
    let Ok(mut json) = serde_json::from_slice::<&RawValue>(&key) else { return Ok(key) };
    for _ in 0..limits::JSON_NESTING {
        let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()) else { break };
        let named = members.iter().find(|(member, _)| name.split('.').any(|part| part == normal(member)));
        let payload = members.get("payload").filter(|_| members.contains_key("schema"));
        let only = members.values().next().filter(|_| members.len() == 1);
        json = named.map(|(_, value)| value).or(payload).or(only).ok_or_else(unknown)?;
    }
    match json.get().as_bytes() {
        [b'{' | b'[', ..] | b"null" => Err(unknown()),
        plain => Ok(serde_json::from_slice(plain).map_or_else(|_| plain.to_vec(), String::into_bytes).into()),
    }
}

/// A table whose columns are the keys of this object.
pub fn open_json(value: &[u8], choice: &ColumnChoice) -> Result<JsonTable> {
    let line: Vec<_> = value.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect();
    let objects = Objects::new(Lines::new(Lookahead::new(io::Cursor::new(line)), None), true);
    json::open(objects, &choice.mentioned(), true, &|names| match_header(names, choice) != HeaderMatch::No)
}

struct Messages {
    json: JsonTable,
    next: Arc<Mutex<Message>>,
    current: Message,
    /// Until `skip_to`, the one row is the sample.
    is_sampling: bool,
    id: Option<usize>,
    time: Option<usize>,
}

impl Table for Messages {
    fn advance(&mut self) -> Result<bool, Fault> {
        if self.is_sampling {
            self.current.key = b"sample".into();
            return self.json.advance();
        }
        std::mem::swap(&mut self.current, &mut self.next.lock().expect("a panic ends the process"));
        self.json.take_record(&mut self.current.value)
    }

    fn skip_to(&mut self, _: Cursor) -> Result<bool> {
        self.is_sampling = false;
        Ok(true)
    }

    #[inline]
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>, Fault> {
        let cell = self.json.cell(column)?;
        Ok(if cell.is_empty() && Some(column) == self.id { self.current.key.as_slice().into() } else { cell })
    }

    #[inline]
    fn typed(&self, column: usize) -> Option<Typed<'_>> {
        let is_missing = Some(column) == self.time && self.json.cell(column).is_ok_and(|cell| cell.is_empty());
        self.current.stamp.filter(|_| is_missing).map(|(kind, stamp)| match kind {
            StampKind::Integer => Typed::Integer(stamp),
            StampKind::Date => Typed::Date(Time::from(stamp) * MILLISECOND),
        })
    }

    fn names(&self) -> &[String] {
        self.json.names()
    }

    fn reserve(&mut self, name: &str) -> Option<usize> {
        self.json.reserve(name)
    }

    fn has_shown_all_names(&self) -> bool {
        false
    }

    fn for_each_path(&self, bulk: Option<&str>, visit: &mut dyn FnMut(&str)) {
        self.json.for_each_path(bulk, visit);
    }

    fn for_each_field(&self, bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
        self.json.for_each_field(bulk, visit)
    }

    fn select(&mut self, used: &[usize], forbidden: &[&'static str]) -> Result<()> {
        self.json.select(used, forbidden)
    }

    fn peek(&mut self, column: usize, is_good: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        self.json.peek(column, is_good)
    }

    fn cell_type(&self, column: usize) -> CellType {
        self.json.cell_type(column)
    }

    fn has_single_vectors(&self, column: usize) -> bool {
        self.json.has_single_vectors(column)
    }

    fn geometries(&self) -> Vec<GeometryColumn> {
        self.json.geometries()
    }

    fn line(&self) -> u64 {
        self.json.line()
    }

    fn row_text(&self) -> String {
        self.json.row_text()
    }
}
