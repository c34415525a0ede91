//! How much of an input has been read and not yet taken by the job, and who has to wait because of it.
//!
//! A pipe stops being *read* long before its reader stops *parsing*. So what has left the pipe is soon in the journal,
//! however far behind the job is.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// Many, so that a writer who fills one pipe before it starts on the other's header is not left blocked.
const BEFORE_HEADERS: usize = 64 << 20;
const AFTER_HEADERS: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Backlog(Arc<(Mutex<Bytes>, Condvar)>);

#[derive(Default)]
struct Bytes {
    unparsed: usize,
    parsed: usize,
    /// A pipe is read while there are fewer than this. It is not read at all at first.
    read_ahead: usize,
}

impl Backlog {
    fn lock(&self) -> MutexGuard<'_, Bytes> {
        self.0.0.lock().expect("a panic ends the process")
    }

    fn change(&self, change: impl FnOnce(&mut Bytes)) {
        change(&mut self.lock());
        self.0.1.notify_all();
    }

    pub fn start_reading(&self) {
        self.change(|bytes| bytes.read_ahead = BEFORE_HEADERS);
    }

    /// For once the headers have been read.
    pub fn shorten(&self) {
        self.change(|bytes| bytes.read_ahead = AFTER_HEADERS);
    }

    pub fn add_unparsed(&self, count: isize) {
        self.change(|bytes| bytes.unparsed = bytes.unparsed.wrapping_add_signed(count));
    }

    /// For an input that can tell only whether it has anything unread.
    #[cfg(feature = "kafka")]
    pub fn set_unread(&self, has_unread: bool) {
        self.change(|bytes| bytes.unparsed = has_unread.into());
    }

    pub fn add_parsed(&self, count: isize) {
        self.change(|bytes| bytes.parsed = bytes.parsed.wrapping_add_signed(count));
    }

    /// Whether the input may have records that we have not looked at.
    pub fn hides_records(&self) -> bool {
        let bytes = self.lock();
        bytes.unparsed > 0 || bytes.parsed >= AFTER_HEADERS
    }

    /// Returns whether a pipe may be read.
    pub fn wait_to_read(&self, patience: Duration) -> bool {
        let is_long = |bytes: &mut Bytes| bytes.unparsed + bytes.parsed >= bytes.read_ahead;
        !self.0.1.wait_timeout_while(self.lock(), patience, is_long).expect("a panic ends the process").1.timed_out()
    }

    pub fn wait_until_parsed_below(&self, most: usize) {
        drop(self.0.1.wait_while(self.lock(), |bytes| bytes.parsed >= most));
    }
}
