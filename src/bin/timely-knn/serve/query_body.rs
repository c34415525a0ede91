//! Makes one record of a query's body: an object, a GeoJSON feature or a bare geometry, with the id of its route.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use serde_json::value::{RawValue, to_raw_value};
use timely_knn::dynamic::meaning::is_one_edit;

use super::refusal::Refusal;
use crate::fault::quoted;
use crate::source::Checked;
use crate::table::{ColumnChoice, normal};

/// A member that is one edit from one of these would pass for an attribute, and leave the query asking something else.
const SETTINGS: [&str; 5] = ["radius", "where", "follow", "dwell", "exit_margin"];

/// In a list, the id of a query that was put under another one than the column of `--query-id` has.
const PUT_AS: &str = "put_as";

/// Values stay as they were written, so that a number is read as it would be in a file.
type Members = BTreeMap<String, Box<RawValue>>;

#[derive(Clone)]
pub struct QueryBody {
    /// `None` for a plain object.
    geometry: Option<Box<RawValue>>,
    members: Members,
    /// The outermost members, as they came.
    written: Members,
}

impl QueryBody {
    pub fn parse(bytes: &[u8], encoding: Option<&'static Encoding>) -> Result<Self, Refusal> {
        let (text, encoding, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
        if is_malformed {
            return Err(Refusal::bad(format!("the body is not {}", encoding.name())));
        }
        let object = |text: &str, what: &str| {
            serde_json::from_str::<Option<Members>>(text)
                .map(Option::unwrap_or_default)
                .map_err(|error| Refusal::bad(format!("{what} must be one JSON object: {error}")))
        };
        let mut members = object(&text, "the body")?;
        let written = members.clone();
        let has = |name| members.contains_key(name);
        let kind = members.get("type").map(|kind| kind.get().trim_matches('"'));
        let geometry = if has("geometry") && (has("properties") || kind == Some("Feature")) {
            members.remove("type");
            let geometry = members.remove("geometry");
            if let Some(properties) = members.remove("properties") {
                let mut properties = object(properties.get(), "the properties")?;
                properties.retain(|name, value| !is_blank(value) || !members.contains_key(name));
                members.extend(properties);
            }
            geometry
        } else if kind == Some("FeatureCollection") {
            return Err(Refusal::bad("a query is one feature, and this is a collection: put each under its own id"));
        } else if has("coordinates")
            && kind.is_some_and(|kind| ["Point", "LineString", "Polygon"].contains(&kind.trim_start_matches("Multi")))
        {
            Some(raw(&members.extract_if(.., |name, _| name == "type" || name == "coordinates").collect::<Members>()))
        } else {
            None
        };
        Ok(Self { geometry, members, written })
    }

    /// A member that is null or empty counts as missing.
    fn member(&self, name: &str) -> Option<&RawValue> {
        let (name, mut members) = (normal(name), self.members.iter());
        members.find(|(other, _)| normal(other) == name).map(|(_, value)| &**value).filter(|value| !is_blank(value))
    }

    /// The name that the `flag` gives, or else the `usual` one, if the query has such a member.
    fn name_for<'a>(&self, flag: &'a Option<String>, usual: &'a str) -> Option<&'a str> {
        flag.as_deref().into_iter().chain([usual]).find(|name| self.member(name).is_some())
    }

    /// The id of a query in a list, which may lack the column that the `flag` names.
    pub fn id(&self, flag: Option<&str>) -> Option<String> {
        let id = flag.iter().flat_map(|&name| [PUT_AS, name]).chain(["id"]).find_map(|name| self.member(name))?.get();
        serde_json::from_str(id).ok().or_else(|| id.parse::<serde_json::Number>().ok().map(|_| id.to_owned()))
    }

    /// Whether the query has an operation, in which case its id may come again in the same list.
    pub fn has_op(&self, flags: &ColumnChoice) -> bool {
        self.member(flags.op.as_deref().unwrap_or("op")).is_some()
    }

    /// Whether the query has its own `k`, and whether it is a range.
    pub fn limits(&self, flags: &ColumnChoice) -> (bool, bool) {
        let is_shape = self.geometry.as_ref().is_some_and(|it| !is_blank(it) && !it.get().contains("\"Point\""));
        (self.name_for(&flags.k, "k").is_some(), is_shape || self.name_for(&flags.radius, "radius").is_some())
    }

    /// Takes out a member that has had no effect, and says whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        let had_it = self.member(name).is_some();
        let properties = self.written.get("properties").filter(|_| had_it && self.geometry.is_some());
        if let Some(mut properties) = properties.and_then(|it| serde_json::from_str::<Members>(it.get()).ok()) {
            properties.retain(|other, _| normal(other) != name);
            self.written.insert("properties".to_owned(), raw(&properties));
        }
        self.written.retain(|other, _| normal(other) != name);
        had_it
    }

