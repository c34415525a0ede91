//! The queries that were put or deleted in a tick which is still open.
//!
//! A quiet `--points` source keeps its tick open for any time, and a client has to read its own writes meanwhile.

use std::sync::Arc;

use foldhash::HashMap;

use crate::clock::Time;
use crate::id::Id;
use crate::run::JobSpec;
use crate::source::{Checked, Run};

#[derive(Clone)]
pub struct PendingQuery {
    /// `None` for a delete.
    pub upsert: Option<Arc<Run>>,
    /// Empty unless the id is a hash.
    pub id_text: Box<str>,
    tick: Time,
}

#[derive(Default)]
pub struct Pending {
    pub queries: HashMap<Id, PendingQuery>,
    /// How many there have ever been.
    pub added: u64,
    /// None is before this tick.
    forgotten_before: Option<Time>,
}

impl Pending {
    pub fn add(&mut self, record: &Checked, spec: JobSpec, tick: Time) {
        let Some(change) = &record.change else { return };
        let upsert = change.position.is_some().then(|| Arc::new(Run::of(record, spec.position_type())));
        let label = record.label.as_ref().and_then(|change| change.label.as_ref());
        let id_text = label.map(|label| label.id_text.clone()).unwrap_or_default();
        self.queries.insert(change.id, PendingQuery { upsert, id_text, tick });
        self.added += 1;
    }

    /// Once the journal is replayed. What it held takes effect by this tick.
    pub fn start(&mut self, tick: Time) {
        self.queries.values_mut().for_each(|query| query.tick = tick);
    }

    /// The engine has been sent the ticks before `now`.
    pub fn forget_before(&mut self, now: Time) {
        if self.forgotten_before.replace(now) != Some(now) {
            self.queries.retain(|_, query| query.tick >= now);
            self.queries.shrink_to(2 * self.queries.len());
        }
    }
}
