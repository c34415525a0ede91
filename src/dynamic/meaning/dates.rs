//! Dates in any spelling that can mean only one thing, as nanoseconds from the Unix epoch.
//!
//! They are counted on the civil calendar, since the library's own instants end a day before the year 9999 does.

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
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

/// Why a text gives no moment.
#[derive(Debug)]
pub enum Unread {
    /// It fits no pattern.
    NoDate,
    /// It fits both of these, the one with the month first and the one with the day first.
    TwoWays(String, String),
}

/// Reads the dates of one input, and learns how they are spelled.
#[derive(Default)]
pub struct Dates {
    /// The pattern that last worked.
    found: Option<String>,
    /// Known once a date such as 25/03/2024 has shown it.
    pub day_first: Option<bool>,
}

impl Dates {
    /// A date without a zone is in UTC.
    pub fn read(&mut self, text: &str) -> Result<i128, Unread> {
        if let Some(time) = self.found.as_ref().and_then(|pattern| guessed(pattern, text)).or_else(|| iso_8601(text)) {
            return Ok(time);
        }
        let mut found =
            search(DAYS, text).or_else(|| search(if self.day_first? { DAY_FIRST } else { MONTH_FIRST }, text));
        if found.is_none() && self.day_first.is_none() {
            (found, self.day_first) = match (search(MONTH_FIRST, text), search(DAY_FIRST, text)) {
                (Some((_, one)), Some((_, other))) if one == other => return Ok(one),
                (Some((one, _)), Some((other, _))) => return Err(Unread::TwoWays(one, other)),
                (found @ Some(_), None) => (found, Some(false)),
                (None, found @ Some(_)) => (found, Some(true)),
                (None, None) => (None, None),
            };
        }
        let (pattern, time) = found.ok_or(Unread::NoDate)?;
        self.found = Some(pattern);
        Ok(time)
    }
}

/// A quick test that every date passes, and few other texts: it has a year, and a day apart from that.
pub fn may_be_date(text: &str) -> bool {
    let runs = || text.as_bytes().split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len);
    let is_compact = || runs().next() == Some(8) && text.as_bytes().get(8) == Some(&b'T');
    (8..=64).contains(&text.len())
        && (runs().any(|run| run == 4) && runs().any(|run| matches!(run, 1 | 2)) || is_compact())
}

/// Whether a text starts as a date does whose day and month could be either way round.
pub fn needs_order(text: &str) -> bool {
    text.trim_start().splitn(3, ['/', '-']).take(2).filter(|part| part.len() <= 2 && part.parse::<u8>().is_ok()).count()
        == 2
}

/// By a strftime pattern. The error says what does not fit.
pub fn by_pattern(pattern: &str, text: &str) -> Result<i128, String> {
    let parts = BrokenDownTime::parse(pattern, text).map_err(|error| error.to_string())?;
    instant(&parts)
        .ok_or_else(|| parts.to_datetime().err().map_or("its zone is not an offset".into(), |e| e.to_string()))
}

/// A day, or a moment with or without an offset.
pub fn iso_8601(text: &str) -> Option<i128> {
    let Ok(pieces) = Pieces::parse(text) else {
        // RFC 3339 allows any number of digits after the point, and we count nanoseconds.
        let (seconds, rest) = text.split_once('.')?;
        let zone = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        return (rest.len() - zone.len() > 9).then(|| iso_8601(&format!("{seconds}.{}{zone}", &rest[..9])))?;
    };
    let offset = pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    Some(moment(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset))
}

/// In UTC. `None` beyond the year 9999.
pub fn civil(time: i128) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::try_from_nanos_i128(time)?).ok()
}

/// In UTC, with the fewest digits. `None` beyond the year 9999.
pub fn rfc_3339(time: i128) -> Option<String> {
    Some(format!("{}Z", civil(time)?))
}

fn moment(local: DateTime, offset: Offset) -> i128 {
    local.duration_since(EPOCH).as_nanos() - i128::from(offset.seconds()) * 1_000_000_000
}

/// Finds the whole pattern of a date that starts like one of `days`.
fn search(days: &[&str], text: &str) -> Option<(String, i128)> {
    let starts = |pattern: &String| BrokenDownTime::parse_prefix(pattern, text).is_ok();
    let extend = |patterns: &[String], ends: &[&str]| -> Vec<String> {
        patterns.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).filter(starts).collect()
    };
    let days = extend(&[String::new()], days);
    let with_times = extend(&extend(&extend(&days, JOINTS), TIMES), ZONES);
    days.into_iter().chain(with_times).find_map(|pattern| guessed(&pattern, text).map(|time| (pattern, time)))
}

/// A short year could as well be a day, so only the user's own pattern may have one.
fn guessed(pattern: &str, text: &str) -> Option<i128> {
    instant(&BrokenDownTime::parse(pattern, text).ok().filter(|parts| parts.year() >= Some(1000))?)
}

fn instant(parts: &BrokenDownTime) -> Option<i128> {
    let offset = parts.offset().or(parts.iana_time_zone().is_none().then_some(Offset::UTC))?;
    parts
        .timestamp()
        .map(|timestamp| timestamp.as_nanosecond())
        .or_else(|| Some(moment(parts.to_datetime().ok()?, offset)))
}
