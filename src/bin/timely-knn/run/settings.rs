//! What a run of `watch` or `search` is asked to do.

use std::path::PathBuf;
use std::sync::Arc;

use timely_knn::expression::Expression;
use timely_knn::{Backend, Index, Routing};

use crate::clock::Timing;
use crate::cluster::ClusterSettings;
use crate::flags::Flags;
use crate::host::Host;
use crate::sink::OutputSettings;
use crate::source::{Format, InputSettings};
use crate::table::{LimitChoice, Metric};

pub struct RunSettings {
    pub points: InputSettings,
    /// `None` when the points are the queries.
    pub queries: Option<InputSettings>,
    /// For an input whose name tells no format, or else for the points.
    pub input_format: Option<Format>,
    pub query_format: Option<Format>,
    pub metric: Option<Metric>,
    pub limit: LimitChoice,
    /// Those of `--where`. `None` unless there is one, or queries may have their own.
    pub conditions: Option<Vec<Expression>>,
    /// The length of a window that counts upserts.
    pub last: Option<u64>,
    pub timing: Arc<Timing>,
    pub output: OutputSettings,
    pub rejects: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
    /// In records.
    pub checkpoint_every: u64,
    pub stats: bool,
    pub backend: Backend,
    pub index: Index,
    pub routing: Routing,
    pub threads: usize,
    pub cluster: ClusterSettings,
    pub flags: Flags,
    pub host: Arc<dyn Host>,
}
