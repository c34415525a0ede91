//! Drives the library's engine through each call, and copies it into a richer layout when a call needs one.

use std::io::{Read, Write};
use std::sync::Arc;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use timely_knn::expression::Attributes;
use timely_knn::{Engine, EngineBuilder, EngineError, Output, Plan, Query, Snapshot, Tagged, Update};

use crate::batch::{Batch, id_cell};
use crate::columns::{Column, Times};
use crate::keys::{EngineKey, Id};
use crate::plan::{Layout, Settings};
use crate::position::Position;
use crate::report::{Answers, Changes};
use crate::signals::Signals;

/// The workers cannot leave off a round of searches, so an interrupted call leaves at most this many running.
const SEARCHES_AT_ONCE: usize = 2048;

type Keyed<K> = Engine<K, K, Position, <K as EngineKey>::Group>;

enum AnyEngine {
    Numbered(Keyed<i64>),
    Named(Keyed<Id>),
}

/// Gives `$body` the engine, whatever its keys.
macro_rules! with_engine {
    ($driver:expr, |$engine:ident| $body:expr) => {
        match &mut $driver.engine {
            AnyEngine::Numbered($engine) => $body,
            AnyEngine::Named($engine) => $body,
        }
    };
}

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
fn accepted<K>(output: Result<Output<K, K>, EngineError>) -> PyResult<Output<K, K>> {
    match output.map_err(exception)? {
        output if output.rejected.is_empty() => Ok(output),
        _ => Err(PyRuntimeError::new_err("another thread changed the positions during the call, and some became bad")),
    }
}

fn scores<K: EngineKey>(mut output: Output<K, K>, k: Option<usize>) -> (Answers, Changes) {
    let answers = output.answers.drain(..).map(|(answer, _)| answer.neighbors).collect();
    (Answers::of(answers, |_| k), Changes::of(output))
}

fn builder<K: EngineKey>(
    settings: &Settings,
    plan: &Plan<Position>,
    signals: &Arc<Signals>,
) -> PyResult<EngineBuilder<K, K, Position, K::Group>> {
    let signals = Arc::clone(signals);
    Ok(settings.builder(plan).map_err(exception)?.spinning().interruptible(move || signals.look()))
}

pub struct Driver {
    engine: AnyEngine,
    settings: Settings,
    plan: Plan<Position>,
    pub layout: Layout,
    pub signals: Arc<Signals>,
    /// How many of the latest call's rows have been sent.
    pub sent: usize,
    /// That of the latest `search_then_push`.
    scored_k: Option<usize>,
}

impl Driver {
    pub fn start(
        settings: Settings,
        layout: Layout,
        snapshot: Option<Snapshot<impl Read>>,
        signals: Arc<Signals>,
    ) -> PyResult<Self> {
        let plan = settings.plan(layout).map_err(exception)?;
        let engine = match (layout.named, snapshot) {
            (false, None) => builder(&settings, &plan, &signals)?.start().map(AnyEngine::Numbered),
            (true, None) => builder(&settings, &plan, &signals)?.start().map(AnyEngine::Named),
            (false, Some(saved)) => builder(&settings, &plan, &signals)?.restore(saved).map(AnyEngine::Numbered),
            (true, Some(saved)) => builder(&settings, &plan, &signals)?.restore(saved).map(AnyEngine::Named),
        };
        Ok(Self { engine: engine.map_err(exception)?, settings, plan, layout, signals, sent: 0, scored_k: None })
    }

    /// Checks every row, and then makes room for them.
    fn prepare(&mut self, batch: &Batch) -> PyResult<Layout> {
        let layout = batch.grow(self.layout, &self.settings);
        if layout == self.layout {
            return batch.check(&self.plan, layout, &self.settings).map(|()| layout);
        }
        if self.layout.length.is_none() && self.settings.is_on_hashes() {
            batch.check_first_hashes()?;
        }
        let plan = self.settings.plan(layout).map_err(exception)?;
        batch.check(&plan, layout, &self.settings)?;
        self.copy_into(layout, plan).map(|()| layout)
    }

    fn copy_into(&mut self, layout: Layout, plan: Plan<Position>) -> PyResult<()> {
        fn point(key: &impl EngineKey, old: Position, adds_id: bool) -> Position {
            let attributes = || Attributes { row: [id_cell(key)].into_iter().collect(), condition: None };
            if adds_id { Tagged::point(old.position().clone(), attributes()) } else { old }
        }
        let adds_id = layout.conditions && !self.layout.conditions;
        let (numbered, named) = (|key: &i64, old| point(key, old, adds_id), |key: &Id, old| point(key, old, adds_id));
        let (settings, signals) = (&self.settings, &self.signals);
        let engine = match &mut self.engine {
            AnyEngine::Numbered(old) if layout.named => {
                builder(settings, &plan, signals)?.copy_of(old, Id::Number, named, |()| None).map(AnyEngine::Named)
            }
            AnyEngine::Numbered(old) => {
                builder(settings, &plan, signals)?.copy_of(old, |key| key, numbered, |()| ()).map(AnyEngine::Numbered)
            }
            AnyEngine::Named(old) => {
                builder(settings, &plan, signals)?.copy_of(old, |key| key, named, |group| group).map(AnyEngine::Named)
            }
        };
        (self.engine, self.plan, self.layout) = (engine.map_err(exception)?, plan, layout);
        Ok(())
    }

