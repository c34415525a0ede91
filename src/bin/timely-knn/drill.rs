//! Recovery drills: `TIMELY_KNN_CRASH_AT=step:n` makes the process panic on reaching `step` for the n-th time.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result};

const VARIABLE: &str = "TIMELY_KNN_CRASH_AT";

static WANTED: OnceLock<(Step, NonZero<u32>)> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    CommitBegun,
    CommitHalfWritten,
    CommitWritten,
    CommitRotated,
    CommitDone,
    Restoring,
    LastWorker,
}

const STEPS: [(&str, Step); 7] = [
    ("commit-begun", Step::CommitBegun),
    ("commit-half-written", Step::CommitHalfWritten),
    ("commit-written", Step::CommitWritten),
    ("commit-rotated", Step::CommitRotated),
    ("commit-done", Step::CommitDone),
    ("restoring", Step::Restoring),
    ("last-worker", Step::LastWorker),
];

/// A mistyped drill is an error, since it would otherwise look like one that passed.
pub fn prepare() -> Result<()> {
    let Some(text) = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(()) };
    let parse = |(step, n): (&str, &str)| Some((STEPS.iter().find(|(name, _)| *name == step)?.1, n.parse().ok()?));
    let wanted = text.to_string_lossy().split_once(':').and_then(parse).with_context(|| {
        let steps = STEPS.map(|(name, _)| name);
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

    pub fn is_drilled(self) -> bool {
        WANTED.get().is_some_and(|(step, _)| *step == self)
    }

    fn name(self) -> &'static str {
        STEPS.iter().find(|(_, step)| *step == self).expect("every step is listed").0
    }
}
