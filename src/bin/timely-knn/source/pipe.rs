//! Reads a pipe on a thread of its own, so that neither a missing writer nor a pause keeps Ctrl-C waiting.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::host::{Host, Interrupted};

/// How many bytes of a pipe may wait to be parsed.
#[derive(Clone)]
pub struct ReadAhead(Arc<AtomicUsize>);

impl Default for ReadAhead {
    /// Many, so that a writer who fills one pipe before it starts on the other's header is not left blocked.
    fn default() -> Self {
        Self(Arc::new(AtomicUsize::new(64 << 20)))
    }
}

impl ReadAhead {
    /// For once the headers have been read.
    pub fn shorten(&self) {
        self.0.store(256 << 10, Relaxed);
    }
}

pub struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    queued_bytes: Arc<AtomicUsize>,
    pump: Thread,
    host: Arc<dyn Host>,
    /// The input's name, until it has said something.
    silent: Option<String>,
}

impl Pipe {
    pub fn new<R: Read>(
        name: &str,
        read_ahead: &ReadAhead,
        host: &Arc<dyn Host>,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::channel();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let (queued, read_ahead) = (Arc::clone(&queued_bytes), read_ahead.clone());
        let pump = thread::Builder::new().name("pipe".into()).spawn(move || {
            if let Err(error) = open().and_then(|pipe| pump(pipe, &sender, &queued, &read_ahead)) {
                drop(sender.send(Err(error)));
            }
        })?;
        let (pump, silent) = (pump.thread().clone(), Some(name.to_owned()));
        Ok(Self { chunks, current: Cursor::default(), queued_bytes, pump, host: Arc::clone(host), silent })
    }
}

fn pump(
    mut pipe: impl Read,
    chunks: &Sender<io::Result<Vec<u8>>>,
    queued: &AtomicUsize,
    read_ahead: &ReadAhead,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        while queued.load(Relaxed) > read_ahead.0.load(Relaxed) {
            thread::park();
        }
        let count = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        queued.fetch_add(count, Relaxed);
        if count == 0 || chunks.send(Ok(buffer[..count].to_vec())).is_err() {
            return Ok(());
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.chunks.recv_timeout(Duration::from_millis(100)) {
                Ok(chunk) => {
                    (self.current, self.silent) = (Cursor::new(chunk?), None);
                    self.queued_bytes.fetch_sub(self.current.get_ref().len(), Relaxed);
                    self.pump.unpark();
                }
                // Ctrl-C also ends the writer, perhaps in the middle of a record.
                Err(_) if self.host.interrupted() => return Err(io::Error::other(Interrupted)),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
                Err(RecvTimeoutError::Timeout) => {
                    if let Some(name) = self.silent.take_if(|_| start.elapsed() > Duration::from_secs(1)) {
                        self.host.note(&format!("waiting for {name}, which has sent nothing yet"));
                    }
                }
            }
        }
        self.current.read(buffer)
    }
}
