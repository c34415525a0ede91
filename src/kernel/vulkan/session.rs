//! One index's vectors on the device, and the jobs that test them.

use std::time::Instant;

use bytemuck::{Pod, Zeroable};

use super::commands::{Commands, Stage, Submitted};
use super::context::{Memory, Words};
use super::exit::Visit;
use super::job_size::JobSize;
use super::pages::{Operands, Pages};
use super::{Failure, Gpu, TILE};
use crate::kernel::int8::Range;

const SCATTER_THREADS: usize = 256;
/// The device counts survivors in 32 bits.
const MOST_PAIRS: u64 = 1 << 31;

/// A pair that passed the int8 test, by its places in the job's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Survivor {
    pub query: u32,
    pub point: u32,
    pub product: i32,
}

pub(crate) enum Outcome<R> {
    Complete(R),
    /// This many survived, which is more than fit. The job must be run again in parts.
    Overflowed(usize),
}

/// The buffers of one job. Jobs in flight together have one each.
struct Lane {
    staging: Words,
    /// The device's copy of `staging`.
    inbox: Words,
    total: Words,
    /// In host memory, so that survivors cross the bus while the kernel runs.
    outbox: Words,
}

/// A job that the device has been given.
pub(crate) struct Flight {
    submitted: Submitted,
    lane: Lane,
    products: u64,
    start: Instant,
    /// Last, so that it ends after the others are dropped.
    _visit: Visit,
}

/// After a failure, what the device holds is unknown, and the session must be dropped.
pub(crate) struct Session {
    pub gpu: Gpu,
    queries: Pages,
    points: Pages,
    idle: Vec<Lane>,
    inbox: Vec<u32>,
    job_size: JobSize,
    last_finish: Instant,
}

impl Session {
    /// For codes of `steps` words. Nothing is allocated until the first job.
    pub fn new(gpu: Gpu, range: Range, steps: usize) -> Self {
        let [queries, points] = [(); 2].map(|()| Pages::new(&gpu, range, steps));
        Self {
            job_size: JobSize::new(gpu.context.is_software()),
            gpu,
            queries,
            points,
            idle: Vec::new(),
            inbox: Vec::new(),
            last_finish: Instant::now(),
        }
    }

    /// The most vectors on either side of a job. Its dispatches then stay below the 65,535 groups that Vulkan promises.
    pub fn longest_side(&self) -> usize {
        (self.gpu.limits.side_bytes / 4 / self.points.record_words()).max(1)
    }

    /// The most pairs that a job should have, if this share of them will survive.
    pub fn most_pairs(&self, share: f64) -> usize {
        let half_full = self.gpu.limits.survivors as f64 / 2.0 / share;
        (half_full as u64).min(self.job_size.products / self.products(1)).clamp(1, MOST_PAIRS) as usize
    }

    /// The terms count as a chunk, which stands for the cost of the test.
    fn products(&self, pairs: usize) -> u64 {
        pairs as u64 * 4 * self.points.record_words() as u64
    }

