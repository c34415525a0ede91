//! What is printed of a point or query besides its key, held only while the id is live.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::id::Id;

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    /// Empty unless the id is a hash.
    pub id_text: Box<str>,
    pub kept: Box<[Box<str>]>,
}

pub struct LabelChange {
    pub id: Id,
    /// `None` for a delete.
    pub label: Option<Label>,
}

impl LabelChange {
    pub fn bytes(&self) -> usize {
        let texts = self.label.iter().flat_map(|label| label.kept.iter().chain([&label.id_text]));
        size_of::<Self>() + texts.map(|text| text.len() + size_of_val(text)).sum::<usize>()
    }
}

#[derive(Default)]
pub struct Labels {
    labels: HashMap<Id, Label>,
    /// The current tick's rows may still need these.
    gone: HashSet<Id>,
}

impl Labels {
    pub fn restore(saved: Vec<(Id, Label)>) -> Self {
        Self { labels: saved.into_iter().collect(), gone: HashSet::default() }
    }

    pub fn save(&self) -> Vec<(Id, Label)> {
        self.labels.iter().map(|(id, label)| (*id, label.clone())).collect()
    }

    /// A `fleeting` label lasts for this tick unless its id is then said to be live: a point may come and go unreported.
    pub fn apply(&mut self, changes: Vec<LabelChange>, fleeting: bool) {
        for LabelChange { id, label } in changes {
            self.set_live(id, label.is_some() && !fleeting);
            self.labels.extend(label.map(|label| (id, label)));
        }
    }

    pub fn set_live(&mut self, id: Id, live: bool) {
        if live {
            self.gone.remove(&id);
        } else {
            self.gone.insert(id);
        }
    }

    pub fn of(&self, id: Id) -> &Label {
        self.labels.get(&id).expect("a label outlasts the rows that show it")
    }

    pub fn forget_the_gone(&mut self) {
        for id in std::mem::take(&mut self.gone) {
            self.labels.remove(&id);
        }
    }
}
