//! Stamps, durations and ticks.

mod dates;
mod stamps;

use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

pub use stamps::{StampReader, whole_number};

use crate::args::{Clock, TimeArgs};
use crate::limits;

/// An integer stamp, or a date in nanoseconds from the Unix epoch.
pub type Time = i128;

const MILLISECOND: Time = 1_000_000;
const SECOND: Time = 1_000 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Date,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

/// A duration, which says by its unit what kind of stamps it is for.
#[derive(Clone, Copy)]
pub struct Span {
    length: Time,
    kind: Kind,
}

impl FromStr for Span {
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
        let kind = if number == text { Kind::Integer } else { Kind::Date };
        (length * factor < limits::TIME).then_some(Self { length: length * factor, kind }).ok_or("too long")
    }
}

impl Span {
    /// Reads a wait on the wall clock. A plain integer is in seconds.
    pub fn timeout(text: &str) -> Result<Duration, &'static str> {
        let Self { length, kind } = text.parse()?;
        match if kind == Kind::Integer { length.saturating_mul(SECOND) } else { length } / MILLISECOND {
            milliseconds @ 100..=86_400_000 => Ok(Duration::from_millis(milliseconds as u64)),
            _ => Err("it must be from 100ms to 1d"),
        }
    }
}

/// The rules of time that both inputs follow.
pub struct Timing {
    pub window: Option<Time>,
    pub lateness: Time,
    pub max_jump: Option<Time>,
    pub sort: bool,
    pub arrival: bool,
    slide: Time,
    /// The kind of all stamps, and the flag or input that settled it.
    kind: OnceLock<(Kind, String)>,
}

impl Timing {
    pub fn new(args: &TimeArgs, window: Option<Span>) -> Result<Self> {
        let (arrival, length) = (args.clock == Clock::Arrival, |span: Option<Span>| span.map(|span| span.length));
        let timing = Self {
            window: length(window),
            lateness: length(args.lateness).unwrap_or(0),
            max_jump: length(args.max_jump),
            sort: args.sort,
            arrival,
            slide: length(args.slide).unwrap_or(if arrival { MILLISECOND } else { 1 }),
            kind: OnceLock::new(),
        };
        if arrival {
            let reorders = args.sort || args.lateness.is_some() || args.max_jump.is_some();
            ensure!(!reorders, "--clock arrival puts records in order itself: drop --sort, --lateness and --max-jump");
            timing.settle(Kind::Date, "--clock arrival gives dates")?;
        }
        let spans = [
            ("--window", window),
            ("--slide", args.slide),
            ("--lateness", args.lateness),
            ("--max-jump", args.max_jump),
        ];
        for (flag, span) in spans {
            match span {
                None | Some(Span { length: 0, .. }) => {}
                Some(Span { kind: Kind::Date, .. }) => timing.settle(Kind::Date, &format!("{flag} is for dates"))?,
                Some(_) => timing.settle(Kind::Integer, &format!("{flag} is for integer stamps"))?,
            }
        }
        ensure!(timing.slide > 0 && timing.window != Some(0), "--window and --slide must be more than 0");
        ensure!(timing.window.unwrap_or(0) % timing.slide == 0, "--window must be a multiple of --slide");
        Ok(timing)
    }

    /// Fixes the kind of stamps for the whole run, or fails if something else has fixed the other kind.
    pub fn settle(&self, kind: Kind, because: &str) -> Result<()> {
        match self.kind.get_or_init(|| (kind, because.to_owned())) {
            (settled, _) if *settled == kind => Ok(()),
            (_, earlier) => bail!(
                "{because}, but {earlier}. Durations are plain integers for integer stamps, and like 10s or 5m for \
                 dates; --time-unit s|ms|us|ns reads numbers as dates"
            ),
        }
    }

    pub fn has_dates(&self) -> bool {
        matches!(self.kind.get(), Some((Kind::Date, _)))
    }

    /// The first tick at or after the stamp.
    pub fn tick_of(&self, stamp: Time) -> Time {
        if self.slide == 1 { stamp } else { stamp + (-stamp).rem_euclid(self.slide) }
    }

    pub fn format(&self, time: Time) -> Result<String> {
        if !self.has_dates() {
            return Ok(time.to_string());
        }
        let date = jiff::Timestamp::from_nanosecond(time);
        Ok(date.ok().context("a tick falls after the year 9999: use a shorter --slide")?.to_string())
    }

    /// A difference of stamps, as a flag would take it.
    pub fn format_span(&self, span: Time) -> String {
        if self.has_dates() { format!("{}s", (span + SECOND - 1) / SECOND) } else { span.to_string() }
    }
}

pub fn wall_clock() -> Time {
    jiff::Timestamp::now().as_nanosecond()
}
