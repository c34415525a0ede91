//! Chooses the engine's types, and builds it as the settings ask.

use std::marker::PhantomData;
use std::thread;

use anyhow::{Context, Result};
use timely_knn::expression::{Attributes, admits};
use timely_knn::{Cluster, Engine, EngineBuilder, Haversine, Plan, Reporting, Snapshot, Supersteps, Tagged, Window};

use super::job::{Job, Typed};
use super::position::{Position, Vector};
use super::settings::RunSettings;
use super::spec::{JobSpec, plan};
use super::stats::Stats;
use crate::clock::Time;
use crate::drill::Step;
use crate::id::{Id, IdKey, KeyType};
use crate::sink::Mode;
use crate::store::Contents;
use crate::table::{Metric, WithMetric};

/// An engine that is ready to start, whatever its types.
pub trait Launch {
    /// In process 0, perhaps from what a checkpoint held after this tick.
    fn start(self: Box<Self>, settings: &RunSettings, resumed: Option<(Time, Contents)>) -> Result<Box<dyn Job>>;
    /// In the other processes. It returns when process 0 has stopped the engine.
    fn assist(self: Box<Self>) -> Result<()>;
}

/// The workers' code is compiled once for each [`KeyType`], whatever the positions are.
pub fn prepare(settings: &RunSettings, spec: &JobSpec, cluster: Cluster, stats: &Stats) -> Result<Box<dyn Launch>> {
    let choices = Choices { settings, spec, cluster, stats };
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
    cluster: Cluster,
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
        let Self { settings, spec, cluster, stats } = self;
        let (mode, self_join, limit) = (settings.output.mode, settings.output.self_join, settings.limit.limit());
        let window = match (settings.timing.window, settings.last) {
            (Some(width), _) => Window::time(width)?,
            (_, Some(count)) => Window::last(count)?,
            _ => Window::all(),
        };
        let window = if spec.append_only { window.append_only() } else { window };
        let driver = thread::current();
        let mut builder = Engine::<K, K, P, G>::builder(&plan, window).cluster(cluster);
        builder = builder.on_output(move || driver.unpark()).report(match mode {
            Mode::Changes => Reporting::Changes,
            Mode::Events => Reporting::Events,
            Mode::Counts => Reporting::Counts,
            Mode::Final | Mode::Search | Mode::Scores => Reporting::Nothing,
        });
        if let Some(rules) = settings.alert_rules()? {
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
        Ok(Box::new(builder))
    }
}

impl<K: IdKey, P: Position, G: IdKey> Launch for EngineBuilder<K, K, P, G> {
    fn start(self: Box<Self>, settings: &RunSettings, resumed: Option<(Time, Contents)>) -> Result<Box<dyn Job>> {
        let engine = match resumed {
            None => EngineBuilder::start(*self)?,
            Some((tick, contents)) => restore(*self, tick, contents).context("cannot resume from the checkpoint")?,
        };
        Ok(Box::new(Typed::new(engine, settings)))
    }

    fn assist(self: Box<Self>) -> Result<()> {
        Ok(EngineBuilder::assist(*self)?)
    }
}

fn restore<K: IdKey, P: Position, G: IdKey>(
    builder: EngineBuilder<K, K, P, G>,
    tick: Time,
    contents: Contents,
) -> Result<Engine<K, K, P, G>> {
    let (points, queries) = match contents {
        Contents::Snapshot(reader) => return Ok(builder.restore(Snapshot::open(reader)?)?),
        Contents::Lists { points, queries } => (points, queries),
    };
    let queries = queries.iter().map(|list| bincode::deserialize(list)).collect::<Result<Vec<Vec<_>>, _>>()?;
    let mut damage = None;
    let points = points.into_iter().map_while(|list| {
        Step::Restoring.reach();
        bincode::deserialize(&list).map_err(|error| damage = Some(error)).ok()
    });
    let engine = builder.resume(tick, points, queries.into_iter().flatten())?;
    damage.map_or(Ok(engine), |error| Err(error.into()))
}
