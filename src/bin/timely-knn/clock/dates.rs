//! Reads dates in any spelling that can mean only one thing.

use anyhow::anyhow;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::time::Time;
use crate::fault::{Fault, bad, quoted};

#[rustfmt::skip]
const DAYS: &[&str] = &[
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d, %Y",
    "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%a %b %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y",
];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d-%m-%Y"];
const JOINTS: &[&str] = &[" ", ", ", "T", ":"];
const TIMES: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const ZONES: &[&str] = &["", " Z", " UTC", " GMT", " %z", " %:z", " %z UTC"];

pub struct DateReader {
    given: Option<String>,
    /// The pattern that last worked.
    found: Option<String>,
    /// Known once a date such as 25/03/2024 has shown it.
    pub day_first: Option<bool>,
}

impl DateReader {
    pub fn new(given: Option<String>) -> Self {
        Self { given, found: None, day_first: None }
    }

    pub fn has_pattern(&self) -> bool {
        self.given.is_some()
    }

    pub fn by_given_pattern(&self, text: &str) -> Option<Time> {
        instant(&BrokenDownTime::parse(self.given.as_ref()?, text).ok()?)
    }

    /// Reads a date that the given pattern, if there is one, did not fit.
    pub fn read(&mut self, text: &str) -> Result<Time, Fault> {
        if let Some(time) = self.found.as_ref().and_then(|pattern| guessed(pattern, text)).or_else(|| iso_8601(text)) {
            return Ok(time);
        }
        if let Some(pattern) = &self.given {
            let why = BrokenDownTime::parse(pattern, text).and_then(|parts| parts.to_datetime()).err();
            let why = why.map_or("its zone is not an offset".to_owned(), |error| error.to_string());
            return Err(bad!("the time {} does not fit --time-format {pattern}: {why}", quoted(text)));
        }
        let mut found =
            search(DAYS, text).or_else(|| search(if self.day_first? { DAY_FIRST } else { MONTH_FIRST }, text));
        if found.is_none() && self.day_first.is_none() {
            (found, self.day_first) = match (search(MONTH_FIRST, text), search(DAY_FIRST, text)) {
                (Some((_, one)), Some((_, other))) if one == other => return Ok(one),
                // Not a bad record: the whole column would go to the rejects.
                (Some((month_first, _)), Some((day_first, _))) => {
                    let cures = format!("--time-format '{month_first}' or --time-format '{day_first}'");
                    return Err(anyhow!("the date {} could be read two ways: use {cures}", quoted(text)).into());
                }
                (found @ Some(_), None) => (found, Some(false)),
                (None, found @ Some(_)) => (found, Some(true)),
                (None, None) => (None, None),
            };
        }
        let Some((pattern, time)) = found else {
            return Err(bad!("cannot read the time {}: if it is a date, give --time-format", quoted(text)));
        };
        self.found = Some(pattern);
        Ok(time)
    }
}

fn iso_8601(text: &str) -> Option<Time> {
    let Ok(pieces) = Pieces::parse(text) else {
        // RFC 3339 allows any number of digits after the point, and we count nanoseconds.
        let (seconds, rest) = text.split_once('.')?;
        let zone = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        return (rest.len() - zone.len() > 9).then(|| iso_8601(&format!("{seconds}.{}{zone}", &rest[..9])))?;
    };
    let offset = pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(offset.to_timestamp(civil).ok()?.as_nanosecond())
}

/// Finds the whole pattern of a date that starts like one of `days`.
fn search(days: &[&str], text: &str) -> Option<(String, Time)> {
    let starts = |pattern: &String| BrokenDownTime::parse_prefix(pattern, text).is_ok();
    let extend = |patterns: &[String], ends: &[&str]| -> Vec<String> {
        patterns.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).filter(starts).collect()
    };
    let days = extend(&[String::new()], days);
    let with_times = extend(&extend(&extend(&days, JOINTS), TIMES), ZONES);
    days.into_iter().chain(with_times).find_map(|pattern| guessed(&pattern, text).map(|time| (pattern, time)))
}

/// A short year could as well be a day, so only the user's own pattern may have one.
fn guessed(pattern: &str, text: &str) -> Option<Time> {
    instant(&BrokenDownTime::parse(pattern, text).ok().filter(|parts| parts.year() >= Some(1000))?)
}

fn instant(parts: &BrokenDownTime) -> Option<Time> {
    let offset = parts.offset().or(parts.iana_time_zone().is_none().then_some(Offset::UTC))?;
    let timestamp = parts.timestamp().or_else(|| offset.to_timestamp(parts.to_datetime().ok()?).ok())?;
    Some(timestamp.as_nanosecond())
}
