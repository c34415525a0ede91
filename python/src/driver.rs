//! Drives the library's engine through each call, and copies it into a richer layout when a call needs one.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use timely_knn::dynamic::expression::{Attributes, Cell};
use timely_knn::dynamic::meaning::path_pattern;
use timely_knn::dynamic::{Builder, Checks, Engine, Id, Job, Output, Pairs, Part, Position, Query, Update};
use timely_knn::{Cause, EngineError, Reporting, Snapshot};

use crate::batch::{Batch, check_names, id_key};
use crate::columns::{Column, Times};
use crate::ids::IdBook;
use crate::migration;
use crate::plan::{Layout, Settings};
use crate::report::{Answers, Changes, Found, Points};
use crate::signals::Signals;
use crate::wants::Wants;

/// The workers cannot leave off a round of searches, so an interrupted call leaves at most this many running.
const SEARCHES_AT_ONCE: usize = 2048;
/// A push of up to this many need not wake the workers. No point expires meanwhile, so they wake after the second number.
const FEW_ROWS: (usize, usize) = (64, 1024);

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
    /// The rows of the pushes that have not waited, since one did.
    deferred: usize,
    /// The `k` of the latest `search_then_push`, and what it wanted.
    scored: (Option<usize>, Wants),
}

impl Driver {
    /// A saved engine comes with the books of its points and queries.
    pub fn start(
        settings: Settings,
        mut layout: Layout,
        saved: Option<(Snapshot<&mut dyn Read>, [IdBook; 2])>,
        signals: Arc<Signals>,
    ) -> PyResult<Self> {
        let (was_named, earlier) = (layout.named, saved.as_ref().map(|(snapshot, _)| Job::saved_in(snapshot)));
        let is_old = matches!(earlier, Some(None));
        // Its numbers may be negative.
        layout.named |= is_old;
        layout.conditions |= settings.needs_attributes();
        let mut job = settings.job(layout)?;
        earlier.flatten().inspect(|earlier| Wants::of(earlier).add_to(&mut job));
        let start = |builder: Builder| match saved {
            None => Ok((builder.start()?, Default::default())),
            Some((snapshot, _)) if is_old => {
                let mut loader = builder.load(snapshot.time())?;
                let books = migration::load(snapshot, was_named, &mut loader)?;
                Ok((loader.finish()?, books))
            }
            Some((snapshot, books)) => Ok((builder.restore(snapshot)?, books)),
        };
        let (engine, [points, queries]) = builder(&settings, &job, &signals).and_then(start).map_err(exception)?;
        Ok(Self {
            engine,
            checks: Checks::new(&job).map_err(exception)?,
            settings,
            layout,
            points,
            queries,
            signals,
            sent: 0,
            deferred: 0,
            scored: Default::default(),
        })
    }

