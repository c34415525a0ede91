//! Pairs and summaries as JSON, with the members that the output's rows have.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use timely_knn::Summary;
use timely_knn::dynamic::{Found, Id};

use crate::clock::{Time, Timing};
use crate::run::RunSettings;
use crate::sink::Labels;

pub fn time(timing: &Timing, time: Time) -> Value {
    match Some(time).filter(|&time| time > Time::MIN).and_then(|time| timing.format(time).ok()) {
        Some(date) if timing.has_dates() => date.into(),
        Some(integer) => integer.parse().unwrap_or_default(),
        None => Value::Null,
    }
}

pub struct RowFormat<'a> {
    run: &'a RunSettings,
    labels: &'a Labels,
    /// The names of the points' attributes that are kept.
    kept: Vec<String>,
}

/// A point in an answer.
pub struct Pair<'a> {
    form: &'a RowFormat<'a>,
    query: Option<&'a str>,
    pub point: Id,
    distance: f64,
    closest_at: Option<Time>,
}

impl<'a> RowFormat<'a> {
    /// `labels` are those of the points.
    pub fn new(run: &'a RunSettings, labels: &'a Labels) -> Self {
        let kept = run.output.point_attributes.iter().map(|name| format!("point.{}", name.trim())).collect();
        Self { run, labels, kept }
    }

    pub fn pairs(&'a self, query: Option<&'a str>, (answer, details): Found<'a>) -> impl Iterator<Item = Pair<'a>> {
        answer.neighbors.iter().enumerate().map(move |(place, &(point, distance))| {
            let closest_at = details.get(place).and_then(|detail| detail.closest_at);
            Pair { form: self, query, point, distance, closest_at }
        })
    }

    pub fn summary(&self, query: &str, (answer, details): Found) -> Value {
        let Summary { found, distance, values, .. } = Summary::of(answer, details.iter().map(|it| it.values.clone()));
        let (mut row, output) =
            (serde_json::json!({ "query": query, "found": found, "distance": distance }), &self.run.output);
        for (place, name) in output.means.iter().enumerate() {
            row[format!("mean.{}", name.trim())] = values.number(place).into();
        }
        for (place, name) in output.votes.iter().enumerate() {
            row[format!("vote.{}", name.trim())] = values.text(place).into();
        }
        row
    }
}

impl Serialize for Pair<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut object, RowFormat { run, labels, kept }) = (serializer.serialize_map(None)?, self.form);
        self.query.iter().try_for_each(|query| object.serialize_entry("query", query))?;
        object.serialize_entry("point", &labels.text(self.point))?;
        object.serialize_entry("distance", &self.distance)?;
        if run.output.has_moments {
            let moment = self.closest_at.map(|moment| time(&run.timing, run.timing.rounded(moment)));
            object.serialize_entry("closest_at", &moment)?;
        }
        for (place, name) in kept.iter().enumerate() {
            object.serialize_entry(name, &labels.of(self.point).kept[place])?;
        }
        object.end()
    }
}
