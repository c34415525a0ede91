//! Opens the sockets by a deadline. A process calls those with lower numbers, and listens for the others.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::handshake::{Identity, Link, Purpose, greet};
use super::hints::ClusterSetting::{Addresses, Process, Timeout};
use super::hints::Hints;
use super::peers::{ClusterEvent, Listener};
use crate::runtime::failure::Failure;

const POLL: Duration = Duration::from_millis(5);

pub(super) struct Mesh {
    addresses: Vec<String>,
    own: Identity,
    secret: Vec<u8>,
    timeout: Duration,
    start: Instant,
    listener: Listener,
    failure: Failure,
    hints: Hints,
}

impl Mesh {
    pub fn new(
        addresses: Vec<String>,
        own: Identity,
        secret: Vec<u8>,
        timeout: Duration,
        listener: Listener,
        failure: Failure,
        hints: Hints,
    ) -> Self {
        Self { addresses, own, secret, timeout, start: Instant::now(), listener, failure, hints }
    }

    /// Hands over each link as soon as it is made, so that a control link can report a failure during the rest.
    pub fn connect(&self, has_sides: bool, mut linked: impl FnMut(Link) -> io::Result<()>) -> Result<(), String> {
        let (process, mut linked) = (self.own.process, |link| linked(link).map_err(|error| error.to_string()));
        let address = &self.addresses[process];
        let socket = TcpListener::bind(address).and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
        let socket =
            socket.map_err(|error| format!("cannot listen on {address}: {error}{}", self.hints.see(&[Addresses])))?;
        let links_to = |peer: usize| {
            let side = (has_sides && peer.min(process) == 0).then_some(Purpose::Side);
            [Purpose::Control, Purpose::Data].into_iter().chain(side).map(move |purpose| (peer, purpose))
        };
        (0..process).flat_map(links_to).try_for_each(|(peer, purpose)| linked(self.call(peer, purpose)?))?;
        self.listen(&socket, (process + 1..self.addresses.len()).flat_map(links_to).collect(), linked)
    }

    fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.addresses[process])
    }

    fn time_left(&self) -> Result<Option<Duration>, String> {
        self.failure
            .cause()
            .map_or(Ok(self.timeout.checked_sub(self.start.elapsed()).filter(|left| !left.is_zero())), Err)
    }

    fn absent(&self, names: &str, detail: &str) -> String {
        format!("{names} did not appear within {:?}{detail}{}", self.timeout, self.hints.see(&[Addresses, Timeout]))
    }

    fn call(&self, process: usize, purpose: Purpose) -> Result<Link, String> {
        let name = self.name(process);
        let mut last_error = io::ErrorKind::TimedOut.into();
        while let Some(left) = self.time_left()? {
            match dial(&self.addresses[process], left) {
                Ok(socket) => {
                    // It answers only after its own calls, which have the same time as ours.
                    let peer =
                        greet(socket, &self.own.for_link(purpose), (&self.secret, self.hints), true, self.timeout);
                    let (connection, peer) = peer.map_err(|error| format!("cannot join {name}: {error}"))?;
                    self.own.check(&peer, &name)?;
                    if peer.process != process {
                        return Err(format!(
                            "{name} says it is process {}: check the addresses{}",
                            peer.process,
                            self.hints.see(&[Addresses])
                        ));
                    }
                    return Ok(Link { connection, process, purpose, name });
                }
                Err(error) => last_error = error,
            }
            thread::sleep(4 * POLL);
        }
        Err(self.absent(&name, &format!(": {last_error}")))
    }

    fn listen(
        &self,
        socket: &TcpListener,
        mut expected: BTreeSet<(usize, Purpose)>,
        mut linked: impl FnMut(Link) -> Result<(), String>,
    ) -> Result<(), String> {
        let (sender, greeted) = mpsc::channel();
        while !expected.is_empty() {
            if self.time_left()?.is_none() {
                let names: BTreeSet<_> = expected.iter().map(|&(process, _)| self.name(process)).collect();
                return Err(self.absent(&Vec::from_iter(names).join(" and "), ""));
            }
            if let Ok((socket, from)) = socket.accept() {
                // A thread each, so that a stranger who says nothing holds nobody up.
                let (own, secret, patience) = (self.own.clone(), self.secret.clone(), self.timeout);
                let (sender, listener, hints) = (sender.clone(), Arc::clone(&self.listener), self.hints);
                drop(thread::Builder::new().spawn(move || {
                    match greet(socket, &own, (&secret, hints), false, patience) {
                        Ok(greeted) => drop(sender.send(greeted)),
                        Err(error) => {
                            listener(ClusterEvent::Stranger(format!("ignored a connection from {from}: {error}")))
                        }
                    }
                }));
            } else if let Ok((connection, peer)) = greeted.recv_timeout(POLL) {
                let (process, purpose) = (peer.process, peer.purpose);
                self.own.check(&peer, &format!("process {process}"))?;
                if !expected.remove(&(process, purpose)) {
                    return Err(format!(
                        "two processes were started as process {process}{}",
                        self.hints.see(&[Process])
                    ));
                }
                linked(Link { connection, process, purpose, name: self.name(process) })?;
            }
        }
        Ok(())
    }
}

fn dial(address: &str, patience: Duration) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, patience));
    }
    // With nobody listening, the system may pick the peer's port for our end, and connect the socket to itself.
    result.and_then(|socket| match socket.local_addr()? == socket.peer_addr()? {
        true => Err(io::ErrorKind::ConnectionRefused.into()),
        false => Ok(socket),
    })
}
