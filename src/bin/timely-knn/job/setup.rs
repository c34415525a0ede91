//! What the flags and the inputs' headers settle between them.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use timely_knn::{ConfigError, Plan};

use crate::args::{Backend, Index, Metric, Routing};
use crate::input::{Axes, Reading, Shape};
use crate::settings::Settings;
use crate::time::{Kind, Time};

/// What every process needs to know to build the same dataflow.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Setup {
    pub metric: Metric,
    pub dimensions: usize,
    /// Positions are `f32`.
    pub single: bool,
    pub append_only: bool,
    /// Neither input has ids, so record numbers name everything.
    pub numbered: bool,
    pub timed_queries: bool,
    pub resumed_at: Option<Time>,
}

impl Setup {
    /// `queries` is `None` under `--self`, and while their header is still to come.
    pub fn new(settings: &Settings, points: (&str, Shape), queries: Option<(&str, Shape)>) -> Result<Self> {
        let (input, timing) = (&settings.args.input, &settings.timing);
        let shapes = || [Some(points), queries].into_iter().flatten();
        let has = |axes| shapes().any(|(_, shape)| shape.axes == axes);
        let metric = match settings.args.question.metric {
            Some(metric) => metric,
            None if has(Axes::LatLon) && has(Axes::Xy) => bail!(
                "one input has latitude and longitude, and the other has x and y: say which is the latitude with \
                 --coords or --query-coords, or choose a --metric"
            ),
            None if has(Axes::LatLon) => Metric::Haversine,
            None if has(Axes::Text) => Metric::Levenshtein,
            None => Metric::Euclidean,
        };
        let has_unit = settings.args.question.radius.is_some_and(|radius| radius.in_metres);
        ensure!(!has_unit || metric == Metric::Haversine, "--radius has a unit, which only --metric haversine takes");
        if !points.1.timed && points.1.axes != Axes::Unknown && !timing.arrival {
            let because = "has no time column (see --time and --clock), so it is stamped with record numbers";
            timing.settle(Kind::Integer, &format!("{} {because}", points.0))?;
        }
        let setup = Self {
            metric,
            dimensions: shapes().find_map(|(_, shape)| shape.dimensions).unwrap_or(2),
            single: shapes().all(|(_, shape)| shape.single) && (queries.is_some() || input.self_join),
            append_only: !points.1.has_ids,
            numbered: shapes().all(|(_, shape)| !shape.has_ids) && (queries.is_some() || input.self_join),
            timed_queries: !input.self_join && (timing.arrival || queries.is_some_and(|(_, shape)| shape.timed)),
            resumed_at: None,
        };
        shapes().try_for_each(|(name, shape)| setup.check(name, shape, points.0))?;
        Ok(setup)
    }

    /// Whether an input fits. `points` is the name of the input that set the dimensions.
    pub fn check(&self, name: &str, shape: Shape, points: &str) -> Result<()> {
        match (shape.axes, self.metric) {
            (Axes::Unknown, _) | (Axes::Text, Metric::Levenshtein) => return Ok(()),
            (Axes::Text, _) => bail!("{name} holds text, which needs --metric levenshtein (or see --input-format)"),
            (_, Metric::Levenshtein) => {
                bail!("{name} holds coordinates, and --metric levenshtein needs one column of text")
            }
            _ => {}
        }
        let (found, expected) = (shape.dimensions.unwrap_or(self.dimensions), self.dimensions);
        ensure!(found == expected, "{points} has {expected} dimensions, and {name} has {found}");
        ensure!(
            self.metric != Metric::Haversine || found == 2,
            "--metric haversine takes a latitude and a longitude, and {name} has {found} dimensions"
        );
        Ok(())
    }

    /// Whether the points are a fixed collection, to be searched in one tree that is dealt over the workers.
    pub fn is_fixed(&self, settings: &Settings) -> bool {
        let args = &settings.args;
        let plain = args.question.window.is_none() && args.question.last.is_none() && args.output.checkpoint.is_none();
        settings.emit.is_none() && args.engine.index == Index::Sat && self.asks_at_the_end(settings) && plain
    }

    /// Whether nothing is asked before the last tick.
    pub fn asks_at_the_end(&self, settings: &Settings) -> bool {
        settings.ranks() && (settings.emit.is_some() || !self.timed_queries && !settings.args.input.self_join)
    }
}

pub fn plan<M: timely_knn::Metric>(metric: M, settings: &Settings) -> Result<Plan<M::Point>> {
    let engine = &settings.args.engine;
    let builder = Plan::builder(metric)
        .backend(match engine.backend {
            Backend::Auto => timely_knn::Backend::Auto,
            Backend::Cpu => timely_knn::Backend::Cpu,
            Backend::Vulkan => timely_knn::Backend::Vulkan,
        })
        .index(match engine.index {
            Index::Auto => timely_knn::Index::Auto,
            Index::Grid => timely_knn::Index::Grid,
            Index::Scan => timely_knn::Index::Scan,
            Index::Sat => timely_knn::Index::Sat,
        })
        .routing(match engine.routing {
            Routing::Auto => timely_knn::Routing::Auto,
            Routing::Key => timely_knn::Routing::Key,
            Routing::Cell => timely_knn::Routing::Cell,
        });
    #[cfg(feature = "rayon")]
    let builder = builder.threads(engine.threads);
    ensure!(cfg!(feature = "rayon") || engine.threads == 1, "--threads needs a build with the `rayon` feature");
    let plan = builder.build().or_else(|error| match error {
        ConfigError::Index { .. } => bail!("{error}: use --index auto"),
        ConfigError::Routing => bail!("{error}: use --routing auto"),
        ConfigError::NoDevice(_) => bail!("{error}: use --backend cpu, or see `timely-knn devices`"),
        _ => bail!(error),
    })?;
    plan.check_limit(Reading::limit(settings, None, None)).or_else(|reason| bail!("bad -k or --radius: {reason}"))?;
    Ok(plan)
}
