//! Connects the processes of a cluster.
//!
//! Every pair has two connections: one for data, which timely takes over, and one for heartbeats and messages.

mod connection;
mod handshake;
mod hints;
mod mesh;
mod peers;
mod traffic;

use std::collections::BTreeMap;
use std::net::{Shutdown, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::worker::Worker;

pub use connection::Connection;
pub use hints::ClusterSetting;
pub use peers::{ClusterEvent, Peers};

use super::{EngineError, Site};
use handshake::{Identity, Link, Purpose};
use hints::Hints;
use mesh::Mesh;
use peers::Listener;
use traffic::Counted;

/// This process's part of a cluster, connected to all the others.
///
/// Unlike timely's own start-up, this ignores strangers on its port, checks that the processes agree, gives up on one
/// that never appears, and turns a peer's death or silence into an error in every process. Hand it to an
/// [`EngineBuilder`](crate::EngineBuilder), or run a dataflow of your own with [`execute`](Self::execute).
///
/// With a [secret](ClusterBuilder::secret), all traffic is encrypted and authenticated.
///
/// ```
/// use timely_knn::Cluster;
///
/// // Every process has the same list, and its own place in it.
/// let cluster = Cluster::builder(["127.0.0.1:0"], 0).workers(2).secret("long and random").connect()?;
/// assert_eq!(cluster.execute(|worker| worker.index())?, [0, 1]);
/// # Ok::<(), timely_knn::EngineError>(())
/// ```
pub struct Cluster {
    process: usize,
    workers: usize,
    /// By process. This process has none.
    links: Vec<Option<Link>>,
    /// By process.
    side_connections: BTreeMap<usize, Connection>,
    peers: Peers,
}

/// Collects the choices for a [`Cluster`].
#[must_use]
pub struct ClusterBuilder {
    addresses: Vec<String>,
    process: usize,
    workers: usize,
    secret: Vec<u8>,
    timeout: Duration,
    agreed: BTreeMap<String, String>,
    has_sides: bool,
    listener: Listener,
    hints: Hints,
}

impl Cluster {
    /// Takes each process's `host:port`, and this one's place among them, from 0.
    pub fn builder(addresses: impl IntoIterator<Item: Into<String>>, process: usize) -> ClusterBuilder {
        ClusterBuilder {
            addresses: addresses.into_iter().map(Into::into).collect(),
            process,
            workers: 1,
            secret: Vec::new(),
            timeout: Duration::from_secs(30),
            agreed: BTreeMap::new(),
            has_sides: false,
            listener: Arc::new(|_| {}),
            hints: Hints::default(),
        }
    }

    /// A handle on the other processes. This process stays in the cluster until every such handle is gone.
    pub fn peers(&self) -> Peers {
        self.peers.clone()
    }

    /// The [side connections](ClusterBuilder::side_connections), in the order of their peers.
    pub fn take_side_connections(&mut self) -> Vec<Connection> {
        std::mem::take(&mut self.side_connections).into_values().collect()
    }

    /// As `timely::execute`, but it waits for this process's workers and gives their results.
    ///
    /// If a worker panics or a peer is lost, anywhere in the cluster, the other workers unwind from their next step,
    /// and this gives the cause.
    pub fn execute<R: Send + 'static>(
        self,
        work: impl Fn(&mut Worker) -> R + Send + Sync + 'static,
    ) -> Result<Vec<R>, EngineError> {
        self.into_site()?.start(work)?.join()
    }

    pub(crate) fn into_site(self) -> Result<Site, EngineError> {
        let Self { process, workers, links, peers, .. } = self;
        let (failure, processes) = (peers.failure(), links.len());
        if processes == 1 {
            return Ok(Site { failure, ..Site::threads(workers)? });
        }
        // Network threads that wait on a frozen peer would otherwise never end.
        let copies: Vec<_> = links.iter().flatten().map(|link| link.connection.clone()).collect();
        failure.listen(move |_| copies.iter().for_each(|connection| _ = connection.socket().shutdown(Shutdown::Both)));
        let counted = |Link { connection, name, process, .. }| Counted {
            connection,
            name,
            failure: failure.clone(),
            traffic: peers.traffic(process),
        };
        let sockets = links.into_iter().map(|link| link.map(counted)).collect();
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), hooks.spill.clone());
        let (allocators, threads) = initialize_networking_from_sockets(local, sockets, process, workers, hooks)?;
        let allocators = allocators.into_iter().map(AllocatorBuilder::Tcp).collect();
        Ok(Site { allocators, network: Box::new((threads, peers)), failure, workers: workers * processes, process })
    }
}

impl ClusterBuilder {
    /// Worker threads in each process. The default is 1.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// What each process must prove that it knows, and what protects their traffic. It is never sent.
    /// Only a cluster on loopback may do without.
    pub fn secret(self, secret: impl Into<Vec<u8>>) -> Self {
        Self { secret: secret.into(), ..self }
    }

    /// How long a peer may be absent at the start, or silent later. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Names a setting that must be the same in every process. If it is not, both ends fail and say how it differs.
    pub fn agree_on(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.agreed.insert(name.into(), value.into());
        self
    }

    /// Has the cluster's own threads call `listener` as things happen.
    pub fn on_event(self, listener: impl Fn(ClusterEvent) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), ..self }
    }

    /// Has each message end with the name that your program has for the setting that may cure it, such as a flag's.
    pub fn setting_names(self, name: fn(ClusterSetting) -> &'static str) -> Self {
        Self { hints: Hints(Some(name)), ..self }
    }

    /// Opens one more connection from each process to process 0, for the program's own use.
    pub fn side_connections(self) -> Self {
        Self { has_sides: true, ..self }
    }

    /// Waits until every process has joined. They may start in any order.
    pub fn connect(self) -> Result<Cluster, EngineError> {
        let Self { addresses, process, workers, secret, timeout, agreed, has_sides, listener, hints } = self;
        Site::check(workers)?;
        if process >= addresses.len() || timeout.is_zero() {
            let processes = addresses.len();
            let needs =
                format!("process {process} must be one of the {processes}, which count from 0, with a timeout above 0");
            return Err(EngineError::Connect(needs));
        }
        let is_loopback = |address: &&String| {
            address.to_socket_addrs().is_ok_and(|mut all| all.all(|one| one.ip().to_canonical().is_loopback()))
        };
        let is_open = secret.is_empty() && addresses.len() > 1;
        if let Some(address) = addresses.iter().find(|address| is_open && !is_loopback(address)) {
            let needs = format!(
                "{address} is not a loopback address, so the cluster needs a secret, or anything could join{}",
                hints.see(&[ClusterSetting::Secret])
            );
            return Err(EngineError::Connect(needs));
        }
        let (peers, mut links): (_, Vec<_>) =
            (Peers::new(process, addresses.len(), timeout, &listener), addresses.iter().map(|_| None).collect());
        let mut side_connections = BTreeMap::new();
        if addresses.len() > 1 {
            let own = Identity::new(process, (addresses.len(), workers), agreed);
            let mesh = Mesh::new(addresses, own, secret, timeout, listener, peers.failure(), hints);
            let connected = mesh.connect(has_sides, |link| {
                let peer = link.process;
                match link.purpose {
                    Purpose::Control => peers.watch(link, hints)?,
                    Purpose::Data => links[peer] = Some(link),
                    Purpose::Side => _ = side_connections.insert(peer, link.connection),
                }
                Ok(())
            });
            connected.inspect_err(|cause| peers.tell_of_failure(cause)).map_err(EngineError::Connect)?;
        }
        Ok(Cluster { process, workers, links, side_connections, peers })
    }
}
