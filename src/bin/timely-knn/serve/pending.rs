//! The queries that were put or deleted in a tick which is still open.
//!
//! A quiet `--points` source keeps its tick open for any time, and a client has to read its own writes meanwhile.

use std::sync::Arc;

use foldhash::HashMap;
use timely_knn::dynamic::Id;

use crate::clock::Time;
use crate::run::JobSpec;
use crate::source::{Checked, Run};

#[derive(Clone)]
pub struct PendingQuery {
    /// `None` for a delete.
    pub upsert: Option<Arc<Run>>,
    /// Empty unless the id is a hash.
    pub id_text: Box<str>,
    /// The query's tick and its sender. Of two queries with one id, the one with the greater turn counts.
    turn: (Time, Sender),
}

/// Who wrote a query. Within a tick, the file's queries apply before a client's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    File,
    Client,
}

#[derive(Default)]
pub struct Pending {
    pub queries: HashMap<Id, PendingQuery>,
    /// How many queries have ever been added.
    pub added: u64,
    /// No pending query has a tick before this one.
    forgotten_before: Option<Time>,
}

impl Pending {
    pub fn add(&mut self, record: &Checked, spec: JobSpec, turn: (Time, Sender)) {
        let Some((id, change)) = record.id.zip(record.change.as_ref()) else { return };
        if self.queries.get(&id).is_some_and(|other| other.turn > turn) {
            return;
        }
        let upsert = change.position.is_some().then(|| Arc::new(Run::of(record, spec.position_type())));
        let label = record.label.as_ref().and_then(|change| change.label.as_ref());
        let id_text = label.map(|label| label.id_text.clone()).unwrap_or_default();
        self.queries.insert(id, PendingQuery { upsert, id_text, turn });
        self.added += 1;
    }

    /// The engine has been sent the ticks before `now`.
    pub fn forget_before(&mut self, now: Time) {
        if self.forgotten_before.replace(now) != Some(now) {
            self.queries.retain(|_, query| query.turn.0 >= now);
            self.queries.shrink_to(2 * self.queries.len());
        }
    }
}
