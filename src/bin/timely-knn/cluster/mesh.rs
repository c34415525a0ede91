//! Opens the sockets by a deadline. A process calls those with lower numbers, and listens for the others.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::handshake::{Identity, Link, greet};
use super::settings::ClusterSettings;
use super::shutdown;
use crate::console::Console;
use crate::flags::Flags;
use crate::host::Host;

const POLL: Duration = Duration::from_millis(5);

struct Mesh {
    addresses: Vec<String>,
    own: Identity,
    timeout: Duration,
    deadline: Instant,
}

/// Hands over each link as soon as it is made, so that a control link can report a failure during the rest.
pub fn connect(settings: &ClusterSettings, flags: &Flags, mut linked: impl FnMut(Link) -> Result<()>) -> Result<()> {
    let (timeout, own) = (settings.peer_timeout, Identity::new(settings.process, flags));
    let mesh = Mesh { addresses: addresses(settings)?, own, timeout, deadline: Instant::now() + timeout };
    let address = &mesh.addresses[settings.process];
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address} (see --hostfile)"))?;
    for (process, control) in links(0..settings.process, |process| process == 0) {
        linked(mesh.call(process, control)?)?;
    }
    mesh.listen(&listener, links(settings.process + 1..settings.processes, |_| settings.process == 0).collect(), linked)
}

fn links(
    processes: std::ops::Range<usize>,
    has_control: impl Fn(usize) -> bool,
) -> impl Iterator<Item = (usize, bool)> {
    processes
        .flat_map(|process| [(process, true), (process, false)])
        .filter(move |&(process, control)| !control || has_control(process))
}

fn addresses(settings: &ClusterSettings) -> Result<Vec<String>> {
    let Some(path) = &settings.hostfile else {
        return Ok((0..settings.processes).map(|process| format!("127.0.0.1:{}", 2101 + process)).collect());
    };
    let text = fs::read_to_string(path).with_context(|| format!("cannot read --hostfile {}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let addresses: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect();
    let (found, needed) = (addresses.len(), settings.processes);
    ensure!(found >= needed, "--hostfile {} has {found} addresses, and -n is {needed}", path.display());
    Ok(addresses)
}

impl Mesh {
    fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.addresses[process])
    }

    fn time_left(&self) -> Option<Duration> {
        if Console.interrupted() {
            shutdown::end(None);
        }
        self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }

    fn absent(&self, names: &str) -> String {
        format!("{names} did not appear within {:?} (see --hostfile and --peer-timeout)", self.timeout)
    }

    fn call(&self, process: usize, control: bool) -> Result<Link> {
        let name = self.name(process);
        let mut last_error = io::ErrorKind::TimedOut.into();
        while let Some(left) = self.time_left() {
            match dial(&self.addresses[process], left) {
                Ok(socket) => {
                    // It answers only after its own calls, which have the same time as ours.
                    let peer = greet(&socket, &Identity { control, ..self.own.clone() }, true, self.timeout);
                    let peer = peer.map_err(|error| anyhow!("cannot join {name}: {error:#}"))?;
                    self.own.check(&peer, &name)?;
                    ensure!(peer.process == process, "{name} says it is process {}: check --hostfile", peer.process);
                    return Ok(Link { socket, process, control, name });
                }
                Err(error) => last_error = error,
            }
            thread::sleep(4 * POLL);
        }
        bail!("{}: {last_error}", self.absent(&name))
    }

    fn listen(
        &self,
        listener: &TcpListener,
        mut expected: BTreeSet<(usize, bool)>,
        mut linked: impl FnMut(Link) -> Result<()>,
    ) -> Result<()> {
        listener.set_nonblocking(true)?;
        let (sender, greeted) = mpsc::channel::<(TcpStream, Identity)>();
        while !expected.is_empty() {
            if self.time_left().is_none() {
                let names: BTreeSet<_> = expected.iter().map(|&(process, _)| self.name(process)).collect();
                bail!(self.absent(&Vec::from_iter(names).join(" and ")));
            }
            if let Ok((socket, from)) = listener.accept() {
                // A thread each, so that a stranger who says nothing holds nobody up.
                let (own, patience, sender) = (self.own.clone(), self.timeout, sender.clone());
                drop(thread::Builder::new().spawn(move || match greet(&socket, &own, false, patience) {
                    Ok(peer) => drop(sender.send((socket, peer))),
                    Err(error) => Console.note(&format!("ignored a connection from {from}: {error:#}")),
                }));
            } else if let Ok((socket, peer)) = greeted.recv_timeout(POLL) {
                let Identity { process, control, .. } = peer;
                self.own.check(&peer, &format!("process {process}"))?;
                ensure!(expected.remove(&(process, control)), "two processes were started with -p {process}");
                linked(Link { socket, process, control, name: self.name(process) })?;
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
