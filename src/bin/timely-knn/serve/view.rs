//! The job as of its last complete tick, and its answers as JSON.

use std::ops::ControlFlow;

use bytes::Bytes;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use timely_knn::dynamic::{Id, Neighbors, Pairs};

use super::history::Cursor;
use super::limits;
use super::pending::PendingQuery;
use super::refusal::Refusal;
use super::shared::{Shared, lock};
use crate::clock::Time;
use crate::run::RunningJob;
use crate::sink::{Labels, Printer};
use crate::source::Run;

pub struct View<'a> {
    pub shared: &'a Shared,
    pub job: &'a mut RunningJob,
    pub point_labels: &'a Labels,
    pub query_labels: &'a Labels,
    last_tick: Time,
    /// Subscribers often come together, as after a restart.
    whole_snapshot: Option<Result<Bytes, Refusal>>,
}

impl<'a> View<'a> {
    pub fn new(shared: &'a Shared, job: &'a mut RunningJob, printer: &'a Printer, last_tick: Time) -> Self {
        let (point_labels, query_labels) = printer.labels();
        Self { shared, job, point_labels, query_labels, last_tick, whole_snapshot: None }
    }

    /// The last complete tick, as rows have it.
    pub fn time(&self) -> Value {
        let timing = &self.shared.run.timing;
        match Some(self.last_tick).filter(|&tick| tick > Time::MIN).and_then(|tick| timing.format(tick).ok()) {
            Some(date) if timing.has_dates() => date.into(),
            Some(integer) => integer.parse().unwrap_or_default(),
            None => Value::Null,
        }
    }

    pub fn pending(&self, id: Id) -> Option<PendingQuery> {
        lock(&self.shared.pending).queries.get(&id).cloned()
    }

    pub fn has_query(&self, id: Id) -> bool {
        let stands = self.job.engine.queries(Some(id)).next().is_some();
        self.pending(id).map_or(stands, |pending| pending.upsert.is_some())
    }

    /// `None` if there is no such query.
    pub fn neighbors(&mut self, id: Id) -> Result<Option<Neighbors>, Refusal> {
        if let Some(pending) = self.pending(id) {
            return pending.upsert.map(|run| self.search(&run, usize::MAX)).transpose();
        }
        let mut found = None;
        self.job.engine.answers(Some(id), Pairs::InRange, &mut |_, neighbors| {
            found = Some(neighbors);
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    pub fn search(&mut self, run: &Run, most: usize) -> Result<Neighbors, Refusal> {
        let found = self.job.search_all(self.job.queries_in(run).take(1))?.pop();
        let found = found.map(|answer| answer.neighbors).unwrap_or_default();
        let beyond =
            || format!("the answer has {} points, and the limit is {most}: give a k or a smaller range", found.len());
        if found.len() > most { Err(Refusal::too_much(beyond())) } else { Ok(found) }
    }

    pub fn answer(&self, neighbors: &Neighbors, unknown_names: &[String]) -> Result<Bytes, Refusal> {
        #[derive(serde::Serialize)]
        struct Answer<'a> {
            time: Value,
            neighbors: Vec<Pair<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            unknown_names: &'a [String],
        }
        let (labels, kept) = (self.point_labels, &kept_names(self.shared));
        let neighbors = neighbors.iter().map(|&neighbor| Pair { query: None, neighbor, labels, kept }).collect();
        let answer = Answer { time: self.time(), neighbors, unknown_names };
        self.shared.replies.hold(serde_json::to_vec(&answer).expect("a vector takes any bytes"))
    }

    /// The first event of a stream, and the cursor that goes on from it. Pending queries come with a later tick.
    pub fn snapshot(&mut self, query: Option<Id>) -> Result<(Bytes, Cursor), Refusal> {
        let (history, cursor) = (&self.shared.history, self.shared.history.end());
        if let Some(shared) = self.shared.replies.shared_snapshot(query).filter(|&(_, from)| history.holds(from)) {
            return Ok(shared);
        }
        if query.is_some() {
            return Ok((self.write_snapshot(query, cursor)?, cursor));
        }
        let whole = self.whole_snapshot.take().unwrap_or_else(|| self.write_snapshot(None, cursor));
        Ok((self.whole_snapshot.insert(whole).clone()?, cursor))
    }

    fn write_snapshot(&mut self, only: Option<Id>, cursor: Cursor) -> Result<Bytes, Refusal> {
        let (mut rows, kept) = (Vec::new(), &kept_names(self.shared));
        self.job.engine.answers(only, Pairs::Reported, &mut |query, neighbors| {
            let query = self.query_labels.text(query);
            neighbors.into_iter().try_for_each(|neighbor| {
                rows.push(b',');
                let pair = Pair { query: Some(&query), neighbor, labels: self.point_labels, kept };
                serde_json::to_writer(&mut rows, &pair).expect("a vector takes any bytes");
                if rows.len() > limits::SNAPSHOT_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        })?;
        if rows.len() > limits::SNAPSHOT_BYTES {
            let most = limits::SNAPSHOT_BYTES >> 20;
            return Err(Refusal::too_much(format!(
                "the snapshot is beyond the limit of {most} MiB: follow single queries"
            )));
        }
        self.shared.replies.hold_snapshot(only, self.shared.history.event("snapshot", cursor, rows.get(1..)), cursor)
    }
}

fn kept_names(shared: &Shared) -> Vec<String> {
    shared.run.output.point_attributes.iter().map(|name| format!("point.{}", name.trim())).collect()
}

/// A point in an answer, with the attributes that are `kept`.
struct Pair<'a> {
    query: Option<&'a str>,
    neighbor: (Id, f64),
    labels: &'a Labels,
    kept: &'a [String],
}

impl Serialize for Pair<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut object, (point, distance)) = (serializer.serialize_map(None)?, self.neighbor);
        self.query.iter().try_for_each(|query| object.serialize_entry("query", query))?;
        object.serialize_entry("point", &self.labels.text(point))?;
        object.serialize_entry("distance", &distance)?;
        for (place, name) in self.kept.iter().enumerate() {
            object.serialize_entry(name, &self.labels.of(point).kept[place])?;
        }
        object.end()
    }
}