    /// Starts a job, after all those submitted before it. Neither side may be empty.
    pub fn submit(&mut self, queries: &Operands<'_>, points: &Operands<'_>) -> Result<Flight, Failure> {
        let visit = Visit::begin()?;
        let mut commands = Commands::new(&self.gpu)?;
        self.queries.reserve(&self.gpu, &queries.slots, &mut commands)?;
        self.points.reserve(&self.gpu, &points.slots, &mut commands)?;
        self.inbox.clear();
        let mut changes = self.queries.stage_changes(queries, &mut self.inbox);
        changes.extend(self.points.stage_changes(points, &mut self.inbox));
        let query_lists = self.queries.stage_lists(&queries.slots, &mut self.inbox);
        let point_lists = self.points.stage_lists(&points.slots, &mut self.inbox);

        let lane = self.lane()?;
        let staged = lane.staging.clone().slice(..self.inbox.len() as u64);
        staged.write()?.copy_from_slice(&self.inbox);
        // These touch only the lane, so they need not wait for the job before.
        commands.copy(&staged, &lane.inbox)?;
        commands.clear(&lane.total)?;
        commands.barrier(Stage::CopiesAndKernels, Stage::Kernels)?;

        let kernels = &self.gpu.context.kernels;
        for run in changes {
            let groups = [(run.count * run.width).div_ceil(SCATTER_THREADS), 1];
            commands.dispatch(
                &kernels.scatter,
                &[&lane.inbox, &run.page],
                &[run.start, run.count, run.width],
                groups,
            )?;
            commands.barrier(Stage::Kernels, Stage::Kernels)?;
        }
        for (rows, columns) in query_lists.iter().flat_map(|rows| point_lists.iter().map(move |list| (rows, list))) {
            commands.dispatch(
                &kernels.filter,
                &[&lane.inbox, &rows.page, &columns.page, &lane.total, &lane.outbox],
                &[rows.start, rows.count, columns.start, columns.count, self.points.chunks, self.gpu.limits.survivors],
                [columns.count.div_ceil(TILE), rows.count.div_ceil(TILE)],
            )?;
            commands.barrier(Stage::Kernels, Stage::Kernels)?;
        }
        commands.dispatch(&kernels.report, &[&lane.total, &lane.outbox], &[], [1, 1])?;
        commands.barrier(Stage::Kernels, Stage::Host)?;
        #[cfg(test)]
        self.gpu.probe.submit(queries, points)?;
        let products = self.products(queries.slots.len() * points.slots.len());
        Ok(Flight { submitted: commands.submit()?, lane, products, start: Instant::now(), _visit: visit })
    }

    /// A lane with room for the inbox.
    fn lane(&mut self) -> Result<Lane, Failure> {
        let (gpu, words) = (&self.gpu, self.inbox.len().next_power_of_two());
        let (total, outbox) = match self.idle.pop() {
            Some(lane) if lane.inbox.len() as usize >= words => return Ok(lane),
            Some(lane) => (lane.total, lane.outbox),
            None => (gpu.buffer(Memory::Device, 1)?, gpu.buffer(Memory::HostReads, 1 + 3 * gpu.limits.survivors)?),
        };
        let (staging, inbox) = (gpu.buffer(Memory::HostWrites, words)?, gpu.buffer(Memory::Device, words)?);
        Ok(Lane { staging, inbox, total, outbox })
    }

    /// Waits for a job, and shows `read` all its survivors, in no order.
    pub fn finish<R>(
        &mut self,
        mut flight: Flight,
        read: impl FnOnce(&[Survivor]) -> R,
    ) -> Result<Outcome<R>, Failure> {
        flight.submitted.wait()?;
        // This may include the host's work on the job before and other workers' jobs, so it errs towards short jobs.
        self.job_size.record(flight.products, self.gpu.time_since(flight.start.max(self.last_finish)));
        self.last_finish = Instant::now();
        #[cfg(test)]
        self.gpu.probe.step(vulkano::VulkanError::DeviceLost)?;
        let outbox = flight.lane.outbox.read()?;
        let count = outbox[0] as usize;
        let outcome = match bytemuck::cast_slice(&outbox[1..]).get(..count) {
            Some(survivors) => Outcome::Complete(read(survivors)),
            None => Outcome::Overflowed(count),
        };
        drop(outbox);
        #[cfg(test)]
        self.gpu.probe.finish(count, &outcome);
        self.idle.push(flight.lane);
        Ok(outcome)
    }
}

impl Drop for Session {
    /// Freeing a buffer is a call to the driver too.
    fn drop(&mut self) {
        let buffers = (std::mem::take(&mut self.idle), self.queries.take(), self.points.take());
        match Visit::begin() {
            Ok(_visit) => drop(buffers),
            Err(_) => std::mem::forget(buffers),
        }
    }
}
