//! Standard error: notes, and the progress bar that they must not garble. Also whether Ctrl-C has been pressed.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indicatif::{ProgressBar, ProgressStyle};

use crate::console::Console;

static BAR: OnceLock<Option<ProgressBar>> = OnceLock::new();
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Terminal;

impl Terminal {
    /// Returns whether the run was interrupted before.
    pub fn interrupt(&self) -> bool {
        INTERRUPTED.swap(true, Relaxed)
    }
}

impl Console for Terminal {
    fn note(&self, text: &str) {
        self.print(&format!("timely-knn: {text}"));
    }

    /// A closed standard error is no reason to stop.
    fn print(&self, text: &str) {
        let write = || drop(io::stderr().write_all(format!("{text}\n").as_bytes()));
        match BAR.get() {
            Some(Some(bar)) => bar.suspend(write),
            _ => write(),
        }
    }

    fn progress(&self, done: u64, total: u64) {
        let new_bar = || {
            let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
            ProgressBar::new(total).with_style(style.expect("a valid template"))
        };
        BAR.get_or_init(|| io::stderr().is_terminal().then(new_bar)).iter().for_each(|bar| bar.set_position(done));
    }

    fn end_progress(&self) {
        BAR.get_or_init(|| None).iter().for_each(ProgressBar::finish_and_clear);
    }

    fn interrupted(&self) -> bool {
        INTERRUPTED.load(Relaxed)
    }
}
