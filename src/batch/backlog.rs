//! Chunks of records that each cover many times, and the queue that takes them apart in order of time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Where one time's upserts and deletes end in a chunk. They start where those of the time before end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run<T> {
    pub time: T,
    pub upserts: u32,
    pub deletes: u32,
}

/// A chunk: columns `D`, cut into runs at ascending times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Runs<T, D> {
    pub runs: Vec<Run<T>>,
    pub data: D,
}

impl<T, D: Default> Default for Runs<T, D> {
    fn default() -> Self {
        Self { runs: Vec::new(), data: D::default() }
    }
}

/// A chunk at the first of its runs that has not been used.
pub(crate) struct Due<T, D> {
    runs: Vec<Run<T>>,
    pub run: usize,
    pub data: D,
}

impl<T, D> Due<T, D> {
    #[inline]
    fn range(&self, end: impl Fn(&Run<T>) -> u32) -> Range<usize> {
        self.run.checked_sub(1).map_or(0, |before| end(&self.runs[before])) as usize..end(&self.runs[self.run]) as usize
    }

    #[inline]
    pub fn upserts(&self) -> Range<usize> {
        self.range(|run| run.upserts)
    }

    #[inline]
    pub fn deletes(&self) -> Range<usize> {
        self.range(|run| run.deletes)
    }

    /// Whether this run is all that the chunk has.
    pub fn is_whole(&self) -> bool {
        self.runs.len() == 1
    }
}

/// Reversed, so that the heap gives the earliest.
impl<T: Ord, D> Ord for Due<T, D> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.runs[other.run].time.cmp(&self.runs[self.run].time)
    }
}

impl<T: Ord, D> PartialOrd for Due<T, D> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord, D> PartialEq for Due<T, D> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Ord, D> Eq for Due<T, D> {}

/// Chunks that wait for their times. They may come in any order, and overlap.
pub(crate) struct Backlog<T, D> {
    chunks: BinaryHeap<Box<Due<T, D>>>,
}

impl<T: Ord, D> Default for Backlog<T, D> {
    fn default() -> Self {
        Self { chunks: BinaryHeap::new() }
    }
}

impl<T: Ord, D> Backlog<T, D> {
    pub fn push(&mut self, Runs { runs, data }: Runs<T, D>) {
        if !runs.is_empty() {
            self.chunks.push(Box::new(Due { runs, run: 0, data }));
        }
    }

    #[inline]
    pub fn next_time(&self) -> Option<&T> {
        self.chunks.peek().map(|due| &due.runs[due.run].time)
    }

    /// Takes a chunk whose next run is at `time`, which no waiting run precedes.
    #[inline]
    pub fn take(&mut self, time: &T) -> Option<Box<Due<T, D>>> {
        if self.next_time() == Some(time) { self.chunks.pop() } else { None }
    }

    /// Takes a chunk back with its run unused.
    pub fn put_back(&mut self, due: Box<Due<T, D>>) {
        self.chunks.push(due);
    }

    /// Takes a chunk back with its run used, unless that was its last.
    #[inline]
    pub fn put_back_rest(&mut self, mut due: Box<Due<T, D>>) {
        due.run += 1;
        if due.run < due.runs.len() {
            self.chunks.push(due);
        }
    }
}
