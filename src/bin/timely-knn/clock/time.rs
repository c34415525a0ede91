//! The time line that stamps and ticks lie on.

use serde::{Deserialize, Serialize};

/// An integer stamp, or a date in nanoseconds from the Unix epoch.
pub type Time = i128;

pub const MILLISECOND: Time = 1_000_000;
pub const SECOND: Time = 1_000 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StampKind {
    Integer,
    Date,
}

impl StampKind {
    pub fn plural(self) -> &'static str {
        if self == Self::Date { "dates" } else { "integer stamps" }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    /// The decimal digits that lie between this unit and nanoseconds.
    pub fn digits(self) -> i32 {
        9 - 3 * self as i32
    }
}

pub fn wall_clock() -> Time {
    jiff::Timestamp::now().as_nanosecond()
}
