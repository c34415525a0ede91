//! Counts the bytes on a data connection. Heartbeats say how many were sent, which shows when they stop arriving.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use timely::communication::allocator::zero_copy::stream::Stream;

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

pub(super) struct Counted {
    pub socket: TcpStream,
    pub traffic: Arc<Traffic>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.traffic.is_read.store(true, Relaxed);
        self.socket.read(buffer).inspect(|&count| _ = self.traffic.received.fetch_add(count as u64, Relaxed))
    }
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes).inspect(|&count| _ = self.traffic.sent.fetch_add(count as u64, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

impl Stream for Counted {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { socket: self.socket.try_clone()?, traffic: Arc::clone(&self.traffic) })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.shutdown(how)
    }
}
