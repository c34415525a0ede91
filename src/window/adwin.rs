//! ADWIN (Bifet and Gavaldà, 2007): finds where the mean of a series has changed.
//!
//! The values are summed up in buckets whose sizes double with their age. A test splits them at each border between two
//! buckets. While some split has means that are too far apart for chance, the oldest bucket goes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const CONFIDENCE: f64 = 0.002;
/// The records from one test to the next.
pub(crate) const PERIOD: u64 = 32;
const BUCKETS_OF_A_SIZE: usize = 5;
const FEWEST_ON_A_SIDE: f64 = 5.0;

/// Snapshots store this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Adwin {
    /// Oldest first.
    buckets: VecDeque<Bucket>,
    records: u64,
    untested: u64,
}

/// A record that has no value counts only as a record.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Bucket {
    records: u64,
    values: f64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    spread: f64,
    least: f64,
    most: f64,
}

impl Bucket {
    fn join(self, other: Self) -> Self {
        let (records, values, apart) =
            (self.records + other.records, self.values + other.values, other.mean - self.mean);
        match (self.values, other.values) {
            (_, 0.0) => Self { records, ..self },
            (0.0, _) => Self { records, ..other },
            _ => Self {
                records,
                values,
                mean: self.mean + apart * (other.values / values),
                spread: self.spread + other.spread + apart * apart * (self.values * other.values / values),
                least: self.least.min(other.least),
                most: self.most.max(other.most),
            },
        }
    }
}

impl Adwin {
    /// How many records have come since the last change.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// Says whether it has found a change. It looks back over about `most` records.
    pub fn add(&mut self, value: Option<f64>, most: u64) -> bool {
        // The squares of larger ones would overflow.
        let value = value.filter(|value| value.is_finite()).map(|value| value.clamp(-1e140, 1e140));
        let mean = value.unwrap_or(0.0);
        let values = f64::from(value.is_some());
        self.buckets.push_back(Bucket { records: 1, values, mean, spread: 0.0, least: mean, most: mean });
        (self.records, self.untested) = (self.records + 1, (self.untested + 1) % PERIOD);
        self.compress();
        while self.records - self.buckets[0].records >= most {
            self.drop_oldest();
        }
        let before = self.records;
        while self.untested == 0 && self.has_change() {
            self.drop_oldest();
        }
        self.records < before
    }

    fn drop_oldest(&mut self) {
        self.records -= self.buckets.pop_front().map_or(0, |oldest| oldest.records);
    }

    fn compress(&mut self) {
        let mut newest = self.buckets.len() - 1;
        while let Some(oldest) = newest.checked_sub(BUCKETS_OF_A_SIZE)
            && self.buckets[oldest].records == self.buckets[newest].records
        {
            let next = self.buckets.remove(oldest + 1).expect("it is before the newest");
            (self.buckets[oldest], newest) = (self.buckets[oldest].join(next), oldest);
        }
    }

    /// The paper's bound is for values from 0 to 1. With their range in it, their scale does not matter.
    fn has_change(&self) -> bool {
        let mut newer = vec![Bucket::default()];
        self.buckets.iter().rev().for_each(|&bucket| newer.push(bucket.join(newer[newer.len() - 1])));
        let (whole, mut older) = (newer.pop().expect("it has one"), Bucket::default());
        let (variance, doubt) = (whole.spread / whole.values, libm::log(2.0 * libm::log(whole.values) / CONFIDENCE));
        self.buckets.iter().zip(newer.iter().rev()).any(|(&bucket, newer)| {
            older = older.join(bucket);
            let sides = [older.values, newer.values].map(|values| values - FEWEST_ON_A_SIDE + 1.0);
            let scarcity = doubt * (1.0 / sides[0] + 1.0 / sides[1]);
            let bound = (2.0 * variance * scarcity).sqrt() + 2.0 / 3.0 * scarcity * (whole.most - whole.least);
            sides[0].min(sides[1]) >= 1.0 && (older.mean - newer.mean).abs() > bound
        })
    }
}
