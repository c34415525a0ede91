//! The closing summary, and the tables of `--stats`.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use timely_knn::Counts;

use super::settings::RunSettings;
use super::stats::Work;
use crate::clock::Time;
use crate::console::Console;
use crate::sink::Mode;

pub struct Summary {
    pub start: Instant,
    pub resumed_at: Option<Time>,
    pub last_tick: Option<Time>,
    pub interrupted: bool,
    pub records: u64,
    pub rejects: u64,
    pub skipped: u64,
    pub ticks: u64,
    pub rows: u64,
    /// In microseconds, to within 1%, so that a long run needs little memory.
    pub latencies: Histogram<u64>,
}

impl Summary {
    pub fn new(resumed_at: Option<Time>) -> Self {
        let (start, latencies) = (Instant::now(), Histogram::new(2).expect("two digits are allowed"));
        Self {
            start,
            resumed_at,
            last_tick: None,
            interrupted: false,
            records: 0,
            rejects: 0,
            skipped: 0,
            ticks: 0,
            rows: 0,
            latencies,
        }
    }

    pub fn add_latency(&mut self, latency: Duration) {
        self.latencies.record(latency.as_micros() as u64).expect("the histogram grows as needed");
    }

    pub fn print(&self, settings: &RunSettings, work: &[Work]) {
        let console = &*settings.console;
        console.end_progress();
        let Self { records, rejects, ticks, rows, .. } = self;
        let skips = !settings.points.columns.conditions.skip.is_empty();
        let skipped = if skips { format!("{} skipped, ", self.skipped) } else { String::new() };
        let seconds = self.start.elapsed().as_secs_f64();
        let noun = match settings.output.mode {
            Mode::Changes | Mode::Counts => "changes",
            Mode::Events => "events",
            Mode::Final | Mode::Search => "neighbours",
            Mode::Scores | Mode::Summaries => "scores",
        };
        let after = |what: &str, tick: Option<Time>| {
            let tick = tick.and_then(|tick| settings.timing.format(tick).ok());
            tick.map(|tick| format!("; {what} after tick {tick}")).unwrap_or_default()
        };
        console.note(&format!(
            "{records} records, {rejects} rejects, {skipped}{ticks} ticks, {rows} {noun} in {seconds:.2} s ({:.0} records/s){}{}",
            *records as f64 / seconds,
            after("resumed from the checkpoint", self.resumed_at),
            after("interrupted", self.last_tick.filter(|_| self.interrupted)),
        ));
        if settings.stats {
            print_work(console, work, *records);
            let [median, p99, most] =
                [0.5, 0.99, 1.0].map(|share| self.latencies.value_at_quantile(share) as f64 / 1e3);
            console.print(&format!("tick latency: median {median:.3} ms, p99 {p99:.3} ms, max {most:.3} ms"));
        }
    }
}

fn print_work(console: &dyn Console, workers: &[Work], records: u64) {
    let heads =
        ["ms", "pairs", "distances", "hits", "refills", "pulls", "index_updates", "answer_updates", "bytes", "work"];
    print_row(console, "", heads);
    let stages: std::collections::BTreeSet<_> = workers.iter().flat_map(|worker| worker.stages.keys()).collect();
    for stage in stages {
        print_sums(console, &format!("{stage:?}"), workers.iter().filter_map(|worker| worker.stages.get(stage)));
    }
    let each = workers.iter().map(|work| print_sums(console, &format!("worker {}", work.worker), work.stages.values()));
    let busiest = each.map(|counts| effort(&counts)).max().unwrap_or(0);
    let total = print_sums(console, "total", workers.iter().flat_map(|worker| worker.stages.values()));
    let sum = |of: fn(&Work) -> u64| workers.iter().map(of).sum::<u64>();
    console.print(&format!(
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
        console.print(&format!("tree search: {supersteps} supersteps, {} messages", sum(|work| work.migrations)));
    }
}

fn effort(counts: &Counts) -> u64 {
    counts.pairs + counts.index_updates + counts.answer_updates
}

fn print_sums<'a>(console: &dyn Console, name: &str, parts: impl Iterator<Item = &'a (Duration, Counts)>) -> Counts {
    let (mut elapsed, mut sums) = (Duration::ZERO, Counts::default());
    for &(time, counts) in parts {
        elapsed += time;
        sums += counts;
    }
    let Counts { pairs, distances, hits, refills, pulls, index_updates, answer_updates, bytes, .. } = sums;
    let millis = elapsed.as_millis() as u64;
    print_row(
        console,
        name,
        [millis, pairs, distances, hits, refills, pulls, index_updates, answer_updates, bytes, effort(&sums)],
    );
    sums
}

fn print_row(console: &dyn Console, name: &str, cells: [impl std::fmt::Display; 10]) {
    let widths = [7, 13, 11, 10, 9, 9, 13, 14, 11, 13];
    let cells: String = cells.iter().zip(widths).map(|(cell, width)| format!(" {cell:>width$}")).collect();
    console.print(&format!("{name:<10}{cells}"));
}
