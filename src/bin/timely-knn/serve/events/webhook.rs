//! Posts the log's rows to one address, in order and at least once, as Standard Webhooks describes.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use hyper::Uri;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use ureq::tls::{RootCerts, TlsConfig};

use super::history::History;
use super::log::Log;
use super::part::Part;
use crate::clock::{Time, wall_clock};
use crate::console::Console;
use crate::serve::locks::lock;
use crate::store::Note;

pub const SECRET_VARIABLE: &str = "TIMELY_KNN_WEBHOOK_SECRET";
/// Common web frameworks refuse a body of over 100 kB. One row may be longer.
const BATCH_BYTES: usize = 96_000;
const TIMEOUT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// No message has the address, since its path or its query is often a secret.
#[derive(Clone)]
pub struct Webhook {
    address: Uri,
    key: Option<Hmac<Sha256>>,
}

impl Webhook {
    pub fn new(address: &str, secret: Option<String>) -> Result<Self> {
        let address = address.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let key = secret.map(|secret| {
            let key = BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_")).unwrap_or_default();
            ensure!(!key.is_empty(), "{SECRET_VARIABLE} must be whsec_ and then random bytes in base64");
            Ok(Hmac::new_from_slice(&key).expect("a key has any length"))
        });
        Ok(Self {
            address: address.context("--webhook must be an http:// or https:// address")?,
            key: key.transpose()?,
        })
    }

    fn post(&self, agent: &ureq::Agent, id: &str, body: &[u8]) -> Result<()> {
        let now = (wall_clock() / 1_000_000_000).to_string();
        let mut request = agent.post(&self.address).content_type("application/json");
        request = request.header("webhook-id", id).header("webhook-timestamp", &now);
        if let Some(key) = self.key.clone() {
            let signature = key.chain_update(format!("{id}.{now}.")).chain_update(body).finalize().into_bytes();
            request = request.header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        }
        let mut reply = request.send(body).map_err(|error| match error {
            ureq::Error::BadUri(_) => anyhow!("its address is not valid"),
            error => error.into(),
        })?;
        ensure!(reply.status().is_success(), "the receiver says {}", reply.status());
        // A connection serves the next batch only once the reply has been read.
        drop(reply.body_mut().with_config().limit(BATCH_BYTES as u64).read_to_vec());
        Ok(())
    }
}

/// The offsets of the rows that are being sent. All earlier rows are delivered or lost. A batch is stored before it is
/// sent, so that a repeat has the same rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Batch {
    from: u64,
    to: u64,
    /// How many rows come before the batch.
    rows: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// How many rows are delivered or lost, in this run and earlier ones.
    pub settled: u64,
    /// When the oldest waiting row was published.
    pub waiting_since: Option<Time>,
    pub lost: u64,
    pub failures: u64,
}

/// The thread that posts the batches.
pub struct Delivery {
    webhook: Webhook,
    history: Arc<History>,
    log: Arc<Log>,
    note: Note<Batch>,
    console: Arc<dyn Console>,
    pub progress: Mutex<Progress>,
}

impl Delivery {
    /// A state that has had no webhook starts with the rows that are still to come.
    pub fn start(
        webhook: Webhook,
        history: Arc<History>,
        note: Note<Batch>,
        console: Arc<dyn Console>,
    ) -> Result<Arc<Self>> {
        let (log, end) = (Arc::clone(history.log().expect("a webhook needs a state")), history.end());
        let batch = match note.read()? {
            Some(batch) if batch.to <= end.offset && batch.rows <= end.rows => batch,
            None if !note.exists() => Batch { from: end.offset, to: end.offset, rows: end.rows },
            _ => {
                console.warn("the webhook's place does not fit the log: all the rows that are kept are sent again");
                let rows = log.read(log.first())?.map_or(end.rows, |part| part.rows.start);
                Batch { from: log.first(), to: log.first(), rows }
            }
        };
        note.replace(&batch)?;
        let progress = Mutex::new(Progress { settled: batch.rows, ..Progress::default() });
        let delivery = Arc::new(Self { webhook, history, log, note, console, progress });
        let own = Arc::clone(&delivery);
        thread::Builder::new().name("webhook".into()).spawn(move || own.run(batch)).context("cannot start a thread")?;
        Ok(delivery)
    }

    fn run(&self, mut batch: Batch) {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false).timeout_global(Some(TIMEOUT)).user_agent("timely-knn");
        let (agent, mut pause, mut noted) = (config.build().new_agent(), None, batch.from);
        loop {
            match self.advance(&agent, &mut batch, &mut noted) {
                Ok(()) => pause.take().iter().for_each(|_| self.console.note("the webhook works again")),
                Err(error) => {
                    if pause.is_none() {
                        self.console.warn(&format!("the webhook fails, and is tried until it works: {error:#}"));
                    }
                    lock(&self.progress).failures += 1;
                    thread::sleep(*pause.insert(pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(2 * last))));
                }
            }
        }
    }

    /// Delivers one batch, or waits a moment for rows. The note has the offset `noted` as the start of its batch.
    fn advance(&self, agent: &ureq::Agent, batch: &mut Batch, noted: &mut u64) -> Result<()> {
        self.skip_lost(batch)?;
        let (end, is_new) = (self.history.end().offset, batch.to == batch.from);
        let parts = self.read(batch.from, if is_new { end } else { batch.to })?;
        lock(&self.progress).waiting_since = parts.first().map(|part| part.published);
        let to = parts.last().map_or(batch.from, |part| part.offsets.end);
        if is_new && (to, batch.from) != (*noted, *noted) {
            // A receiver must not get a row that a power cut could take from the log.
            self.log.sync()?;
            self.note.replace(&Batch { to, ..*batch })?;
            (batch.to, *noted) = (to, batch.from);
        }
        let Some(last) = parts.last() else {
            thread::sleep(POLL);
            return Ok(());
        };
        let rows: Vec<_> = parts.iter().map(|part| &part.text[..]).collect();
        let id = format!("msg_{:x}_{}_{to}", last.after.check, batch.from);
        self.webhook.post(agent, &id, &[b"[", &rows.join(&b',')[..], b"]"].concat())?;
        *batch = Batch { from: to, to, rows: last.rows.end };
        lock(&self.progress).settled = batch.rows;
        Ok(())
    }

    fn read(&self, mut from: u64, to: u64) -> Result<Vec<Arc<Part>>> {
        let (mut parts, mut bytes) = (Vec::new(), 1);
        while from < to {
            let Some(part) = self.history.part_at(from, &*self.console)? else { bail!("its rows are no longer kept") };
            bytes += part.text.len() + 1;
            if bytes > BATCH_BYTES && !parts.is_empty() {
                break;
            }
            from = part.offsets.end;
            parts.push(part);
        }
        Ok(parts)
    }

    fn skip_lost(&self, batch: &mut Batch) -> Result<()> {
        let (first, end) = (self.log.first(), self.log.end());
        if batch.from < first {
            let rows = match first == end.offset {
                true => end.rows,
                false => self.read(first, first + 1)?[0].rows.start,
            };
            let (lost, progress) = (rows - batch.rows, &mut *lock(&self.progress));
            self.console.warn(&format!("{lost} rows have left the log before the webhook took them: see --retain"));
            (progress.lost, progress.settled) = (progress.lost + lost, rows);
            *batch = Batch { from: first, to: first, rows };
        }
        Ok(())
    }
}
