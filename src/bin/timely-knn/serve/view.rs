//! The job as of its last complete tick, and its answers as JSON.

use std::ops::ControlFlow;

use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use timely_knn::dynamic::{Found, Id, Pairs, Query};
use timely_knn::{Answer, Detail, Rejected};

use super::definitions::{self, RecordBuilder};
use super::events::{Boundary, Filter};
use super::limits;
use super::locks::lock;
use super::pending::PendingQuery;
use super::refusal::Refusal;
use super::rows::{self, Pair, RowFormat};
use super::shared::Shared;
use crate::clock::Time;
use crate::run::RunningJob;
use crate::sink::{Labels, Mode, Printer};
use crate::source::Run;

/// An answer, with a detail for each neighbour if the job has any.
pub type Answered = (Answer<Id, Id>, Vec<Detail>);

pub struct View<'a> {
    pub shared: &'a Shared,
    pub job: &'a mut RunningJob,
    pub point_labels: &'a Labels,
    pub query_labels: &'a Labels,
    pub last_tick: Time,
    /// The snapshot without a filter, kept because subscribers often come together, as after a restart.
    whole_snapshot: Option<Result<Bytes, Refusal>>,
}

impl<'a> View<'a> {
    pub fn new(shared: &'a Shared, job: &'a mut RunningJob, printer: &'a Printer, last_tick: Time) -> Self {
        let (point_labels, query_labels) = printer.labels();
        Self { shared, job, point_labels, query_labels, last_tick, whole_snapshot: None }
    }

    /// The last complete tick, as rows have it.
    pub fn time(&self) -> Value {
        rows::time(&self.shared.run.timing, self.last_tick)
    }

    fn pending(&self, id: Id) -> Option<PendingQuery> {
        lock(&self.shared.pending).queries.get(&id).cloned()
    }

    /// The query as a client last wrote it, and its id's text.
    pub fn query(&self, id: Id) -> Option<(Query, String)> {
        let Some(pending) = self.pending(id) else {
            return self.job.engine.queries(Some(id)).next().map(|query| (query, self.query_labels.text(id)));
        };
        let query = self.job.queries_in(&*pending.upsert?).next()?;
        Some((query, if id.is_hashed() { pending.id_text.into() } else { self.query_labels.text(id) }))
    }

    /// The ids that [`query`](Self::query) knows, with their texts, in no order.
    pub fn query_ids(&self) -> Vec<(Id, String)> {
        let (pending, mut ids) = (&lock(&self.shared.pending).queries, self.job.engine.query_ids());
        ids.retain(|id| !pending.contains_key(id));
        ids.extend(pending.iter().filter(|(_, query)| query.upsert.is_some()).map(|(&id, _)| id));
        let text = |id: Id| match pending.get(&id).filter(|_| id.is_hashed()) {
            Some(query) => query.id_text.to_string(),
            None => self.query_labels.text(id),
        };
        ids.into_iter().map(|id| (id, text(id))).collect()
    }

