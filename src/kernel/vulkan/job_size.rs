//! How much one job may multiply, from how long the earlier ones took.
//!
//! A desktop resets its GPU after a job of about two seconds, and stutters long before. Devices differ a thousandfold
//! in speed, so no fixed size suits them all.

use std::time::Duration;

const ON_A_GPU: Duration = Duration::from_millis(50);
/// Nothing resets a software device, and short jobs would multiply the host's work on it.
const IN_SOFTWARE: Duration = Duration::from_secs(1);
/// Even a software device does these in about 50 ms.
const FIRST_PRODUCTS: u64 = 1 << 28;
/// Below this a job's time is its overhead, which a smaller one would not save.
const FEWEST_PRODUCTS: u64 = 1 << 24;
const FASTEST_GROWTH: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct JobSize {
    pub products: u64,
    target: Duration,
}

impl JobSize {
    pub fn new(is_software: bool) -> Self {
        Self { products: FIRST_PRODUCTS, target: if is_software { IN_SOFTWARE } else { ON_A_GPU } }
    }

    pub fn record(&mut self, products: u64, took: Duration) {
        let in_target = (products as f64 * self.target.div_duration_f64(took)) as u64;
        // A small job that was quick is mostly overhead, and does not show that a large one would be slow.
        self.products = match took > self.target {
            true => self.products.min(in_target).max(FEWEST_PRODUCTS),
            false => self.products.max(in_target.min(FASTEST_GROWTH * products)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_settle_at_the_target_time_and_follow_a_change_of_speed() {
        let mut size = JobSize::new(false);
        for products_a_second in [1e9, 3e13, 2e11] {
            let time = |products: u64| Duration::from_secs_f64(1e-4 + products as f64 / products_a_second);
            for _ in 0..10 {
                size.record(size.products, time(size.products));
                size.record(1000, time(1000));
            }
            assert!(time(size.products).abs_diff(ON_A_GPU) < ON_A_GPU / 10, "{products_a_second}: {}", size.products);
        }
    }
}
