//! Keeps an optional device only while it is measured to be faster than the CPU.
//!
//! Now and then the CPU does a sample of a round, which gives its price: the time that it takes for a pair. Each job on
//! the device then earns what the CPU would have taken, less what it took itself, verification included. A device whose
//! balance falls below zero rests. It gets a small share of the CPU's time as income, and is tried again when that has
//! restored the balance, since the work or the machine's load may have changed.

use std::time::Duration;

/// In seconds. It pays for the first allocations and uploads.
const OPENING_BALANCE: f64 = 0.1;
/// So that a device which turns slow cannot live on its savings.
const LARGEST_BALANCE: f64 = 1.0;
/// Trying a slow device again adds about this share to a job's time.
const INCOME: f64 = 0.02;
/// The rounds that one sample serves.
const USES_OF_A_PRICE: u32 = 32;

#[derive(Clone, Copy)]
struct Price {
    seconds_a_pair: f64,
    uses_left: u32,
}

pub(super) struct Account {
    balance: f64,
    resting: bool,
    /// By kind of round, as the early rounds under a wide bound verify far more of their pairs.
    prices: Vec<Option<Price>>,
}

impl Account {
    pub fn new() -> Self {
        Self { balance: OPENING_BALANCE, resting: false, prices: Vec::new() }
    }

    pub fn is_resting(&self) -> bool {
        self.resting
    }

    /// The CPU's price for one more round of this kind, unless a new sample is due.
    pub fn use_price(&mut self, kind: usize) -> Option<f64> {
        let price = self.prices.get_mut(kind)?.as_mut()?;
        price.uses_left = price.uses_left.checked_sub(1)?;
        Some(price.seconds_a_pair)
    }

    /// Takes in a sample, and gives the new price.
    pub fn set_price(&mut self, kind: usize, pairs: usize, took: Duration) -> f64 {
        let price = crate::slots::grown(&mut self.prices, kind as u32);
        // A sample is short, and its thread may have lost the core meanwhile.
        let most = price.map_or(f64::INFINITY, |old| 2.0 * old.seconds_a_pair);
        let seconds_a_pair = (took.as_secs_f64().max(1e-6) / pairs as f64).min(most);
        price.insert(Price { seconds_a_pair, uses_left: USES_OF_A_PRICE }).seconds_a_pair
    }

    pub fn device_worked(&mut self, cpu_seconds: f64, took: Duration) {
        self.balance = (self.balance + cpu_seconds - took.as_secs_f64()).min(LARGEST_BALANCE);
        self.resting |= self.balance < 0.0;
    }

    pub fn cpu_worked(&mut self, took: Duration) {
        if self.resting {
            self.balance += INCOME * took.as_secs_f64();
            self.resting = self.balance < OPENING_BALANCE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time for an hour of the CPU's work, in hours, with a device that takes this many times as long.
    fn hours(account: &mut Account, slowness: f64) -> f64 {
        let (step, mut total) = (Duration::from_millis(10), Duration::ZERO);
        for _ in 0..360_000 {
            let took = if account.is_resting() { step } else { step.mul_f64(slowness) };
            match account.is_resting() {
                true => account.cpu_worked(took),
                false => account.device_worked(step.as_secs_f64(), took),
            }
            total += took;
        }
        total.as_secs_f64() / 3600.0
    }

    #[test]
    fn the_faster_one_does_nearly_all_the_work_as_speeds_change() {
        let mut account = Account::new();
        for slowness in [17.0, 0.1, 1.2, 0.8, 100.0, 0.5] {
            let hours = hours(&mut account, slowness);
            assert!(hours < f64::min(slowness, 1.0) + 0.025, "{slowness}: {hours}");
        }
    }

    #[test]
    fn a_price_runs_out_and_one_slow_sample_only_doubles_it() {
        let mut account = Account::new();
        assert_eq!(account.set_price(1, 4, Duration::from_secs(1)), 0.25);
        assert_eq!(account.use_price(0), None);
        assert_eq!(std::iter::from_fn(|| account.use_price(1)).count(), USES_OF_A_PRICE as usize);
        assert_eq!(account.set_price(1, 4, Duration::from_secs(50)), 0.5);
    }
}
