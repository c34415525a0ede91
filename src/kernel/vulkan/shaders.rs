//! Compiles the WGSL kernels for one device.

use std::sync::Arc;

use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use vulkano::device::Device;
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::PipelineDescriptorSetLayoutCreateInfo;
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo};

use super::Failure;

pub(super) const SOURCES: [&str; 3] =
    [include_str!("scatter.wgsl"), include_str!("filter.wgsl"), include_str!("report.wgsl")];

pub(super) struct Kernels {
    pub scatter: Arc<ComputePipeline>,
    pub filter: Arc<ComputePipeline>,
    pub report: Arc<ComputePipeline>,
}

impl Kernels {
    pub fn compile(device: &Arc<Device>, packed_products: bool) -> Result<Self, Failure> {
        let [scatter, filter, report] = SOURCES.map(|source| pipeline(device, &spirv(source, packed_products)?));
        Ok(Self { scatter: scatter?, filter: filter?, report: report? })
    }
}

pub(super) fn spirv(source: &str, packed_products: bool) -> Result<Vec<u32>, Failure> {
    Ok(without_fixed_strides(&translate(source, packed_products)?))
}

/// Without `packed_products`, naga spells them out byte by byte.
pub(super) fn translate(source: &str, packed_products: bool) -> Result<Vec<u32>, Failure> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::IMMEDIATES).validate(&module)?;
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::empty(),
        capabilities: (!packed_products).then(|| [spv::Capability::Shader].into_iter().collect()),
        // The kernels write shared memory before they read it, and their loops end.
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    Ok(spv::write_vec(&module, &info, &options, None)?)
}

/// naga gives every array a stride, which Vulkan forbids in shared memory. Our buffers need theirs, and they are the
/// only arrays without a fixed length.
fn without_fixed_strides(module: &[u32]) -> Vec<u32> {
    const HEADER_WORDS: usize = 5;
    const TYPE_ARRAY: u16 = 28;
    const DECORATE: u16 = 71;
    const ARRAY_STRIDE: u32 = 6;
    let (header, mut rest) = module.split_at(HEADER_WORDS);
    // An instruction's first word has its length in the high half, and its operation in the low half.
    let instructions: Vec<_> = std::iter::from_fn(|| rest.split_off(..(rest.first()? >> 16) as usize)).collect();
    let is_fixed = |id: u32| instructions.iter().any(|words| words[0] as u16 == TYPE_ARRAY && words[1] == id);
    let is_stride = |words: &[u32]| words[0] as u16 == DECORATE && words[2] == ARRAY_STRIDE && is_fixed(words[1]);
    header.iter().chain(instructions.iter().copied().filter(|words| !is_stride(words)).flatten()).copied().collect()
}

fn pipeline(device: &Arc<Device>, spirv: &[u32]) -> Result<Arc<ComputePipeline>, Failure> {
    // SAFETY: naga validated the module that it wrote this from.
    let module = unsafe { ShaderModule::new(Arc::clone(device), ShaderModuleCreateInfo::new(spirv)) }?;
    let stage = PipelineShaderStageCreateInfo::new(module.entry_point("main").expect("each kernel has a main"));
    let layout = PipelineDescriptorSetLayoutCreateInfo::from_stages([&stage])
        .into_pipeline_layout_create_info(Arc::clone(device))?;
    let layout = PipelineLayout::new(Arc::clone(device), layout)?;
    Ok(ComputePipeline::new(Arc::clone(device), None, ComputePipelineCreateInfo::stage_layout(stage, layout))?)
}
