//! A tick under conditions that fewer and fewer points fit, beside the same tick with none.

use std::time::Duration;

use fastrand::Rng;
use timely_knn::{Backend, Metric, Plan, Tagged};

use crate::replay::{best, builder, replay, window};
use crate::workloads::Workload;

/// A point has a price below this, and fits a query if the price lies in its band.
const PRICES: u32 = 1_000_000;
type Band = (u32, u32);

pub fn tick<P: 'static>(plan: &Plan<P>, workload: impl Fn() -> Workload<P>) -> Duration {
    let run = best(|| {
        let workload = workload();
        replay(builder(plan, window(&workload)), workload, None, 0)
    });
    run.elapsed / run.ticks
}

fn priced<P: 'static>(workload: Workload<P>, percent: u32, classes: u32) -> Workload<Tagged<P, u32, Band>> {
    let (Workload { queries, last, warm_up, ticks }, mut rng) = (workload, Rng::with_seed(6));
    let width = PRICES / 100 * percent;
    let band = |(query, at)| {
        let least = (PRICES - width) / classes * (query % classes);
        Tagged::query(at, (least, least + width))
    };
    let queries = queries.map(|queries| (0..).zip(queries).map(band).collect());
    let ticks =
        ticks.map(move |tick| tick.into_iter().map(|(key, at)| (key, Tagged::point(at, rng.u32(..PRICES)))).collect());
    Workload { queries, last, warm_up, ticks: Box::new(ticks) }
}

/// `classes` are the numbers of distinct bands to try.
pub fn run<M: Metric + Clone>(metric: M, workload: fn() -> Workload<M::Point>, classes: &[u32]) {
    let builder = || Plan::builder(metric.clone()).backend(Backend::Cpu);
    let plain = tick(&builder().build().unwrap(), workload);
    println!("  no condition: {plain:.3?}");
    let plan = builder().condition(|band: &Band, price: &u32| (band.0..band.1).contains(price)).build().unwrap();
    for &classes in classes {
        for percent in [50, 10, 1, 0] {
            let time = tick(&plan, || priced(workload(), percent, classes));
            println!(
                "  {classes} bands that {percent}% fit: {time:.3?}, {:.2} times that",
                time.div_duration_f64(plain)
            );
        }
    }
}
