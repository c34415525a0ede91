//! What the lower floors ask of the program that runs them, since they neither print nor handle signals.

use std::io;

pub trait Console: Send + Sync {
    /// Tells the user something that is no part of the output.
    fn note(&self, text: &str);
    /// As `note`, for the lines of a table.
    fn print(&self, text: &str);
    /// `total` is the length of the points' file, and `done` how much of it has been dealt with.
    fn progress(&self, done: u64, total: u64);
    /// Progress is not shown from here on.
    fn end_progress(&self);
    /// Whether the user has asked for the run to end.
    fn interrupted(&self) -> bool;

    fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }
}

/// What a read from a pipe gives once the run is interrupted.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl Interrupted {
    #[cfg(feature = "kafka")]
    pub fn error() -> anyhow::Error {
        io::Error::other(Self).into()
    }

    pub fn caused(error: &anyhow::Error) -> bool {
        error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()).any(|cause| cause.is::<Self>())
    }
}

/// Whether the run only ended early, since the reader of its output left, or the user asked for that.
pub fn is_quiet(error: &anyhow::Error) -> bool {
    // Only a write to the output keeps this error in its chain. The cluster reports lost sockets in its own words.
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) || Interrupted::caused(error)
}
