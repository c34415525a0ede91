//! What `/metrics` reports.

use std::time::{Duration, Instant};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge, histogram::Histogram};
use prometheus_client::registry::Registry;

use super::events::{Boundary, Progress};
use crate::clock::wall_clock;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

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
    latencies: Latencies,
}

/// In seconds.
struct Latencies(Histogram);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0]))
    }
}

impl Metrics {
    pub fn add_latency(&mut self, latency: Duration) {
        self.latencies.0.observe(latency.as_secs_f64());
    }

    pub fn text(&self, subscribers: usize, webhook: Option<Progress>, end: Boundary) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("timely_knn"), String::new());
        for (name, help, count) in [
            ("records", "Good records of points and queries", self.records),
            ("rejected", "Bad records", self.rejected),
            ("skipped", "Records left out by --skip", self.skipped),
            ("outdated", "Records that were older than their point's latest", self.outdated),
            ("rows", "Changes or events reported", self.rows),
            ("dropped_subscribers", "Streams that fell too far behind", self.dropped_subscribers),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        for (name, help, count) in [
            ("points", "Live points", self.points),
            ("queries", "Standing queries", self.queries),
            ("subscribers", "Open streams", subscribers),
        ] {
            registry.register(name, help, ConstGauge::new(count as i64));
        }
        let lag = self.watermark.map(|watermark| (wall_clock() as f64 / 1e9 - watermark).max(0.0));
        let age = self.checkpointed.map(|at| at.elapsed().as_secs_f64());
        for (name, help, seconds) in [
            ("watermark_lag_seconds", "From the last complete tick to now", lag),
            ("checkpoint_age_seconds", "Since the last checkpoint, or the start", age),
        ] {
            seconds.inspect(|&seconds| registry.register(name, help, ConstGauge::new(seconds)));
        }
        if let Some(progress) = webhook {
            let waiting = end.rows.saturating_sub(progress.settled);
            let since = progress.waiting_since.filter(|_| waiting > 0);
            let lag = since.map_or(0.0, |since| (wall_clock() - since).max(0) as f64 / 1e9);
            let webhook = registry.sub_registry_with_prefix("webhook");
            webhook.register("lag_rows", "Rows that wait for the receiver", ConstGauge::new(waiting as i64));
            webhook.register("lag_seconds", "The age of the oldest of those", ConstGauge::new(lag));
            webhook.register("failures", "Attempts that failed", ConstCounter::new(progress.failures));
            webhook.register("lost_rows", "Rows that left the log undelivered", ConstCounter::new(progress.lost));
        }
        let help = "From the end of a tick's records to its rows";
        registry.register("tick_latency_seconds", help, self.latencies.0.clone());
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
