//! Tells the workers which process writes a query's rows to the topic.

use std::sync::{Arc, OnceLock, RwLock};

use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::{Id, Spelling};

use super::claim::{Writers, key_hash};
use super::labels::Labels;
use crate::table::{Label, LabelChange};

/// Ids that are gone are looked for only once there are this many more than twice those that were left.
const SLACK: usize = 64;

/// A tick's labels are noted before this process lets the tick complete, so the workers never lack one.
#[derive(Clone, Default)]
pub struct Addresses(Arc<(OnceLock<Writers>, RwLock<LongIds>)>);

/// The hashes of the keys whose ids do not hold their text.
#[derive(Default)]
struct LongIds {
    hashes: HashMap<Id, u32>,
    left_by_pruning: usize,
}

impl Addresses {
    /// `saved` are the labels of the queries that a checkpoint has.
    pub fn open(&self, writers: Writers, saved: &[(Id, Label)]) {
        self.0.0.get_or_init(|| writers);
        self.note(saved.iter().map(|(id, label)| (*id, label)));
    }

    pub fn note<'a>(&self, labels: impl Iterator<Item = (Id, &'a Label)>) {
        if self.0.0.get().is_some_and(|writers| writers.groups > 1) {
            let long =
                labels.filter(|(id, _)| id.is_hashed()).map(|(id, label)| (id, key_hash(label.id_text.as_bytes())));
            self.0.1.write().expect("a panic ends the process").hashes.extend(long);
        }
    }

    /// Forgets the ids that no row can have any more. `coming` are the labels of ticks that are not written yet.
    pub fn prune<'a>(&self, current: &Labels, coming: impl Iterator<Item = &'a LabelChange>) {
        let long = &mut *self.0.1.write().expect("a panic ends the process");
        if long.hashes.len() > 2 * long.left_by_pruning + SLACK {
            let coming: HashSet<_> = coming.map(|change| change.id).collect();
            long.hashes.retain(|id, _| current.has(*id) || coming.contains(id));
            long.left_by_pruning = long.hashes.len();
        }
    }

    /// The rows of a restore may come before their addresses. They are not written, so any process will do.
    pub fn process_of(&self, query: Id) -> usize {
        let hash = match query.spelling(&mut [0; 16]) {
            Spelling::Integer(value) => Some(key_hash(itoa::Buffer::new().format(value).as_bytes())),
            Spelling::Text(text) => Some(key_hash(text)),
            Spelling::Hashed => self.0.1.read().expect("a panic ends the process").hashes.get(&query).copied(),
        };
        self.0.0.get().zip(hash).map_or(0, |(writers, hash)| writers.of(hash) as usize)
    }
}
