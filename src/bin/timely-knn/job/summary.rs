//! The closing summary, and the tables of `--stats`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use timely_knn::Counts;

use super::stats::Work;
use crate::args::Emit;
use crate::console;
use crate::settings::Settings;
use crate::time::Time;

pub struct Summary {
    pub start: Instant,
    pub resumed_at: Option<Time>,
    pub last_tick: Option<Time>,
    pub interrupted: bool,
    pub records: u64,
    pub rejects: u64,
    pub ticks: u64,
    pub rows: u64,
    /// How many ticks took each number of microseconds, to within 1%, so that a long run needs little memory.
    pub latencies: BTreeMap<u64, u64>,
}

impl Summary {
    pub fn new(resumed_at: Option<Time>) -> Self {
        let (start, latencies) = (Instant::now(), BTreeMap::new());
        Self {
            start,
            resumed_at,
            last_tick: None,
            interrupted: false,
            records: 0,
            rejects: 0,
            ticks: 0,
            rows: 0,
            latencies,
        }
    }

    pub fn add_latency(&mut self, latency: Duration) {
        let micros = latency.as_micros() as u64;
        let dropped_bits = micros.max(1).ilog2().saturating_sub(7);
        *self.latencies.entry(micros >> dropped_bits << dropped_bits).or_default() += 1;
    }

    pub fn print(&self, settings: &Settings, work: &[Work]) {
        console::end_progress();
        let Self { records, rejects, ticks, rows, .. } = self;
        let seconds = self.start.elapsed().as_secs_f64();
        let noun = match settings.emit {
            Some(Emit::Changes | Emit::Counts) => "changes",
            Some(Emit::Events) => "events",
            Some(Emit::Final) | None => "neighbours",
        };
        let after = |what: &str, tick: Option<Time>| {
            let tick = tick.and_then(|tick| settings.timing.format(tick).ok());
            tick.map(|tick| format!("; {what} after tick {tick}")).unwrap_or_default()
        };
        console::note(format_args!(
            "{records} records, {rejects} rejects, {ticks} ticks, {rows} {noun} in {seconds:.2} s ({:.0} records/s){}{}",
            *records as f64 / seconds,
            after("resumed from the checkpoint", self.resumed_at),
            after("interrupted", self.last_tick.filter(|_| self.interrupted)),
        ));
        if settings.args.output.stats {
            print_work(work, *records);
            let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| self.latency_ms(share));
            console::print(format_args!("tick latency: median {median:.3} ms, p99 {p99:.3} ms, max {most:.3} ms"));
        }
    }

    fn latency_ms(&self, share: f64) -> f64 {
        let (wanted, mut seen) = (share * self.latencies.values().sum::<u64>() as f64, 0);
        let found = self.latencies.iter().find(|&(_, count)| {
            seen += count;
            seen as f64 >= wanted
        });
        found.map_or(0.0, |(&micros, _)| micros as f64 / 1e3)
    }
}

fn print_work(workers: &[Work], records: u64) {
    let heads =
        ["ms", "pairs", "distances", "hits", "refills", "pulls", "index_updates", "answer_updates", "bytes", "work"];
    print_row("", heads);
    let stages: std::collections::BTreeSet<_> = workers.iter().flat_map(|worker| worker.stages.keys()).collect();
    for stage in stages {
        print_sums(&format!("{stage:?}"), workers.iter().filter_map(|worker| worker.stages.get(stage)));
    }
    let each = workers.iter().map(|work| print_sums(&format!("worker {}", work.worker), work.stages.values()));
    let busiest = each.map(|counts| effort(&counts)).max().unwrap_or(0);
    let total = print_sums("total", workers.iter().flat_map(|worker| worker.stages.values()));
    let sum = |of: fn(&Work) -> u64| workers.iter().map(of).sum::<u64>();
    console::print(format_args!(
        "busiest worker: {busiest} of work, {:.1}% of the total\n\
         bytes exchanged: {}, {:.1} per record\n\
         index size: {} points, {} queries",
        100.0 * busiest as f64 / effort(&total).max(1) as f64,
        total.bytes,
        total.bytes as f64 / records.max(1) as f64,
        sum(|work| work.points as u64),
        sum(|work| work.queries as u64),
    ));
    if let Some(supersteps @ 1..) = workers.iter().map(|work| work.supersteps).max() {
        console::print(format_args!("tree search: {supersteps} supersteps, {} messages", sum(|work| work.migrations)));
    }
}

fn effort(counts: &Counts) -> u64 {
    counts.pairs + counts.index_updates + counts.answer_updates
}

fn print_sums<'a>(name: &str, parts: impl Iterator<Item = &'a (Duration, Counts)>) -> Counts {
    let (mut elapsed, mut sums) = (Duration::ZERO, Counts::default());
    for &(time, counts) in parts {
        elapsed += time;
        sums += counts;
    }
    let Counts { pairs, distances, hits, refills, pulls, index_updates, answer_updates, bytes, .. } = sums;
    let millis = elapsed.as_millis() as u64;
    print_row(
        name,
        [millis, pairs, distances, hits, refills, pulls, index_updates, answer_updates, bytes, effort(&sums)],
    );
    sums
}

fn print_row(name: &str, cells: [impl std::fmt::Display; 10]) {
    let widths = [7, 13, 11, 10, 9, 9, 13, 14, 11, 13];
    let cells: String = cells.iter().zip(widths).map(|(cell, width)| format!(" {cell:>width$}")).collect();
    console::print(format_args!("{name:<10}{cells}"));
}
