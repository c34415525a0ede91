//! Makes one record of a query's body: an object, a GeoJSON feature or a bare geometry, with the id of its route.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use serde_json::value::{RawValue, to_raw_value};
use timely_knn::dynamic::meaning::is_one_edit;

use super::refusal::Refusal;
use crate::fault::quoted;
use crate::table::{ColumnChoice, normal};

/// A member that is one edit from one of these would pass for an attribute, and leave the query asking something else.
const SETTINGS: [&str; 5] = ["radius", "where", "follow", "dwell", "exit_margin"];

/// Values stay as they were written, so that a number is read as it would be in a file.
type Members = BTreeMap<String, Box<RawValue>>;

pub struct QueryBody {
    /// Unless it is a plain object.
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
                members.extend(object(properties.get(), "the properties")?);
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

    /// Unless it is null or empty.
    fn member(&self, name: &str) -> Option<&RawValue> {
        let (name, mut members) = (normal(name), self.members.iter());
        members.find(|(other, _)| normal(other) == name).map(|(_, value)| &**value).filter(|value| !is_blank(value))
    }

    /// For one of many. A list that the server gave has its ids in `id`, whatever column the `flag` names.
    pub fn id(&self, flag: Option<&str>) -> Option<String> {
        let id = flag.and_then(|name| self.member(name)).or_else(|| self.member("id"))?.get();
        serde_json::from_str(id).ok().or_else(|| id.parse::<serde_json::Number>().ok().map(|_| id.to_owned()))
    }

    /// Whether it is a change, of which one id may well have several.
    pub fn has_op(&self, flags: &ColumnChoice) -> bool {
        self.member(flags.op.as_deref().unwrap_or("op")).is_some()
    }

    /// Whether it has its own `k`, and whether it is a range.
    pub fn limits(&self, flags: &ColumnChoice) -> (bool, bool) {
        let has = |flag: &Option<String>, usual| {
            flag.iter().map(String::as_str).chain([usual]).any(|name| self.member(name).is_some())
        };
        let is_shape = self.geometry.as_ref().is_some_and(|it| !is_blank(it) && !it.get().contains("\"Point\""));
        (has(&flags.k, "k"), is_shape || has(&flags.radius, "radius"))
    }

    /// One line with the id first, and then the members as they came.
    pub fn definition(&self, id: &str) -> String {
        let mut written = self.written.clone();
        written.retain(|name, _| normal(name) != "id");
        let properties = written.get("properties").and_then(|it| serde_json::from_str::<Members>(it.get()).ok());
        if let Some(mut properties) =
            properties.filter(|_| self.geometry.is_some() && self.id(None).is_some_and(|own| own != id))
        {
            properties.retain(|name, _| normal(name) != "id");
            written.insert("properties".to_owned(), raw(&properties));
        }
        let comma = if written.is_empty() { "" } else { "," };
        on_one_line(&format!("{{\"id\":{}{comma}{}", raw(&id), &raw(&written).get()[1..]))
    }

    /// Queries that have the same can be read as one table.
    pub fn layout(&self, flags: &ColumnChoice) -> (Vec<String>, bool, bool) {
        (self.members.keys().cloned().collect(), self.geometry.is_some(), self.followed(flags).is_some())
    }

    /// The name of the member that has the point to follow, if there is one.
    fn followed(&self, flags: &ColumnChoice) -> Option<String> {
        flags
            .follow
            .iter()
            .map(String::as_str)
            .chain(["follow"])
            .find(|name| self.member(name).is_some())
            .map(Into::into)
    }

    /// A member that a flag or the condition names is meant as it is.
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
        let mut choice = ColumnChoice { follow: self.followed(flags), ..flags.clone() };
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
