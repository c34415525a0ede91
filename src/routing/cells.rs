//! Cells of space, dealt to the workers.

use serde::{Deserialize, Serialize};

/// The leading coordinates of an embedding.
pub(crate) type Projected = [f64; 3];

/// Several cells each spread a local burst over the workers.
const CELLS_PER_WORKER: usize = 8;

/// A set of workers. Beyond 64 of them, one bit stands for all whose numbers are equal modulo 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Workers(u64);

impl Workers {
    pub const ALL: Self = Self(u64::MAX);

    pub fn one(worker: usize) -> Self {
        Self(1 << (worker % 64))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn for_each(self, workers: usize, mut visit: impl FnMut(usize)) {
        for bit in crate::kernel::bits(self.0).take_while(|&bit| bit < workers) {
            (bit..workers).step_by(64).for_each(&mut visit);
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Node {
    Cut { axis: usize, at: f64, children: [usize; 2] },
    Cell { worker: usize },
}

/// A k-d tree whose cells hold equal shares of a sample. The outer ones reach to infinity.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CellMap {
    /// The root is last.
    nodes: Vec<Node>,
}

impl CellMap {
    pub fn over(sample: &mut [Projected], workers: usize) -> Self {
        let mut map = Self { nodes: Vec::new() };
        map.build(sample, CELLS_PER_WORKER * workers, &mut vec![0; workers]);
        map
    }

    fn build(&mut self, sample: &mut [Projected], cells: usize, loads: &mut [usize]) -> usize {
        let node = match (cells > 1).then(|| cut(sample, cells)).flatten() {
            Some((axis, below)) => {
                let at = sample[below][axis];
                let (low, high) = sample.split_at_mut(below);
                let children = [self.build(low, cells / 2, loads), self.build(high, cells - cells / 2, loads)];
                Node::Cut { axis, at, children }
            }
            None => {
                let worker = (0..loads.len()).min_by_key(|&worker| loads[worker]).expect("there is a worker");
                loads[worker] += sample.len();
                Node::Cell { worker }
            }
        };
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    #[inline]
    pub fn worker_at(&self, place: &Projected) -> usize {
        let mut node = self.nodes.len() - 1;
        loop {
            match &self.nodes[node] {
                Node::Cut { axis, at, children } => node = children[usize::from(place[*axis] >= *at)],
                Node::Cell { worker } => return *worker,
            }
        }
    }

    /// The workers with a cell that the box between two corners touches.
    pub fn workers_in(&self, corners: &[Projected; 2]) -> Workers {
        self.touched(self.nodes.len() - 1, corners)
    }

    fn touched(&self, mut node: usize, corners: &[Projected; 2]) -> Workers {
        loop {
            match self.nodes[node] {
                Node::Cell { worker } => return Workers::one(worker),
                Node::Cut { axis, at, children } => {
                    let [low, high] = corners.map(|corner| children[usize::from(corner[axis] >= at)]);
                    if low != high {
                        return self.touched(low, corners).with(self.touched(high, corners));
                    }
                    node = low;
                }
            }
        }
    }
}

/// Sorts the sample along its widest axis, and gives that axis and how many places fall below the cut.
fn cut(sample: &mut [Projected], cells: usize) -> Option<(usize, usize)> {
    let width = |axis: usize| {
        let (low, high) =
            sample.iter().fold((f64::MAX, f64::MIN), |(low, high), at| (at[axis].min(low), at[axis].max(high)));
        high - low
    };
    let axis = (0..3).max_by(|&a, &b| width(a).total_cmp(&width(b))).filter(|&axis| width(axis) > 0.0)?;
    sample.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
    let at = sample[sample.len() * (cells / 2) / cells][axis];
    match sample.partition_point(|place| place[axis] < at) {
        0 => Some((axis, sample.partition_point(|place| place[axis] <= at))),
        below => Some((axis, below)),
    }
}
