//! The processes that parse pieces, which take turns.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::piece::{Reply, Task};
use crate::console::Console;
use crate::table::{Findings, GroupCensus};

/// From this many processes on, the first has enough to do with putting the records in order.
const MANY_PROCESSES: usize = 4;
/// A piece of text has between these many bytes.
const PIECE_BYTES: (u64, u64) = (16 << 10, 256 << 10);
/// More files than this, whose times overlap, are read by their leads alone. That bounds the pieces in memory.
const MOST_FILES: usize = 64;

/// One process's parsers. It drops the reply if it can give none.
pub trait Site: Send + Sync {
    fn parse(&self, task: Task, reply: Reply);
}

pub struct Sites {
    /// By process, each with whether it has turned out to lack the files.
    sites: Vec<(Arc<dyn Site>, AtomicBool)>,
    parsers: usize,
    turn: AtomicUsize,
    /// Those that are being cut.
    files: AtomicUsize,
    /// Of the run.
    pub(super) findings: Arc<Findings>,
    pub(super) census: GroupCensus,
    console: Arc<dyn Console>,
}

impl Sites {
    /// Each has so many `threads`.
    pub fn new(
        (sites, threads): (Vec<Arc<dyn Site>>, usize),
        findings: Arc<Findings>,
        census: GroupCensus,
        console: Arc<dyn Console>,
    ) -> Self {
        let (parsers, (turn, files)) = (sites.len() * threads, Default::default());
        let sites = sites.into_iter().map(|site| (site, AtomicBool::new(false))).collect();
        Self { sites, parsers, turn, files, findings, census, console }
    }

    /// Counts one more file, unless there are too many.
    pub(super) fn admit_file(&self) -> bool {
        self.files.fetch_update(Relaxed, Relaxed, |files| (files < MOST_FILES).then_some(files + 1)).is_ok()
    }

    pub(super) fn dismiss_file(&self) {
        self.files.fetch_sub(1, Relaxed);
    }

    /// How many pieces each file should have on order.
    pub(super) fn depth(&self) -> usize {
        (3 * self.parsers / self.files.load(Relaxed).max(1)).max(2)
    }

    pub(super) fn piece_bytes(&self, length: u64) -> u64 {
        (length / (2 * self.parsers as u64)).clamp(PIECE_BYTES.0, PIECE_BYTES.1)
    }

    /// Gives the process that has the task.
    pub(super) fn order(&self, task: Task, reply: Reply) -> usize {
        let first = usize::from(self.sites.len() >= MANY_PROCESSES);
        let turns =
            (first..self.sites.len()).map(|_| first + self.turn.fetch_add(1, Relaxed) % (self.sites.len() - first));
        let process = turns.into_iter().find(|&process| !self.sites[process].1.load(Relaxed)).unwrap_or(0);
        self.sites[process].0.parse(task, reply);
        process
    }

    /// For a process that has not found the same bytes in this file.
    pub(super) fn leave_out(&self, process: usize, path: &Path) {
        if process > 0 && !self.sites[process].1.swap(true, Relaxed) {
            let path = path.display();
            self.console.note(&format!("process {process} does not see the same {path}, so the others read its share"));
        }
    }
}
