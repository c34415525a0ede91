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
    /// Its tick, and whose it is. Of two with one id, the greater counts.
    turn: (Time, Sender),
}

/// In the order in which their queries apply within a tick.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    File,
    Client,
}

#[derive(Default)]
pub struct Pending {
    pub queries: HashMap<Id, PendingQuery>,
    /// How many there have been.
    pub added: u64,
    /// None is before this tick.
    forgotten_before: Option<Time>,
}

impl Pending {
    pub fn add(&mut self, record: &Checked, spec: JobSpec, turn: (Time, Sender)) {
        let is_latest = |id| self.queries.get(&id).is_none_or(|other| other.turn <= turn);
        let Some(change) = record.id.filter(|&id| is_latest(id)).and(record.change.as_ref()) else { return };
        let upsert = change.position.is_some().then(|| Arc::new(Run::of(record, spec.position_type())));
        let label = record.label.as_ref().and_then(|change| change.label.as_ref());
        let id_text = label.map(|label| label.id_text.clone()).unwrap_or_default();
        self.queries.insert(record.id.unwrap_or(change.id), PendingQuery { upsert, id_text, turn });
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
