//! What a summary takes of each point, and what it says of an answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A point's numbers, to be averaged, and its texts, to be voted on. Any of them may be missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub(super) numbers: SmallVec<[Option<f64>; 1]>,
    pub(super) texts: SmallVec<[Option<Arc<str>>; 1]>,
}

impl Values {
    /// A number that is not finite is missing, and so is an empty text.
    pub fn new<S: AsRef<str>>(numbers: impl IntoIterator<Item = f64>, texts: impl IntoIterator<Item = S>) -> Self {
        let text = |text: S| Some(text.as_ref()).filter(|text| !text.is_empty()).map(Arc::from);
        Self {
            numbers: numbers.into_iter().map(|number| number.is_finite().then_some(number)).collect(),
            texts: texts.into_iter().map(text).collect(),
        }
    }

    /// The number in this place, from 0.
    pub fn number(&self, place: usize) -> Option<f64> {
        *self.numbers.get(place)?
    }

    /// The text in this place, from 0.
    pub fn text(&self, place: usize) -> Option<&str> {
        self.texts.get(place)?.as_deref()
    }
}

/// An answer in a few cells. For a zone, that is its occupancy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary<Q> {
    /// The query's key.
    pub query: Q,
    /// How many points the answer has, unless the query has been deleted.
    pub found: Option<usize>,
    /// The distance of the farthest point.
    pub distance: Option<f64>,
    /// In each place, the mean of the points' numbers, and the commonest of their texts. Among equally common texts,
    /// that of the nearest point wins.
    pub values: Values,
}

impl<Q> Summary<Q> {
    pub(crate) fn with_key<R>(self, query: R) -> Summary<R> {
        Summary { query, found: self.found, distance: self.distance, values: self.values }
    }
}
