//! Reads a pipe on a thread of its own, so that neither a missing writer nor a pause keeps a signal waiting.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use crate::console::{Console, Interrupted};

const POLL_MILLISECONDS: u8 = 100;
const POLL: Duration = Duration::from_millis(POLL_MILLISECONDS as u64);
const CHUNK_BYTES: usize = 1 << 16;

pub struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    backlog: Backlog,
    /// The pump will notice a signal itself, and say so after the last bytes that it has read.
    is_pumping: Arc<AtomicBool>,
    console: Arc<dyn Console>,
    /// The input's name, until it has said something.
    silent: Option<String>,
}

impl Pipe {
    pub fn new<R: Source>(
        name: &str,
        backlog: &Backlog,
        console: &Arc<dyn Console>,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> io::Result<Self> {
        let ((sender, chunks), is_pumping) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let pump = Pump { chunks: sender, backlog: backlog.clone(), console: Arc::clone(console) };
        let has_opened = Arc::clone(&is_pumping);
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let opened = open().inspect(|_| has_opened.store(cfg!(unix), SeqCst));
            if let Err(error) = opened.and_then(|pipe| pump.run(pipe)) {
                drop(pump.chunks.send(Err(error)));
            }
        })?;
        let (backlog, console, silent) = (backlog.clone(), Arc::clone(console), Some(name.to_owned()));
        Ok(Self { chunks, current: Cursor::default(), backlog, is_pumping, console, silent })
    }
}

pub trait Source: Read {
    /// Waits a little, and says whether a read would return at once.
    fn is_ready(&self) -> io::Result<bool>;
}

#[cfg(unix)]
impl<R: Read + std::os::fd::AsFd> Source for R {
    fn is_ready(&self) -> io::Result<bool> {
        use nix::poll::{PollFd, PollFlags, poll};
        match poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS) {
            Err(nix::errno::Errno::EINTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}

#[cfg(not(unix))]
impl<R: Read> Source for R {
    fn is_ready(&self) -> io::Result<bool> {
        Ok(true)
    }
}

struct Pump {
    chunks: Sender<io::Result<Vec<u8>>>,
    backlog: Backlog,
    console: Arc<dyn Console>,
}

impl Pump {
    fn run(&self, mut pipe: impl Source) -> io::Result<()> {
        let (mut buffer, mut in_line) = (vec![0; CHUNK_BYTES], false);
        while !self.console.interrupted() {
            if self.backlog.wait_to_read(POLL) && pipe.is_ready()? {
                let Some(last) = self.pass_on(&mut pipe, &mut buffer)? else { return self.end() };
                in_line = last != b'\n';
            }
        }
        // If the pipe outlives this run, the next finds it at the start of a line.
        for _ in 0..CHUNK_BYTES {
            if !in_line || !pipe.is_ready()? {
                break;
            }
            in_line = self.pass_on(&mut pipe, &mut buffer[..1])?.is_some_and(|last| last != b'\n');
        }
        self.end()
    }

    /// Gives the last byte, or `None` at the end.
    fn pass_on(&self, pipe: &mut impl Source, buffer: &mut [u8]) -> io::Result<Option<u8>> {
        let count = loop {
            match pipe.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        self.backlog.add_unparsed(count as isize);
        let is_heard = count > 0 && self.chunks.send(Ok(buffer[..count].to_vec())).is_ok();
        Ok(is_heard.then(|| buffer[count - 1]))
    }

    /// Ctrl-C also ends the writer, perhaps in the middle of a record.
    fn end(&self) -> io::Result<()> {
        if self.console.interrupted() { Err(io::Error::other(Interrupted)) } else { Ok(()) }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.chunks.recv_timeout(POLL) {
                Ok(chunk) => {
                    (self.current, self.silent) = (Cursor::new(chunk?), None);
                    self.backlog.add_unparsed(-(self.current.get_ref().len() as isize));
                }
                Err(RecvTimeoutError::Disconnected) if !self.console.interrupted() => return Ok(0),
                Err(RecvTimeoutError::Timeout) if !self.console.interrupted() || self.is_pumping.load(SeqCst) => {
                    if let Some(name) = self.silent.take_if(|_| start.elapsed() > Duration::from_secs(1)) {
                        self.console.note(&format!("waiting for {name}, which has sent nothing yet"));
                    }
                }
                Err(_) => return Err(io::Error::other(Interrupted)),
            }
        }
        self.current.read(buffer)
    }
}

/// Without the buffer of `io::stdin`, which would read more than is asked for.
#[cfg(unix)]
pub fn standard_input() -> io::Result<impl Source> {
    use std::os::fd::AsFd;
    io::stdin().as_fd().try_clone_to_owned().map(std::fs::File::from)
}

#[cfg(not(unix))]
pub fn standard_input() -> io::Result<impl Source> {
    Ok(io::stdin())
}
