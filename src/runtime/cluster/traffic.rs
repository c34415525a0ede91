//! Counts the bytes on a data connection. Heartbeats say how many were sent, which shows when they stop arriving.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use timely::communication::allocator::zero_copy::stream::Stream;

use super::connection::Connection;
use crate::runtime::failure::Failure;

/// To and from one peer.
#[derive(Default)]
pub(super) struct Traffic {
    pub sent: AtomicU64,
    received: AtomicU64,
    /// From its first read on, timely takes whatever arrives, however busy the workers are.
    is_read: AtomicBool,
}

impl Traffic {
    /// How much has been received, if that is less than the peer has `sent`.
    pub fn short_of(&self, sent: u64) -> Option<u64> {
        Some(self.received.load(Relaxed)).filter(|&received| received < sent && self.is_read.load(Relaxed))
    }
}

#[derive(Clone)]
pub(super) struct Counted {
    pub connection: Connection,
    /// That of the peer.
    pub name: String,
    pub failure: Failure,
    pub traffic: Arc<Traffic>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.traffic.is_read.store(true, Relaxed);
        let read = self.connection.read(buffer);
        // Timely would only panic, and not say whose data it was.
        if let Some(error) = read.as_ref().err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
            self.failure.raise(format!("the data from {} is refused: {error}", self.name));
        }
        read.inspect(|&count| _ = self.traffic.received.fetch_add(count as u64, Relaxed))
    }
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.write(bytes).inspect(|&count| _ = self.traffic.sent.fetch_add(count as u64, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.connection.flush()
    }
}

impl Stream for Counted {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.connection.socket().set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.connection.socket().shutdown(how)
    }
}
