//! Chooses the engine's types, and builds it as the settings ask.

use std::io::{Cursor, Read};
use std::marker::PhantomData;
use std::thread;

use anyhow::{Context, Result};
use timely_knn::expression::{Attributes, admits};
use timely_knn::{Cluster, Engine, EngineBuilder, Haversine, Plan, Reporting, Snapshot, Supersteps, Tagged};

use super::job::{Job, Typed};
use super::position::{Position, Vector};
use super::settings::RunSettings;
use super::spec::{JobSpec, plan};
use super::stats::Stats;
use super::terms::Terms;
use crate::clock::Time;
use crate::id::{Id, IdKey, KeyType};
use crate::sink::Mode;
use crate::store::Contents;
use crate::table::{Metric, WithMetric};

/// What an engine starts from.
pub enum Origin {
    Nothing,
    Checkpoint(Contents),
    /// What an engine with other terms has saved, and the tick to go on at.
    Handover(Vec<u8>, Time),
}

/// An engine that is ready to start, whatever its types.
pub trait Launch {
    /// In process 0.
    fn start(self: Box<Self>, settings: &RunSettings, origin: Origin) -> Result<Box<dyn Job>>;
    /// In the other processes. It returns when process 0 has stopped the engine.
    fn assist(self: Box<Self>) -> Result<()>;
}

/// The workers' code is compiled once for each [`KeyType`], whatever the positions are.
///
/// Without a `cluster`, the engine has one worker in this process.
pub fn prepare(
    settings: &RunSettings,
    spec: &JobSpec,
    terms: Terms,
    cluster: Option<Cluster>,
    stats: &Stats,
) -> Result<Box<dyn Launch>> {
    let choices = Choices { settings, spec, terms, cluster, stats };
    if settings.conditions.is_some() { prepare_as::<Conditioned>(choices) } else { prepare_as::<Plain>(choices) }
}

/// Whether positions carry attributes. It is a type so that a job without a condition has no room for them.
trait Carrying {
    type Position<P: Position>: Position;

    fn plan<M>(metric: M, settings: &RunSettings) -> Result<Plan<Self::Position<M::Point>>>
    where
        M: timely_knn::Metric<Point: Position>;
}

struct Plain;
struct Conditioned;

impl Carrying for Plain {
    type Position<P: Position> = P;

    fn plan<M: timely_knn::Metric<Point: Position>>(metric: M, settings: &RunSettings) -> Result<Plan<M::Point>> {
        plan(Plan::builder(metric), settings)
    }
}

impl Carrying for Conditioned {
    type Position<P: Position> = Tagged<P, Attributes>;

    fn plan<M>(metric: M, settings: &RunSettings) -> Result<Plan<Self::Position<M::Point>>>
    where
        M: timely_knn::Metric<Point: Position>,
    {
        plan(Plan::builder(metric).condition(condition(settings)), settings)
    }
}

/// One type of closure serves every metric, so the code that calls it is compiled once.
fn condition(settings: &RunSettings) -> impl Fn(&Attributes, &Attributes) -> bool + use<> {
    let shared = settings.conditions.clone().unwrap_or_default();
    move |query, point| admits(&shared, query, point)
}

fn prepare_as<C: Carrying>(choices: Choices) -> Result<Box<dyn Launch>> {
    let Choices { settings, spec, .. } = choices;
    let planner = Planner::<C>(settings, PhantomData);
    if spec.metric.is_on_text() {
        return choices.with_types::<Id, _, Id>(spec.metric.on_text(spec.dimensions, settings.fold, planner)?);
    }
    if let Some(shapes) = spec.shape_metric() {
        return choices.with_keys(C::plan(shapes, settings)?);
    }
    if spec.single {
        let plan = spec.metric.on_vectors::<Vector<f32>, _>(spec.dimensions, planner)?;
        return match spec.keys {
            KeyType::Grouped => choices.with_types::<Id, _, Id>(plan),
            KeyType::Ids | KeyType::Numbers => choices.with_types::<Id, _, ()>(plan),
        };
    }
    let plan = match spec.metric {
        Metric::Haversine => C::plan(Haversine::<Vector<f64>>::new(), settings)?,
        _ => spec.metric.on_vectors::<Vector<f64>, _>(spec.dimensions, planner)?,
    };
    choices.with_keys(plan)
}

struct Planner<'a, C>(&'a RunSettings, PhantomData<C>);

