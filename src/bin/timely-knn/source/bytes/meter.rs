//! Counts and checksums a file's bytes as they are read.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::mark::Mark;

/// How much of a file has been taken, read-ahead included.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// What a checkpoint vouches for.
    pub mark: Mark,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Progress>>);

impl Meter {
    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().expect("a panic ends the process")
    }

    pub fn wrap<R>(&self, raw: R) -> Metered<R> {
        Metered { raw, meter: self.clone() }
    }
}

pub struct Metered<R> {
    raw: R,
    meter: Meter,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.raw.read(buffer)?;
        let mut progress = self.meter.progress();
        progress.bytes += count as u64;
        // The mark of a file that is not read from its start is set beforehand, to all of it.
        if !progress.mark.ended {
            progress.mark.extend(&buffer[..count]);
            progress.mark.ended = count == 0 && !buffer.is_empty();
        }
        Ok(count)
    }
}
