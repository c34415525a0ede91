//! Drives the library's engine through each call, and copies it into a richer layout when a call needs one.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use timely_knn::dynamic::expression::{Attributes, Cell};
use timely_knn::dynamic::{Builder, Checks, Engine, Id, Job, Output, Pairs, Part, Position, Query, Update};
use timely_knn::{Cause, EngineError, Snapshot};

use crate::batch::{Batch, id_key};
use crate::columns::{Column, Times};
use crate::ids::IdBook;
use crate::migration;
use crate::plan::{Layout, Settings};
use crate::report::{Answers, Changes};
use crate::signals::Signals;

/// The workers cannot leave off a round of searches, so an interrupted call leaves at most this many running.
const SEARCHES_AT_ONCE: usize = 2048;

pub fn exception(error: impl Into<EngineError>) -> PyErr {
    match error.into() {
        EngineError::Io(error) => error.into(),
        error @ (EngineError::Config(_) | EngineError::Snapshot(_) | EngineError::TimeWentBack { .. }) => {
            PyValueError::new_err(error.to_string())
        }
        error => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The rows were checked before they were sent.
fn accepted(output: Result<Output, EngineError>) -> PyResult<Output> {
    match output.map_err(exception)? {
        output if output.rejected.is_empty() => Ok(output),
        _ => Err(PyRuntimeError::new_err("another thread changed the positions during the call, and some became bad")),
    }
}

fn builder(settings: &Settings, job: &Job, signals: &Arc<Signals>) -> Result<Builder, EngineError> {
    let signals = Arc::clone(signals);
    Ok(settings.builder(job)?.interactive(move || signals.look()))
}

pub struct Driver {
    engine: Engine,
    checks: Checks,
    settings: Settings,
    pub layout: Layout,
    pub points: IdBook,
    pub queries: IdBook,
    pub signals: Arc<Signals>,
    /// How many of the latest call's rows have been sent.
    pub sent: usize,
    /// That of the latest `search_then_push`.
    scored_k: Option<usize>,
}

impl Driver {
    /// A saved engine comes with the books of its points and queries.
    pub fn start(
        settings: Settings,
        mut layout: Layout,
        saved: Option<(Snapshot<&mut dyn Read>, [IdBook; 2])>,
        signals: Arc<Signals>,
    ) -> Result<Self, EngineError> {
        let (was_named, is_old) =
            (layout.named, saved.as_ref().is_some_and(|(snapshot, _)| Job::saved_in(snapshot).is_none()));
        // Its numbers may be negative.
        layout.named |= is_old;
        let job = settings.job(layout)?;
        let builder = builder(&settings, &job, &signals)?;
        let (engine, [points, queries]) = match saved {
            None => (builder.start()?, Default::default()),
            Some((snapshot, _)) if is_old => {
                let mut loader = builder.load(snapshot.time())?;
                let books = migration::load(snapshot, was_named, &mut loader)?;
                (loader.finish()?, books)
            }
            Some((snapshot, books)) => (builder.restore(snapshot)?, books),
        };
        Ok(Self {
            engine,
            checks: Checks::new(&job)?,
            settings,
            layout,
            points,
            queries,
            signals,
            sent: 0,
            scored_k: None,
        })
    }

    /// Checks every row, and then makes room for them.
    fn prepare(&mut self, batch: &Batch) -> PyResult<Layout> {
        let layout = batch.grow(self.layout, self.engine.job().metric);
        if layout == self.layout {
            return batch.check(&self.checks).map(|()| layout);
        }
        if self.layout.length.is_none() && layout.length.is_some() {
            batch.check_first_hashes()?;
        }
        let job = self.settings.job(layout).map_err(exception)?;
        let checks = Checks::new(&job).map_err(exception)?;
        batch.check(&checks)?;
        self.engine = self.copy_as(&job, layout.conditions && !self.layout.conditions).map_err(exception)?;
        (self.layout, self.checks) = (layout, checks);
        Ok(layout)
    }

    fn copy_as(&mut self, job: &Job, adds_ids: bool) -> Result<Engine, EngineError> {
        let mut loader = builder(&self.settings, job, &self.signals)?.load(self.engine.time())?;
        let with_id = |&id: &Id, old: Position| {
            let row = [(id_key(), Cell::new(&self.points.text(id)))].into_iter().collect();
            old.position().clone().with(Attributes { row, condition: None })
        };
        self.engine
            .parts(&mut |part| loader.add(if adds_ids { part.map(|id| id, with_id, |group| group) } else { part }))?;
        loader.add(Part::Queries(self.engine.queries(None).collect()))?;
        loader.finish()
    }

    /// The latest time, once there has been one.
    pub fn time(&self) -> Option<i64> {
        self.engine.time().try_into().ok()
    }

    /// Sends rows until they end or a signal comes, and waits for their output.
    #[inline]
    fn send(
        &mut self,
        (rows, times): (usize, &Times),
        mut send_row: impl FnMut(&mut Self, i128, usize) -> Result<(), EngineError>,
    ) -> PyResult<Output> {
        let latest = self.engine.time();
        self.engine.send_time(times.of(0, latest)).map_err(exception)?;
        while self.sent < rows && !self.signals.has_raised() {
            send_row(self, times.of(self.sent, latest), self.sent).map_err(exception)?;
            self.sent += 1;
        }
        accepted(self.engine.flush())
    }

    /// The output has all that was sent, so the ids that are gone will not be needed again.
    fn changes(&mut self, output: Output) -> Changes {
        let changes = Changes::of(&output, &self.queries, &self.points);
        output
            .points
            .into_iter()
            .for_each(|(id, cause, _)| self.points.set_live(id, matches!(cause, Cause::New | Cause::Moved)));
        self.points.forget_dead();
        self.queries.forget_dead();
        changes
    }

    fn scores(&mut self, mut output: Output) -> (Answers, Changes) {
        let answers: Vec<_> = output.answers.drain(..).map(|(answer, _)| answer.neighbors).collect();
        (Answers::of(&answers, &self.points, |_| self.scored_k), self.changes(output))
    }

    #[inline]
    fn point(&mut self, batch: &Batch, row: usize) -> Update {
        let point = batch.point(row, self.layout);
        self.points.note(*point.key(), batch.ids.as_ref(), row);
        point
    }

    pub fn push(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        self.prepare(batch)?;
        let output = self.send((batch.len(), times), |driver, time, row| {
            let point = driver.point(batch, row);
            driver.engine.send_point(time, point)
        })?;
        Ok(self.changes(output))
    }

    pub fn watch(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        let layout = self.prepare(batch)?;
        let output = self.send((batch.len(), times), |driver, time, row| {
            let query = batch.query(row, layout, &driver.checks);
            driver.queries.note(*query.key(), batch.ids.as_ref(), row);
            driver.queries.set_live(*query.key(), true);
            driver.engine.send_query(time, query)
        })?;
        Ok(self.changes(output))
    }

    pub fn remove(&mut self, ids: &Column, of_queries: bool, times: &Times) -> PyResult<Changes> {
        let output = self.send((ids.len(), times), |driver, time, row| match ids.id(row) {
            id if id.number().is_none() && !driver.layout.named => driver.engine.send_time(time),
            id if of_queries => {
                driver.queries.set_live(id, false);
                driver.engine.send_query(time, Query::delete(id))
            }
            id => driver.engine.send_point(time, Update::delete(id)),
        })?;
        Ok(self.changes(output))
    }

    /// The first of these ids that no standing query has.
    pub fn first_unknown(&self, ids: &Column) -> Option<usize> {
        let is_alike = matches!(ids, Column::Texts(_)) == self.queries.are_texts;
        (0..ids.len()).find(|&row| !is_alike || self.engine.queries(Some(ids.id(row))).next().is_none())
    }

    pub fn answer(&mut self, id: &Column) -> PyResult<Option<Answers>> {
        let (is_known, mut found) = (self.first_unknown(id).is_none(), None);
        let take = &mut |_, neighbors| {
            found = is_known.then(|| Answers::of(&[neighbors], &self.points, |_| None));
            ControlFlow::Break(())
        };
        self.engine.answers(Some(id.id(0)), Pairs::InRange, take).map_err(exception)?;
        Ok(found)
    }

    pub fn search(&mut self, batch: &Batch) -> PyResult<Answers> {
        let (layout, mut answers) = (self.prepare(batch)?, Vec::with_capacity(batch.len()));
        for start in (0..batch.len()).step_by(SEARCHES_AT_ONCE) {
            let rows = start..batch.len().min(start + SEARCHES_AT_ONCE);
            let output = accepted(self.engine.search(rows.map(|row| batch.query(row, layout, &self.checks))))?;
            answers.extend(output.answers.into_iter().map(|(answer, _)| answer.neighbors));
        }
        Ok(Answers::of(&answers, &self.points, |row| batch.limit(row, &self.checks).ok()?.k()))
    }

    /// All the rows have one limit.
    pub fn search_then_push(&mut self, batch: &Batch, times: &Times) -> PyResult<(Answers, Changes)> {
        self.prepare(batch)?;
        let limit = batch.limit(0, &self.checks).map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.scored_k = limit.k();
        let output = self.send((batch.len(), times), |driver, time, row| {
            let point = driver.point(batch, row);
            driver.engine.send_search_then_point(time, point, limit)
        })?;
        Ok(self.scores(output))
    }

    /// Waits for the rows that an interrupted `search_then_push` had sent.
    pub fn finish_scores(&mut self) -> PyResult<(Answers, Changes)> {
        accepted(self.engine.flush()).map(|output| self.scores(output))
    }

    pub fn save(&mut self, mut writer: impl Write, extra: &[u8]) -> PyResult<()> {
        self.engine.save(&mut writer, extra).map_err(exception)
    }
}