impl<C: Carrying, P: Position> WithMetric<P> for Planner<'_, C> {
    type Made = Result<Plan<C::Position<P>>>;

    fn with(self, metric: impl timely_knn::Metric<Point = P>) -> Self::Made {
        C::plan(metric, self.0)
    }
}

struct Choices<'a> {
    settings: &'a RunSettings,
    spec: &'a JobSpec,
    terms: Terms,
    cluster: Option<Cluster>,
    stats: &'a Stats,
}

impl Choices<'_> {
    fn with_keys<P: Position>(self, plan: Plan<P>) -> Result<Box<dyn Launch>> {
        match self.spec.keys {
            KeyType::Grouped => self.with_types::<Id, _, Id>(plan),
            KeyType::Ids => self.with_types::<Id, _, ()>(plan),
            KeyType::Numbers => self.with_types::<u64, _, ()>(plan),
        }
    }

    fn with_types<K: IdKey, P: Position, G: IdKey>(self, plan: Plan<P>) -> Result<Box<dyn Launch>> {
        let Self { settings, spec, terms, cluster, stats } = self;
        let (mode, self_join, limit) = (terms.mode, settings.output.self_join, settings.limit.limit());
        let window = if spec.append_only { terms.window()?.append_only() } else { terms.window()? };
        let driver = thread::current();
        let mut builder =
            cluster.into_iter().fold(Engine::<K, K, P, G>::builder(&plan, window), EngineBuilder::cluster);
        builder = builder.on_output(move || driver.unpark()).report(match mode {
            Mode::Changes => Reporting::Changes,
            Mode::Events => Reporting::Events,
            Mode::Counts => Reporting::Counts,
            Mode::Final | Mode::Search | Mode::Scores => Reporting::Nothing,
        });
        if let Some(rules) = terms.alert_rules()? {
            builder = builder.alerts(rules);
        }
        builder = match mode {
            _ if spec.is_fixed(settings) => builder.fixed_collection(Supersteps::default()),
            Mode::Search | Mode::Scores if self_join => builder.self_search(limit),
            Mode::Changes | Mode::Events | Mode::Counts if self_join => builder.self_join(limit),
            _ => builder,
        };
        // The final answers of a self-join are searched for from a list of the points.
        if settings.checkpoint.is_none() && !settings.is_served && !(self_join && mode == Mode::Final) {
            builder = builder.without_copies();
        }
        // The printer has to know when to forget a point's attributes, and the text of a long id.
        builder = match mode {
            _ if settings.is_served => builder.point_changes(),
            // Without a slide, an expiry is a tick even if it changes no answer.
            _ if settings.output.marks_ticks && !settings.timing.has_slide => builder.point_changes(),
            Mode::Counts => builder,
            _ if !settings.points.columns.keep.is_empty() => builder.point_changes(),
            _ if !spec.append_only => builder.point_changes_of(|key| key.id().is_hashed()),
            _ => builder,
        };
        if let Some(listener) = stats.listener(settings) {
            builder = builder.on_log(listener);
        }
        Ok(Box::new(Ready { builder, terms, is_fixed: spec.is_fixed(settings) }))
    }
}

struct Ready<K, P, G> {
    builder: EngineBuilder<K, K, P, G>,
    terms: Terms,
    is_fixed: bool,
}

impl<K: IdKey, P: Position, G: IdKey> Launch for Ready<K, P, G> {
    fn start(self: Box<Self>, settings: &RunSettings, origin: Origin) -> Result<Box<dyn Job>> {
        let Self { builder, terms, is_fixed } = *self;
        // One type of reader, so that the code which restores is compiled once.
        let open = |reader: Box<dyn Read>| Snapshot::open(reader);
        let engine = match origin {
            Origin::Nothing => builder.start()?,
            Origin::Checkpoint(saved) => (open(Box::new(saved)).and_then(|snapshot| builder.restore(snapshot)))
                .context("cannot resume from the checkpoint")?,
            Origin::Handover(saved, tick) => (builder.adopt(open(Box::new(Cursor::new(saved)))?, tick))
                .context("the state does not fit the new flags, and is as it was: start with the earlier ones")?,
        };
        Ok(Box::new(Typed::new(engine, settings, terms, is_fixed)))
    }

    fn assist(self: Box<Self>) -> Result<()> {
        Ok(self.builder.assist()?)
    }
}
