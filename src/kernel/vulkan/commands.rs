//! Records and submits commands, and keeps what they use alive until they have run.
//!
//! The barriers are placed by hand: vulkano's automatic ones would make each upload wait for the job before it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vulkano::command_buffer::{
    CommandBuffer, CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, CopyBufferInfo,
    RecordingCommandBuffer,
};
use vulkano::descriptor_set::{DescriptorSet, WriteDescriptorSet};
use vulkano::pipeline::{ComputePipeline, Pipeline, PipelineBindPoint};
use vulkano::sync::fence::Fence;
use vulkano::sync::{AccessFlags, DependencyInfo, MemoryBarrier, PipelineStages};
use vulkano::{VulkanError, VulkanObject};

use super::context::Words;
use super::{Failure, Gpu};

/// One side of a barrier.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Copies,
    Kernels,
    CopiesAndKernels,
    Host,
}

impl Stage {
    fn flags(self) -> (PipelineStages, AccessFlags) {
        let copies = (PipelineStages::ALL_TRANSFER, AccessFlags::TRANSFER_READ | AccessFlags::TRANSFER_WRITE);
        let kernels = (PipelineStages::COMPUTE_SHADER, AccessFlags::SHADER_READ | AccessFlags::SHADER_WRITE);
        match self {
            Self::Copies => copies,
            Self::Kernels => kernels,
            Self::CopiesAndKernels => (copies.0 | kernels.0, copies.1 | kernels.1),
            Self::Host => (PipelineStages::HOST, AccessFlags::HOST_READ),
        }
    }
}

/// What recorded commands refer to.
#[derive(Default)]
struct Held {
    buffers: Vec<Words>,
    sets: Vec<Arc<DescriptorSet>>,
}

/// The caller puts a barrier between commands that touch the same words, and gives kernels only indices in range.
pub(super) struct Commands {
    gpu: Gpu,
    recording: RecordingCommandBuffer,
    held: Held,
}

impl Commands {
    pub fn new(gpu: &Gpu) -> Result<Self, Failure> {
        if gpu.hung.load(Relaxed) {
            return Err(timed_out(gpu));
        }
        let context = &gpu.context;
        let recording = RecordingCommandBuffer::new(
            context.commands.clone(),
            context.queue.queue_family_index(),
            CommandBufferLevel::Primary,
            CommandBufferBeginInfo { usage: CommandBufferUsage::OneTimeSubmit, ..Default::default() },
        )?;
        Ok(Self { gpu: gpu.clone(), recording, held: Held::default() })
    }

    /// Copies as many words as both buffers have.
    pub fn copy(&mut self, from: &Words, to: &Words) -> Result<(), Failure> {
        self.held.buffers.extend([from.clone(), to.clone()]);
        // SAFETY: `held` keeps both buffers until the commands have run.
        unsafe { self.recording.copy_buffer(&CopyBufferInfo::buffers(from.clone(), to.clone())) }?;
        Ok(())
    }

    pub fn clear(&mut self, buffer: &Words) -> Result<(), Failure> {
        self.held.buffers.push(buffer.clone());
        // SAFETY: `held` keeps the buffer until the commands have run.
        unsafe { self.recording.fill_buffer(buffer, 0) }?;
        Ok(())
    }

    /// Orders all earlier work of one stage, in any job, before later work of the other.
    pub fn barrier(&mut self, earlier: Stage, later: Stage) -> Result<(), Failure> {
        let ((src_stages, src_access), (dst_stages, dst_access)) = (earlier.flags(), later.flags());
        let barrier = MemoryBarrier { src_stages, src_access, dst_stages, dst_access, ..Default::default() };
        let info = DependencyInfo { memory_barriers: [barrier].into_iter().collect(), ..Default::default() };
        // SAFETY: a memory barrier refers to no resource.
        unsafe { self.recording.pipeline_barrier(&info) }?;
        Ok(())
    }

    /// Runs a kernel with these buffers bound in order.
    pub fn dispatch(
        &mut self,
        kernel: &ComputePipeline,
        buffers: &[&Words],
        constants: &[usize],
        [x, y]: [usize; 2],
    ) -> Result<(), Failure> {
        let layout = kernel.layout();
        let writes = (0..).zip(buffers).map(|(binding, &buffer)| WriteDescriptorSet::buffer(binding, buffer.clone()));
        let set =
            DescriptorSet::new(self.gpu.context.descriptors.clone(), layout.set_layouts()[0].clone(), writes, [])?;
        // SAFETY: `gpu` keeps the kernel, and `held` keeps the set and so its buffers, until the commands have run.
        unsafe {
            self.recording.bind_pipeline_compute(kernel)?;
            self.recording.bind_descriptor_sets(PipelineBindPoint::Compute, layout, 0, &[set.as_raw()], &[])?;
            for (offset, &constant) in (0..).step_by(4).zip(constants) {
                self.recording.push_constants(layout, offset, &(constant as u32))?;
            }
            self.recording.dispatch([x as u32, y as u32, 1])?;
        }
        self.held.sets.push(set);
        Ok(())
    }

    pub fn submit(self) -> Result<Submitted, Failure> {
        let Self { gpu, recording, held } = self;
        let (queue, device) = (&gpu.context.queue, gpu.context.queue.device());
        let fence = Fence::new(Arc::clone(device), Default::default())?;
        // SAFETY: no render pass or query is open.
        let commands = unsafe { recording.end() }?;
        let handles = [commands.handle()];
        let info = ash::vk::SubmitInfo::default().command_buffers(&handles);
        let signal = fence.handle();
        #[cfg(test)]
        let signal = if gpu.probe.hangs() { ash::vk::Fence::null() } else { signal };
        let result = queue.with(|_lock| {
            // SAFETY: the queue is locked, the fence is new, and `Submitted` waits before it frees anything.
            unsafe { (device.fns().v1_0.queue_submit)(queue.handle(), 1, &info, signal) }
        });
        result.result().map_err(VulkanError::from)?;
        Ok(Submitted(Some(InUse { fence, _commands: commands, _held: held, gpu })))
    }
}

/// Commands on their way. Dropping this waits for them.
pub(super) struct Submitted(Option<InUse>);

struct InUse {
    fence: Fence,
    _commands: CommandBuffer,
    _held: Held,
    gpu: Gpu,
}

impl Submitted {
    /// Blocks in the driver, without holding the queue.
    pub fn wait(&mut self) -> Result<(), Failure> {
        let Some(in_use) = self.0.take() else { return Ok(()) };
        let gpu = &in_use.gpu;
        let patience = if gpu.hung.load(Relaxed) { Duration::ZERO } else { gpu.limits.longest_wait };
        let failure = match in_use.fence.wait(Some(patience)) {
            // A lost device uses nothing any more.
            result @ (Ok(()) | Err(VulkanError::DeviceLost)) => return Ok(result?),
            Err(VulkanError::Timeout) => {
                gpu.hung.store(true, Relaxed);
                timed_out(gpu)
            }
            Err(error) => error.into(),
        };
        // The device may yet run the commands, so what they use can never be freed.
        std::mem::forget(in_use);
        Err(failure)
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        _ = self.wait();
    }
}

fn timed_out(gpu: &Gpu) -> Failure {
    Failure(format!("it did not finish a job within {:?}", gpu.limits.longest_wait))
}
