//! Connects the processes, and starts timely on the sockets.
//!
//! Every pair has a data connection, which timely takes over. Process 0 also has a control connection to each other.

mod control;
mod handshake;
mod mesh;
mod peers;
mod settings;
pub mod shutdown;

use std::any::Any;
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use timely_knn::timely::communication::allocator::ProcessBuilder;
use timely_knn::timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely_knn::timely::communication::{AllocatorBuilder, Hooks};
use timely_knn::timely::worker::Worker;
use timely_knn::timely::{CommunicationConfig, WorkerConfig};

pub use settings::ClusterSettings;

use crate::flags::Flags;
use peers::{Message, tell_peers};

pub struct Cluster {
    process: usize,
    workers: usize,
    /// By process. This process has none.
    sockets: Vec<Option<TcpStream>>,
    monitors: Vec<JoinHandle<()>>,
    specs: Receiver<Vec<u8>>,
}

impl Cluster {
    pub fn connect(settings: &ClusterSettings, flags: &Flags) -> Result<Self> {
        let (spec_sender, specs) = mpsc::channel();
        let (mut sockets, mut monitors): (Vec<_>, _) = ((0..settings.processes).map(|_| None).collect(), Vec::new());
        if settings.processes > 1 {
            mesh::connect(settings, flags, |link| {
                if link.control {
                    monitors.push(control::watch(link, settings.peer_timeout, spec_sender.clone())?);
                } else {
                    sockets[link.process] = Some(link.socket);
                }
                Ok(())
            })?;
        }
        Ok(Self { process: settings.process, workers: settings.workers, sockets, monitors, specs })
    }

    /// Tells the others what process 0 has learnt from the headers.
    pub fn send_spec(&self, spec: &impl serde::Serialize) -> Result<()> {
        tell_peers(&Message::Spec(bincode::serialize(spec)?));
        Ok(())
    }

    pub fn receive_spec<S: serde::de::DeserializeOwned>(&self) -> Result<S> {
        Ok(bincode::deserialize(&self.specs.recv().context("process 0 ended before the job began")?)?)
    }

    /// Runs the workers to their end.
    pub fn execute(self, work: Box<dyn Fn(&mut Worker) + Send + Sync>) -> Result<()> {
        let Self { process, workers, sockets, monitors, .. } = self;
        let (allocators, guard): (_, Box<dyn Any + Send>) = if sockets.len() > 1 {
            let hooks = Hooks::default();
            let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), hooks.spill.clone());
            let (allocators, guard) = initialize_networking_from_sockets(local, sockets, process, workers, hooks)
                .map_err(|error| anyhow!("cannot start the network threads: {error}"))?;
            (allocators.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard))
        } else {
            let config = if workers > 1 { CommunicationConfig::Process(workers) } else { CommunicationConfig::Thread };
            config.try_build().map_err(anyhow::Error::msg)?
        };
        let mut config = WorkerConfig::default();
        // A worker that spins while it waits keeps the thread that it waits for off the core.
        if std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1 || cores.get() < workers) {
            config = config.idle_spin(Duration::ZERO);
        }
        let running = timely_knn::timely::execute::execute_from(allocators, guard, config, work);
        drop(running.map_err(|error| anyhow!("cannot start the workers: {error}"))?);
        tell_peers(&Message::Done);
        monitors.into_iter().for_each(|monitor| monitor.join().expect("a panic ends the process"));
        Ok(())
    }
}
