//! The choices that are made before an engine starts.

use std::sync::Arc;

use super::adaptation::{Adaptation, ReadValue, ValuesOf, Voting};
use super::dataflow::Blueprint;
use super::link::{Interrupt, Link};
use super::moment::Moment;
use super::outlet::Receivers;
use super::worker::{LogListener, Waker};
use super::{Engine, Reporting};
use crate::operators::{Extent, Extras, SelfQueries};
use crate::runtime::{EngineError, Site};
use crate::{AlertRules, ConfigError, Key, Limit, LogEvent, Plan, Reason, Values, Window};

pub(super) type ReadExtras<Q, K, P> = Arc<dyn Fn(&Q, &P) -> Extras<K> + Send + Sync>;
/// The place of a text among the values, and the point that a search is.
type Voted<Q, K> = (usize, fn(&Q) -> &K);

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
    has_crossings: bool,
    values: Option<ValuesOf<P>>,
    extras: Option<ReadExtras<Q, K, P>>,
    adapts_to: Option<ReadValue<P>>,
    voted: Option<Voted<Q, K>>,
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
            values: None,
            extras: None,
            has_followers: false,
            keeps_holders: false,
            receivers: Receivers::First,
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
            has_crossings: false,
            values: None,
            extras: None,
            adapts_to: None,
            voted: None,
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
    /// restores the engine, and each of the others calls [`assist`](Self::assist) or [`join`](Self::join).
    #[cfg(feature = "cluster")]
    pub fn cluster(self, cluster: crate::Cluster) -> Self {
        Self { cluster: Some(Box::new(|| cluster.into_site())), ..self }
    }

    /// Has each process of a cluster receive the changes, events, alerts or summaries that its own workers find, and all
    /// of [`Output::points`](super::Output::points). Counts and answers still go to process 0. The others must
    /// [`join`](Self::join).
    #[cfg(feature = "cluster")]
    pub fn receive_everywhere(mut self) -> Self {
        self.blueprint.receivers = Receivers::Finders;
        self
    }

    /// As [`receive_everywhere`](Self::receive_everywhere), but all the rows of a query go to one process, whichever
    /// worker finds them. Its number is `process_of` the query, modulo the number of processes.
    #[cfg(feature = "cluster")]
    pub fn receive_by_query(mut self, process_of: impl Fn(&Q) -> usize + Send + Sync + 'static) -> Self {
        self.blueprint.receivers = Receivers::ByQuery(Arc::new(process_of));
        self
    }

    /// Chooses what is reported of the standing queries.
    pub fn report(mut self, report: Reporting) -> Self {
        (self.blueprint.report, self.report) = (report, Some(report));
        self
    }

    /// Reports the standing queries' [`Output::alerts`](super::Output::alerts) instead, as
    /// [`Live::alerts`](crate::Live::alerts) does. A report other than events is then an error.
    pub fn alerts(mut self, rules: AlertRules<i128>) -> Self {
        let rules = AlertRules { has_crossings: self.has_crossings, ..rules };
        (self.blueprint.report, self.blueprint.alerts) = (Reporting::Events, Some(rules));
        self
    }

    /// Reports [`alerts`](Self::alerts), and among them the jumps that [`Live::crossings`](crate::Live::crossings) finds.
    pub fn crossings(mut self) -> Self {
        let rules = self.blueprint.alerts.take().unwrap_or_default();
        Self { has_crossings: true, ..self }.alerts(rules)
    }

    /// Has each standing query for which `followed` names a point be wherever that point is, as in
    /// [`knn_following`](crate::Live::knn_following).
    pub fn followers(self, followed: impl Fn(&Q, &P) -> Option<K> + Send + Sync + 'static) -> Self {
        self.extras(true, move |query, position| Extras::following(followed(query, position)))
    }

    pub(crate) fn extras(
        mut self,
        has_followers: bool,
        read: impl Fn(&Q, &P) -> Extras<K> + Send + Sync + 'static,
    ) -> Self {
        let (read, codec): (ReadExtras<Q, K, P>, _) = (Arc::new(read), Arc::clone(&self.plan.codec));
        (self.extras, self.blueprint.has_followers) = (Some(Arc::clone(&read)), has_followers);
        self.blueprint.extras = Some(Arc::new(move |query, row| read(query, &codec.decode(row))));
        self
    }

    /// Says what to take of each point, such as its [payload](crate::PlanBuilder::payloads). The values go into
    /// [summaries](Reporting::Summaries), and searches give them in their [`details`](super::Output::details). An engine
    /// [without copies](Self::without_copies) does only one of the two.
    pub fn values(mut self, read: impl Fn(&P) -> Values + Send + Sync + 'static) -> Self {
        let (read, codec) = (Arc::new(read), Arc::clone(&self.plan.codec));
        self.values = Some(read.clone());
        self.blueprint.values = Some(Arc::new(move |row| read(&codec.decode(row))));
        self
    }

    /// Has a count window forget the points from before a change in the mean of their `value`, as
    /// [`adapt_on`](crate::Live::adapt_on) does. Snapshots hold what it has learned.
    pub fn adapt(self, value: impl Fn(&P) -> Option<f64> + Send + Sync + 'static) -> Self {
        Self { adapts_to: Some(Arc::new(value)), ..self }
    }

    /// Keeps for each point the standing queries that hold it, for [`Engine::holders`].
    pub fn holders(mut self) -> Self {
        self.blueprint.keeps_holders = true;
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
            _ if self.has_crossings && self.plan.settings.space.ground().is_none() => Err(ConfigError::Motion),
            (_, Some(_)) if self.has_crossings => {
                Err(ConfigError::Choice("a self-join has no crossings: look ahead instead"))
            }
            _ if self.adapts_to.is_some() && !matches!(self.blueprint.window.extent, Extent::Last(_)) => {
                Err(ConfigError::Choice("only a window of the last so many upserts can adapt"))
            }
            _ if self.voted.is_some() && !self.blueprint.searches_give_values() => {
                Err(ConfigError::Choice("a window can adapt to votes only if searches give the points' values"))
            }
            _ if self.workers.is_some() && self.cluster.is_some() => {
                Err(ConfigError::Choice("a cluster has its own number of workers: give it to the cluster's builder"))
            }
            _ => self.checked.clone(),
        }
    }

    /// Starts the workers, with no points and no queries.
    pub fn start(mut self) -> Result<Engine<Q, K, P, G>, EngineError> {
        let site = self.site(true)?;
        self.start_at(site)
    }

    fn site(&mut self, is_first: bool) -> Result<Site, EngineError> {
        self.check()?;
        let site = self.cluster.take().map_or_else(|| Site::threads(self.workers.unwrap_or(1)), |join| join())?;
        let wrong =
            format!("this is process {}: process 0 starts the engine, and the others assist or join", site.process);
        if is_first == (site.process == 0) { Ok(site) } else { Err(EngineError::Connect(wrong)) }
    }

    fn start_at(self, site: Site) -> Result<Engine<Q, K, P, G>, EngineError> {
        let Self { plan, blueprint, waker, log, interrupt, values, extras, adapts_to, voted, .. } = self;
        let terms = super::terms::Terms::of(&plan, &blueprint);
        let intake = super::intake::Intake::new(plan, &blueprint, &site);
        let self_join = blueprint.self_join.as_ref().map(|own| (own.limit, own.as_point));
        let voting = voted.zip(values).map(|((place, as_point), values)| Voting { place, values, as_point });
        let most = if let Extent::Last(most) = terms.window { most } else { 0 };
        let adaptation = adapts_to.map(|value| Box::new(Adaptation::new(value, voting, most)));
        let (searches_self, keeps_holders) = (blueprint.self_search.is_some(), blueprint.keeps_holders);
        let mut link = Link::start(site, blueprint, log, waker, interrupt)?;
        link.inbox.voted = voted.map(|(place, _)| place);
        Ok(Engine { intake, link, terms, self_join, searches_self, keeps_holders, extras, adaptation })
    }

    /// Works for the engine in process 0 until that is stopped or dropped.
    #[cfg(feature = "cluster")]
    pub fn assist(mut self) -> Result<(), EngineError> {
        if self.blueprint.receivers.are_all() {
            return Err(ConfigError::Choice("a process that only assists would lose its rows: join instead").into());
        }
        super::link::assist(self.site(false)?, self.blueprint, self.log)
    }

    /// As [`assist`](Self::assist), for a process that has points of its own to send, or rows to receive.
    #[cfg(feature = "cluster")]
    pub fn join(mut self) -> Result<super::Member<Q, K, P, G>, EngineError> {
        if self.blueprint.fixed.is_some() {
            return Err(ConfigError::Choice("a fixed collection has no members: assist instead").into());
        }
        let site = self.site(false)?;
        self.start_at(site).map(super::Member::new)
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

    /// As [`adapt`](Self::adapt). A point that searches as it comes is watched for whether its neighbours' vote on the text
    /// in this place of their [`values`](Self::values) is its own text. The engine then waits for its workers after every 32.
    pub fn adapt_to_votes(mut self, place: usize) -> Self {
        self.adapts_to.get_or_insert_with(|| Arc::new(|_| None));
        Self { voted: Some((place, |key| key)), ..self }
    }

    fn points_as_queries(&mut self, limit: Limit) -> SelfQueries<Moment, K, K, G> {
        self.checked = self.checked.clone().and(self.plan.check_self_queries(limit));
        SelfQueries::new(limit)
    }
}
