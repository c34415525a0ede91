//! Carries messages between process 0 and one other, in bincode. `None` says that the sender is alive.

use std::io::{BufReader, BufWriter, ErrorKind, Write};
use std::net::Shutdown;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use timely_knn::{Connection, Peers};

use crate::run::settings::RunSettings;

const BUFFER_BYTES: usize = 1 << 16;
/// The cluster's own watch tells better why a process is gone, so it gets this long to do so.
const GRACE: Duration = Duration::from_secs(2);

pub trait Message: Serialize + Send + 'static {
    /// Whether a message that has not gone yet need not go, if this one comes right after it.
    fn replaces(&self, _earlier: &Self) -> bool {
        false
    }
}

/// A sender never waits. What cannot be sent shows as silence at the other end.
pub struct Outbox<M>(Arc<(Mutex<Vec<M>>, Condvar)>);

impl<M> Clone for Outbox<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M: Message> Outbox<M> {
    pub fn open(link: &Connection, settings: &RunSettings) -> Result<Self> {
        let (outbox, period) = (Self(Arc::default()), settings.cluster.peer_timeout / 5);
        let (own, mut writer) = (outbox.clone(), BufWriter::with_capacity(BUFFER_BYTES, link.clone()));
        let send_all = move || -> Result<()> {
            loop {
                let waiting = own.0.0.lock().expect("a panic ends the process");
                let waiting = own.0.1.wait_timeout_while(waiting, period, |waiting| waiting.is_empty());
                let messages = std::mem::take(&mut *waiting.expect("a panic ends the process").0);
                for message in messages.iter().map(Some).chain(messages.is_empty().then_some(None)) {
                    bincode::serialize_into(&mut writer, &message)?;
                }
                writer.flush()?;
            }
        };
        thread::Builder::new().name("outbox".into()).spawn(send_all).map(|_| outbox).context("cannot start a thread")
    }

    pub fn send(&self, message: M) {
        let mut waiting = self.0.0.lock().expect("a panic ends the process");
        if waiting.is_empty() {
            self.0.1.notify_one();
        }
        waiting.pop_if(|last| message.replaces(last));
        waiting.push(message);
    }
}

/// Hands `take` each message, on a thread of its own, and at last the error that has ended the link.
pub fn listen<M: DeserializeOwned>(
    (link, process): (&Connection, usize),
    peers: Peers,
    settings: &RunSettings,
    mut take: impl FnMut(Result<M>) + Send + 'static,
) -> Result<()> {
    link.socket().set_read_timeout(Some(settings.cluster.peer_timeout))?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, link.clone());
    let take_all = move || {
        let error = loop {
            match bincode::deserialize_from::<_, Option<M>>(&mut reader) {
                Ok(message) => message.into_iter().for_each(|message| take(Ok(message))),
                Err(error) => break error,
            }
        };
        // A link that merely ends may be that of a process which has finished.
        if let bincode::ErrorKind::Io(error) = &*error
            && error.kind() == ErrorKind::InvalidData
        {
            peers.fail(&format!("the connection to process {process} has failed: {error}"));
        }
        drop(reader.get_ref().socket().shutdown(Shutdown::Both));
        thread::sleep(GRACE);
        take(Err(error.into()));
    };
    thread::Builder::new().name("inbox".into()).spawn(take_all).map(drop).context("cannot start a thread")
}

pub fn lost(process: usize) -> String {
    format!("lost the connection to process {process} (see --peer-timeout)")
}
