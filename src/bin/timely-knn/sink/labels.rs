//! What is printed of a point or query besides its key, held only while the id is live.

use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::{Id, Spelling};

use crate::table::{Label, LabelChange};

#[derive(Default)]
pub struct Labels {
    labels: HashMap<Id, Label>,
    /// Ids that are no longer live, and whose labels the current tick's rows may still need.
    unused: HashSet<Id>,
}

impl Labels {
    pub fn restore(saved: Vec<(Id, Label)>) -> Self {
        Self { labels: saved.into_iter().collect(), unused: HashSet::default() }
    }

    pub fn relabel(&mut self, id: Id, anew: impl FnOnce(Option<Label>) -> Label) {
        let label = anew(self.labels.remove(&id));
        self.labels.insert(id, label);
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn has(&self, id: Id) -> bool {
        self.labels.contains_key(&id)
    }

    pub fn save(&self) -> Vec<(Id, Label)> {
        self.labels.iter().map(|(id, label)| (*id, label.clone())).collect()
    }

    /// A `provisional` label lasts for this tick unless its id is then said to be live: a point may come and go unreported.
    pub fn apply(&mut self, changes: Vec<LabelChange>, provisional: bool) {
        for LabelChange { id, label } in changes {
            self.set_live(id, label.is_some() && !provisional);
            self.labels.extend(label.map(|label| (id, label)));
        }
    }

    pub fn set_live(&mut self, id: Id, live: bool) {
        if live {
            self.unused.remove(&id);
        } else {
            self.unused.insert(id);
        }
    }

    pub fn of(&self, id: Id) -> &Label {
        self.labels.get(&id).expect("a label outlasts the rows that show it")
    }

    /// A live id as it was written.
    pub fn text(&self, id: Id) -> String {
        match id.spelling(&mut [0; 16]) {
            Spelling::Integer(value) => value.to_string(),
            Spelling::Text(text) => String::from_utf8_lossy(text).into_owned(),
            Spelling::Hashed => self.of(id).id_text.to_string(),
        }
    }

    pub fn drop_unused(&mut self) {
        for id in std::mem::take(&mut self.unused) {
            self.labels.remove(&id);
        }
    }
}
