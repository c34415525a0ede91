//! The control connections: heartbeats, the job's set-up, and the first cause of a failure.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::handshake::{Link, receive, send};
use crate::job::Setup;
use crate::shutdown;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Heartbeat,
    Setup(Setup),
    Interrupt,
    /// The sender is exiting early: for this cause, or quietly.
    End(Option<String>),
    /// The sender has finished, and may fall silent.
    Done,
}

static PEERS: Mutex<Vec<TcpStream>> = Mutex::new(Vec::new());

/// A connection that fails here is reported by the thread that reads it.
pub fn tell_peers(message: &Message) {
    for socket in PEERS.lock().expect("a panic ends the process").iter() {
        drop(send(socket, message));
    }
}

/// Listens to a peer until it is done, and ends the process if it fails first.
pub fn watch(link: Link, timeout: Duration, setups: Sender<Setup>) -> Result<JoinHandle<()>> {
    let Link { socket, name, .. } = link;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(Duration::from_secs(1)))?;
    let mut peers = PEERS.lock().expect("a panic ends the process");
    peers.push(socket.try_clone()?);
    if peers.len() == 1 {
        // Its own thread, so that neither a pause in the input nor a long tick looks like silence.
        thread::Builder::new().name("heartbeat".into()).spawn(move || {
            loop {
                tell_peers(&Message::Heartbeat);
                thread::sleep(timeout / 5);
            }
        })?;
    }
    drop(peers);
    let listen = move || loop {
        match receive(&socket) {
            Ok(Message::Heartbeat) => {}
            Ok(Message::Setup(setup)) => drop(setups.send(setup)),
            Ok(Message::Interrupt) => shutdown::interrupt(),
            Ok(Message::Done) => return,
            Ok(Message::End(cause)) => shutdown::end(cause.map(|cause| format!("{name} failed: {cause}"))),
            Err(error) => shutdown::end(Some(match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                    format!("{name} has been silent for {timeout:?} (see --peer-timeout)")
                }
                ErrorKind::UnexpectedEof => format!("{name} is gone: its connection closed"),
                _ => format!("{name} is gone: {error}"),
            })),
        }
    };
    Ok(thread::Builder::new().name("control".into()).spawn(listen)?)
}
