//! Where a process stands in its cluster.

use std::path::PathBuf;
use std::time::Duration;

pub struct ClusterSettings {
    /// In each process.
    pub workers: usize,
    pub processes: usize,
    pub process: usize,
    pub hostfile: Option<PathBuf>,
    pub peer_timeout: Duration,
}
