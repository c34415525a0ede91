//! How two processes recognise each other.
//!
//! Each sends a greeting, and then both prove the secret as they open a [`Connection`].
//! Only then do they compare versions and settings.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::connection::Connection;
use super::hints::ClusterSetting::Secret;
use super::hints::Hints;

const MAGIC: &[u8; 16] = b"timely-knn peer2";
const MOST_MESSAGE_BYTES: usize = 4 << 20;

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Purpose {
    Control,
    Data,
    /// The program's own, between process 0 and another.
    Side,
}

/// A connection to a process that has proved the secret.
pub(super) struct Link {
    pub connection: Connection,
    pub process: usize,
    pub purpose: Purpose,
    pub name: String,
}

/// What a process says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Identity {
    pub process: usize,
    pub purpose: Purpose,
    version: String,
    flags: BTreeMap<String, String>,
}

impl Identity {
    pub fn new(process: usize, (processes, workers): (usize, usize), mut flags: BTreeMap<String, String>) -> Self {
        flags.insert("the cluster's size".to_owned(), format!("{processes} processes of {workers} workers"));
        Self { process, purpose: Purpose::Data, version: env!("CARGO_PKG_VERSION").to_owned(), flags }
    }

    pub fn for_link(&self, purpose: Purpose) -> Self {
        Self { purpose, ..self.clone() }
    }

    pub fn check(&self, peer: &Self, name: &str) -> Result<(), String> {
        if peer.version != self.version {
            return Err(format!("{name} runs version {}, and this is {}", peer.version, self.version));
        }
        let names: BTreeSet<_> = self.flags.keys().chain(peer.flags.keys()).collect();
        let difference = |flag: &String| {
            let [here, there] = [self, peer].map(|process| process.flags.get(flag).map_or("unset", String::as_str));
            (here != there).then(|| format!("{flag} is {there} there and {here} here"))
        };
        let differences: Vec<_> = names.into_iter().filter_map(difference).collect();
        if differences.is_empty() {
            Ok(())
        } else {
            Err(format!("{name} was started with other flags: {}", differences.join("; ")))
        }
    }
}

/// Also returns who is at the other end. An error says that it is nobody whom we should trust.
pub(super) fn greet(
    mut socket: TcpStream,
    own: &Identity,
    (secret, hints): (&[u8], Hints),
    calling: bool,
    patience: Duration,
) -> io::Result<(Connection, Identity)> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(patience))?;
    let mut theirs = [0; MAGIC.len()];
    socket.write_all(MAGIC)?;
    socket.read_exact(&mut theirs).map_err(|error| io::Error::other(format!("it sent no greeting: {error}")))?;
    if theirs != *MAGIC {
        return Err(io::Error::other("it is not this release of timely-knn"));
    }
    let refused = || io::Error::other(format!("it has another secret{}", hints.see(&[Secret])));
    let mut connection = Connection::open(socket, secret, calling)?.ok_or_else(refused)?;
    send(&mut connection, own)?;
    let peer = receive(&mut connection)?;
    connection.socket().set_read_timeout(None)?;
    Ok((connection, peer))
}

/// A message is its length and then JSON.
pub(super) fn send(connection: &mut Connection, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    connection.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub(super) fn receive<M: DeserializeOwned>(connection: &mut Connection) -> io::Result<M> {
    let mut length = [0; 4];
    connection.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MOST_MESSAGE_BYTES {
        return Err(io::Error::other(format!("a message claims {length} bytes, and the limit is 4 MiB")));
    }
    let mut body = vec![0; length];
    connection.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
