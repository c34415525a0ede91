//! What `/metrics` reports, in Prometheus's text format.

use std::fmt::Write;
use std::time::{Duration, Instant};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The upper bounds of the latency buckets, in seconds.
const BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

#[derive(Default)]
pub struct Metrics {
    pub records: u64,
    pub rejected: u64,
    pub skipped: u64,
    pub outdated: u64,
    pub rows: u64,
    pub points: usize,
    pub queries: usize,
    pub dropped_subscribers: u64,
    /// The last complete tick, in seconds of Unix time, if ticks are dates.
    pub watermark: Option<f64>,
    pub checkpointed: Option<Instant>,
    /// How many ticks fell in each bucket, and then beyond them all.
    latencies: [u64; BUCKETS.len() + 1],
    latency_sum: Duration,
}

impl Metrics {
    pub fn add_latency(&mut self, latency: Duration) {
        self.latencies[BUCKETS.partition_point(|&bound| bound < latency.as_secs_f64())] += 1;
        self.latency_sum += latency;
    }

    pub fn text(&self, subscribers: usize) -> String {
        let count = |count: u64| Some(count as f64);
        let lag = self.watermark.map(|watermark| (crate::clock::wall_clock() as f64 / 1e9 - watermark).max(0.0));
        let age = self.checkpointed.map(|at| at.elapsed().as_secs_f64());
        let plain = [
            ("records_total", "Good records of points and queries.", count(self.records)),
            ("rejected_total", "Bad records.", count(self.rejected)),
            ("skipped_total", "Records left out by --skip.", count(self.skipped)),
            ("outdated_total", "Records that were older than their point's latest.", count(self.outdated)),
            ("rows_total", "Changes or events reported.", count(self.rows)),
            ("points", "Live points.", count(self.points as u64)),
            ("queries", "Standing queries.", count(self.queries as u64)),
            ("subscribers", "Open streams.", count(subscribers as u64)),
            ("dropped_subscribers_total", "Streams that fell too far behind.", count(self.dropped_subscribers)),
            ("watermark_lag_seconds", "From the last complete tick to now.", lag),
            ("checkpoint_age_seconds", "Since the last checkpoint, or the start.", age),
        ];
        let mut text = String::new();
        let mut line = |line: std::fmt::Arguments| writeln!(text, "{line}").expect("a string takes any text");
        for (name, help, value) in plain {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            line(format_args!("# HELP timely_knn_{name} {help}\n# TYPE timely_knn_{name} {kind}"));
            value.inspect(|value| line(format_args!("timely_knn_{name} {value}")));
        }
        let (name, mut ticks) = ("timely_knn_tick_latency_seconds", 0);
        line(format_args!("# HELP {name} From the end of a tick's records to its rows.\n# TYPE {name} histogram"));
        for (bound, count) in BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]).zip(self.latencies) {
            ticks += count;
            line(format_args!("{name}_bucket{{le=\"{bound}\"}} {ticks}"));
        }
        line(format_args!("{name}_sum {}\n{name}_count {ticks}", self.latency_sum.as_secs_f64()));
        text
    }
}
