//! Summaries of a run.

use std::time::Duration;

/// The fingerprint of a set of answers is the wrapping sum of this over their pairs.
pub fn fingerprint(query: u64, point: u64) -> u64 {
    let mixed = (query << 32 ^ point).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

pub fn mean(times: &[Duration]) -> Duration {
    times.iter().sum::<Duration>() / times.len() as u32
}

pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn latencies(times: &[Duration]) -> String {
    format!(
        "mean {:.3?}, median {:.3?}, 99th percentile {:.3?}",
        mean(times),
        percentile(times, 50),
        percentile(times, 99)
    )
}

/// Linux only.
pub fn peak_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes
        .map_or("peak memory unknown".into(), |kilobytes| format!("peak memory {} MB", kilobytes * 1024 / 1_000_000))
}
