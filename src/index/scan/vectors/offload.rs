//! Runs a sweep's int8 test on a GPU, and verifies one job's survivors while the device works on the next.
//!
//! A sweep is cut into blocks of queries by points. A block leaves the books only when its survivors have been offered,
//! so after an overflow or a failure, exactly the pairs not yet offered are swept again.

mod mirror;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use super::Vectors;
use crate::index::scan::Sweep;
use crate::index::{Best, PointFacts};
use crate::kernel::gpu::{Failure, Flight, Gpu, Outcome, Session, TILE};
use mirror::Mirror;
use survivors::Survivors;

/// An optional GPU is left idle below this many products, which one core does in about a millisecond.
const FEWEST_PRODUCTS: u64 = 1 << 28;
/// With a shorter side, the CPU is done by the time the other has been listed.
const SHORTEST_SIDE: usize = 8;
/// The first round has at most this many points.
const FIRST_ROUND: usize = 256;
/// Each round multiplies the points seen by this.
const GROWTH: usize = 4;
const JOBS_IN_FLIGHT: usize = 2;
/// In a block with fewer points, many distances are needed however well the filter works.
const FEWEST_TO_JUDGE: usize = 1024;

/// Pairs still to be offered.
struct Block<'a> {
    queries: Range<usize>,
    points: &'a [u32],
}

pub(super) struct Offload {
    /// Dropped at the first failure, which frees the device's memory.
    device: Option<OnDevice>,
    failure: Option<String>,
    takes_everything: bool,
}

struct OnDevice {
    session: Session,
    mirror: Mirror,
    survivors: Survivors,
    /// The share of the last job's pairs that survived, which sizes the next.
    share: f64,
}

impl Offload {
    pub fn new(gpu: Gpu, quantizer: &super::Quantizer) -> Self {
        let takes_everything = gpu.takes_everything;
        let session = Session::new(gpu, quantizer.range, quantizer.steps());
        let device = OnDevice { session, mirror: Mirror::default(), survivors: Survivors::default(), share: 0.0 };
        Self { device: Some(device), failure: None, takes_everything }
    }

    /// Notes the slots whose codes are about to change.
    pub fn outdate(&mut self, points: &[u32], queries: &[u32]) {
        if let Some(device) = &mut self.device {
            device.mirror.outdate(points, queries);
        }
    }

    pub fn take_failure(&mut self) -> Option<String> {
        self.failure.take()
    }

    /// Does the whole sweep, on the CPU where the device is not worth it or has failed. Gives the pairs verified.
    pub fn sweep(&mut self, vectors: &Vectors, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        let &Sweep { points, keys, .. } = sweep;
        let large = points.len().min(best.len()) >= SHORTEST_SIDE
            && points.len() as u64 * best.len() as u64 >= FEWEST_PRODUCTS / vectors.dense.dims as u64;
        let Some(device) = self.device.as_mut().filter(|_| large || self.takes_everything) else {
            return vectors.sweep_on_cpu(points, best, keys);
        };
        let unbounded = best.iter().filter(|best| best.bound == f64::INFINITY).count();
        device.share = device.share.max(unbounded as f64 / best.len() as f64);
        // Guards are tight unless they were set among far fewer points than are arriving.
        let wide = !sweep.arrivals || points.len() > vectors.points.live / 2 || unbounded > best.len() / 16;
        let mut verified = 0;
        for points in if wide { rounds(points) } else { vec![points.to_vec()] } {
            let mut blocks = vec![Block { queries: 0..best.len(), points: &points }];
            if let Some(device) = &mut self.device
                && let Err(Failure(failure)) = device.sweep(vectors, &mut blocks, best, keys, &mut verified)
            {
                (self.device, self.failure) = (None, Some(failure));
            }
            for Block { queries, points } in blocks {
                verified += vectors.sweep_on_cpu(points, &mut best[queries], keys);
            }
        }
        verified
    }
}

/// Deals the points into growing rounds, so that bounds fall before most pairs are tested. Each round is spread evenly
/// over the list, since points that arrived together may all be far from a query.
fn rounds(points: &[u32]) -> Vec<Vec<u32>> {
    let (mut rounds, mut sample) = (Vec::new(), points.to_vec());
    while sample.len() > FIRST_ROUND {
        rounds.push(sample.chunks(GROWTH).flat_map(|chunk| &chunk[1..]).copied().collect());
        sample = sample.into_iter().step_by(GROWTH).collect();
    }
    rounds.push(sample);
    rounds.reverse();
    rounds
}

impl OnDevice {
    /// Leaves in `blocks` what the CPU must do: after a failure, or if the filter turns out to reject little.
    fn sweep<'a>(
        &mut self,
        vectors: &Vectors,
        blocks: &mut Vec<Block<'a>>,
        best: &mut [Best],
        keys: &dyn PointFacts,
        verified: &mut u64,
    ) -> Result<(), Failure> {
        // `started` runs in step with `flights`, except that it keeps a block whose job failed.
        let (mut started, mut flights) = (VecDeque::<Block<'a>>::new(), VecDeque::<Flight>::new());
        let mut helps = true;
        let mut run = || loop {
            while helps
                && flights.len() < JOBS_IN_FLIGHT
                && let Some(block) = self.next_job(blocks)
            {
                let queries = self.mirror.queries(vectors, &best[block.queries.clone()]);
                let points = self.mirror.points(vectors, block.points);
                started.push_back(block);
                flights.push_back(self.session.submit(&queries, &points)?);
            }
            let Some(flight) = flights.pop_front() else { return Ok(()) };
            let outcome = self.session.finish(flight, |found| self.survivors.load(found, started[0].queries.len()))?;
            let block = started.pop_front().expect("each flight has its block");
            let pairs = block.queries.len() * block.points.len();
            match outcome {
                Outcome::Complete(count) => {
                    self.share = count as f64 / pairs as f64;
                    let best = &mut best[block.queries];
                    let offered = self.survivors.offer(vectors, &self.mirror, block.points, best, keys);
                    *verified += offered;
                    // The CPU's own sweep keeps rows in its cache, which wins when most pairs need a distance.
                    helps &= block.points.len() < FEWEST_TO_JUDGE || offered as usize <= pairs / 2;
                }
                Outcome::Overflowed(count) => {
                    // At this share, the next job is under half of this one.
                    self.share = count as f64 / pairs as f64;
                    blocks.push(block);
                }
            }
        };
        let result = run();
        blocks.extend(started);
        result
    }

    /// Takes from the last block as much as one job can do, in whole tiles where that is possible.
    fn next_job<'a>(&self, blocks: &mut Vec<Block<'a>>) -> Option<Block<'a>> {
        let Block { queries, points } = blocks.pop()?;
        let (pairs, side) = (self.session.most_pairs(self.share), self.session.longest_side());
        let take = |len: usize, most: usize| match most.clamp(1, side) {
            most if most >= TILE && most < len => most / TILE * TILE,
            most => most.min(len),
        };
        let (points, other_points) = points.split_at(take(points.len(), pairs / queries.len().min(TILE)));
        let middle = queries.start + take(queries.len(), pairs / points.len());
        if !other_points.is_empty() {
            blocks.push(Block { queries: queries.clone(), points: other_points });
        }
        if middle < queries.end {
            blocks.push(Block { queries: middle..queries.end, points });
        }
        Some(Block { queries: queries.start..middle, points })
    }
}
