//! The kernels on a device, against the CPU's products. The index's use of them is tested beside it.

mod choice;
mod spirv;

use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use vulkano::memory::MemoryPropertyFlags;

use super::context::{Context, Memory};
use super::self_test::compare;
use super::testing::with_gpu;
use super::{Gpu, Limits, exit};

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

/// A software device has one kind of memory, so only the request can be checked everywhere.
#[test]
fn vectors_never_fall_back_to_host_memory() {
    assert!(Memory::Device.filter().required_flags.contains(MemoryPropertyFlags::DEVICE_LOCAL));
}

#[test]
fn a_wait_that_times_out_ends_every_use_of_the_device() {
    with_gpu(|healthy| {
        let gpu = healthy.limited(Limits { longest_wait: Duration::from_millis(20), ..healthy.limits });
        gpu.probe.0.lock().unwrap().hang_at_job = Some(1);
        for _ in 0..2 {
            assert_eq!(compare(&gpu, 9, [20, 20]).unwrap_err().0, "it did not finish a job within 20ms");
            assert_eq!(gpu.probe.tally().jobs, 1);
        }
        // The abandoned job runs before this one, on memory that must still be there.
        compare(&healthy, 9, [20, 20]).unwrap();
    });
}

#[test]
fn exit_waits_for_the_threads_that_are_inside_the_driver() {
    const IN_CHILD: &str = "TIMELY_KNN_TEST_EXIT";
    /// It stands for a driver's own handler.
    extern "C" fn clean_up() {
        if exit::state().visits > 0 || exit::Visit::begin().is_ok() {
            std::process::abort();
        }
    }
    if std::env::var_os(IN_CHILD).is_none() {
        return with_gpu(|_| {
            let name = std::thread::current().name().unwrap().to_owned();
            let mut child = Command::new(std::env::current_exe().unwrap());
            let output = child.args(["--exact", &name]).env(IN_CHILD, "1").output().unwrap();
            assert_eq!(output.status.code(), Some(42), "{output:?}");
        });
    }
    exit::atexit(clean_up);
    let (gpu, (started, starts)) = (Gpu::required(None).unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let _visit = exit::Visit::begin().unwrap();
        while compare(&gpu, 9, [130, 130]).is_ok() {
            _ = started.send(());
        }
    });
    starts.recv().unwrap();
    std::process::exit(42);
}