    /// One line with the id first, and then the members as they came. `flag` is that of [`id`](Self::id).
    pub fn definition(&self, id: &str, flag: Option<&str>) -> String {
        let mut own = self.clone();
        if self.id(None).is_some_and(|other| other != id) {
            own.remove("id");
        }
        let mut written = own.written;
        written.retain(|name, value| normal(name) != "id" && !(normal(name) == "k" && is_blank(value)));
        if flag.is_some_and(|name| self.member(name).is_some()) && self.id(flag).is_some_and(|other| other != id) {
            written.insert(PUT_AS.to_owned(), raw(&id));
        }
        let comma = if written.is_empty() { "" } else { "," };
        on_one_line(&format!("{{\"id\":{}{comma}{}", raw(&id), &raw(&written).get()[1..]))
    }

    /// Queries that have the same layout can be read as one table.
    pub fn layout(&self, flags: &ColumnChoice) -> (Vec<String>, bool, bool) {
        let follows = self.name_for(&flags.follow, "follow").is_some();
        (self.members.keys().cloned().collect(), self.geometry.is_some(), follows)
    }

    /// Refuses a member that is one edit from a [setting](SETTINGS), unless a flag or the condition names it.
    fn refuse_slips(&self, flags: &ColumnChoice) -> Result<(), Refusal> {
        let condition = self.members.iter().find(|(name, _)| normal(name) == "where");
        let condition = condition.map(|(_, text)| text.get().to_lowercase()).unwrap_or_default();
        let in_flags =
            flags.conditions.names.iter().map(|mention| &*mention.name).chain(flags.conditions.own.as_deref());
        let in_flags: Vec<_> = in_flags.chain(flags.mentioned()).map(normal).collect();
        for name in self.members.keys().map(|name| normal(name)) {
            let is_named = || in_flags.contains(&name) || condition.contains(&format!("query.{name}"));
            if let Some(meant) = SETTINGS.into_iter().find(|setting| is_one_edit(&name, setting) && !is_named()) {
                return Err(Refusal::bad(format!(
                    "the member {} looks like a slip for {meant}: correct or rename it",
                    quoted(&name)
                )));
            }
        }
        Ok(())
    }

    /// A line of JSON Lines, and how to read it.
    pub fn into_record(mut self, id: &str, flags: &ColumnChoice) -> Result<(Vec<u8>, ColumnChoice), Refusal> {
        self.members.retain(|name, _| normal(name) != "id");
        self.members.insert("id".to_owned(), raw(&id));

        self.refuse_slips(flags)?;
        let follow = self.name_for(&flags.follow, "follow").map(Into::into);
        let mut choice = ColumnChoice { follow, ..flags.clone() };
        if choice.follow.is_some() {
            self.geometry.take_if(|geometry| is_blank(geometry));
        }
        let has_where = self.members.keys().any(|name| normal(name) == "where");
        match flags.conditions.own.as_deref().map(normal).filter(|own| has_where && own != "where") {
            Some(own) if self.members.keys().any(|name| normal(name) == own) => {
                return Err(Refusal::bad(format!("the query has both where and {own}: join them with AND")));
            }
            _ if has_where => choice.conditions.own = Some("where".to_owned()),
            _ => {}
        }
        let record = match self.geometry {
            None => raw(&self.members),
            Some(geometry) => {
                choice.coords.clear();
                raw(&BTreeMap::from([("geometry", geometry), ("properties", raw(&self.members))]))
            }
        };
        Ok((on_one_line(record.get()).into_bytes(), choice))
    }
}

/// Stores a query's [definition](QueryBody::definition) in its record. Unless the query or a flag gave the `k`, the
/// default is written out: a list that also has ranges would be refused for a query without a limit.
pub fn add_definition(record: &mut Checked, mut definition: String, has_k: bool) {
    if let Some(k) = record.change.as_ref().and_then(|change| change.limit?.k()).filter(|_| !has_k) {
        definition.insert_str(definition.len() - 1, &format!(",\"k\":{k}"));
    }
    record.attributes.iter_mut().for_each(|attributes| attributes.add_definition(&definition));
}

fn is_blank(value: &RawValue) -> bool {
    matches!(value.get(), "null" | "\"\"")
}

/// JSON has line ends only between its values.
fn on_one_line(json: &str) -> String {
    json.replace(['\n', '\r'], " ")
}

fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("it has only text for keys")
}
