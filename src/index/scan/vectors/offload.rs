//! Runs a sweep's int8 test on a GPU, and verifies one job's survivors while the device works on the next.
//!
//! A sweep is cut into blocks of queries by points. A block leaves the books only when its survivors have been offered,
//! so after an overflow or a failure, exactly the pairs not yet offered are swept again.

mod account;
mod mirror;
mod queries;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use super::Vectors;
use super::rounds::rounds;
use super::searches::{OnDemand, Searches};
use crate::index::scan::{Guarded, Sweep};
use crate::index::{Best, PointFacts};
use crate::kernel::gpu::{Failure, Flight, Gpu, Outcome, Session, TILE, is_exiting};
use account::Account;
use mirror::Mirror;
use queries::{BATCH, Queries};
use survivors::Survivors;

/// With a shorter side, the CPU is done by the time the other has been listed.
const SHORTEST_SIDE: usize = 8;
/// The queries that each thread takes when the CPU is timed: enough to make packing the points worth while.
const SAMPLE_QUERIES: usize = 256;
/// The first round has at most this many points.
const FIRST_ROUND: usize = 256;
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

    pub fn takes_everything(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.account.is_none())
    }

    /// Does the whole sweep, on the CPU where the device is not worth it or has failed. Gives the number of distances.
    pub fn sweep(&mut self, vectors: &Vectors, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        if !self.takes(sweep.points.len(), best.len()) {
            return self.timed(|| vectors.sweep_on_cpu(sweep.points, best, sweep.keys));
        }
        self.run(vectors, sweep, Queries(&mut best.chunks_mut(BATCH).collect::<Vec<_>>()))
    }

    /// The same for arrivals. A query without survivors costs only its place in a job's list, and gets no search.
    pub fn push(&mut self, vectors: &Vectors, sweep: &Sweep<'_>, guarded: &Guarded<'_>) -> (Vec<Best>, u64) {
        if !self.takes(sweep.points.len(), guarded.slots.len()) {
            return self.timed(|| vectors.push_on_cpu(sweep.points, guarded, sweep.keys));
        }
        let mut batches: Vec<_> = guarded.slots.chunks(BATCH).map(|slots| OnDemand::new(guarded, slots)).collect();
        let distances = self.run(vectors, sweep, Queries(&mut batches));
        (batches.into_iter().flat_map(|batch| batch.started).collect(), distances)
    }

    fn takes(&self, points: usize, queries: usize) -> bool {
        self.device.as_ref().is_some_and(|device| {
            let is_large = points.min(queries) >= SHORTEST_SIDE && points * queries >= device.fewest_pairs;
            device.account.as_ref().is_none_or(|account| is_large && !account.is_resting())
        })
    }

    /// The CPU's work earns a resting device its next try.
    fn timed<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let (start, result) = (Instant::now(), work());
        if let Some(OnDevice { account: Some(account), .. }) = &mut self.device {
            account.cpu_worked(start.elapsed());
        }
        result
    }

    fn run(&mut self, vectors: &Vectors, sweep: &Sweep<'_>, mut queries: Queries<'_, impl Searches>) -> u64 {
        let (&Sweep { points, keys, .. }, count) = (sweep, queries.len());
        let unbounded = queries.bounds(0..count).filter(|&(_, bound)| bound == f64::INFINITY).count();
        if let Some(device) = &mut self.device {
            device.share = device.share.max(unbounded as f64 / count as f64);
        }
        // Guards are tight unless they were set among far fewer points than are arriving.
        let wide = !sweep.arrivals || points.len() > vectors.points.live / 2 || unbounded > count / 16;
        let mut verified = 0;
        for (kind, points) in (usize::from(wide)..).zip(rounds(points, if wide { FIRST_ROUND } else { usize::MAX })) {
            let mut blocks = vec![Block { queries: 0..count, points: &points }];
            if let Some(device) = &mut self.device
                && let Err(Failure(failure)) =
                    device.sweep(vectors, kind, &mut blocks, &mut queries, keys, &mut verified)
            {
                (self.device, self.failure) = (None, Some(failure));
            }
            for block in blocks {
                verified += queries.on_cpu(block.queries, vectors, block.points, keys);
            }
        }
        verified
    }
}

impl OnDevice {
    /// Leaves in `blocks` what the CPU must do: after a failure, or if the device is slow or its filter rejects little.
    fn sweep<'a>(
        &mut self,
        vectors: &Vectors,
        kind: usize,
        blocks: &mut Vec<Block<'a>>,
        queries: &mut Queries<'_, impl Searches>,
        keys: &dyn PointFacts,
        verified: &mut u64,
    ) -> Result<(), Failure> {
        let price = self.account.as_mut().map_or(0.0, |account| {
            account.use_price(kind).unwrap_or_else(|| {
                let (sample, start) = (sample(blocks, self.fewest_pairs, vectors.pool.threads()), Instant::now());
                *verified += queries.on_cpu(sample.queries.clone(), vectors, sample.points, keys);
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
                let rows = self.mirror.queries(vectors, queries.bounds(block.queries.clone()));
                let columns = self.mirror.points(vectors, block.points);
                started.push_back(block);
                flights.push_back(self.session.submit(&rows, &columns)?);
            }
            let Some(flight) = flights.pop_front() else { return Ok(()) };
            let (first, batches) = (started[0].queries.start, queries.0.len());
            let outcome = self.session.finish(flight, |found| self.survivors.load(found, first, batches))?;
            let block = started.pop_front().expect("each flight has its block");
            let (pairs, mut done) = (block.pairs(), 0);
            match outcome {
                Outcome::Complete(count) => {
                    (self.share, done) = (count as f64 / pairs as f64, pairs);
                    let offered = self.survivors.offer(vectors, &self.mirror, block.points, queries, keys);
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
