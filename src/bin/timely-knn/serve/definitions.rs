//! Writes what the engine holds as records that the server would take again.
//!
//! A query keeps the text that it came as. Points keep only their cells, and so do the queries of binary files, of live
//! inputs and of an earlier release.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use timely_knn::Coordinates;
use timely_knn::dynamic::expression::{ColumnKey, Owner, Row};
use timely_knn::dynamic::{Metric, Place, Query, Update};
use timely_knn::geo_types::{Geometry, LineString, Polygon};

use crate::run::{JobSpec, RunSettings};
use crate::sink::Labels;
use crate::table::{ColumnChoice, is_within, normal};

/// The text that the query came as, if it has kept one.
pub fn stored(query: &Query) -> Option<Box<RawValue>> {
    RawValue::from_string(query.position()?.point_attributes()?.definition()?).ok()
}

pub struct RecordBuilder<'a> {
    pub spec: JobSpec,
    pub run: &'a RunSettings,
    pub of_queries: &'a ColumnChoice,
}

impl RecordBuilder<'_> {
    pub fn point(&self, point: &Update, id: &str) -> Value {
        let (position, columns) = (point.position().expect("it is live"), &self.run.points.columns);
        let mut record = Map::new();
        if let Some(attributes) = position.point_attributes() {
            let of_flags = columns.conditions.names.iter().map(|mention| mention.name.clone());
            // A field comes after the object that holds it, and says nothing more.
            for name in columns.findings.names().into_iter().chain(columns.keep.clone()).chain(of_flags) {
                let is_covered = |outer: &String| is_within(&name.to_lowercase(), &outer.to_lowercase());
                if let Some(cell) = cell(&attributes.row, &name).filter(|_| !record.keys().any(is_covered)) {
                    record.insert(name, cell);
                }
            }
        }
        record.retain(|name, _| !name.starts_with("properties."));
        for (name, part) in self.place(position.position().at_rest()).into_iter().chain([("id", id.into())]) {
            if !record.keys().any(|other| normal(other) == name) {
                record.insert(name.to_owned(), part);
            }
        }
        record.into()
    }

    pub fn query(&self, query: &Query, id: &str, kept: &[Box<str>]) -> Box<RawValue> {
        let (position, limit) = query.position().zip(query.limit()).expect("it stands");
        let attributes = position.point_attributes().cloned().unwrap_or_default();
        let (extras, condition) = (attributes.extras(), attributes.condition.as_ref());
        let mentions = condition.iter().flat_map(|own| own.mentions()).filter(|it| it.owner == Owner::Query);
        let names = mentions.chain(&self.of_queries.conditions.names).map(|mention| mention.name.clone());
        let mut record: Map<_, _> =
            names.filter_map(|name| Some((name.clone(), cell(&attributes.row, &name)?))).collect();
        record.extend(self.of_queries.keep.iter().zip(kept).map(|(name, text)| (name.clone(), Value::from(&**text))));
        if let ([name], Some(&group)) = (&self.of_queries.group[..], query.group().filter(|group| !group.is_hashed()))
            && !name.contains(',')
        {
            record.insert(name.clone(), Labels::default().text(group).into());
        }
        let dwell =
            |time| if self.run.timing.has_dates() { json!(format!("{}s", time as f64 / 1e9)) } else { json!(time) };
        let place = if extras.follow.is_some() { Vec::new() } else { self.place(position.position().at_rest()) };
        let settings = [
            ("id", json!(id)),
            ("k", json!(limit.k())),
            ("radius", json!(limit.radius())),
            ("where", json!(condition.map(|own| own.text()))),
            ("follow", json!(extras.follow)),
            ("exit_margin", json!(extras.exit_margin)),
            ("dwell", extras.dwell.map(dwell).unwrap_or_default()),
        ];
        let members = place.into_iter().chain(settings).filter(|(_, value)| !value.is_null());
        record.extend(members.map(|(name, value)| (name.to_owned(), value)));
        if let Some(geometry) = record.remove("geometry") {
            let feature =
                json!({ "type": "Feature", "id": record.remove("id"), "geometry": geometry, "properties": record });
            return to_raw_value(&feature).expect("it is JSON");
        }
        to_raw_value(&record).expect("it is JSON")
    }

    /// The members of a record that give this place.
    fn place(&self, place: &Place) -> Vec<(&'static str, Value)> {
        let numbers: Vec<Value> = match place {
            Place::Shape(shape) => return vec![("geometry", geo_json(shape))],
            Place::Text(text) => {
                return vec![(if self.spec.metric == Metric::Hamming { "hash" } else { "text" }, json!(text))];
            }
            // A cast would show digits that were never given.
            Place::Singles(numbers) => {
                numbers.iter().map(|number| number.to_string().parse().unwrap_or_default()).collect()
            }
            Place::Doubles(numbers) => numbers.coordinates().iter().map(|&number| number.into()).collect(),
            Place::Track(track) => return self.place(track.position()),
        };
        let names: &[_] = match self.spec.metric {
            Metric::Haversine => &["lat", "lon"],
            Metric::Euclidean | Metric::Manhattan if self.spec.latitude_first && !self.spec.shapes => &["lat", "lon"],
            Metric::Euclidean | Metric::Manhattan if matches!(numbers.len(), 2 | 3) => &["x", "y", "z"],
            _ => return vec![("vector", numbers.into())],
        };
        names.iter().copied().zip(numbers).collect()
    }
}

/// A cell whose text is JSON becomes that value. A number stays a text if parsing would change its digits.
fn cell(row: &Row, name: &str) -> Option<Value> {
    let text = Some(row.text(ColumnKey::of(name))).filter(|text| !text.is_empty())?;
    let is_faithful = |value: &Value| match value {
        Value::Number(number) => number.to_string() == text || text.contains('.') && !text.contains(['e', 'E']),
        other => !other.is_string() && !other.is_null(),
    };
    Some(text.parse().ok().filter(is_faithful).unwrap_or_else(|| text.into()))
}

fn geo_json(shape: &Geometry) -> Value {
    let line = |line: &LineString| line.coords().map(|at| json!([at.x, at.y])).collect::<Value>();
    let rings =
        |polygon: &Polygon| [polygon.exterior()].into_iter().chain(polygon.interiors()).map(line).collect::<Value>();
    let (kind, coordinates) = match shape {
        Geometry::MultiPoint(all) => ("MultiPoint", all.iter().map(|at| json!([at.x(), at.y()])).collect()),
        Geometry::LineString(one) => ("LineString", line(one)),
        Geometry::MultiLineString(all) => ("MultiLineString", all.iter().map(line).collect()),
        Geometry::Polygon(one) => ("Polygon", rings(one)),
        Geometry::MultiPolygon(all) => ("MultiPolygon", all.iter().map(rings).collect()),
        _ => unreachable!("the readers give no other shapes"),
    };
    json!({ "type": kind, "coordinates": coordinates })
}
