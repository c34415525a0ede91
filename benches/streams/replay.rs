//! Replays a workload through the engine, with as many ticks in flight as it takes.

use std::time::{Duration, Instant};

use timely_knn::{Engine, EngineBuilder, Limit, Plan, Query, Reporting, Update, Window};

use crate::workloads::{K, Workload};

pub type Builder<P> = EngineBuilder<u64, u64, P>;

pub fn builder<P: 'static>(plan: &Plan<P>, window: Window<i128>) -> Builder<P> {
    Engine::builder(plan, window).report(Reporting::Counts).without_copies()
}

pub fn window<P>(workload: &Workload<P>) -> Window<i128> {
    workload.last.map_or(Window::all(), |last| Window::last(last).unwrap().append_only())
}

/// What follows the warm-up.
pub struct Replay {
    pub elapsed: Duration,
    pub ticks: u32,
    /// Neighbours that joined answers.
    pub joined: u64,
}

/// The ticks are at times 1, 2 and so on. `pause` is how far time moves after the last.
pub fn replay<P: 'static>(builder: Builder<P>, workload: Workload<P>, limit: Option<Limit>, pause: i128) -> Replay {
    let limit = limit.unwrap_or(Limit::nearest(K));
    let mut engine = if workload.queries.is_some() { builder } else { builder.self_join(limit) }.start().unwrap();
    let mut ticks = (1..).zip(workload.ticks);
    for (time, tick) in ticks.by_ref().take(workload.warm_up) {
        tick.into_iter().for_each(|(key, at)| engine.send_point(time, Update::upsert(key, at)).unwrap());
    }
    let queries = (0..).zip(workload.queries.into_iter().flatten());
    engine.watch(engine.time().max(0), queries.map(|(key, at)| Query::upsert(key, at, limit))).unwrap();
    let (ticks, start): (Vec<_>, _) = (ticks.collect(), Instant::now());
    let count = ticks.len() as u32;
    for (time, tick) in ticks {
        tick.into_iter().for_each(|(key, at)| engine.send_point(time, Update::upsert(key, at)).unwrap());
    }
    let output = engine.advance(engine.time() + pause).unwrap();
    Replay { elapsed: start.elapsed(), ticks: count, joined: output.counts.iter().map(|count| count.1).sum() }
}

/// The quickest of three.
pub fn best(run: impl Fn() -> Replay) -> Replay {
    (0..3).map(|_| run()).min_by_key(|replay| replay.elapsed).unwrap()
}
