//! `serve`: a run of `watch` that clients write to, ask and follow by HTTP.
//!
//! ```text
//!                 +-- records --> inlets (with their journals) --+
//! http -> Client -+                                              +-> the driver and its engine
//!   ^             +-- questions --> Server, the driver's service --+            |
//!   +-------- webhook <------ History and its log <-- each tick's rows ------+
//! ```
//!
//! One thread serves all connections, and a few more read the bodies. Questions run on the driver's thread between
//! its rounds, so each sees whole ticks. Every answer comes from the engine.

mod bodies;
mod client;
mod definitions;
mod events;
mod fixes;
mod http;
mod limits;
mod listing;
mod locks;
mod map;
mod metrics;
mod pending;
mod query_body;
mod query_file;
mod query_reader;
mod questions;
mod refusal;
mod replies;
mod requests;
mod rounds;
mod rows;
mod server;
mod settings;
mod shared;
mod view;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

pub use bodies::Body;
pub use client::Client;
pub use events::{SECRET_VARIABLE as WEBHOOK_SECRET_VARIABLE, Webhook};
pub use http::TOKEN_VARIABLES;
pub use refusal::Refusal;
pub use settings::ServeSettings;

use crate::run::{RunSettings, Service};
use events::History;
use questions::Questions;
use server::Server;
use shared::Shared;

/// A client within this process.
pub type LocalClient = Box<dyn FnOnce(Client) -> Pin<Box<dyn Future<Output = ()> + Send>>>;

/// Starts listening, and gives what the run needs. The calling thread has to be the driver's.
pub fn start(
    mut settings: ServeSettings,
    mut run: RunSettings,
    local: Option<LocalClient>,
) -> Result<(Arc<RunSettings>, Box<dyn Service>)> {
    settings.is_demo = local.is_some();
    let history = Arc::new(History::new());
    let publisher = Arc::clone(&history);
    run.output.listener = Some(Arc::new(move |rows| publisher.publish(rows, Instant::now())));
    let run = Arc::new(run);
    let schema = settings.takes_points.then(|| settings.schema_of_points(&run)).transpose()?;
    let shared = Arc::new(Shared::new(settings, Arc::clone(&run), history));
    let client = Client { shared, questions: Arc::new(Questions::new()) };
    run.console.note(&match &run.checkpoint {
        Some(directory) => format!("the state is kept in {}", directory.display()),
        None => "no state is kept, so a restart forgets all points and queries (see --checkpoint)".to_owned(),
    });
    http::start(&client, local.map(|local| local(client.clone())))?;
    Ok((run, Box::new(Server::new(client.shared, client.questions, schema))))
}
