//! What processes tell each other over the control connections.

use std::net::TcpStream;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::handshake::send;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Heartbeat,
    /// What process 0 has learnt from the headers, in bincode.
    Spec(Vec<u8>),
    Interrupt,
    /// The sender is exiting early: for this cause, or quietly.
    End(Option<String>),
    /// The sender has finished, and may fall silent.
    Done,
}

pub static PEERS: Mutex<Vec<TcpStream>> = Mutex::new(Vec::new());

/// A connection that fails here is reported by the thread that reads it.
pub fn tell_peers(message: &Message) {
    for socket in PEERS.lock().expect("a panic ends the process").iter() {
        drop(send(socket, message));
    }
}
