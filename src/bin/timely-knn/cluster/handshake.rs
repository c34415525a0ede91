//! How two processes recognise each other.
//!
//! Each sends a greeting with a nonce. The caller, then the listener, proves the secret by an HMAC of both greetings.
//! Only then do they compare versions and flags.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;

use crate::flags::Flags;

const SECRET: &str = "TIMELY_KNN_SECRET";
const MAGIC: &[u8; 16] = b"timely-knn peer1";
const MOST_MESSAGE_BYTES: usize = 4 << 20;

/// A connection to a process that has proved the secret.
pub struct Link {
    pub socket: TcpStream,
    pub process: usize,
    pub control: bool,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub process: usize,
    pub control: bool,
    pub version: String,
    pub flags: Flags,
}

impl Identity {
    pub fn new(process: usize, flags: &Flags) -> Self {
        let flags = flags.without(&["--process", "--hostfile"]);
        Self { process, control: false, version: env!("CARGO_PKG_VERSION").to_owned(), flags }
    }

    pub fn check(&self, peer: &Self, name: &str) -> Result<()> {
        ensure!(peer.version == self.version, "{name} runs version {}, and this is {}", peer.version, self.version);
        match self.flags.difference(&peer.flags) {
            Some(difference) => bail!("{name} was started with other flags: {difference}"),
            None => Ok(()),
        }
    }
}

/// Returns who is at the other end. An error says that it is nobody whom we should trust.
pub fn greet(mut socket: &TcpStream, own: &Identity, calling: bool, patience: Duration) -> Result<Identity> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(patience))?;
    let (mut ours, mut theirs) = ([*MAGIC; 2], [[0; 16]; 2]);
    getrandom::fill(&mut ours[1]).map_err(|error| anyhow!("no random numbers: {error}"))?;
    socket.write_all(ours.as_flattened())?;
    socket.read_exact(theirs.as_flattened_mut()).map_err(|error| anyhow!("it sent no greeting: {error}"))?;
    ensure!(theirs[0] == *MAGIC, "it is not timely-knn");

    let secret = std::env::var_os(SECRET).unwrap_or_default();
    let proof = |by_caller: bool, prover: &[u8], verifier: &[u8]| {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_encoded_bytes()).expect("HMAC takes any key");
        mac.chain_update([u8::from(by_caller)]).chain_update(prover).chain_update(verifier)
    };
    let our_proof = proof(calling, &ours[1], &theirs[1]).finalize().into_bytes();
    // The listener answers a wrong proof with zeros, which gives a stranger nothing to guess the secret from.
    if calling {
        socket.write_all(&our_proof)?;
    }
    let mut their_proof = [0; 32];
    socket.read_exact(&mut their_proof)?;
    let proved = proof(!calling, &theirs[1], &ours[1]).verify_slice(&their_proof).is_ok();
    if !calling {
        socket.write_all(if proved { &our_proof } else { &[0; 32] })?;
    }
    ensure!(proved, "it has another secret in {SECRET}");

    send(socket, own)?;
    let peer = receive(socket)?;
    socket.set_read_timeout(None)?;
    Ok(peer)
}

/// Messages are JSON, so that releases which differ can still say so.
pub fn send(mut socket: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    socket.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub fn receive<M: DeserializeOwned>(mut socket: &TcpStream) -> io::Result<M> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MOST_MESSAGE_BYTES {
        return Err(io::Error::other(format!("a message claims {length} bytes")));
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
