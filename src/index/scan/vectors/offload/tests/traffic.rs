//! How much crosses to the device and back.

use std::cmp::Ordering;
use std::time::Duration;

use fastrand::Rng;

use crate::Counts;
use crate::index::scan::{Sieve, Sweep, Vectors};
use crate::index::{Best, EVERYTHING, PointFacts, Role};
use crate::kernel::clouds::Cloud;
use crate::kernel::gpu::testing::with_gpu;
use crate::kernel::gpu::{Gpu, Limits};
use crate::kernel::{Isa, Pool};
use crate::metric::{Dense, Form};

struct BySlot;

impl PointFacts for BySlot {
    fn order(&self, a: u32, b: u32) -> Ordering {
        a.cmp(&b)
    }

    fn role(&self, _: u32, _: u32) -> Role {
        Role::Steady
    }

    fn wins_tie(&self, _: u32, _: u32) -> bool {
        true
    }
}

const DENSE: Dense = Dense { form: Form::Euclidean, dims: 32, single: true, isa: Isa::Portable };

fn filled(gpu: &Gpu, dense: Dense, cloud: Cloud, rng: &mut Rng) -> Vectors {
    let mut vectors = Vectors::new(dense, Pool::default(), Some(gpu.clone()));
    (0..8000).for_each(|slot| vectors.insert_point(slot, 0, cloud.row(rng, &dense, 0.0).into()));
    (0..50).for_each(|slot| vectors.insert_query(slot, &cloud.row(rng, &dense, 0.0)));
    vectors
}

/// Gives the distance of each query's fifth point, if it found five.
fn sweep(vectors: &mut Vectors, points: std::ops::Range<u32>, bounds: &[f64]) -> (Vec<f64>, Counts) {
    let mut best: Vec<_> = (0..).zip(bounds).map(|(query, &bound)| Best::new(query, 5, bound, false)).collect();
    let (arrivals, points, mut counts) = (points.start > 0, &points.collect::<Vec<_>>(), Counts::default());
    vectors.sweep(&Sweep { group: 0, points, arrivals, keys: &BySlot }, &mut best, &mut counts);
    best.iter_mut().for_each(|best| best.finish(&BySlot));
    (best.iter().filter_map(|best| Some(best.found().steady.get(4)?.distance)).collect(), counts)
}

#[test]
fn bounds_fall_early_and_only_changes_are_uploaded() {
    with_gpu(|gpu| {
        let mut rng = Rng::with_seed(1);
        let mut vectors = filled(&gpu, DENSE, Cloud::Uniform, &mut rng);
        let (mut guards, counts) = sweep(&mut vectors, 0..8000, &[f64::INFINITY; 50]);
        assert!(counts.distances < counts.pairs / 100, "{counts:?}");
        assert!(gpu.probe.tally().survivors < 50 * 300, "{:?}", gpu.probe.tally());
        sweep(&mut vectors, 7990..8000, &guards);
        let before = gpu.probe.tally();
        assert_eq!(before.codes_sent, 8050);

        // The points outgrow their page, and the guard of one query narrows.
        (8000..8300).for_each(|slot| vectors.insert_point(slot, 0, Cloud::Uniform.row(&mut rng, &DENSE, 0.0).into()));
        guards[7] *= 0.99;
        sweep(&mut vectors, 8000..8300, &guards);
        let after = gpu.probe.tally();
        assert_eq!((after.codes_sent - before.codes_sent, after.terms_sent - before.terms_sent), (300, 301));
    });
}

#[test]
fn slow_jobs_make_the_next_ones_smaller() {
    with_gpu(|gpu| {
        let jobs = |job_time| {
            let gpu = gpu.limited(gpu.limits);
            gpu.probe.0.lock().unwrap().job_time = Some(job_time);
            let mut vectors = filled(&gpu, DENSE, Cloud::Uniform, &mut Rng::with_seed(4));
            (0..3).for_each(|_| _ = sweep(&mut vectors, 1..8000, &[0.0; 50]));
            gpu.probe.tally().jobs
        };
        assert!(jobs(Duration::from_secs(60)) > jobs(Duration::from_millis(1)));
    });
}

#[test]
fn data_that_defeats_the_filter_goes_back_to_the_cpu() {
    with_gpu(|gpu| {
        let gpu = gpu.limited(Limits { survivors: 1 << 19, side_bytes: 1 << 16, ..gpu.limits });
        let (dense, mut rng) = (Dense { form: Form::Dot, ..DENSE }, Rng::with_seed(2));
        let mut vectors = filled(&gpu, dense, Cloud::FarOff, &mut rng);
        let (fifths, counts) = sweep(&mut vectors, 0..8000, &[f64::INFINITY; 50]);
        assert!((gpu.probe.tally().pairs as u64) < counts.pairs * 2 / 3, "{:?}", gpu.probe.tally());
        for (query, fifth) in vectors.queries.rows.iter().zip(fifths) {
            let mut distances: Vec<_> = vectors.points.rows.iter().map(|row| dense.distance(query, row)).collect();
            assert_eq!(fifth, *distances.select_nth_unstable_by(4, f64::total_cmp).1);
        }
    });
}

/// Jobs are sized for the survivors of the last, so after a sweep with none, one in which all survive overflows.
#[test]
fn a_full_buffer_is_retried_even_if_the_device_then_fails() {
    with_gpu(|gpu| {
        let run = |fail_at_step| {
            let gpu = gpu.limited(Limits { survivors: 4000, ..gpu.limits });
            gpu.probe.0.lock().unwrap().fail_at_step = fail_at_step;
            let mut vectors = filled(&gpu, DENSE, Cloud::Uniform, &mut Rng::with_seed(3));
            sweep(&mut vectors, 1..200, &[0.0; 50]);
            let mut best: Vec<_> = (0..50).map(|query| Best::new(query, EVERYTHING, 1e6, false)).collect();
            let points = &(0..200).collect::<Vec<_>>();
            vectors.sweep(
                &Sweep { group: 0, points, arrivals: true, keys: &BySlot },
                &mut best,
                &mut Counts::default(),
            );
            for mut best in best {
                best.finish(&BySlot);
                let mut found: Vec<_> = best.found().steady.iter().map(|hit| hit.point).collect();
                found.sort_unstable();
                assert_eq!(&found, points, "failing at {fail_at_step:?}");
            }
            assert_eq!(vectors.take_failure().is_some(), fail_at_step.is_some());
            gpu.probe.tally()
        };
        let healthy = run(None);
        assert_eq!(healthy.overflows, 1);
        (1..=healthy.steps).for_each(|step| _ = run(Some(step)));
    });
}
