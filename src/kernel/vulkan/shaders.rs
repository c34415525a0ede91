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

pub(super) struct Kernels {
    pub scatter: Arc<ComputePipeline>,
    pub filter: Arc<ComputePipeline>,
    pub report: Arc<ComputePipeline>,
}

impl Kernels {
    pub fn compile(device: &Arc<Device>, packed_products: bool) -> Result<Self, Failure> {
        let compile = |source| pipeline(device, &spirv(source, packed_products)?);
        Ok(Self {
            scatter: compile(include_str!("scatter.wgsl"))?,
            filter: compile(include_str!("filter.wgsl"))?,
            report: compile(include_str!("report.wgsl"))?,
        })
    }
}

/// Without `packed_products`, naga spells them out byte by byte.
pub(super) fn spirv(source: &str, packed_products: bool) -> Result<Vec<u32>, Failure> {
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

fn pipeline(device: &Arc<Device>, spirv: &[u32]) -> Result<Arc<ComputePipeline>, Failure> {
    // SAFETY: naga validated the module that it wrote this from.
    let module = unsafe { ShaderModule::new(Arc::clone(device), ShaderModuleCreateInfo::new(spirv)) }?;
    let stage = PipelineShaderStageCreateInfo::new(module.entry_point("main").expect("each kernel has a main"));
    let layout = PipelineDescriptorSetLayoutCreateInfo::from_stages([&stage])
        .into_pipeline_layout_create_info(Arc::clone(device))?;
    let layout = PipelineLayout::new(Arc::clone(device), layout)?;
    Ok(ComputePipeline::new(Arc::clone(device), None, ComputePipelineCreateInfo::stage_layout(stage, layout))?)
}
