//! Polling before sleeping. Waking a thread can cost more than a call of one record does.

use std::time::{Duration, Instant};

/// Long enough for a small call's work, and for a caller's own between two calls.
const LONGEST: Duration = Duration::from_micros(400);
const MOST_SKIPPED: u32 = 256;

/// Polls while that pays. Each time it is in vain, as on a busy machine, it skips twice as many turns.
#[derive(Default)]
pub(super) struct Spinner {
    to_skip: u32,
    penalty: u32,
}

impl Spinner {
    pub fn poll<T>(&mut self, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return None;
        }
        let start = Instant::now();
        while start.elapsed() < LONGEST {
            if let Some(found) = poll() {
                self.penalty /= 2;
                return Some(found);
            }
            std::hint::spin_loop();
        }
        (self.to_skip, self.penalty) = (self.penalty, (2 * self.penalty + 1).min(MOST_SKIPPED));
        None
    }
}
