//! Typed events for timely's logging.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The name of the timely logger that receives [`LogEvent`]s. Register it before building the dataflow.
///
/// ```
/// use timely_knn::timely::container::CapacityContainerBuilder;
/// use timely_knn::timely::dataflow::operators::ToStream;
/// use timely_knn::{Euclidean, LOGGER, Limit, LogEvent, Plan, Points, Update, Window};
/// use std::{cell::Cell, rc::Rc, time::Duration};
///
/// let plan = Plan::builder(Euclidean::new(1)).build()?;
/// let pulls = timely_knn::timely::execute_directly(move |worker| {
///     let pulls = Rc::new(Cell::new(0));
///     let total = Rc::clone(&pulls);
///     type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
///     worker.log_register().unwrap().insert::<Events, _>(LOGGER, move |_, events| {
///         for (_, event) in events.iter().flatten() {
///             if let LogEvent::Work { counts, .. } = event {
///                 total.set(total.get() + counts.pulls);
///             }
///         }
///     });
///     worker.dataflow::<u64, _, _>(|scope| {
///         let points = [Update::upsert(1, [0.0]), Update::upsert(2, [1.0])].to_stream(scope);
///         points.window(Window::all(), &plan).knn_self(Limit::nearest(1)).unwrap();
///     });
///     while worker.step() {}
///     worker.log_register().unwrap().flush();
///     pulls.get()
/// });
/// assert_eq!(pulls, 2);
/// # Ok::<(), timely_knn::ConfigError>(())
/// ```
pub const LOGGER: &str = "timely-knn";

/// Something that an operator did on the worker that logs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LogEvent {
    /// One activation's work.
    #[non_exhaustive]
    Work {
        /// The operator's identifier, as in timely's own log.
        operator: usize,
        /// Its place in the dataflow.
        stage: Stage,
        /// How long the work took.
        elapsed: Duration,
        /// What was done.
        counts: Counts,
    },
    /// The size of this worker's index after a time's points were applied.
    #[non_exhaustive]
    IndexSize {
        /// The operator's identifier.
        operator: usize,
        /// Points held.
        points: usize,
        /// Queries held.
        queries: usize,
    },
    /// The GPU failed, and matching goes on on the CPU. Nothing was lost.
    #[non_exhaustive]
    GpuFailed {
        /// The operator's identifier.
        operator: usize,
        /// The driver's error.
        error: String,
    },
    /// One superstep of the distributed tree search.
    #[non_exhaustive]
    Superstep {
        /// The operator's identifier.
        operator: usize,
        /// The superstep's number within its time.
        step: u32,
        /// Distances computed.
        distances: u64,
        /// Tree nodes searched.
        visits: u64,
        /// Queries sent on to another worker.
        messages: u64,
        /// The limit V on distances, if one was in force.
        limit: Option<u64>,
    },
}

/// The operators, in the order that data passes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Stage {
    /// Checks records and packs them into columns.
    Ingest,
    /// Turns updates into additions and removals.
    Window,
    /// Spreads them over the workers.
    Exchange,
    /// Keeps the indexes current.
    QueryIndex,
    /// Finds the pairs that match.
    Match,
    /// Keeps the answers and reports their changes.
    Answers,
}

/// Amounts of work. They add up over events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Pairs of a point and a query that a filter or the metric looked at.
    pub pairs: u64,
    /// Pairs for which the metric itself was evaluated.
    pub distances: u64,
    /// Arrivals and removals of points inside a query's guard.
    pub hits: u64,
    /// Searches of the window for a query that ran out of candidates or was flooded with them.
    pub refills: u64,
    /// Searches of the window for new, moved, one-shot and fast-changing queries.
    pub pulls: u64,
    /// Points and guards put into an index or taken out.
    pub index_updates: u64,
    /// Hits and search results applied to answers.
    pub answer_updates: u64,
    /// Serialised size of what was sent to other workers.
    pub bytes: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.pairs += other.pairs;
        self.distances += other.distances;
        self.hits += other.hits;
        self.refills += other.refills;
        self.pulls += other.pulls;
        self.index_updates += other.index_updates;
        self.answer_updates += other.answer_updates;
        self.bytes += other.bytes;
    }
}
