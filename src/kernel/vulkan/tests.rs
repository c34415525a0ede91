//! The kernels on a device, against the CPU's products. The index's use of them is tested beside it.

use std::sync::Arc;

use super::context::Context;
use super::self_test::compare;
use super::testing::with_gpu;
use super::{Gpu, Limits, devices, shaders};

#[test]
fn the_kernels_compile_with_and_without_packed_products() {
    let [packed, spelled_out] =
        [true, false].map(|packed| shaders::spirv(include_str!("filter.wgsl"), packed).unwrap());
    assert!(packed.len() < spelled_out.len());
}

#[test]
fn survivors_are_the_cpus_on_both_sides_of_each_boundary() {
    with_gpu(|gpu| {
        let sizes = [1, 2, 15, 16, 17, 112, 113, 127, 128, 129, 257];
        for (index, &queries) in sizes.iter().enumerate() {
            for (steps, shift) in [(2, 0), (7, 1), (8, 3), (9, 5), (16, 7), (17, 9)] {
                let points = sizes[(index + shift) % sizes.len()];
                assert!(compare(&gpu, steps, [queries, points]).is_ok(), "{steps} steps, {queries} by {points}");
            }
        }
    });
}

/// Lavapipe silently ends a shader after 65,535 loop iterations.
#[test]
fn the_longest_vectors_are_multiplied_to_their_end() {
    with_gpu(|gpu| compare(&gpu, 65_536 / 4, [3, 2]).unwrap());
}

#[test]
fn vectors_may_lie_in_many_pages() {
    with_gpu(|gpu| compare(&Gpu { limits: Limits { page_bytes: 9000, ..gpu.limits }, ..gpu }, 9, [140, 200]).unwrap());
}

#[test]
fn a_device_without_packed_products_gives_the_same() {
    with_gpu(|gpu| {
        let physical = Arc::clone(gpu.context.queue.device().physical_device());
        Gpu::tested(Context::open(physical, false).unwrap()).unwrap();
    });
}

#[test]
fn the_self_test_fails_a_device_that_loses_survivors() {
    with_gpu(|gpu| {
        let failure = compare(&Gpu { limits: Limits { survivors: 10, ..gpu.limits }, ..gpu }, 9, [20, 20]).unwrap_err();
        assert!(failure.0.contains("self-test"), "{failure:?}");
    });
}

#[test]
fn the_process_shares_one_listed_device_and_auto_takes_only_hardware() {
    with_gpu(|gpu| {
        let listed = devices().unwrap().into_iter().find(|device| device.fault.is_none()).unwrap();
        assert_eq!(listed.name, gpu.context.queue.device().physical_device().properties().device_name);
        assert!(listed.to_string().ends_with("passed the self-test"), "{listed}");
        assert!(Arc::ptr_eq(&gpu.context, &Gpu::required().unwrap().context));
        let automatic = Gpu::hardware().map(|auto| (Arc::ptr_eq(&auto.context, &gpu.context), auto.takes_everything));
        assert_eq!(automatic, listed.hardware.then_some((true, false)));
    });
}
