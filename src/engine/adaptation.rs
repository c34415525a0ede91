//! Watches a value of each point, and tells a count window what to forget.
//!
//! Whether a vote was right is known only once its search is done. So the engine waits for its workers at the first new
//! moment after every [`PERIOD`] votes, and no cut depends on how fast they were.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use crate::window::{Adwin, PERIOD};
use crate::{Key, Values};

/// What a window that adapts has learned of its points.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detector {
    adwin: Adwin,
    /// The values since the first vote that ADWIN has not been told of.
    untold: Vec<Option<f64>>,
    /// From the first vote on, only votes are watched, since their marks and the values have no mean in common.
    has_votes: bool,
}

pub(super) type ReadValue<P> = Arc<dyn Fn(&P) -> Option<f64> + Send + Sync>;
pub(super) type ValuesOf<P> = Arc<dyn Fn(&P) -> Values + Send + Sync>;
/// A search's moment, its key, and the text that won.
pub(super) type Vote<Q> = (Moment, Q, Option<Box<str>>);

/// Which of the points' texts a search votes on.
pub(super) struct Voting<Q, K, P> {
    pub place: usize,
    pub values: ValuesOf<P>,
    pub as_point: fn(&Q) -> &K,
}

/// What is watched of one point.
pub(super) enum Sample<K> {
    Value(Option<f64>),
    /// The vote that its search should come to.
    Truth(Vote<K>),
}

pub(super) struct Adaptation<Q, K, P> {
    value: ReadValue<P>,
    pub voting: Option<Voting<Q, K, P>>,
    /// The window's size.
    pub most: u64,
    pub detector: Detector,
    /// The votes that searches should come to, each with its place among the untold values.
    awaited: Vec<(usize, Vote<K>)>,
    latest_search: Option<Moment>,
    has_change: bool,
}

impl<Q: Key, K: Key, P> Adaptation<Q, K, P> {
    pub fn new(value: ReadValue<P>, voting: Option<Voting<Q, K, P>>, most: u64) -> Self {
        let (detector, awaited) = Default::default();
        Self { value, voting, most, detector, awaited, latest_search: None, has_change: false }
    }

    pub fn sample(&self, key: &K, position: &P, searched_at: Option<Moment>) -> Sample<K> {
        match self.voting.as_ref().zip(searched_at) {
            Some((Voting { place, values, .. }, at)) => {
                Sample::Truth((at, key.clone(), values(position).text(*place).map(Into::into)))
            }
            None => Sample::Value((self.value)(position).filter(|_| !self.detector.has_votes)),
        }
    }

    /// For a point that the window has taken.
    pub fn add(&mut self, sample: Sample<K>) {
        let Detector { adwin, untold, has_votes } = &mut self.detector;
        match sample {
            Sample::Value(value) if untold.is_empty() => self.has_change |= adwin.add(value, self.most),
            Sample::Value(value) => untold.push(value),
            Sample::Truth(truth) => {
                if !std::mem::replace(has_votes, true) {
                    (*adwin, self.has_change) = (Adwin::default(), false);
                }
                self.latest_search = Some(truth.0);
                self.awaited.push((untold.len(), truth));
                untold.push(None);
            }
        }
    }

    pub fn is_due(&self, now: Moment) -> bool {
        self.detector.untold.len() as u64 >= PERIOD && Some(now) > self.latest_search
    }

    /// `votes` are in order, and have all that are awaited. A point without a text is neither right nor wrong.
    pub fn judge(&mut self, votes: &[Vote<Q>]) {
        let Some(Voting { as_point, .. }) = self.voting else { return };
        for (place, (at, key, truth)) in self.awaited.drain(..).filter(|(_, (.., truth))| truth.is_some()) {
            let found = votes.binary_search_by(|(other, query, _)| (other, as_point(query)).cmp(&(&at, &key)));
            self.detector.untold[place] = found.ok().map(|found| f64::from(votes[found].2 == truth));
        }
    }

    /// Gives ADWIN the untold values. All votes must have been judged.
    pub fn tell(&mut self) {
        let Detector { adwin, untold, .. } = &mut self.detector;
        untold.drain(..).for_each(|value| self.has_change |= adwin.add(value, self.most));
    }

    /// How many of the upserts so far the window is to keep, if there has been a change.
    #[inline]
    pub fn take_cut(&mut self) -> Option<u64> {
        std::mem::take(&mut self.has_change).then(|| self.detector.adwin.records() + self.detector.untold.len() as u64)
    }
}