    fn record_builder(&self) -> RecordBuilder<'_> {
        RecordBuilder {
            spec: self.shared.inlets().spec,
            run: &self.shared.run,
            of_queries: &self.shared.settings.of_queries,
        }
    }

    pub fn definition(&self, id: Id) -> Option<Box<RawValue>> {
        let (query, text) = self.query(id)?;
        let has_label = !self.shared.settings.of_queries.keep.is_empty() && self.pending(id).is_none();
        let kept = if has_label { &self.query_labels.of(id).kept[..] } else { &[] };
        Some(definitions::stored(&query).unwrap_or_else(|| self.record_builder().query(&query, &text, kept)))
    }

    /// `None` if there is no such query.
    pub fn answer_of(&mut self, id: Id) -> Result<Option<Answered>, Refusal> {
        if let Some(pending) = self.pending(id) {
            return pending.upsert.map(|run| self.search(&run, usize::MAX)).transpose();
        }
        let mut found = None;
        self.job.engine.answers(Some(id), Pairs::InRange, &mut |(answer, details)| {
            found = Some((answer.clone(), details.to_vec()));
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    pub fn search(&mut self, run: &Run, most: usize) -> Result<Answered, Refusal> {
        let query = self.job.queries_in(run).take(1);
        let mut found = self.job.engine.ask(query)?;
        // Only the engine checks a search's `follow`, `exit_margin` and `dwell`.
        if let Some(Rejected::Query(_, reason)) = found.rejected.first() {
            return Err(Refusal::bad(reason.to_string()));
        }
        let (answer, _) = found.answers.pop().expect("a search that is not rejected has an answer");
        let count = answer.neighbors.len();
        if count > most {
            let beyond = format!("the answer has {count} points, and the limit is {most}: give a k or a smaller range");
            return Err(Refusal::too_much(beyond));
        }
        Ok((answer, found.details.pop().unwrap_or_default()))
    }

    pub fn reply(
        &self,
        found: &Answered,
        query: Option<Box<RawValue>>,
        unknown_names: &[String],
    ) -> Result<Bytes, Refusal> {
        #[derive(serde::Serialize)]
        struct Reply<'a> {
            time: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            query: Option<Box<RawValue>>,
            neighbors: Vec<Pair<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            unknown_names: &'a [String],
        }
        let form = RowFormat::new(&self.shared.run, self.point_labels);
        let neighbors = form.pairs(None, (&found.0, &found.1)).collect();
        let reply = Reply { time: self.time(), query, neighbors, unknown_names };
        self.shared.replies.hold(serde_json::to_vec(&reply).expect("a vector takes any bytes"))
    }

    /// A point's record and the answers that hold it, if it is live.
    pub fn point(&mut self, id: Id) -> Result<Option<Value>, Refusal> {
        let Some(point) = self.job.engine.point(id)? else { return Ok(None) };
        let holder = |(query, distance)| json!({ "query": self.query_labels.text(query), "distance": distance });
        let queries: Value = self.job.engine.holders(id, Pairs::InRange)?.into_iter().map(holder).collect();
        let record = self.record_builder().point(&point, &self.point_labels.text(id));
        Ok(Some(json!({ "time": self.time(), "point": record, "queries": queries })))
    }

    /// The first event of a stream, and the boundary that it goes on from. Pending queries come with a later tick.
    pub fn snapshot(&mut self, filter: &Filter) -> Result<(Bytes, Boundary), Refusal> {
        let (history, place) = (&self.shared.history, self.shared.history.end());
        if let Some(shared) = self.shared.replies.shared_snapshot(filter).filter(|&(_, from)| history.holds(from)) {
            return Ok(shared);
        }
        if *filter != Filter::default() {
            return Ok((self.write_snapshot(filter, place)?, place));
        }
        let whole = self.whole_snapshot.take().unwrap_or_else(|| self.write_snapshot(filter, place));
        Ok((self.whole_snapshot.insert(whole).clone()?, place))
    }

    /// The queries that may have rows which pass the filter. `None` stands for all.
    fn queries_for(&mut self, filter: &Filter) -> Result<Vec<Option<Id>>, Refusal> {
        let mut queries = filter.queries.clone();
        if queries.is_empty() {
            for &point in &filter.points {
                queries.extend(self.job.engine.holders(point, Pairs::Reported)?.into_iter().map(|(query, _)| query));
            }
            queries.sort_unstable();
            queries.dedup();
        }
        Ok(queries.into_iter().map(Some).chain((*filter == Filter::default()).then_some(None)).collect())
    }

    fn write_snapshot(&mut self, filter: &Filter, place: Boundary) -> Result<Bytes, Refusal> {
        fn add(event: &mut Vec<u8>, row: &impl serde::Serialize) -> ControlFlow<()> {
            event.extend((event.last() != Some(&b'[')).then_some(b','));
            serde_json::to_writer(&mut *event, row).expect("a vector takes any bytes");
            if event.len() > limits::SNAPSHOT_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
        let (mut event, run) = (place.event_head("snapshot").into_bytes(), &self.shared.run);
        let form = RowFormat::new(run, self.point_labels);
        for only in self.queries_for(filter)? {
            self.job.engine.answers(only, Pairs::Reported, &mut |found: Found| {
                let query = self.query_labels.text(found.0.query);
                if run.output.mode == Mode::Summaries {
                    return add(&mut event, &form.summary(&query, found));
                }
                let passes = |pair: &Pair| filter.points.is_empty() || filter.points.binary_search(&pair.point).is_ok();
                form.pairs(Some(&query), found).filter(passes).try_for_each(|pair| add(&mut event, &pair))
            })?;
            if event.len() > limits::SNAPSHOT_BYTES {
                let most = limits::SNAPSHOT_BYTES >> 20;
                let beyond = format!("the snapshot is beyond the limit of {most} MiB: follow single queries");
                return Err(Refusal::too_much(beyond));
            }
        }
        event.extend(Boundary::EVENT_END.bytes());
        self.shared.replies.hold_snapshot(filter, event, place)
    }
}
