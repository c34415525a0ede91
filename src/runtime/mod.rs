//! Starts timely workers, in one process or many, so that a failure anywhere ends them all with its cause.

#[cfg(feature = "cluster")]
mod cluster;
mod error;
mod failure;
mod workers;

#[cfg(feature = "cluster")]
pub use cluster::{Cluster, ClusterBuilder, ClusterEvent, ClusterSetting, Connection, Peers};
pub use error::EngineError;
pub(crate) use workers::{Running, Site};
