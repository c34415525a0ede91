//! The control connections: heartbeats, the job's set-up, and the first cause of a failure.

use std::io::ErrorKind;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::handshake::{Link, receive};
use super::peers::{Message, PEERS, tell_peers};
use super::shutdown;
use crate::console::Console;

/// Listens to a peer until it is done, and ends the process if it fails first.
pub fn watch(link: Link, timeout: Duration, specs: Sender<Vec<u8>>) -> Result<JoinHandle<()>> {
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
            Ok(Message::Spec(spec)) => drop(specs.send(spec)),
            Ok(Message::Interrupt) => _ = Console.interrupt(),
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
