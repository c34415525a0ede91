//! Standard error: notes, and the progress bar that they must not garble.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressStyle};

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// A closed standard error is no reason to stop.
pub fn print(text: impl Display) {
    let write = || drop(io::stderr().write_all(format!("{text}\n").as_bytes()));
    match BAR.get() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

pub fn note(text: impl Display) {
    print(format_args!("timely-knn: {text}"));
}

/// Shows a bar for an input of this many bytes, if someone is watching.
pub fn start_progress(bytes: u64) {
    if io::stderr().is_terminal() {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
        BAR.get_or_init(|| ProgressBar::new(bytes).with_style(style.expect("a valid template")));
    }
}

pub fn show_progress(bytes: u64) {
    if let Some(bar) = BAR.get() {
        bar.set_position(bytes);
    }
}

pub fn end_progress() {
    if let Some(bar) = BAR.get() {
        bar.finish_and_clear();
    }
}

/// Quotes input in a message: shortened, and with control characters escaped.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 60;
    let text = text.as_ref();
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(SHOWN)]))
}
