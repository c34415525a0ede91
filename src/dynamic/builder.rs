//! The choices that are made before an engine starts, and the ways to start it.

use std::io::Read;
use std::sync::Arc;

use super::engine::{AnyEngine, Part, prepare};
use super::expression::ColumnKey;
use super::keys::{ByKeys, IdKey, map_keys, with_keys};
use super::planner::plan;
use super::{Engine, Id, Job, Keys, Position, Resources};
use crate::operators::Extras;
use crate::{ConfigError, EngineBuilder, EngineError, LogEvent, Plan, Snapshot, Supersteps, Values};

type Keyed<K, G> = EngineBuilder<K, K, Position, G>;

/// An [`Engine`] that is about to start. The methods that [`EngineBuilder`] also has do the same.
#[must_use]
pub struct Builder {
    job: Job,
    keyed: ByKeys<Keyed<u64, ()>, Keyed<Id, Id>>,
}

fn keyed<K: IdKey, G: IdKey>(job: &Job, plan: &Plan<Position>) -> Result<Keyed<K, G>, ConfigError> {
    let builder = crate::Engine::builder(plan, job.extent()?).report(job.report);
    let builder = job.alert_rules()?.into_iter().fold(builder, EngineBuilder::alerts);
    let builder = job.self_join.into_iter().fold(builder, EngineBuilder::self_join);
    let mut builder = job.self_search.into_iter().fold(builder, EngineBuilder::self_search);
    if job.crossings {
        builder = builder.crossings();
    }
    if job.has_extras() {
        let has_own_alerts = job.has_own_alerts;
        builder = builder.extras(job.has_followers, move |_, position| {
            let own = position.attributes().extras();
            Extras {
                followed: own.follow.and_then(|id| K::of(Id::from_text(&id))),
                margin: own.exit_margin.filter(|_| has_own_alerts),
                dwell: own.dwell.filter(|_| has_own_alerts),
            }
        });
    }
    let keys = |names: &[String]| names.iter().map(|name| ColumnKey::of(name)).collect::<Vec<_>>();
    let (numbers, votes, kept) = (keys(&job.means), keys(&job.votes), keys(&job.keep));
    if let Some(watched) = job.adapt.as_deref().map(ColumnKey::of) {
        builder = builder.adapt(move |position| position.attributes().row.number(watched));
        let voted = votes.iter().position(|&key| key == watched).filter(|_| job.report != crate::Reporting::Summaries);
        builder = voted.into_iter().fold(builder, EngineBuilder::adapt_to_votes);
    }
    if job.has_values() {
        builder = builder.values(move |position| {
            let row = &position.attributes().row;
            let numbers = numbers.iter().map(|&key| row.number(key).unwrap_or(f64::NAN));
            Values::new(numbers, votes.iter().chain(&kept).map(|&key| row.text(key)))
        });
    }
    Ok(builder)
}

impl Engine {
    /// Starts with one worker thread.
    pub fn builder(job: &Job, resources: &Resources) -> Result<Builder, ConfigError> {
        let mut plan = plan(job, resources)?;
        Arc::make_mut(&mut plan.settings).has_one_group = job.keys < Keys::Grouped;
        let keyed = match job.keys {
            Keys::Numbers => ByKeys::Numbers(keyed(job, &plan)?),
            Keys::Ids | Keys::Grouped => ByKeys::Ids(keyed(job, &plan)?),
        };
        Ok(Builder { job: job.clone(), keyed })
    }
}

