//! Runs a sweep's int8 test on a GPU, and verifies one job's survivors while the device works on the next.
//!
//! A sweep is cut into blocks of queries by points. A block leaves the books only when its survivors have been offered,
//! so after an overflow or a failure, exactly the pairs not yet offered are swept again.

mod account;
mod mirror;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use super::Vectors;
use crate::index::scan::Sweep;
use crate::index::{Best, PointFacts};
use crate::kernel::gpu::{Failure, Flight, Gpu, Outcome, Session, TILE, is_exiting};
use account::Account;
use mirror::Mirror;
use survivors::Survivors;

/// With a shorter side, the CPU is done by the time the other has been listed.
const SHORTEST_SIDE: usize = 8;
/// The queries that each thread takes when the CPU is timed: enough to make packing the points worth while.
const SAMPLE_QUERIES: usize = 256;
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

impl<'a> Block<'a> {
    fn pairs(&self) -> usize {
        self.queries.len() * self.points.len()
    }

    /// Gives its first so many queries by points, and adds the rest to `blocks`.
    fn corner(self, queries: usize, points: usize, blocks: &mut Vec<Self>) -> Self {
        let (middle, (points, other_points)) = (self.queries.start + queries, self.points.split_at(points));
        let rest = [
            Self { queries: self.queries.clone(), points: other_points },
            Self { queries: middle..self.queries.end, points },
        ];
        blocks.extend(rest.into_iter().filter(|block| block.pairs() > 0));
        Self { queries: self.queries.start..middle, points }
    }
}

pub(super) struct Offload {
    /// Dropped at the first failure, which frees the device's memory.
    device: Option<OnDevice>,
    failure: Option<String>,
}

struct OnDevice {
    session: Session,
    mirror: Mirror,
    survivors: Survivors,
    /// The share of the last job's pairs that survived, which sizes the next.
    share: f64,
    /// Only an optional device has one.
    account: Option<Account>,
    fewest_pairs: usize,
}

impl Offload {
    pub fn new(gpu: Gpu, quantizer: &super::Quantizer) -> Self {
        let account = (!gpu.takes_everything).then(Account::new);
        let fewest_pairs = (gpu.limits.fewest_products / (4 * quantizer.steps() as u64)) as usize;
        let session = Session::new(gpu, quantizer.range, quantizer.steps());
        let (mirror, survivors) = Default::default();
        Self { device: Some(OnDevice { session, mirror, survivors, share: 0.0, account, fewest_pairs }), failure: None }
    }

    /// Notes the slots whose codes are about to change.
    pub fn outdate(&mut self, points: &[u32], queries: &[u32]) {
        if let Some(device) = &mut self.device {
            device.mirror.outdate(points, queries);
        }
    }

    pub fn take_failure(&mut self) -> Option<String> {
        self.failure.take().filter(|_| !is_exiting())
    }

    /// Does the whole sweep, on the CPU where the device is not worth it or has failed. Gives the pairs verified.
    pub fn sweep(&mut self, vectors: &Vectors, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        let &Sweep { points, keys, .. } = sweep;
        let pairs = points.len() * best.len();
        let is_large =
            |device: &OnDevice| points.len().min(best.len()) >= SHORTEST_SIDE && pairs >= device.fewest_pairs;
        let Some(device) = self.device.as_mut().filter(|device| device.account.is_none() || is_large(device)) else {
            return vectors.sweep_on_cpu(points, best, keys);
        };
        if let Some(account) = device.account.as_mut().filter(|account| account.is_resting()) {
            let (start, verified) = (Instant::now(), vectors.sweep_on_cpu(points, best, keys));
            account.cpu_worked(start.elapsed());
            return verified;
        }
        let unbounded = best.iter().filter(|best| best.bound == f64::INFINITY).count();
        device.share = device.share.max(unbounded as f64 / best.len() as f64);
        // Guards are tight unless they were set among far fewer points than are arriving.
        let wide = !sweep.arrivals || points.len() > vectors.points.live / 2 || unbounded > best.len() / 16;
        let mut verified = 0;
        for (kind, points) in (usize::from(wide)..).zip(if wide { rounds(points) } else { vec![points.to_vec()] }) {
            let mut blocks = vec![Block { queries: 0..best.len(), points: &points }];
            if let Some(device) = &mut self.device
                && let Err(Failure(failure)) = device.sweep(vectors, kind, &mut blocks, best, keys, &mut verified)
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
    /// Leaves in `blocks` what the CPU must do: after a failure, or if the device is slow or its filter rejects little.
    fn sweep<'a>(
        &mut self,
        vectors: &Vectors,
        kind: usize,
        blocks: &mut Vec<Block<'a>>,
        best: &mut [Best],
        keys: &dyn PointFacts,
        verified: &mut u64,
    ) -> Result<(), Failure> {
        let price = self.account.as_mut().map_or(0.0, |account| {
            account.use_price(kind).unwrap_or_else(|| {
                let (sample, start) = (sample(blocks, self.fewest_pairs, vectors.pool.threads()), Instant::now());
                *verified += vectors.sweep_on_cpu(sample.points, &mut best[sample.queries.clone()], keys);
                account.set_price(kind, sample.pairs(), start.elapsed())
            })
        });
        // `started` runs in step with `flights`, except that it keeps a block whose job failed.
        let (mut started, mut flights) = (VecDeque::<Block<'a>>::new(), VecDeque::<Flight>::new());
        let (mut helps, mut since) = (true, Instant::now());
        let mut run = || loop {
            while helps
                && !self.account.as_ref().is_some_and(Account::is_resting)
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
            let (pairs, mut done) = (block.pairs(), 0);
            match outcome {
                Outcome::Complete(count) => {
                    (self.share, done) = (count as f64 / pairs as f64, pairs);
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
            if let Some(account) = &mut self.account {
                account.device_worked(price * done as f64, self.session.gpu.time_since(since));
                since = Instant::now();
            }
        };
        let result = run();
        blocks.extend(started);
        result
    }

    /// Takes from the last block as much as one job can do, in whole tiles where that is possible.
    fn next_job<'a>(&self, blocks: &mut Vec<Block<'a>>) -> Option<Block<'a>> {
        let block = blocks.pop()?;
        let (pairs, side) = (self.session.most_pairs(self.share), self.session.longest_side());
        let take = |len: usize, most: usize| match most.clamp(1, side) {
            most if most >= TILE && most < len => most / TILE * TILE,
            most => most.min(len),
        };
        let points = take(block.points.len(), pairs / block.queries.len().min(TILE));
        let queries = take(block.queries.len(), pairs / points);
        Some(block.corner(queries, points, blocks))
    }
}

/// Takes from a round about this many pairs for each of the CPU's threads.
fn sample<'a>(blocks: &mut Vec<Block<'a>>, pairs: usize, threads: usize) -> Block<'a> {
    let (round, pairs) = (blocks.pop().expect("a round starts as one block"), pairs * threads);
    let points = round.points.len().min(pairs / round.queries.len().min(SAMPLE_QUERIES * threads));
    let queries = round.queries.len().min(pairs / points);
    round.corner(queries, points, blocks)
}
