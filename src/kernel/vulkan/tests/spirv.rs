//! The compiled kernels, without a device.

use std::process::Command;

use crate::kernel::gpu::shaders::{SOURCES, spirv, translate};

const FILTER: &str = SOURCES[1];

#[test]
fn the_kernels_compile_with_and_without_packed_products() {
    let [packed, spelled_out] = [true, false].map(|packed| spirv(FILTER, packed).unwrap());
    assert!(packed.len() < spelled_out.len());
}

#[test]
#[ignore = "needs a current spirv-val on the path, which .ci/spirv installs"]
fn the_kernels_are_valid_spirv() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let objection = |module: &[u32], version: &str| {
        std::fs::write(&file, bytemuck::cast_slice(module)).unwrap();
        let output = Command::new("spirv-val").args(["--target-env", version]).arg(file.path()).output().unwrap();
        (!output.status.success())
            .then(|| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    for version in ["vulkan1.1", "vulkan1.2", "vulkan1.3", "vulkan1.4"] {
        for (source, packed) in SOURCES.into_iter().flat_map(|source| [(source, true), (source, false)]) {
            assert_eq!(objection(&spirv(source, packed).unwrap(), version), None, "{version}, packed: {packed}");
        }
    }
    let unmended = objection(&translate(FILTER, true).unwrap(), "vulkan1.1");
    assert!(unmended.is_some(), "either this spirv-val is too old, or naga's strides no longer need removing");
}