impl Builder {
    /// Runs on this many threads of this process.
    pub fn workers(self, workers: usize) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.workers(workers)), ..self }
    }

    /// Runs on the workers of a cluster instead.
    #[cfg(feature = "cluster")]
    pub fn cluster(self, cluster: crate::Cluster) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.cluster(cluster)), ..self }
    }

    /// Has each process receive the rows of standing queries that its own workers find.
    #[cfg(feature = "cluster")]
    pub fn receive_everywhere(self) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.receive_everywhere()), ..self }
    }

    /// Has all the rows of a standing query go to the process that `process_of` gives it.
    #[cfg(feature = "cluster")]
    pub fn receive_by_query(self, process_of: impl Fn(Id) -> usize + Send + Sync + 'static) -> Self {
        let keyed = map_keys!(self.keyed, |builder| builder.receive_by_query(move |query| process_of(query.id())));
        Self { keyed, ..self }
    }

    /// Also reports each point that is new, moved, deleted or expired.
    pub fn point_changes(self) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.point_changes()), ..self }
    }

    /// As [`point_changes`](Self::point_changes), only for the ids whose texts [have to be kept](Id::is_hashed).
    pub fn changes_of_hashed_ids(self) -> Self {
        fn is_hashed<K: IdKey>(key: &K) -> bool {
            key.id().is_hashed()
        }
        match self.job.keys {
            Keys::Numbers => self,
            _ => Self { keyed: map_keys!(self.keyed, |builder| builder.point_changes_of(is_hashed)), ..self },
        }
    }

    /// Keeps for each point the standing queries that hold it.
    pub fn holders(self) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.holders()), ..self }
    }

    /// Saves memory, and makes it an error to save the engine or to read its points and answers.
    pub fn without_copies(self) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.without_copies()), ..self }
    }

    /// Calls `wake` whenever [`Engine::receive`] has something new to give. It must not block.
    pub fn on_output(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.on_output(wake)), ..self }
    }

    /// Has each of this process's workers call `listener` with its number and its events.
    pub fn on_log(self, listener: impl Fn(usize, &LogEvent) + Send + Sync + 'static) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.on_log(listener)), ..self }
    }

    /// Suits a caller that makes many small calls, and may be stopped by its user.
    ///
    /// The caller and one worker poll for each other briefly before they sleep. Calls ask `is_interrupted` now and then
    /// while they wait. Once it says so, the `send` calls no longer wait, and a flush is
    /// [an error](EngineError::Interrupted) that leaves its output to the next one.
    pub fn interactive(self, is_interrupted: impl Fn() -> bool + Send + 'static) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.interactive(Box::new(is_interrupted))), ..self }
    }

    /// Answers searches from one tree over all workers, as [`search_fixed`](crate::Live::search_fixed) does. The first
    /// flush closes the points, and there are no standing queries.
    pub fn fixed_collection(self, supersteps: Supersteps) -> Self {
        Self { keyed: map_keys!(self.keyed, |builder| builder.fixed_collection(supersteps)), ..self }
    }

    /// Starts the workers, with no points and no queries.
    pub fn start(self) -> Result<Engine, EngineError> {
        Ok(Engine::new(self.job, map_keys!(self.keyed, |builder| builder.start()?)))
    }

    /// Works for the engine in process 0 until that is stopped or dropped.
    #[cfg(feature = "cluster")]
    pub fn assist(self) -> Result<(), EngineError> {
        with_keys!(self.keyed, |builder| builder.assist())
    }

    /// As [`assist`](Self::assist), for a process that has points of its own to send, or rows to receive.
    #[cfg(feature = "cluster")]
    pub fn join(self) -> Result<super::Member, EngineError> {
        Ok(super::Member {
            job: self.job,
            keyed: map_keys!(self.keyed, |builder| builder.join()?),
            misfits: Vec::new(),
        })
    }

    /// Goes on from a snapshot of the same job.
    pub fn restore(self, snapshot: Snapshot<&mut dyn Read>) -> Result<Engine, EngineError> {
        self.check_keys(&snapshot)?;
        Ok(Engine::new(self.job, map_keys!(self.keyed, |builder| builder.restore(snapshot)?)))
    }

    /// Goes on at `time` from a snapshot of a job that may have had another window, report or alerts.
    pub fn adopt(self, snapshot: Snapshot<&mut dyn Read>, time: i128) -> Result<Engine, EngineError> {
        self.check_keys(&snapshot)?;
        Ok(Engine::new(self.job, map_keys!(self.keyed, |builder| builder.adopt(snapshot, time)?)))
    }

    /// Goes on at `time` from parts of your own, such as those of an engine with narrower keys.
    pub fn load(self, time: i128) -> Result<Loader, EngineError> {
        Ok(Loader { job: self.job, engine: map_keys!(self.keyed, |builder| builder.start_restoring(time)?) })
    }

    fn check_keys(&self, snapshot: &Snapshot<&mut dyn Read>) -> Result<(), EngineError> {
        match Job::saved_in(snapshot).map(|saved| saved.keys) {
            Some(keys) if keys == self.job.keys => Ok(()),
            Some(keys) => {
                Err(EngineError::Snapshot(format!("it has the keys {keys:?}, and this job has {:?}", self.job.keys)))
            }
            None => Err(EngineError::Snapshot("a generic engine saved it: load its parts instead".to_owned())),
        }
    }
}

/// An engine that is being given its saved state. Queries come last.
pub struct Loader {
    job: Job,
    engine: AnyEngine,
}

impl Loader {
    /// It is an error if a record does not fit the job.
    pub fn add(&mut self, mut part: Part) -> Result<(), EngineError> {
        fn narrowed<K: IdKey, G: IdKey>(part: Part, keys: Keys) -> Option<crate::Part<K, K, Position, G>> {
            part.try_map(K::of, |_, position| position, |group| keys.group(group))
        }
        if let Part::Queries(queries) = &mut part {
            let prepared = queries.iter_mut().try_for_each(|query| prepare(&self.job, query));
            prepared.map_err(|reason| EngineError::Snapshot(reason.to_string()))?;
        }
        let misfit = || EngineError::Snapshot("an id or a group does not fit the job's keys".to_owned());
        with_keys!(&mut self.engine, |engine| engine.restore_part(narrowed(part, self.job.keys).ok_or_else(misfit)?))
    }

    /// The answers can then be read, and later changes follow from them.
    pub fn finish(self) -> Result<Engine, EngineError> {
        Ok(Engine::new(self.job, map_keys!(self.engine, |engine| engine.restored()?)))
    }
}
