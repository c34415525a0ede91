//! The engine's ids, back as the integers or texts that the user gave.

use std::borrow::Cow;

use foldhash::HashMap;
use timely_knn::dynamic::{Id, Spelling};

use crate::columns::Column;

/// A column of a result.
pub enum Ids {
    /// Those beyond `i64` come as their bits.
    Numbers(Vec<i64>),
    /// The different texts, and each row's place among them.
    Texts(Vec<String>, Vec<usize>),
}

/// What is known of the ids of the points, or of the queries.
#[derive(Default)]
pub struct IdBook {
    pub are_texts: bool,
    /// The text of each id that is a hash, and whether its record is known to be live.
    long: HashMap<Id, (Box<str>, bool)>,
    /// Ids among those that may have to be forgotten.
    unsettled: Vec<Id>,
}

impl IdBook {
    pub fn restored(are_texts: bool, long: Vec<String>) -> Self {
        let entry = |text: String| (Id::from_text(&text), (text.into(), true));
        Self {
            are_texts,
            long: long.into_iter().map(entry).filter(|(id, _)| id.is_hashed()).collect(),
            unsettled: Vec::new(),
        }
    }

    pub fn long_texts(&self) -> Vec<String> {
        self.long.values().map(|(text, _)| text.to_string()).collect()
    }

    /// For a row that is sent.
    #[inline]
    pub fn note(&mut self, id: Id, ids: Option<&Column>, row: usize) {
        let Some(ids) = ids else { return };
        self.are_texts = matches!(ids, Column::Texts(_));
        if id.is_hashed() {
            self.long.entry(id).or_insert_with(|| (ids.text(row).into(), false));
            self.unsettled.push(id);
        }
    }

    pub fn set_live(&mut self, id: Id, is_live: bool) {
        if let Some(entry) = self.long.get_mut(&id) {
            entry.1 = is_live;
            self.unsettled.push(id);
        }
    }

    /// For when all that was sent has been reported.
    pub fn forget_dead(&mut self) {
        for id in self.unsettled.drain(..) {
            if self.long.get(&id).is_some_and(|(_, is_live)| !is_live) {
                self.long.remove(&id);
            }
        }
    }

    pub fn text(&self, id: Id) -> Cow<'_, str> {
        match id.spelling(&mut [0; 16]) {
            Spelling::Integer(number) => number.to_string().into(),
            Spelling::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
            Spelling::Hashed => Cow::Borrowed(&self.long[&id].0),
        }
    }

    pub fn column(&self, ids: impl Iterator<Item = Id>) -> Ids {
        if !self.are_texts {
            let negative = |id| self.text(id).parse().expect("the ids are integers");
            return Ids::Numbers(ids.map(|id| id.number().map_or_else(|| negative(id), u64::cast_signed)).collect());
        }
        let (mut texts, mut places) = (Vec::new(), HashMap::default());
        let place = |id| {
            *places.entry(id).or_insert_with(|| {
                texts.push(self.text(id).into_owned());
                texts.len() - 1
            })
        };
        let rows = ids.map(place).collect();
        Ids::Texts(texts, rows)
    }
}
