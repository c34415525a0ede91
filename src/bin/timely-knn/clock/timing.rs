//! Which times are ticks, and whether stamps are integers or dates.

use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use timely_knn::dynamic::meaning::{dates, speeds};

use super::length::TimeLength;
use super::time::{MILLISECOND, SECOND, StampKind, Time};

pub struct TimeSettings {
    pub window: Option<TimeLength>,
    pub slide: Option<TimeLength>,
    pub lateness: Option<TimeLength>,
    pub max_jump: Option<TimeLength>,
    pub dwell: Option<TimeLength>,
    pub ahead: Option<TimeLength>,
    pub sort: bool,
    /// Records are stamped by the wall clock.
    pub arrival: bool,
}

/// The rules of time that both inputs follow.
pub struct Timing {
    pub window: Option<Time>,
    pub lateness: Time,
    pub max_jump: Option<Time>,
    /// The dwell time, rounded up so that it ends at a tick.
    pub dwell: Option<Time>,
    pub ahead: Option<Time>,
    pub sort: bool,
    pub arrival: bool,
    pub slide: Time,
    /// `--slide` was given, so each multiple of `slide` is a tick, whether or not anything happens then.
    pub has_slide: bool,
    /// The kind of all stamps, and the flag or input that settled it.
    kind: OnceLock<(StampKind, String)>,
}

impl Timing {
    pub fn new(settings: &TimeSettings) -> Result<Self> {
        let TimeSettings { window, arrival, .. } = *settings;
        let length = |duration: Option<TimeLength>| duration.map(|duration| duration.length);
        let mut timing = Self {
            window: length(window),
            lateness: length(settings.lateness).unwrap_or(0),
            max_jump: length(settings.max_jump),
            dwell: None,
            ahead: length(settings.ahead),
            sort: settings.sort,
            arrival,
            slide: length(settings.slide).unwrap_or(Self::default_slide(arrival)),
            has_slide: settings.slide.is_some(),
            kind: OnceLock::new(),
        };
        if arrival {
            let reorders = settings.sort || settings.lateness.is_some() || settings.max_jump.is_some();
            ensure!(!reorders, "--clock arrival puts records in order itself: drop --sort, --lateness and --max-jump");
            timing.settle(StampKind::Date, "the arrival clock gives dates")?;
        }
        let durations = [
            ("--window", window),
            ("--slide", settings.slide),
            ("--lateness", settings.lateness),
            ("--max-jump", settings.max_jump),
            ("--dwell", settings.dwell),
            ("--ahead", settings.ahead),
        ];
        for (flag, duration) in durations {
            duration.map_or(Ok(()), |duration| timing.admit(duration, flag))?;
        }
        ensure!(timing.slide > 0 && timing.window != Some(0), "--window and --slide must be more than 0");
        ensure!(timing.window.unwrap_or(0) % timing.slide == 0, "--window must be a multiple of --slide");
        timing.dwell = length(settings.dwell).map(|dwell| timing.tick_of(dwell));
        Ok(timing)
    }

    /// Fails if the duration is for another kind of stamps than the run's. `what` names it.
    pub fn admit(&self, duration: TimeLength, what: &str) -> Result<()> {
        if duration.length == 0 {
            Ok(())
        } else {
            self.settle(duration.kind, &format!("{what} is for {}", duration.kind.plural()))
        }
    }

    pub fn default_slide(arrival: bool) -> Time {
        if arrival { MILLISECOND } else { 1 }
    }

    /// Fixes the kind of stamps for the whole run, or fails if something else has fixed the other kind.
    pub fn settle(&self, kind: StampKind, because: &str) -> Result<()> {
        match self.kind.get_or_init(|| (kind, because.to_owned())) {
            (settled, _) if *settled == kind => Ok(()),
            (_, earlier) => bail!(
                "{because}, but {earlier}. Durations are plain integers for integer stamps, and like 10s or 5m for \
                 dates; --time-unit s|ms|us|ns reads numbers as dates"
            ),
        }
    }

    pub fn kind(&self) -> Option<StampKind> {
        self.kind.get().map(|(kind, _)| *kind)
    }

    pub fn has_dates(&self) -> bool {
        self.kind() == Some(StampKind::Date)
    }

    #[cfg(feature = "kafka")]
    pub fn has_integers(&self) -> bool {
        self.kind() == Some(StampKind::Integer)
    }

    /// The first tick at or after the stamp.
    pub fn tick_of(&self, stamp: Time) -> Time {
        if self.slide == 1 { stamp } else { stamp + (-stamp).rem_euclid(self.slide) }
    }

    pub fn format(&self, time: Time) -> Result<String> {
        if !self.has_dates() {
            return Ok(time.to_string());
        }
        dates::rfc_3339(time).context("a time falls after the year 9999: use a shorter --slide or --ahead")
    }

    /// The moment of a closest approach as rows have it: a date is rounded to the millisecond.
    pub fn rounded(&self, moment: Time) -> Time {
        if self.has_dates() { speeds::nearest_millisecond(moment) } else { moment }
    }

    /// A difference of stamps, as a flag would take it.
    pub fn format_span(&self, duration: Time) -> String {
        if self.has_dates() { format!("{}s", (duration + SECOND - 1) / SECOND) } else { duration.to_string() }
    }
}
