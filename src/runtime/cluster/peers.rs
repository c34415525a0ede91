//! The control connections: heartbeats, the job's own messages, and the first cause of a failure.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::handshake::{Link, receive, send};
use super::hints::{ClusterSetting, Hints};
use super::traffic::Traffic;
use crate::runtime::EngineError;
use crate::runtime::failure::Failure;

/// Something that has happened in a [`Cluster`](crate::Cluster).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterEvent {
    /// Something connected during start-up that is not one of the processes. It was ignored, for this reason.
    Stranger(String),
    /// Another process has [sent](Peers::send) this.
    Message(String),
    /// The job has failed, here or elsewhere, for this cause. It is told once.
    Failed(String),
}

pub(super) type Listener = Arc<dyn Fn(ClusterEvent) + Send + Sync>;

#[derive(Serialize, Deserialize)]
enum Signal {
    /// How many bytes of data the sender has sent to each process.
    Heartbeat(Vec<u64>),
    Message(String),
    Failed(String),
    /// The sender has finished, and may fall silent.
    Done,
}

#[derive(Clone, Default)]
struct Sockets(Arc<Mutex<Vec<Connection>>>);

fn locked<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sockets {
    /// A connection that fails here is reported by the thread that reads it.
    fn tell(&self, signal: &Signal) {
        locked(&self.0).iter_mut().for_each(|connection| _ = send(connection, signal));
    }

    fn close(&self, how: Shutdown) {
        locked(&self.0).iter().for_each(|connection| _ = connection.socket().shutdown(how));
    }
}

/// The other processes of a [`Cluster`](crate::Cluster).
#[derive(Clone)]
pub struct Peers(Arc<Membership>);

struct Membership {
    process: usize,
    /// By process.
    traffic: Vec<Arc<Traffic>>,
    sockets: Sockets,
    failure: Failure,
    timeout: Duration,
    listener: Listener,
    /// For each peer: the thread that listens to it, and what keeps the heartbeat to it going.
    watches: Mutex<Vec<(JoinHandle<()>, mpsc::Sender<()>)>>,
}

impl Peers {
    pub(super) fn new(process: usize, processes: usize, timeout: Duration, listener: &Listener) -> Self {
        let (sockets, failure, listener) = (Sockets::default(), Failure::default(), Arc::clone(listener));
        let (to_tell, on_failure) = (sockets.clone(), Arc::clone(&listener));
        failure.listen(move |cause| {
            to_tell.tell(&Signal::Failed(cause.to_owned()));
            on_failure(ClusterEvent::Failed(cause.to_owned()));
            to_tell.close(Shutdown::Both);
        });
        let traffic = (0..processes).map(|_| Arc::default()).collect();
        Self(Arc::new(Membership { process, traffic, sockets, failure, timeout, listener, watches: Mutex::default() }))
    }

    pub(super) fn failure(&self) -> Failure {
        self.0.failure.clone()
    }

    pub(super) fn traffic(&self, process: usize) -> Arc<Traffic> {
        Arc::clone(&self.0.traffic[process])
    }

    /// Sends every other process a short text, of at most 1 MiB. Each hears one sender's messages in order.
    pub fn send(&self, message: &str) {
        self.0.sockets.tell(&Signal::Message(message.to_owned()));
    }

    /// Ends the job in every process, with this cause unless another came first.
    pub fn fail(&self, cause: &str) {
        self.0.failure.raise(cause.to_owned());
    }

    /// Tells the others that this process has finished, and waits until they all have. Dropping the last handle does
    /// the same.
    pub fn leave(&self) -> Result<(), EngineError> {
        self.0.leave();
        self.0.failure.cause().map_or(Ok(()), |cause| Err(EngineError::Failed(cause)))
    }

    /// Gives up during start-up, where the caller learns the cause from an error and not from its listener.
    pub(super) fn tell_of_failure(&self, cause: &str) {
        self.0.sockets.tell(&Signal::Failed(cause.to_owned()));
        locked(&self.0.watches).clear();
    }

    /// Listens to a peer until it is done, and fails the job if that peer fails first.
    pub(super) fn watch(&self, Link { mut connection, name, process, .. }: Link, hints: Hints) -> io::Result<()> {
        let Membership { sockets, failure, timeout, listener, watches, .. } = &*self.0;
        let (sockets, failure, timeout, listener) = (sockets.clone(), failure.clone(), *timeout, Arc::clone(listener));
        connection.socket().set_read_timeout(Some(timeout))?;
        connection.socket().set_write_timeout(Some(Duration::from_secs(1)))?;
        let (beating, stopped) = mpsc::channel();
        let mut all = locked(&sockets.0);
        all.push(connection.clone());
        if all.len() == 1 {
            // Its own thread, so that neither a pause in the input nor a long tick looks like silence.
            let (sockets, traffic) = (sockets.clone(), self.0.traffic.clone());
            thread::Builder::new().name("heartbeat".into()).spawn(move || {
                while stopped.recv_timeout(timeout / 5) == Err(RecvTimeoutError::Timeout) {
                    sockets.tell(&Signal::Heartbeat(traffic.iter().map(|peer| peer.sent.load(Relaxed)).collect()));
                }
            })?;
        }
        drop(all);
        let (own, traffic, mut overdue) = (self.0.process, self.traffic(process), None::<(u64, Instant)>);
        let hint = hints.see(&[ClusterSetting::Timeout]);
        let listen = move || loop {
            let cause = match receive(&mut connection) {
                Ok(Signal::Heartbeat(sent)) => {
                    let received = sent.get(own).and_then(|&sent| traffic.short_of(sent));
                    let unchanged = overdue.filter(|(before, _)| Some(*before) == received);
                    overdue = unchanged.or(received.map(|received| (received, Instant::now())));
                    // That is four beats after the one that first showed it.
                    if overdue.is_none_or(|(_, since)| since.elapsed() < timeout.mul_f64(0.7)) {
                        continue;
                    }
                    format!(
                        "the data connection from {name} has been silent for {timeout:?}, with data on its way{hint}"
                    )
                }
                Ok(Signal::Message(message)) => {
                    listener(ClusterEvent::Message(message));
                    continue;
                }
                Ok(Signal::Done) => return,
                Ok(Signal::Failed(cause)) => format!("{name} failed: {cause}"),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                        format!("{name} has been silent for {timeout:?}{hint}")
                    }
                    ErrorKind::UnexpectedEof => format!("{name} is gone: its connection closed"),
                    _ => format!("{name} is gone: {error}"),
                },
            };
            return failure.raise(cause);
        };
        locked(watches).push((thread::Builder::new().name("control".into()).spawn(listen)?, beating));
        Ok(())
    }
}

impl Membership {
    fn leave(&self) {
        let watches = std::mem::take(&mut *locked(&self.watches));
        if !watches.is_empty() {
            // A heartbeat that the peer never reads would reset the connection under its feet, so they stop first.
            let listeners: Vec<_> = watches.into_iter().map(|(listener, _)| listener).collect();
            self.sockets.tell(&Signal::Done);
            let others = listeners.into_iter().filter(|listener| listener.thread().id() != thread::current().id());
            others.for_each(|listener| _ = listener.join());
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if thread::panicking() {
            self.failure.raise("its program panicked".to_owned());
        }
        self.leave();
    }
}
