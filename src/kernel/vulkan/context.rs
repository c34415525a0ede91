//! An open device: its queue, its allocators and the compiled kernels.

use std::sync::Arc;

use vulkano::Version;
use vulkano::buffer::{Buffer, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::command_buffer::allocator::StandardCommandBufferAllocator;
use vulkano::descriptor_set::allocator::StandardDescriptorSetAllocator;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::device::{Device, DeviceCreateInfo, DeviceExtensions, DeviceFeatures, Queue, QueueCreateInfo, QueueFlags};
use vulkano::memory::allocator::{
    AllocationCreateInfo, GenericMemoryAllocatorCreateInfo, MemoryTypeFilter, StandardMemoryAllocator,
};
use vulkano::memory::{MemoryPropertyFlags, MemoryType};

use super::shaders::Kernels;
use super::{Failure, Gpu};

/// What the filter's workgroups need. Vulkan promises half of each, and desktop devices have more.
const THREADS: u32 = 256;
const SHARED_BYTES: u32 = 24 << 10;
/// Larger buffers get memory of their own. The default block would pin 256 MiB of the host's.
const BLOCK_BYTES: u64 = 8 << 20;

pub(super) type Words = Subbuffer<[u32]>;

/// Where a buffer lives.
#[derive(Clone, Copy)]
pub(super) enum Memory {
    Device,
    HostWrites,
    HostReads,
}

impl Memory {
    pub fn filter(self) -> MemoryTypeFilter {
        match self {
            // If this were only preferred, a full card would give host memory, and the kernel would crawl over the bus.
            Self::Device => {
                MemoryTypeFilter { required_flags: MemoryPropertyFlags::DEVICE_LOCAL, ..Default::default() }
            }
            Self::HostWrites => MemoryTypeFilter::PREFER_HOST | MemoryTypeFilter::HOST_SEQUENTIAL_WRITE,
            Self::HostReads => MemoryTypeFilter {
                required_flags: MemoryPropertyFlags::HOST_VISIBLE,
                preferred_flags: MemoryPropertyFlags::HOST_CACHED,
                not_preferred_flags: MemoryPropertyFlags::empty(),
            },
        }
    }
}

pub(super) struct Context {
    pub queue: Arc<Queue>,
    pub kernels: Kernels,
    pub commands: Arc<StandardCommandBufferAllocator>,
    pub descriptors: Arc<StandardDescriptorSetAllocator>,
    memory: Arc<StandardMemoryAllocator>,
}

/// Whether it accepts the instruction that multiplies four pairs of bytes. Its driver may still emulate that.
pub(super) fn has_packed_products(physical: &PhysicalDevice) -> bool {
    physical.supported_features().shader_integer_dot_product
}

impl Context {
    pub fn open(physical: Arc<PhysicalDevice>, packed_products: bool) -> Result<Self, Failure> {
        let properties = physical.properties();
        if physical.api_version() < Version::V1_1
            || properties.max_compute_work_group_invocations.min(properties.max_compute_work_group_size[0]) < THREADS
            || properties.max_compute_shared_memory_size < SHARED_BYTES
        {
            return Err(Failure("it lacks Vulkan 1.1, workgroups of 256, or 24 KiB of shared memory".into()));
        }
        let family = (physical.queue_family_properties().iter())
            .position(|family| family.queue_flags.contains(QueueFlags::COMPUTE))
            .ok_or_else(|| Failure("it has no compute queue".into()))?;
        let info = DeviceCreateInfo {
            queue_create_infos: vec![QueueCreateInfo { queue_family_index: family as u32, ..Default::default() }],
            enabled_extensions: DeviceExtensions {
                khr_shader_integer_dot_product: packed_products && physical.api_version() < Version::V1_3,
                ..Default::default()
            },
            enabled_features: DeviceFeatures { shader_integer_dot_product: packed_products, ..Default::default() },
            ..Default::default()
        };
        let (device, mut queues) = Device::new(physical, info)?;
        Ok(Self {
            queue: queues.next().expect("one queue was asked for"),
            kernels: Kernels::compile(&device, packed_products)?,
            commands: Arc::new(StandardCommandBufferAllocator::new(Arc::clone(&device), Default::default())),
            descriptors: Arc::new(StandardDescriptorSetAllocator::new(Arc::clone(&device), Default::default())),
            memory: Arc::new(allocator(device)),
        })
    }

    pub fn is_software(&self) -> bool {
        self.queue.device().physical_device().properties().device_type == PhysicalDeviceType::Cpu
    }

    /// In bytes. Vulkan promises at least 128 MiB to a binding, and 1 GiB to an allocation.
    pub fn largest_buffer(&self) -> usize {
        (self.queue.device().physical_device().properties().max_storage_buffer_range as usize).min(1 << 29)
    }
}

fn allocator(device: Arc<Device>) -> StandardMemoryAllocator {
    let special = MemoryPropertyFlags::LAZILY_ALLOCATED
        | MemoryPropertyFlags::PROTECTED
        | MemoryPropertyFlags::DEVICE_COHERENT
        | MemoryPropertyFlags::RDMA_CAPABLE;
    let types = &device.physical_device().memory_properties().memory_types;
    let is_plain = |memory: &MemoryType| u32::from(!memory.property_flags.intersects(special));
    let info = GenericMemoryAllocatorCreateInfo {
        block_sizes: &vec![BLOCK_BYTES; types.len()],
        memory_type_bits: types.iter().rev().fold(0, |bits, memory| bits << 1 | is_plain(memory)),
        ..Default::default()
    };
    StandardMemoryAllocator::new(Arc::clone(&device), info)
}

impl Gpu {
    pub(super) fn buffer(&self, memory: Memory, words: usize) -> Result<Words, Failure> {
        #[cfg(test)]
        self.probe.step(vulkano::VulkanError::OutOfDeviceMemory)?;
        let usage = BufferUsage::STORAGE_BUFFER | BufferUsage::TRANSFER_SRC | BufferUsage::TRANSFER_DST;
        Ok(Buffer::new_slice(
            self.context.memory.clone(),
            BufferCreateInfo { usage, ..Default::default() },
            AllocationCreateInfo { memory_type_filter: memory.filter(), ..Default::default() },
            words as u64,
        )?)
    }
}
