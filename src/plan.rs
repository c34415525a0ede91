//! The settings of a job, checked before its dataflow is built.

use std::sync::Arc;

use crate::batch::Rows;
use crate::choices::{Backend, Index, Routing};
use crate::kernel::{Isa, Pool, gpu::Gpu};
use crate::metric::{Anatomy, Codec, Condition, Conditioned, Encoding, Metric, Sealed, Side, Space, WithPayloads};
use crate::{Attributes, ConfigError, Limit, Reason, Supersteps};

/// Up to here a tree prunes better than a filtered scan.
pub(crate) const MOST_GRID_DIMENSIONS: usize = 8;

/// A metric over positions of type `P`, with the choices of how to run it. Clones share their resources.
///
/// Every worker must use a plan with the same metric, index and routing.
///
/// ```
/// use timely_knn::{Backend, Euclidean, Plan, Reason};
///
/// let plan = Plan::builder(Euclidean::new(2)).backend(Backend::Cpu).build()?;
/// assert_eq!(plan.check(&[1.0, f64::NAN]), Err(Reason::NotFinite { axis: 1 }));
/// # Ok::<(), timely_knn::ConfigError>(())
/// ```
pub struct Plan<P> {
    pub(crate) settings: Arc<Settings>,
    pub(crate) codec: Arc<dyn Codec<P>>,
}

/// The part of a plan that does not depend on the position type. `index` is never `Auto`.
#[derive(Clone)]
pub(crate) struct Settings {
    pub space: Space,
    pub condition: Option<Arc<dyn Condition>>,
    pub has_payloads: bool,
    pub index: Index,
    /// The user left the index to us, so a shard may change it.
    pub adapts: bool,
    pub routing: Routing,
    /// All records have the same group, whatever its type could hold.
    pub has_one_group: bool,
    pub isa: Isa,
    pub pool: Pool,
    pub gpu: Option<Gpu>,
}

impl Settings {
    pub fn anatomy(&self) -> Anatomy {
        let tracks = if let Space::Tracks(tracks) = self.space { Some(tracks) } else { None };
        Anatomy { has_condition: self.condition.is_some(), has_payloads: self.has_payloads, tracks }
    }

    /// A type without data has one value, and so names one group.
    pub fn is_ungrouped<G>(&self) -> bool {
        size_of::<G>() == 0 || self.has_one_group
    }
}

impl<P> Clone for Plan<P> {
    fn clone(&self) -> Self {
        Self { settings: Arc::clone(&self.settings), codec: Arc::clone(&self.codec) }
    }
}

impl<P> std::fmt::Debug for Plan<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Settings { index, routing, isa, .. } = &*self.settings;
        f.debug_struct("Plan").field("index", index).field("routing", routing).field("isa", isa).finish_non_exhaustive()
    }
}

impl<P> Plan<P> {
    /// Starts a plan in which every choice is automatic.
    pub fn builder<M: Metric<Point = P>>(metric: M) -> PlanBuilder<M> {
        PlanBuilder::new(metric)
    }

    /// Says whether the operators would reject this position, for callers who want to know before sending it.
    pub fn check(&self, position: &P) -> Result<(), Reason> {
        self.codec.check(position)
    }

    /// Says whether the operators would reject a query with this limit.
    pub fn check_limit(&self, limit: Limit) -> Result<(), Reason> {
        limit.check(self.settings.space.has_negative_distances())
    }

    /// Says whether points can serve as queries with this limit.
    pub(crate) fn check_self_queries(&self, limit: Limit) -> Result<(), ConfigError> {
        if self.settings.condition.as_ref().is_some_and(|condition| !condition.has_one_type()) {
            return Err(ConfigError::Condition("points can ask only if queries have the same type of attributes"));
        }
        self.check_limit(limit).map_err(ConfigError::Limit)
    }

    /// Says whether a fixed collection can be searched in this way.
    pub(crate) fn check_fixed(&self, supersteps: Supersteps) -> Result<(), ConfigError> {
        if self.settings.condition.is_some() {
            return Err(ConfigError::Condition("the tree of a fixed collection takes none"));
        }
        supersteps.check(&self.settings.space)
    }

    /// Appends the position to `rows` if it is good.
    #[inline]
    pub(crate) fn encode(&self, position: &P, side: Side, rows: &mut Rows) -> Result<(), Reason> {
        rows.try_push_with(|words| self.codec.encode_if_good(position, side, words))
    }
}

/// Collects the choices for a [`Plan`].
#[derive(Debug)]
#[must_use]
pub struct PlanBuilder<M> {
    metric: M,
    index: Index,
    backend: Backend,
    device: Option<String>,
    routing: Routing,
    threads: usize,
}

impl<M> PlanBuilder<M> {
    pub(crate) fn new(metric: M) -> Self {
        let (index, backend, routing) = Default::default();
        Self { metric, index, backend, device: None, routing, threads: 1 }
    }

    fn map<N>(self, wrap: impl FnOnce(M) -> N) -> PlanBuilder<N> {
        let Self { metric, index, backend, device, routing, threads } = self;
        PlanBuilder { metric: wrap(metric), index, backend, device, routing, threads }
    }

    /// Chooses the index.
    pub fn index(self, index: Index) -> Self {
        Self { index, ..self }
    }

