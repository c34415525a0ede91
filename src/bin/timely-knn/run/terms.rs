//! The settings that an engine is built on, and that a server may change between runs.

use anyhow::{Context, Result};

use super::settings::RunSettings;
use crate::clock::{Time, TimeLength, Timing};
use crate::flags::Flags;
use crate::sink::Mode;
use crate::table::Radius;

#[derive(Clone, Copy, PartialEq)]
pub struct Terms {
    pub window: Option<Time>,
    pub last: Option<u64>,
    pub mode: Mode,
    pub exit_margin: Option<f64>,
    pub dwell: Option<Time>,
}

impl Terms {
    pub fn of(settings: &RunSettings) -> Self {
        let (timing, exit_margin) = (&settings.timing, settings.exit_margin.map(|margin| margin.value));
        Self {
            window: timing.window,
            last: settings.last,
            mode: settings.output.mode,
            exit_margin,
            dwell: timing.dwell,
        }
    }

    /// Those of a server that had these flags.
    pub fn of_earlier_server(flags: &Flags) -> Result<Self> {
        fn read<V: std::str::FromStr>(flags: &Flags, name: &str) -> Result<Option<V>> {
            let parse =
                |text: &str| text.parse().ok().with_context(|| format!("the checkpoint's {name} is unreadable"));
            flags.get(name).map(parse).transpose()
        }
        let length = |name| anyhow::Ok(read::<TimeLength>(flags, name)?.map(|span| span.length));
        let slide = length("--slide")?.unwrap_or(Timing::default_slide(
            flags.get("--clock") == Some("arrival") || flags.get("an input of points") == Some("not given"),
        ));
        Ok(Self {
            window: length("--window")?,
            last: read(flags, "--last")?,
            mode: match flags.get("--emit") {
                Some("events") => Mode::Events,
                Some("counts") => Mode::Counts,
                Some("scores") => Mode::Summaries,
                _ => Mode::Changes,
            },
            exit_margin: read::<Radius>(flags, "--exit-margin")?.map(|margin| margin.value),
            dwell: length("--dwell")?.map(|dwell| dwell + (-dwell).rem_euclid(slide)),
        })
    }
}
