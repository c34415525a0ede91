//! The choices that are made before an engine starts.

use std::sync::Arc;

use super::dataflow::Blueprint;
use super::link::{Interrupt, Link};
use super::moment::Moment;
use super::worker::{LogListener, Waker};
use super::{Engine, Reporting};
use crate::operators::SelfQueries;
use crate::runtime::{EngineError, Site};
use crate::{AlertRules, ConfigError, Key, Limit, LogEvent, Plan, Reason, Window};

/// Collects the choices for an [`Engine`].
#[must_use]
pub struct EngineBuilder<Q, K, P, G = ()> {
    pub(super) plan: Plan<P>,
    pub(super) blueprint: Blueprint<Q, K, G>,
    workers: Option<usize>,
    cluster: Option<Box<dyn FnOnce() -> Result<Site, EngineError> + Send>>,
    report: Option<Reporting>,
    waker: Waker,
    log: Option<LogListener>,
    interrupt: Option<Interrupt>,
    /// The first bad choice.
    checked: Result<(), ConfigError>,
}

impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// Starts with one worker thread that reports changes.
    pub fn builder(plan: &Plan<P>, window: Window<i128>) -> EngineBuilder<Q, K, P, G> {
        let blueprint = Blueprint {
            settings: Arc::clone(&plan.settings),
            window,
            report: Reporting::Changes,
            alerts: None,
            point_changes: None,
            copies: true,
            spins: false,
            self_join: None,
            self_search: None,
            fixed: None,
        };
        EngineBuilder {
            plan: plan.clone(),
            blueprint,
            workers: None,
            cluster: None,
            report: None,
            waker: Arc::new(|| {}),
            log: None,
            interrupt: None,
            checked: Ok(()),
        }
    }
}

impl<Q: Key, K: Key, P: 'static, G: Key> EngineBuilder<Q, K, P, G> {
    /// Runs on this many threads of this process, from 1 to 1,024.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Runs on the workers of a cluster instead. Every process makes the same choices. Process 0 then starts or
    /// restores the engine, and each of the others calls [`assist`](Self::assist).
    #[cfg(feature = "cluster")]
    pub fn cluster(self, cluster: crate::Cluster) -> Self {
        Self { cluster: Some(Box::new(|| cluster.into_site())), ..self }
    }

    /// Chooses what is reported of the standing queries.
    pub fn report(mut self, report: Reporting) -> Self {
        (self.blueprint.report, self.report) = (report, Some(report));
        self
    }

    /// Reports the standing queries' [`Output::alerts`](super::Output::alerts) instead, as
    /// [`Live::alerts`](crate::Live::alerts) does. A standing query with a `k` is then rejected, and so is a report other
    /// than events.
    pub fn alerts(mut self, rules: AlertRules<i128>) -> Self {
        (self.blueprint.report, self.blueprint.alerts) = (Reporting::Events, Some(rules));
        self
    }

    /// Also reports each point that is new, moved, deleted or expired, so that the caller knows when to forget
    /// whatever it keeps for a key.
    pub fn point_changes(self) -> Self {
        self.point_changes_of(|_| true)
    }

    pub(crate) fn point_changes_of(mut self, wanted: fn(&K) -> bool) -> Self {
        self.blueprint.point_changes = Some(wanted);
        self
    }

    /// Saves the memory of a second copy of each query, and of each point's key and short position. Saving, listing the
    /// points and reading a query's answer are then errors.
    pub fn without_copies(mut self) -> Self {
        self.blueprint.copies = false;
        self
    }

    /// Has a worker's thread call `wake` whenever [`Engine::receive`] has something new to give, be that rows, progress
    /// or a failure. It must not block.
    pub fn on_output(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { waker: Arc::new(wake), ..self }
    }

    /// Has each of this process's workers call `listener` with its number and its [`LogEvent`]s.
    pub fn on_log(self, listener: impl Fn(usize, &LogEvent) + Send + Sync + 'static) -> Self {
        Self { log: Some(Arc::new(listener)), ..self }
    }

    #[cfg(feature = "dynamic")]
    pub(crate) fn interactive(mut self, interrupt: Interrupt) -> Self {
        (self.blueprint.spins, self.interrupt) = (true, Some(interrupt));
        self
    }

    #[cfg(feature = "dynamic")]
    pub(crate) fn fixed_collection(mut self, supersteps: crate::Supersteps) -> Self {
        self.checked = self.checked.and(self.plan.check_fixed(supersteps));
        self.blueprint.fixed = Some(supersteps);
        self.without_copies().report(Reporting::Nothing)
    }

    fn check(&self) -> Result<(), ConfigError> {
        match (&self.blueprint.alerts, &self.blueprint.self_join) {
            (Some(_), Some(own)) if own.limit.k().is_some() => Err(ConfigError::Limit(Reason::NotARange)),
            (Some(_), _) if self.report.is_some_and(|report| report != Reporting::Events) => {
                Err(ConfigError::Choice("alerts are events, and cannot go with another report"))
            }
            _ if self.workers.is_some() && self.cluster.is_some() => {
                Err(ConfigError::Choice("a cluster has its own number of workers: give it to the cluster's builder"))
            }
            _ => self.checked.clone(),
        }
    }

    /// Starts the workers, with no points and no queries.
    pub fn start(self) -> Result<Engine<Q, K, P, G>, EngineError> {
        self.check()?;
        let Self { plan, blueprint, workers, cluster, waker, log, interrupt, .. } = self;
        let site = cluster.map_or_else(|| Site::threads(workers.unwrap_or(1)), |join| join())?;
        if site.process > 0 {
            return Err(EngineError::Connect(format!(
                "only process 0 starts the engine, and process {} assists it",
                site.process
            )));
        }
        let terms = super::terms::Terms::of(&plan, &blueprint);
        let intake = super::intake::Intake::new(plan, &blueprint, site.workers);
        let self_join = blueprint.self_join.as_ref().map(|own| (own.limit, own.as_point));
        Ok(Engine { intake, terms, self_join, link: Link::start(site, blueprint, log, waker, interrupt)? })
    }

    /// Works for the engine in process 0 until that is stopped or dropped.
    #[cfg(feature = "cluster")]
    pub fn assist(self) -> Result<(), EngineError> {
        self.check()?;
        let site = self.cluster.map_or_else(|| Site::threads(1), |join| join())?;
        if site.process == 0 {
            return Err(EngineError::Connect("process 0 starts the engine, and only the others assist it".to_owned()));
        }
        super::link::assist(site, self.blueprint, self.log)
    }
}

impl<K: Key, P: 'static, G: Key> EngineBuilder<K, K, P, G> {
    /// Makes the live points the standing queries, as [`knn_self`](crate::Live::knn_self) does. Other standing queries
    /// are then as under [`Reporting::Nothing`].
    pub fn self_join(mut self, limit: Limit) -> Self {
        self.blueprint.self_join = Some(self.points_as_queries(limit));
        self
    }

    /// Has each arriving point search once, as [`search_self`](crate::Live::search_self) does.
    pub fn self_search(mut self, limit: Limit) -> Self {
        self.blueprint.self_search = Some(self.points_as_queries(limit));
        self
    }

    fn points_as_queries(&mut self, limit: Limit) -> SelfQueries<Moment, K, K, G> {
        self.checked = self.checked.clone().and(self.plan.check_self_queries(limit));
        SelfQueries::new(limit)
    }
}