    /// Checks every row, and then makes room for them.
    fn prepare(&mut self, batch: &Batch) -> PyResult<Layout> {
        let layout = batch.grow(self.layout, self.engine.job().metric);
        if layout == self.layout && (batch.len() == 0 || batch.wants.are_in(self.engine.job())) {
            return batch.check(&self.checks).map(|()| layout);
        }
        if self.layout.length.is_none() && layout.length.is_some() {
            batch.check_first_hashes()?;
        }
        let mut job = self.settings.job(layout)?;
        [&Wants::of(self.engine.job()), &batch.wants].into_iter().for_each(|wants| wants.add_to(&mut job));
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

    /// Sends rows until they end or a signal comes.
    #[inline]
    fn send(
        &mut self,
        (rows, times): (usize, &Times),
        mut send_row: impl FnMut(&mut Self, i128, usize) -> Result<(), EngineError>,
    ) -> PyResult<()> {
        let latest = self.engine.time();
        self.engine.send_time(times.of(0, latest)).map_err(exception)?;
        while self.sent < rows && !self.signals.has_raised() {
            send_row(self, times.of(self.sent, latest), self.sent).map_err(exception)?;
            self.sent += 1;
        }
        Ok(())
    }

    /// Waits for all that was sent, and gives its changes.
    fn finish(&mut self) -> PyResult<Changes> {
        accepted(self.engine.flush()).map(|output| self.changes(output))
    }

    /// Whether points that are pushed now cause no output, and mean the same if they share a round with the next call.
    fn pushes_are_silent(&self) -> bool {
        let job = self.engine.job();
        let is_plain = job.report == Reporting::Changes && job.ahead.is_none() && job.adapt.is_none();
        is_plain && !self.layout.named && job.self_join.is_none() && self.engine.query_count() == 0
    }

    /// The output has all that was sent, so the ids that are gone will not be needed again.
    fn changes(&mut self, output: Output) -> Changes {
        let queries = if self.engine.job().self_join.is_some() { &self.points } else { &self.queries };
        let changes = Changes::of(&output, queries, &self.points, self.settings.has_dates);
        output
            .points
            .into_iter()
            .for_each(|(id, cause, _)| self.points.set_live(id, matches!(cause, Cause::New | Cause::Moved)));
        self.points.forget_dead();
        self.queries.forget_dead();
        changes
    }

    fn answers(&self, found: &Found, wants: &Wants, k: impl Fn(usize) -> Option<usize>) -> Answers {
        Answers::of(found, (&self.points, self.settings.has_dates), wants.places_in(self.engine.job()), k)
    }

    fn scores(&mut self, mut output: Output) -> (Answers, Changes) {
        let (mut found, (k, wants)) = (Found::default(), &self.scored);
        found.take_from(&mut output);
        (self.answers(&found, wants, |_| *k), self.changes(output))
    }

    #[inline]
    fn point(&mut self, batch: &Batch, row: usize, time: i128) -> Update {
        let point = batch.point(row, self.layout, self.engine.job().ahead.map(|_| (time, self.settings.has_dates)));
        self.points.note(*point.key(), batch.ids.as_ref(), row);
        point
    }

    pub fn resize(&mut self, window: Option<i64>, last: Option<u64>) -> PyResult<Changes> {
        let output = self.engine.resize(self.engine.time(), window.map(i128::from), last);
        if matches!(output, Ok(_) | Err(EngineError::Interrupted)) {
            (self.settings.window, self.settings.last) = (window, last);
        }
        accepted(output).map(|output| self.changes(output))
    }

    pub fn count(&mut self) -> PyResult<usize> {
        self.engine.point_count().map_err(exception)
    }

    /// In the order of their ids.
    pub fn live_points(&mut self, names: &[String]) -> PyResult<Points> {
        let mut points = Vec::new();
        self.engine.points(&mut |point| points.push(point.clone())).map_err(exception)?;
        points.sort_unstable_by_key(|point| *point.key());
        Ok(Points::of(&points, &self.points, names))
    }

    pub fn push(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        self.prepare(batch)?;
        self.send((batch.len(), times), |driver, time, row| {
            let point = driver.point(batch, row, time);
            driver.engine.send_point(time, point)
        })?;
        // Waking the workers costs far more than a few rows do, so those wait for the next call that needs them.
        self.deferred += batch.len();
        if batch.len() <= FEW_ROWS.0 && self.deferred <= FEW_ROWS.1 && self.pushes_are_silent() {
            Ok(self.changes(Output::default()))
        } else {
            self.deferred = 0;
            self.finish()
        }
    }

    pub fn watch(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        let layout = self.prepare(batch)?;
        self.send((batch.len(), times), |driver, time, row| {
            let query = batch.query(row, layout, &driver.checks);
            driver.queries.note(*query.key(), batch.ids.as_ref(), row);
            driver.queries.set_live(*query.key(), true);
            driver.engine.send_query(time, query)
        })?;
        self.finish()
    }

    pub fn remove(&mut self, ids: &Column, of_queries: bool, times: &Times) -> PyResult<Changes> {
        self.send((ids.len(), times), |driver, time, row| match ids.id(row) {
            id if id.number().is_none() && !driver.layout.named => driver.engine.send_time(time),
            id if of_queries => {
                driver.queries.set_live(id, false);
                driver.engine.send_query(time, Query::delete(id))
            }
            id => driver.engine.send_point(time, Update::delete(id)),
        })?;
        self.finish()
    }

    /// For the first points that have attributes: the conditions that came before them could not be checked.
    pub fn check_first_names(&self, names: &[String]) -> PyResult<()> {
        let names: Vec<_> = names.iter().map(|name| path_pattern(name)).collect();
        let condition =
            |position: &Position| position.query_attributes().or(position.point_attributes())?.condition.clone();
        let own = self.engine.queries(None).filter_map(|query| condition(query.position()?));
        for condition in own.chain(self.engine.job().conditions.iter().flatten().cloned()) {
            let refusal =
                |error| PyValueError::new_err(format!("in the standing condition {:?}, {error}", condition.text()));
            check_names(&condition, &names).map_err(refusal)?;
        }
        Ok(())
    }

    /// The first of these ids that no standing query has.
    pub fn first_unknown(&self, ids: &Column) -> Option<usize> {
        let is_alike = matches!(ids, Column::Texts(_)) == self.queries.are_texts;
        (0..ids.len()).find(|&row| !is_alike || self.engine.queries(Some(ids.id(row))).next().is_none())
    }

    pub fn answer(&mut self, id: &Column) -> PyResult<Option<Answers>> {
        let (book, mut found) =
            (if self.engine.job().self_join.is_some() { &self.points } else { &self.queries }, None);
        if matches!(id, Column::Texts(_)) == book.are_texts {
            let take = &mut |(answer, details): timely_knn::dynamic::Found| {
                found = Some(Found::of(answer, details));
                ControlFlow::Break(())
            };
            self.engine.answers(Some(id.id(0)), Pairs::InRange, take).map_err(exception)?;
        }
        Ok(found.map(|found| self.answers(&found, &Wants::default(), |_| None)))
    }

    pub fn search(&mut self, batch: &Batch) -> PyResult<Answers> {
        let (layout, mut found) = (self.prepare(batch)?, Found::default());
        for start in (0..batch.len()).step_by(SEARCHES_AT_ONCE) {
            let rows = start..batch.len().min(start + SEARCHES_AT_ONCE);
            found.take_from(&mut accepted(self.engine.search(rows.map(|row| batch.query(row, layout, &self.checks))))?);
        }
        Ok(self.answers(&found, &batch.wants, |row| batch.limit(row, &self.checks).ok()?.k()))
    }

    /// All the rows have one limit.
    pub fn search_then_push(&mut self, batch: &Batch, times: &Times) -> PyResult<(Answers, Changes)> {
        self.prepare(batch)?;
        let limit = batch.limit(0, &self.checks).map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.scored = (limit.k(), batch.wants.clone());
        self.send((batch.len(), times), |driver, time, row| {
            let point = driver.point(batch, row, time);
            driver.engine.send_search_then_point(time, point, limit)
        })?;
        self.finish_scores()
    }

    /// Waits for the rows that `search_then_push` has sent, even if it was interrupted.
    pub fn finish_scores(&mut self) -> PyResult<(Answers, Changes)> {
        accepted(self.engine.flush()).map(|output| self.scores(output))
    }

    pub fn save(&mut self, mut writer: impl Write, extra: &[u8]) -> PyResult<()> {
        self.engine.save(&mut writer, extra).map_err(exception)
    }
}
