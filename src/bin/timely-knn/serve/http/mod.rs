//! The HTTP thread: connections, who may ask, and the routes.

mod access;
mod connections;
mod origins;
mod reply;
mod routes;
mod stream;
mod table;
mod upload;

use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};

pub use access::TOKEN_VARIABLES;

use super::client::Client;
use access::Access;
use routes::Routes;

/// The threads that read the bodies, and wait while the job is behind.
const BODY_THREADS: usize = 4;

/// Listens until the process ends. `local` runs on the same thread.
pub fn start(client: &Client, local: Option<impl Future<Output = ()> + Send + 'static>) -> Result<()> {
    let (settings, console) = (&client.shared.settings, &client.shared.run.console);
    let listen = &settings.listen;
    let addresses = listen.to_socket_addrs().with_context(|| format!("--listen {listen} is not a HOST:PORT"))?;
    let addresses: Vec<_> = addresses.collect();
    let routes = Routes::new(client.clone(), Access::new(&settings.tokens, listen, &addresses)?)?;
    let listener = TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on {listen}"))?;
    listener.set_nonblocking(true)?;
    console.note(&format!("listening, with a map at http://{}/", listener.local_addr()?));

    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(BODY_THREADS).thread_name("bodies").build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    drop(local.map(|local| runtime.spawn(local)));
    let serve = move || runtime.block_on(connections::accept(listener, Arc::new(routes)));
    thread::Builder::new().name("http".into()).spawn(serve).map(drop).context("cannot start a thread")
}