    /// The latest time, once there has been one.
    pub fn time(&mut self) -> Option<i64> {
        with_engine!(self, |engine| engine.time().try_into().ok())
    }

    /// Sends rows until they end or a signal comes, and waits for their changes.
    #[inline]
    fn send<K: EngineKey>(
        (engine, signals, sent): (&mut Keyed<K>, &Signals, &mut usize),
        (rows, times): (usize, &Times),
        mut send_row: impl FnMut(&mut Keyed<K>, i128, usize) -> Result<(), EngineError>,
    ) -> PyResult<Changes> {
        let latest = engine.time();
        engine.send_time(times.of(0, latest)).map_err(exception)?;
        while *sent < rows && !signals.has_raised() {
            send_row(engine, times.of(*sent, latest), *sent).map_err(exception)?;
            *sent += 1;
        }
        accepted(engine.flush()).map(Changes::of)
    }

    pub fn push(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        let layout = self.prepare(batch)?;
        with_engine!(self, |engine| {
            Self::send((engine, &self.signals, &mut self.sent), (batch.len(), times), |engine, time, row| {
                engine.send_point(time, batch.point(row, layout))
            })
        })
    }

    pub fn watch(&mut self, batch: &Batch, times: &Times) -> PyResult<Changes> {
        let layout = self.prepare(batch)?;
        with_engine!(self, |engine| {
            Self::send((engine, &self.signals, &mut self.sent), (batch.len(), times), |engine, time, row| {
                engine.send_query(time, batch.query(row, layout))
            })
        })
    }

    fn make_room_for(&mut self, ids: &Column) -> PyResult<()> {
        if self.layout.named || matches!(ids, Column::Signed(_)) {
            return Ok(());
        }
        self.copy_into(Layout { named: true, ..self.layout }, self.plan.clone())
    }

    pub fn remove(&mut self, ids: &Column, of_queries: bool, times: &Times) -> PyResult<Changes> {
        self.make_room_for(ids)?;
        with_engine!(self, |engine| {
            Self::send((engine, &self.signals, &mut self.sent), (ids.len(), times), |engine, time, row| {
                let key = EngineKey::of(ids, row);
                if of_queries {
                    engine.send_query(time, Query::delete(key))
                } else {
                    engine.send_point(time, Update::delete(key))
                }
            })
        })
    }

    /// The first of these ids that no standing query has.
    pub fn first_unknown(&mut self, ids: &Column) -> PyResult<Option<usize>> {
        self.make_room_for(ids)?;
        with_engine!(self, |engine| {
            Ok((0..ids.len()).find(|&row| engine.standing(Some(&EngineKey::of(ids, row))).next().is_none()))
        })
    }

    pub fn answer(&mut self, id: &Column) -> PyResult<Option<Answers>> {
        self.make_room_for(id)?;
        with_engine!(self, |engine| {
            let answer = engine.answer(&EngineKey::of(id, 0)).map_err(exception)?;
            Ok(answer.map(|answer| Answers::of(vec![answer], |_| None)))
        })
    }

    pub fn search(&mut self, batch: &Batch) -> PyResult<Answers> {
        let layout = self.prepare(batch)?;
        with_engine!(self, |engine| {
            let mut answers = Vec::with_capacity(batch.len());
            for start in (0..batch.len()).step_by(SEARCHES_AT_ONCE) {
                let rows = start..batch.len().min(start + SEARCHES_AT_ONCE);
                let output = accepted(engine.search(rows.map(|row| batch.query(row, layout))))?;
                answers.extend(output.answers.into_iter().map(|(answer, _)| answer.neighbors));
            }
            Ok(Answers::of(answers, |row| batch.limit(row).k()))
        })
    }

    /// All the rows have one limit.
    pub fn search_then_push(&mut self, batch: &Batch, times: &Times) -> PyResult<(Answers, Changes)> {
        let (layout, limit) = (self.prepare(batch)?, batch.limit(0));
        with_engine!(self, |engine| {
            let latest = engine.time();
            self.scored_k = limit.k();
            self.plan.check_limit(limit).map_err(|reason| PyValueError::new_err(reason.to_string()))?;
            engine.send_time(times.of(0, latest)).map_err(exception)?;
            let rows = (0..batch.len()).take_while(|_| !self.signals.has_raised()).inspect(|_| self.sent += 1);
            let rows = rows.map(|row| (times.of(row, latest), batch.point(row, layout)));
            accepted(engine.search_then_push(rows, limit)).map(|output| scores(output, limit.k()))
        })
    }

    /// Waits for the rows that an interrupted `search_then_push` had sent.
    pub fn finish_scores(&mut self) -> PyResult<(Answers, Changes)> {
        with_engine!(self, |engine| accepted(engine.flush()).map(|output| scores(output, self.scored_k)))
    }

    pub fn save(&mut self, writer: impl Write, extra: &[u8]) -> PyResult<()> {
        with_engine!(self, |engine| engine.save(writer, extra).map_err(exception))
    }
}
