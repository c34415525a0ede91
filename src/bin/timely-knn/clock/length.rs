//! Durations as flags give them.

use std::str::FromStr;
use std::time::Duration;

use super::stamps;
use super::time::{MILLISECOND, SECOND, StampKind, Time};
use crate::limits;

/// A duration, which says by its unit what kind of stamps it is for.
#[derive(Clone, Copy, PartialEq)]
pub struct TimeLength {
    pub length: Time,
    pub(super) kind: StampKind,
}

impl FromStr for TimeLength {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a plain integer, or a duration such as 250ms, 10s, 5m, 2h or 30d";
        let number = text.trim_end_matches(char::is_alphabetic);
        let (digits, factor) = match &text[number.len()..] {
            "" | "ns" => (0, 1),
            "us" => (3, 1),
            "ms" => (6, 1),
            "s" => (9, 1),
            "m" => (9, 60),
            "h" => (9, 3_600),
            "d" => (9, 86_400),
            "w" => (9, 604_800),
            _ => return Err(EXPECTED),
        };
        let Some((length @ 0.., true)) = stamps::scaled(number.trim(), digits) else { return Err(EXPECTED) };
        let kind = if number == text { StampKind::Integer } else { StampKind::Date };
        (length * factor < limits::TIME).then_some(Self { length: length * factor, kind }).ok_or("too long")
    }
}

impl std::fmt::Display for TimeLength {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.kind {
            StampKind::Integer => write!(f, "{}", self.length),
            StampKind::Date if self.length % SECOND == 0 => write!(f, "{}s", self.length / SECOND),
            StampKind::Date => write!(f, "{}ns", self.length),
        }
    }
}

impl TimeLength {
    /// Reads a wait on the wall clock.
    pub fn timeout(text: &str) -> Result<Duration, &'static str> {
        Some(Self::period(text)?).filter(|wait| wait.as_millis() <= 86_400_000).ok_or("it must be from 100ms to 1d")
    }

    /// Reads a time on the wall clock. A plain integer is in seconds.
    pub fn period(text: &str) -> Result<Duration, &'static str> {
        let Self { length, kind } = text.parse()?;
        match if kind == StampKind::Integer { length.saturating_mul(SECOND) } else { length } / MILLISECOND {
            milliseconds @ 100.. => Ok(Duration::from_millis(milliseconds.try_into().unwrap_or(u64::MAX))),
            _ => Err("it must be from 100ms on"),
        }
    }
}
