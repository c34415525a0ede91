//! Recovery drills: `TIMELY_KNN_CRASH_AT=step:n` makes the process panic on reaching `step` for the n-th time.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result};
use clap::ValueEnum;

const VARIABLE: &str = "TIMELY_KNN_CRASH_AT";

static WANTED: OnceLock<(Step, NonZero<u32>)> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Step {
    CommitBegun,
    CommitHalfWritten,
    CommitWritten,
    CommitRotated,
    CommitDone,
    Restoring,
    LastWorker,
}

/// A mistyped drill is an error, since it would otherwise look like one that passed.
pub fn prepare() -> Result<()> {
    let Some(text) = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(()) };
    let parse = |(step, n): (&str, &str)| Some((Step::from_str(step, false).ok()?, n.parse().ok()?));
    let wanted = text.to_string_lossy().split_once(':').and_then(parse).with_context(|| {
        let steps: Vec<_> = Step::value_variants().iter().map(|step| step.name()).collect();
        format!("{VARIABLE} must be STEP:N, with N from 1 and STEP one of {}", steps.join(", "))
    })?;
    WANTED.get_or_init(|| wanted);
    Ok(())
}

impl Step {
    pub fn reach(self) {
        static REACHED: AtomicU32 = AtomicU32::new(0);
        if let Some((_, n)) = WANTED.get().filter(|(step, _)| *step == self) {
            assert!(REACHED.fetch_add(1, Relaxed) + 1 != n.get(), "{VARIABLE} asked for a crash at {}", self.name());
        }
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no step is hidden").get_name().to_owned()
    }
}
