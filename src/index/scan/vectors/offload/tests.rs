//! The vector index on a device, against brute force: as it is, with tiny limits, and with the device failing.

mod traffic;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use crate::index::tests::history::{self, Size};
use crate::index::{Matcher, matcher};
use crate::kernel::Isa;
use crate::kernel::clouds::{Cloud, single};
use crate::kernel::gpu::testing::with_gpu;
use crate::kernel::gpu::{Gpu, Limits};
use crate::{Cosine, Counts, Dot, Euclidean, Index, Metric};

const SMALL: Size = Size { points: 140, queries: 20, groups: 2, rounds: 4 };
/// Several pages, and several jobs in a round.
const TINY_LIMITS: Limits = Limits {
    page_bytes: 12_800,
    side_bytes: 9600,
    survivors: 700,
    fewest_products: 1 << 16,
    longest_wait: Duration::from_secs(60),
};

/// Checks one history, and gives its counts and the index.
fn check<M>(gpu: &Gpu, metric: M, (cloud, dims): (Cloud, usize), size: Size, seed: u64) -> (Counts, Box<dyn Matcher>)
where
    M: Metric<Point = Vec<f32>> + Clone,
{
    // The instruction set decides the range of the codes.
    let isa = Isa::available().nth(seed as usize % Isa::available().count()).unwrap();
    let mut plan = crate::index::tests::plan(metric.clone(), Index::Scan, isa, 1 + seed as usize % 2);
    Arc::get_mut(&mut plan.settings).unwrap().gpu = Some(gpu.clone());
    let (mut index, case) = (matcher(&plan.settings), format!("{cloud:?}, {:?}", gpu.probe.tally().fail_at_step));
    let source = |rng: &mut Rng, progress| single(cloud.point(rng, dims, progress));
    (history::check((&metric, &plan, &mut *index), &source, size, seed, &case), index)
}

#[test]
fn every_cloud_and_metric_is_exact() {
    with_gpu(|gpu| {
        for ((cloud, dims), seed) in Cloud::ALL.into_iter().zip([8, 33, 64, 21].into_iter().cycle()).zip(0..) {
            let before = gpu.probe.tally().pairs;
            let checked = [
                check(&gpu, Euclidean::new(dims), (cloud, dims), SMALL, seed),
                check(&gpu, Cosine::new(dims), (cloud, dims), SMALL, seed + 100),
                check(&gpu, Dot::new(dims), (cloud, dims), SMALL, seed + 200),
            ];
            let pairs: u64 = checked.iter().map(|(counts, _)| counts.pairs).sum();
            assert_eq!((gpu.probe.tally().pairs - before) as u64, pairs, "the device tests every pair, once");
            checked.into_iter().for_each(|(_, mut index)| assert_eq!(index.take_failure(), None));
        }
    });
}

#[test]
fn tiny_limits_change_nothing() {
    with_gpu(|gpu| {
        let (gpu, size) = (gpu.limited(TINY_LIMITS), Size { points: 600, queries: 40, groups: 2, rounds: 6 });
        for (cloud, seed) in [Cloud::Uniform, Cloud::JumpInScale, Cloud::Drifting].into_iter().zip(1..) {
            assert_eq!(check(&gpu, Euclidean::new(16), (cloud, 16), size, seed).1.take_failure(), None);
        }
        assert!(gpu.probe.tally().jobs > 100, "{:?}", gpu.probe.tally());
    });
}

#[test]
fn jobs_and_the_cpus_samples_may_straddle_batches_of_queries() {
    with_gpu(|gpu| {
        let size = Size { points: 120, queries: 3 * super::BATCH, groups: 1, rounds: 3 };
        for (takes_everything, seed) in [(true, 1), (false, 2)] {
            let mut gpu = gpu.limited(Limits { side_bytes: 12_800, survivors: 20_000, ..TINY_LIMITS });
            gpu.takes_everything = takes_everything;
            assert_eq!(check(&gpu, Euclidean::new(64), (Cloud::Uniform, 64), size, seed).1.take_failure(), None);
            assert!(gpu.probe.tally().codes_sent > 2 * super::BATCH, "{:?}", gpu.probe.tally());
        }
    });
}

#[test]
fn a_failure_at_any_step_loses_nothing_and_is_reported_once() {
    with_gpu(|gpu| {
        let size = Size { points: 280, queries: 20, groups: 1, rounds: 4 };
        let run = |fail_at_step| {
            let gpu = gpu.limited(TINY_LIMITS);
            gpu.probe.0.lock().unwrap().fail_at_step = fail_at_step;
            let (_, mut index) = check(&gpu, Euclidean::new(16), (Cloud::Uniform, 16), size, 2);
            ([index.take_failure(), index.take_failure()], gpu.probe.tally())
        };
        let (failures, healthy) = run(None);
        assert!(failures == [None, None] && healthy.jobs > 5, "{failures:?}, {healthy:?}");
        let mut causes = std::collections::BTreeSet::new();
        for step in 1..=healthy.steps {
            let ([first, second], tally) = run(Some(step));
            assert_eq!((second, tally.steps), (None, step), "the device is left alone after it fails");
            causes.insert(first.unwrap());
        }
        assert_eq!(causes.len(), 2, "device loss and exhausted memory: {causes:?}");
    });
}

#[test]
fn a_device_that_hangs_loses_nothing() {
    with_gpu(|healthy| {
        let size = Size { points: 280, queries: 20, groups: 1, rounds: 4 };
        for job in [1, 4] {
            let gpu = healthy.limited(Limits { longest_wait: Duration::from_secs(1), ..TINY_LIMITS });
            gpu.probe.0.lock().unwrap().hang_at_job = Some(job);
            let (_, mut index) = check(&gpu, Euclidean::new(16), (Cloud::Uniform, 16), size, 2);
            assert_eq!(index.take_failure().unwrap(), "it did not finish a job within 1s");
            assert!(gpu.probe.tally().jobs <= job + 1, "{:?}", gpu.probe.tally());
        }
    });
}

#[test]
fn an_optional_device_takes_only_large_work_and_only_while_it_is_faster() {
    with_gpu(|gpu| {
        let optional = |job_time| {
            let mut gpu = gpu.limited(TINY_LIMITS);
            gpu.takes_everything = false;
            gpu.probe.0.lock().unwrap().job_time = Some(job_time);
            gpu
        };
        let (fast, slow) = (optional(Duration::ZERO), optional(Duration::from_secs(3600)));
        check(&fast, Euclidean::new(16), (Cloud::Uniform, 16), SMALL, 1);
        assert_eq!(fast.probe.tally().jobs, 0);
        let size = Size { points: 1100, queries: 40, groups: 1, rounds: 3 };
        for gpu in [&fast, &slow] {
            assert_eq!(check(gpu, Cosine::new(16), (Cloud::Uniform, 16), size, 3).1.take_failure(), None);
        }
        let (fast, slow) = (fast.probe.tally(), slow.probe.tally());
        assert!(fast.jobs > 5 && (1..=2).contains(&slow.jobs), "{fast:?}, {slow:?}");
    });
}
