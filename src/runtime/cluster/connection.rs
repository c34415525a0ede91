//! A connection between two processes that have the same secret, by the Noise protocol.
//!
//! A frame is its length, that length with every bit flipped, and then a Noise message. The copy shows a damaged length
//! at once, where the reader would otherwise wait for bytes that never come.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};
use snow::StatelessTransportState;

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const HEAD_BYTES: usize = 4;
const TAG_BYTES: usize = 16;
/// A public key and a tag.
const HANDSHAKE_BYTES: usize = 48;
const MOST_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;

/// A stream to another process of a [`Cluster`](crate::Cluster). With a secret, it is encrypted and authenticated.
///
/// Its clones are the same stream, so one thread can read while another writes.
#[derive(Clone)]
pub struct Connection(Arc<(TcpStream, Option<Cipher>)>);

struct Cipher {
    keys: StatelessTransportState,
    sending: Mutex<Direction>,
    receiving: Mutex<Direction>,
}

#[derive(Default)]
struct Direction {
    /// How many frames there have been, which is the next one's nonce.
    frames: u64,
    frame: Vec<u8>,
    /// Of the latest frame that was received, and how much of that has been read.
    plain: Vec<u8>,
    taken: usize,
}

fn locked(direction: &Mutex<Direction>) -> MutexGuard<'_, Direction> {
    direction.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    /// `None` if the other end has another secret. An empty secret is checked too, and then nothing is encrypted.
    pub(super) fn open(mut socket: TcpStream, secret: &[u8], calling: bool) -> io::Result<Option<Self>> {
        let (key, mut message) = (Sha256::digest(secret).into(), [0; HANDSHAKE_BYTES + TAG_BYTES]);
        let noise = PROTOCOL.parse().and_then(|protocol| snow::Builder::new(protocol).psk(0, &key));
        let noise = noise.and_then(|noise| if calling { noise.build_initiator() } else { noise.build_responder() });
        let mut noise = noise.map_err(io::Error::other)?;
        while !noise.is_handshake_finished() {
            if noise.is_my_turn() {
                let length = noise.write_message(&[], &mut message).map_err(io::Error::other)?;
                socket.write_all(&message[..length])?;
                continue;
            }
            socket.read_exact(&mut message[..HANDSHAKE_BYTES])?;
            if noise.read_message(&message[..HANDSHAKE_BYTES], &mut []).is_err() {
                // Zeros tell a caller that it is refused, and give a stranger nothing to guess the secret from.
                drop((!calling).then(|| socket.write_all(&[0; HANDSHAKE_BYTES])));
                return Ok(None);
            }
        }
        let (keys, sending, receiving) = (noise.into_stateless_transport_mode(), Mutex::default(), Mutex::default());
        let cipher = Cipher { keys: keys.map_err(io::Error::other)?, sending, receiving };
        Ok(Some(Self(Arc::new((socket, (!secret.is_empty()).then_some(cipher))))))
    }

    /// For its timeouts, and to shut it down. Do not read or write it.
    pub fn socket(&self) -> &TcpStream {
        &self.0.0
    }
}

impl Read for Connection {
    /// A frame that has been changed is an error of the kind `InvalidData`.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut socket, Some(cipher)) = (self.socket(), &self.0.1) else { return self.socket().read(buffer) };
        let Direction { frames, frame, plain, taken } = &mut *locked(&cipher.receiving);
        let changed = || io::Error::new(ErrorKind::InvalidData, "its bytes were changed on their way");
        if *taken == plain.len() {
            let mut head = [[0; 2]; 2];
            if socket.read(&mut head[0][..1])? == 0 {
                return Ok(0);
            }
            socket.read_exact(&mut head.as_flattened_mut()[1..])?;
            let [length, copy] = head.map(u16::from_le_bytes);
            frame.resize((length == !copy).then_some(length).ok_or_else(changed)?.into(), 0);
            socket.read_exact(frame)?;
            plain.resize(frame.len(), 0);
            let opened = cipher.keys.read_message(*frames, frame, plain);
            plain.truncate(*opened.as_ref().unwrap_or(&0));
            (*frames, *taken) = (*frames + 1, 0);
            opened.map_err(|_| changed())?;
        }
        (&plain[*taken..]).read(buffer).inspect(|count| *taken += count)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(cipher) = self.0.1.as_ref().filter(|_| !bytes.is_empty()) else { return self.socket().write(bytes) };
        let (Direction { frames, frame, .. }, bytes) =
            (&mut *locked(&cipher.sending), &bytes[..bytes.len().min(MOST_PLAIN_BYTES)]);
        frame.resize(HEAD_BYTES + bytes.len() + TAG_BYTES, 0);
        let (head, message) = frame.split_at_mut(HEAD_BYTES);
        let length = cipher.keys.write_message(*frames, bytes, message).map_err(io::Error::other)? as u16;
        head.copy_from_slice([length, !length].map(u16::to_le_bytes).as_flattened());
        *frames += 1;
        self.socket().write_all(frame).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
