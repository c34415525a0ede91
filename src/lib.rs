//! Continuous, exact nearest-neighbour and range queries over streams, as Timely Dataflow operators.
//!
//! A job has three steps. Build a [`Plan`] from a [`Metric`]. Call [`window`](Points::window) on a stream of
//! [`Update`]s. Then ask the [`Live`] points something:
//!
//! | Call | Gives |
//! |---|---|
//! | [`knn`](Live::knn), [`knn_self`](Live::knn_self) | every change to the answers of standing queries |
//! | [`knn_following`](Live::knn_following) | the same, for queries that go wherever a point does |
//! | [`search`](Live::search), [`search_self`](Live::search_self) | one answer for each query |
//! | [`search_fixed`](Live::search_fixed) | the same, from a tree that is spread over the workers |
//! | [`alerts`](Live::alerts), [`crossings`](Live::crossings) | entries, exits with a margin, dwell times, and jumps over a fence |
//! | [`partition`](Live::partition) | the range filter, stage by stage |
//!
//! A program that is not a timely job gets the same from an [`Engine`], or from the one in `dynamic` if its job is known
//! only at run time.
//!
//! | For | Names |
//! |---|---|
//! | every job | [`Plan`], [`Window`], [`Update`], [`Query`], [`Limit`], [`Neighbor`], [`Rejected`] |
//! | metrics | [`Euclidean`], [`Haversine`], [`Cosine`], [`Dot`], [`Manhattan`], [`Hamming`], [`Levenshtein`], [`Osa`], [`Jaccard`] |
//! | closest approaches | [`Ahead`], [`Track`] |
//! | results | [`Answers`], [`Searches`], [`Alerts`], [`Event`], [`Summary`], [`Values`], [`Output`] |
//! | saving | [`Snapshot`], [`SavedPoint`], [`SavedAlert`], [`Part`] |
//! | tuning and logs, which few jobs need | [`Index`], [`Backend`], [`Routing`], [`LogEvent`], [`Counts`] |
//! | the papers' own stages | [`Partitioned`], [`Indexed`], [`Matches`], [`Supersteps`], [`Dealing`], [`Construction`] |
//!
//! An answer ranks points by `(distance, key)`, and is the same on any number of workers, with any [`Index`] and on any
//! [`Backend`]. Bad settings are a [`ConfigError`], and bad records come out as [`Rejected`].
//!
//! ```
#![doc = include_str!("../examples/quickstart.rs")]
//! ```

#[cfg(feature = "abomonation")]
mod abomonation;
mod alerts;
mod answers;
mod batch;
mod choices;
mod dealt_tree;
mod derived;
#[cfg(feature = "dynamic")]
pub mod dynamic;
mod engine;
mod error;
mod groups;
mod index;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod kernel;
mod logging;
mod metric;
#[path = "../operators/mod.rs"]
mod operators;
mod packer;
mod plan;
mod records;
mod routing;
mod runtime;
mod shard;
mod slots;
mod window;

#[cfg(feature = "differential")]
pub use differential_dataflow;
#[cfg(feature = "shapes")]
pub use geo_types;
pub use timely;

pub use alerts::{Alert, AlertKind, CrossingSide, SavedAlert};
pub use choices::{Backend, Index, Routing};
pub use dealt_tree::{Dealing, Supersteps};
pub use derived::{Summary, Values};
pub use engine::{Detail, Detector, Engine, EngineBuilder, Output, Part, Reporting, Snapshot};
#[cfg(feature = "cluster")]
pub use engine::{Member, ShareTicket};
pub use error::ConfigError;
pub use index::sat::Construction;
pub use kernel::gpu::{Device, devices};
pub use logging::{Counts, LOGGER, LogEvent, Stage};
#[cfg(feature = "shapes")]
pub use metric::Shapes;
pub use metric::{
    Ahead, Conditioned, Coordinates, Cosine, Dot, Euclidean, Hamming, Haversine, Jaccard, Levenshtein, Manhattan,
    Metric, Osa, Scalar, Track, WithPayloads,
};
#[cfg(feature = "fold")]
pub use metric::{Fold, Folded};
#[cfg(feature = "differential")]
pub use operators::Collections;
pub use operators::{
    AlertRules, Alerts, Answers, Indexed, Live, Matches, Partitioned, Points, Reorder, Searches, Shared, Time, Window,
};
pub use plan::{Plan, PlanBuilder};
pub use records::{
    Answer, Attributes, Cause, Event, Key, Limit, Neighbor, Query, Reason, Rejected, SavedPoint, Tagged, Update,
};
pub use runtime::EngineError;
#[cfg(feature = "cluster")]
pub use runtime::{Cluster, ClusterBuilder, ClusterEvent, ClusterSetting, Connection, Peers};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[cfg_attr(feature = "cluster", doc = include_str!("../docs/engine.md"))]
#[cfg_attr(feature = "differential", doc = include_str!("../docs/embedding.md"))]
struct Manual;

#[cfg(all(doctest, feature = "shapes"))]
#[doc = include_str!("../docs/fences.md")]
struct Fences;
