//! An engine's settings and layout, and the library's plan and builder for them.

use pyo3::prelude::*;
use timely_knn::expression::{Attributes, admits};
use timely_knn::{
    AlertRules, Backend, ConfigError, Coordinates, Cosine, Dot, Engine, EngineBuilder, Euclidean, Fold, Folded,
    Hamming, Haversine, Jaccard, Levenshtein, Manhattan, Metric, Osa, Plan, Reporting, Shapes, Tagged, Viewed, Window,
};

use crate::keys::EngineKey;
use crate::position::{AsShape, Doubles, Position, View};

/// Up to here, `f32` would save next to nothing.
const MOST_PLAIN_DIMENSIONS: usize = 3;

/// What the user chose. The Python half has checked the names.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    metric: String,
    fold: Option<String>,
    window: Option<i64>,
    last: Option<u64>,
    emit: String,
    exit_margin: Option<f64>,
    dwell: Option<i64>,
    workers: usize,
    backend: String,
}

/// What the calls so far have needed. An engine starts with the cheapest layout, and is copied into a richer one when a
/// call needs more. So users declare none of this, and pay only for what they use.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Layout {
    /// Coordinates, or a hash's digits.
    pub length: Option<usize>,
    /// Some coordinate does not fit an `f32`.
    pub doubles: bool,
    pub shapes: bool,
    /// Records carry attributes.
    pub conditions: bool,
    /// There are groups, or ids other than `i64`.
    pub named: bool,
}

impl Layout {
    pub fn holds_doubles(self) -> bool {
        self.doubles || self.length.is_some_and(|length| length <= MOST_PLAIN_DIMENSIONS)
    }
}

impl Settings {
    pub fn is_on_globe(&self) -> bool {
        self.metric == "haversine"
    }

    pub fn is_on_hashes(&self) -> bool {
        self.metric == "hamming"
    }

    pub fn has_alerts(&self) -> bool {
        self.exit_margin.is_some() || self.dwell.is_some()
    }

    pub fn plan(&self, layout: Layout) -> Result<Plan<Position>, ConfigError> {
        let fold = self.fold.as_deref().map_or(Ok(Fold::Nothing), str::parse)?;
        match &*self.metric {
            "haversine" if layout.shapes => self.plan_of::<AsShape<true>>(layout, Shapes::globe()),
            "euclidean" if layout.shapes => self.plan_of::<AsShape<false>>(layout, Shapes::plane()),
            "haversine" => self.plan_of::<Doubles>(layout, Haversine::new()),
            "levenshtein" => self.plan_of::<String>(layout, Folded::new(Levenshtein::new(), fold)),
            "osa" => self.plan_of::<String>(layout, Folded::new(Osa::new(), fold)),
            "jaccard" => self.plan_of::<String>(layout, Folded::new(Jaccard::new(), fold)),
            "hamming" => self.plan_of::<String>(layout, Hamming::hexadecimal(layout.length.unwrap_or(1))),
            _ if layout.holds_doubles() => self.vector_plan::<Doubles>(layout),
            _ => self.vector_plan::<Vec<f32>>(layout),
        }
    }

    fn vector_plan<P: Coordinates + View<Seen = P>>(&self, layout: Layout) -> Result<Plan<Position>, ConfigError> {
        let dimensions = layout.length.unwrap_or(1);
        match &*self.metric {
            "euclidean" => self.plan_of::<P>(layout, Euclidean::new(dimensions)),
            "manhattan" => self.plan_of::<P>(layout, Manhattan::new(dimensions)),
            "cosine" => self.plan_of::<P>(layout, Cosine::new(dimensions)),
            "dot" => self.plan_of::<P>(layout, Dot::new(dimensions)),
            other => unreachable!("{other} is no metric"),
        }
    }

    fn plan_of<V: View>(
        &self,
        layout: Layout,
        inner: impl Metric<Point = V::Seen>,
    ) -> Result<Plan<Position>, ConfigError> {
        let backend = match &*self.backend {
            "cpu" => Backend::Cpu,
            "vulkan" => Backend::Vulkan,
            _ => Backend::Auto,
        };
        if layout.conditions {
            let builder = Plan::builder(Viewed { inner, view: V::view, back: V::back }).backend(backend);
            return builder.condition(|query: &Attributes, point: &Attributes| admits(&[], query, point)).build();
        }
        let back = |seen| Tagged::point(V::back(seen), Attributes::default());
        Plan::builder(Viewed { inner, view: |at: &Position| V::view(at.position()), back }).backend(backend).build()
    }

    pub fn builder<K: EngineKey>(
        &self,
        plan: &Plan<Position>,
    ) -> Result<EngineBuilder<K, K, Position, K::Group>, ConfigError> {
        let window = match (self.window, self.last) {
            (Some(width), _) => Window::time(width.into())?,
            (None, Some(last)) => Window::last(last)?,
            (None, None) => Window::all(),
        };
        let builder = Engine::builder(plan, window).workers(self.workers);
        if self.has_alerts() {
            let rules = AlertRules::default().exit_margin(self.exit_margin.unwrap_or(0.0))?;
            return Ok(builder.alerts(match self.dwell {
                Some(dwell) => rules.dwell(dwell.into())?,
                None => rules,
            }));
        }
        Ok(builder.report(if self.emit == "events" { Reporting::Events } else { Reporting::Changes }))
    }
}