    /// Chooses the backend.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Chooses the Vulkan device, by its place in the list of [`devices`](crate::devices), as in `"1"`, or by part of
    /// its name. If no such device works, [`build`](Self::build) fails. [`Backend::Cpu`] uses none.
    pub fn device(self, number_or_name: impl Into<String>) -> Self {
        Self { device: Some(number_or_name.into()), ..self }
    }

    /// Chooses the routing.
    pub fn routing(self, routing: Routing) -> Self {
        Self { routing, ..self }
    }

    /// Lets scans and tree builds use a pool of this many threads, shared by the plan's clones. The default is 1: no pool.
    #[cfg(feature = "rayon")]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Makes a point a candidate for a query only if `condition(query, point)` holds of their attributes. The `k`
    /// nearest are taken among the candidates. Positions are then [`Tagged`](crate::Tagged).
    ///
    /// The condition must depend on its arguments alone, and be the same on every worker. Give queries only the
    /// attributes that it reads: those with equal ones share their tests when few points fit.
    ///
    /// ```
    /// use timely_knn::{Engine, Euclidean, Limit, Plan, Query, Tagged, Update, Window};
    ///
    /// let plan = Plan::builder(Euclidean::new(1)).condition(|riders: &u32, seats: &u8| u32::from(*seats) >= *riders);
    /// let mut engine = Engine::builder(&plan.build()?, Window::all()).start()?;
    /// engine.watch(0, [Query::upsert('a', Tagged::query([0.0], 5), Limit::nearest(1))])?;
    /// engine.push(0, [Update::upsert(1, Tagged::point([1.0], 4)), Update::upsert(2, Tagged::point([3.0], 7))])?;
    /// assert_eq!(engine.answer(&'a')?, Some(vec![(2, 3.0)]));
    /// # Ok::<(), timely_knn::EngineError>(())
    /// ```
    pub fn condition<A: Attributes, B: Attributes, F>(self, condition: F) -> PlanBuilder<Conditioned<M, A, B, F>>
    where
        F: Fn(&B, &A) -> bool + Send + Sync + 'static,
    {
        self.map(|metric| Conditioned::new(metric, condition))
    }

    /// Lets each point carry a `D`, which lives and expires with it, and which no index sees. Positions are then
    /// [`Tagged`](crate::Tagged), and a query's attributes are `()`.
    ///
    /// [`Answers::payloads`](crate::Answers::payloads) gives them back. It can also read a condition's attributes, so a
    /// plan needs both only for what its condition does not read. The condition comes first then.
    pub fn payloads<D: Attributes>(self) -> PlanBuilder<WithPayloads<M, D>> {
        self.map(|metric| WithPayloads(metric, std::marker::PhantomData))
    }

    /// Checks the choices, and opens the GPU if one is wanted.
    pub fn build(self) -> Result<Plan<M::Point>, ConfigError>
    where
        M: Metric,
    {
        self.build_for(Isa::best())
    }

    pub(crate) fn build_for(self, isa: Isa) -> Result<Plan<M::Point>, ConfigError>
    where
        M: Metric,
    {
        self.build_by(isa, Metric::into_space)
    }

    pub(crate) fn build_by<P>(
        self,
        isa: Isa,
        encoding: impl FnOnce(M, Sealed) -> Result<Encoding<P>, ConfigError>,
    ) -> Result<Plan<P>, ConfigError> {
        let Encoding { space, codec } = encoding(self.metric, Sealed(isa))?;
        let index = choose_index(self.index, &space)?;
        if self.routing == Routing::Cell && index != Index::Grid {
            return Err(ConfigError::Routing);
        }
        let quantized = index == Index::Scan && space.quantizable().is_some();
        let gpu = match (self.backend, self.device.as_deref()) {
            (Backend::Vulkan, name) => Some(Gpu::required(name).map_err(ConfigError::NoDevice)?),
            (Backend::Auto, name @ Some(_)) => Some(Gpu::optional(name).map_err(ConfigError::NoDevice)?),
            (Backend::Auto, None) if quantized => Gpu::optional(None).ok(),
            _ => None,
        };
        let (gpu, pool) = (gpu.filter(|_| quantized), Pool::new(self.threads)?);
        let (condition, has_payloads, adapts) = (codec.condition(), codec.has_payloads(), self.index == Index::Auto);
        let settings = Settings {
            space,
            condition,
            has_payloads,
            index,
            adapts,
            routing: self.routing,
            has_one_group: false,
            isa,
            pool,
            gpu,
        };
        Ok(Plan { settings: Arc::new(settings), codec })
    }
}

fn choose_index(index: Index, space: &Space) -> Result<Index, ConfigError> {
    match (index, space.embedded_dimensions()) {
        (Index::Auto, Some(..=MOST_GRID_DIMENSIONS)) => Ok(Index::Grid),
        (Index::Auto, _) if matches!(space, Space::Custom(_)) && space.suits_sat() => Ok(Index::Sat),
        (Index::Auto, _) => Ok(Index::Scan),
        (Index::Grid, None) => Err(ConfigError::Index { index, needs: "distances that grow with coordinates" }),
        (Index::Sat, _) if !space.suits_sat() => Err(ConfigError::Index { index, needs: "the triangle inequality" }),
        _ => Ok(index),
    }
}
