//! The choices that are made before an engine starts.

use std::sync::Arc;

use super::dataflow::{Blueprint, SelfQueries};
use super::link::{Interrupt, Link};
use super::worker::{LogListener, Waker};
use super::{Engine, Reporting};
use crate::runtime::{EngineError, Site};
use crate::{AlertRules, ConfigError, Key, Limit, LogEvent, Plan, Reason, Supersteps, Window};

/// Collects the choices for an [`Engine`].
#[must_use]
pub struct EngineBuilder<Q, K, P, G = ()> {
    pub(super) plan: Plan<P>,
    pub(super) blueprint: Blueprint<Q, K, G>,
    site: Box<dyn FnOnce() -> Result<Site, EngineError> + Send>,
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
        let site = Box::new(|| Site::threads(1));
        EngineBuilder {
            plan: plan.clone(),
            blueprint,
            site,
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
        Self { site: Box::new(move || Site::threads(workers)), ..self }
    }

    /// Runs on the workers of a cluster instead. Every process makes the same choices. Process 0 then starts or
    /// restores the engine, and each of the others calls [`assist`](Self::assist).
    #[cfg(feature = "cluster")]
    pub fn cluster(self, cluster: crate::Cluster) -> Self {
        Self { site: Box::new(|| cluster.into_site()), ..self }
    }

    /// Chooses what is reported of the standing queries.
    pub fn report(mut self, report: Reporting) -> Self {
        (self.blueprint.report, self.blueprint.alerts) = (report, None);
        self
    }

    /// Reports the standing queries' [`Output::alerts`](super::Output::alerts) instead, as
    /// [`Live::alerts`](crate::Live::alerts) does. A standing query with a `k` is then rejected.
    pub fn alerts(mut self, rules: AlertRules<i128>) -> Self {
        (self.blueprint.report, self.blueprint.alerts) = (Reporting::Events, Some(rules));
        self
    }

    /// Also reports each point that is new, moved, deleted or expired, so that the caller knows when to forget
    /// whatever it keeps for a key.
    pub fn point_changes(self) -> Self {
        self.point_changes_of(|_| true)
    }

    /// For the command line, and no part of the API: as [`point_changes`](Self::point_changes), for some keys only.
    #[doc(hidden)]
    pub fn point_changes_of(mut self, wanted: fn(&K) -> bool) -> Self {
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

    /// For the Python package, and no part of the API: calls ask `interrupted` now and then while they wait. Once it
    /// says so, the `send` calls no longer wait, and a flush is an error that leaves its output to the next one.
    #[doc(hidden)]
    pub fn interruptible(self, interrupted: impl Fn() -> bool + Send + 'static) -> Self {
        Self { interrupt: Some(Box::new(interrupted)), ..self }
    }

    /// For the Python package, and no part of the API: spends some CPU time to make a run of small calls quicker.
    #[doc(hidden)]
    pub fn spinning(mut self) -> Self {
        self.blueprint.spins = true;
        self
    }

    /// For the command line, and no part of the API: answers searches as [`search_fixed`](crate::Live::search_fixed)
    /// does. The first [`Engine::flush`] closes the points.
    #[doc(hidden)]
    pub fn fixed_collection(mut self, supersteps: Supersteps) -> Self {
        self.checked = self.checked.and(self.plan.check_fixed(supersteps));
        self.blueprint.fixed = Some(supersteps);
        self.without_copies().report(Reporting::Nothing)
    }

    fn check(&self) -> Result<(), ConfigError> {
        match (&self.blueprint.alerts, &self.blueprint.self_join) {
            (Some(_), Some(own)) if own.limit.k().is_some() => Err(ConfigError::Limit(Reason::NotARange)),
            _ => self.checked.clone(),
        }
    }

    /// Starts the workers, with no points and no queries.
    pub fn start(self) -> Result<Engine<Q, K, P, G>, EngineError> {
        self.check()?;
        let Self { plan, blueprint, site, waker, log, interrupt, .. } = self;
        let site = site()?;
        if site.process > 0 {
            return Err(EngineError::Connect(format!(
                "only process 0 starts the engine, and process {} assists it",
                site.process
            )));
        }
        let terms = super::terms::Terms::of(&plan, &blueprint);
        let intake = super::intake::Intake::new(plan, &blueprint, site.workers);
        Ok(Engine { intake, terms, link: Link::start(site, blueprint, log, waker, interrupt)? })
    }

    /// Works for the engine in process 0 until that is stopped or dropped.
    #[cfg(feature = "cluster")]
    pub fn assist(self) -> Result<(), EngineError> {
        self.check()?;
        let site = (self.site)()?;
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

    fn points_as_queries(&mut self, limit: Limit) -> SelfQueries<K, K, G> {
        self.checked = self.checked.clone().and(self.plan.check_self_queries(limit));
        SelfQueries::new(limit)
    }
}
