//! Awkward but ordinary workloads, each beside an easy twin of the same size.

use std::iter::{repeat_n, repeat_with};
use std::time::Duration;

use fastrand::Rng;
use timely_knn::{Backend, Cosine, Dot, Euclidean, Limit, Manhattan, Metric, Plan, Window};

use crate::replay::{Replay, best, builder, replay, window};
use crate::workloads::{Place, Workload, appended};

fn uniform(seed: u64) -> impl Iterator<Item = Place> + Send {
    let mut rng = Rng::with_seed(seed);
    repeat_with(move || [rng.f64(), rng.f64()])
}

fn vectors(seed: u64, dimensions: usize) -> impl Iterator<Item = Vec<f32>> + Send {
    let mut rng = Rng::with_seed(seed);
    repeat_with(move || (0..dimensions).map(|_| rng.f32() - 0.5).collect())
}

/// `arrivals` follow a full window of `last`, `slide` at a time.
fn sliding<P: 'static>(
    points: impl Iterator<Item = P> + Send + 'static,
    queries: impl Iterator<Item = P>,
    [last, arrivals, slide]: [usize; 3],
) -> Workload<P> {
    appended(points, queries.collect(), (last, last), repeat_n(slide, arrivals / slide))
}

fn time<M: Metric>(metric: M, limit: Option<Limit>, workload: impl Fn() -> Workload<M::Point>) -> Duration {
    let plan = Plan::builder(metric).backend(Backend::Cpu).build().unwrap();
    let Replay { elapsed, joined, .. } = best(|| {
        let workload = workload();
        replay(builder(&plan, window(&workload)), workload, limit, 0)
    });
    assert!(joined > 0, "the workload changed no answer");
    elapsed
}

fn compare(name: &str, twin: &str, run: impl Fn(bool) -> Duration) {
    let (hard, easy) = (run(true), run(false));
    println!("  {name}: {hard:.3?}, {:.1} times the {easy:.3?} of {twin}", hard.div_duration_f64(easy));
}

pub fn run() {
    let plane = Euclidean::new(2);
    compare("a tick for each point", "ticks of 1,000", |hard| {
        time(plane, None, || {
            sliding(uniform(1), uniform(2).take(1000), [100_000, 500_000, if hard { 1 } else { 1000 }])
        })
    });
    compare("a tick for each embedding", "ticks of 100", |hard| {
        let sizes = [10_000, 10_000, if hard { 1 } else { 100 }];
        time(Cosine::new(384), None, || sliding(vectors(1, 384), vectors(2, 384).take(3000), sizes))
    });
    compare("a pause that empties the window", "no pause", |hard| {
        let plan = Plan::builder(plane).build().unwrap();
        let workload = || Workload { warm_up: 0, ..sliding(uniform(1), uniform(2).take(100), [1, 200_000, 1]) };
        let builder = || builder(&plan, Window::time(300_000).unwrap());
        best(|| replay(builder(), workload(), None, if hard { 10_000_000 } else { 0 })).elapsed
    });
    compare("a self-join with a twentieth at one spot", "none there", |hard| {
        let parked = move |(index, at)| if hard && index % 20 == 0 { [0.5; 2] } else { at };
        let workload = || appended(uniform(1).enumerate().map(parked), Vec::new(), (1, 1), repeat_n(25_000, 4));
        time(plane, None, || Workload { queries: None, last: None, ..workload() })
    });
    compare("points at 100 stations", "points anywhere", |hard| {
        let round = move |at: Place| if hard { at.map(|x| (x * 10.0).floor() / 10.0) } else { at };
        time(plane, None, || sliding(uniform(1).map(round), uniform(2).take(1000), [80_000, 500_000, 1000]))
    });
    compare("queries all round a city", "queries in it", |hard| {
        let spread = move |at: Place| if hard { at.map(|x| 10.0 * x - 4.5) } else { at };
        time(plane, None, || sliding(uniform(1), uniform(2).map(spread).take(20_000), [200_000, 200_000, 20_000]))
    });
    compare("expiry from wide ranges in 16 dimensions", "no expiry", |hard| {
        let workload = || sliding(vectors(1, 16), vectors(2, 16).take(200), [80_000, 40_000, 10]);
        time(Euclidean::new(16), Some(Limit::within(1.3)), || Workload { last: hard.then_some(80_000), ..workload() })
    });
    let slides = |dims| sliding(vectors(1, dims), vectors(2, dims).take(2000), [100_000, 100_000, 10_000]);
    compare("the inner product in 7 dimensions", "8", |hard| {
        let dimensions = if hard { 7 } else { 8 };
        time(Dot::new(dimensions), None, || slides(dimensions))
    });
    compare("a plane in 9 dimensions", "8", |hard| {
        let dimensions = if hard { 9 } else { 8 };
        let tilt = move |[x, y]: Place| {
            (0..dimensions).map(|axis| (x * (axis as f64).sin() + y * (axis as f64).cos()) as f32).collect::<Vec<_>>()
        };
        let queries = || uniform(2).map(tilt).take(20_000);
        time(Euclidean::new(dimensions), None, || sliding(uniform(1).map(tilt), queries(), [200_000, 200_000, 2000]))
    });
    compare("two clusters far apart in 128 dimensions", "one", |hard| {
        let shift = move |(index, at): (usize, Vec<f32>)| -> Vec<_> {
            at.into_iter().map(|x| if hard && index % 2 == 0 { x + 300.0 } else { x }).collect()
        };
        let points = |seed| vectors(seed, 128).enumerate().map(shift);
        time(Euclidean::new(128), None, || sliding(points(1), points(2).take(5000), [30_000, 30_000, 1000]))
    });
    compare("Manhattan in 8 dimensions", "Euclidean", |hard| match hard {
        true => time(Manhattan::new(8), None, || slides(8)),
        false => time(Euclidean::new(8), None, || slides(8)),
    });
}

/// A tick for each record, in one process and in two. The second process is a copy of this program.
#[cfg(feature = "cluster")]
pub fn two_processes() {
    const ADDRESSES: &str = "TIMELY_KNN_BENCH_ADDRESSES";
    const RECORDS: usize = 1_000_000;
    let plan = Plan::builder(Euclidean::new(2)).build().unwrap();
    let workload = || sliding(uniform(1), uniform(2).take(1000), [100_000, RECORDS, 1]);
    let alone = || builder(&plan, window(&workload()));
    let joined = |addresses: &str, process| {
        alone().cluster(timely_knn::Cluster::builder(addresses.split(' '), process).connect().unwrap())
    };
    if let Ok(addresses) = std::env::var(ADDRESSES) {
        return joined(&addresses, 1).assist().unwrap();
    }
    let one = best(|| replay(alone(), workload(), None, 0));
    let two = best(|| {
        let free = [0; 2].map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = free.map(|listener| listener.local_addr().unwrap().to_string()).join(" ");
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.arg("two-processes").env(ADDRESSES, &addresses).stdout(std::process::Stdio::null());
        let mut second = command.spawn().unwrap();
        let run = replay(joined(&addresses, 0), workload(), None, 0);
        assert!(second.wait().unwrap().success());
        run
    });
    assert_eq!(one.joined, two.joined, "the process count changed the answers");
    println!("  a record: {:.2?} in one process, {:.2?} in two", one.elapsed / one.ticks, two.elapsed / two.ticks);
}
