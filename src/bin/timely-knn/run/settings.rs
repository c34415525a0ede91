//! What a run of `watch` or `search` is asked to do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use timely_knn::dynamic::Metric;
use timely_knn::dynamic::expression::Expression;
use timely_knn::{Backend, Fold, Index, Routing};

use crate::clock::Timing;
use crate::cluster::ClusterSettings;
use crate::console::Console;
use crate::flags::Flags;
use crate::sink::{Mode, OutputSettings};
use crate::source::{Format, InputSettings};
use crate::table::{LimitChoice, Radius};

pub struct RunSettings {
    pub points: InputSettings,
    /// `None` when the points are the queries.
    pub queries: Option<InputSettings>,
    /// For an input whose name tells no format, or else for the points.
    pub input_format: Option<Format>,
    pub query_format: Option<Format>,
    pub metric: Option<Metric>,
    pub fold: Fold,
    pub limit: LimitChoice,
    pub exit_margin: Option<Radius>,
    /// Those of `--where`. `None` unless there is one, or queries may have their own.
    pub conditions: Option<Vec<Expression>>,
    /// The length of a window that counts upserts.
    pub last: Option<u64>,
    /// The column that such a window adapts to.
    pub adapt: Option<String>,
    pub timing: Arc<Timing>,
    /// Queries carry no stamps, even if the points do.
    pub query_arrival: bool,
    /// How long a silent input holds time back.
    pub idle: Option<Duration>,
    pub output: OutputSettings,
    pub rejects: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_every: Interval,
    pub stats: bool,
    /// Queries of any kind may come at any time, and the points and answers may be read between ticks.
    pub is_open: bool,
    /// The checkpoint is the only copy of the state, so no change to an output or to a file of queries rules it out.
    pub is_sole_copy: bool,
    pub backend: Backend,
    pub device: Option<String>,
    pub index: Index,
    pub routing: Routing,
    pub threads: usize,
    pub cluster: ClusterSettings,
    pub flags: Flags,
    pub console: Arc<dyn Console>,
}

#[derive(Clone, Copy)]
pub enum Interval {
    Records(u64),
    Time(Duration),
}

impl RunSettings {
    pub fn queries_arrive(&self) -> bool {
        self.query_arrival || self.timing.arrival
    }

    /// A flag that makes the events alerts, if one was given.
    pub fn alert_flag(&self) -> Option<&'static str> {
        self.exit_margin.map(|_| "--exit-margin").or(self.timing.dwell.map(|_| "--dwell"))
    }

    pub fn check_alerts(&self) -> Result<()> {
        let Some(flag) = self.alert_flag() else { return Ok(()) };
        ensure!(self.output.mode == Mode::Events, "{flag} needs watch --emit events");
        ensure!(self.limit.k.is_none(), "{flag} is for queries with a radius: leave out -k");
        ensure!(!self.output.self_join || self.limit.radius.is_some(), "{flag} needs --radius under --self");
        Ok(())
    }
}
