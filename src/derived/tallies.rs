//! Keeps each query's answer, with its means and votes. A change costs the logarithm of the answer's size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::exact_sum::ExactSum;
use super::{Summary, Values};
use crate::{Answer, Key, Neighbor};

/// A point's values, if the job has any. It is one word, since every pair of an answer holds one.
pub(crate) type Carried = Option<Arc<Values>>;
/// Orders as points rank.
type Rank<K> = Neighbor<(), K>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input<Q, K> {
    /// The query was added or replaced, or else removed.
    Stands(Q, bool),
    Changed(Neighbor<Q, K>, Carried, isize),
}

impl<Q, K> Input<Q, K> {
    pub fn query(&self) -> &Q {
        match self {
            Self::Stands(query, _) | Self::Changed(Neighbor { query, .. }, ..) => query,
        }
    }
}

struct Ballot<K> {
    voters: HashMap<Arc<str>, BTreeSet<Rank<K>>>,
    /// Each text by its count and its nearest voter. The first one wins.
    standings: BTreeMap<(Reverse<usize>, Rank<K>), Arc<str>>,
}

impl<K: Key> Ballot<K> {
    fn change(&mut self, text: &Arc<str>, voter: &Rank<K>, joins: bool) {
        let voters = self.voters.entry(Arc::clone(text)).or_default();
        let standing = |voters: &BTreeSet<_>| Some((Reverse(voters.len()), voters.first().cloned()?));
        standing(voters).map(|before| self.standings.remove(&before));
        _ = if joins { voters.insert(voter.clone()) } else { voters.remove(voter) };
        match standing(voters) {
            Some(after) => drop(self.standings.insert(after, Arc::clone(text))),
            None => drop(self.voters.remove(text)),
        }
    }
}

pub(crate) struct Tally<K> {
    members: BTreeMap<Rank<K>, Carried>,
    sums: Vec<ExactSum>,
    ballots: Vec<Ballot<K>>,
    /// As it was last reported.
    reported: Option<Summary<()>>,
}

impl<K: Key> Tally<K> {
    fn new() -> Self {
        Self { members: BTreeMap::new(), sums: Vec::new(), ballots: Vec::new(), reported: None }
    }

    fn change(&mut self, point: K, distance: f64, joins: Option<Carried>) {
        // Adding 0 gives the two zeros one place.
        let rank = Neighbor::new((), point, distance + 0.0);
        let left = match joins.clone() {
            Some(values) => self.members.insert(rank.clone(), values),
            None => self.members.remove(&rank),
        };
        left.flatten().inspect(|values| self.count(&rank, values, false));
        joins.flatten().inspect(|values| self.count(&rank, values, true));
    }

    fn count(&mut self, rank: &Rank<K>, Values { numbers, texts }: &Values, joins: bool) {
        let blank = || Ballot { voters: HashMap::default(), standings: BTreeMap::new() };
        self.sums.resize_with(self.sums.len().max(numbers.len()), ExactSum::default);
        self.ballots.resize_with(self.ballots.len().max(texts.len()), blank);
        for (sum, number) in self.sums.iter_mut().zip(numbers) {
            number.inspect(|&number| sum.change(number, joins));
        }
        for (ballot, text) in self.ballots.iter_mut().zip(texts) {
            text.iter().for_each(|text| ballot.change(text, rank, joins));
        }
    }

    fn summary(&self) -> Summary<()> {
        let mut values = Values {
            numbers: self.sums.iter().map(ExactSum::mean).collect(),
            texts: self.ballots.iter().map(|ballot| ballot.standings.values().next().cloned()).collect(),
        };
        // Equal summaries must be equal values, whatever points have been through.
        values.numbers.truncate(values.numbers.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        values.texts.truncate(values.texts.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        let distance = self.members.keys().next_back().map(|farthest| farthest.distance);
        Summary { query: (), found: Some(self.members.len()), distance, values }
    }

    /// The summary, unless it is the one that was last reported.
    pub fn news<Q: Clone>(&mut self, query: &Q, stands: bool) -> Option<Summary<Q>> {
        let summary = Summary { found: stands.then_some(self.members.len()), ..self.summary() };
        (self.reported.as_ref() != Some(&summary))
            .then(|| self.reported.insert(summary).clone().with_key(query.clone()))
    }

    pub fn answer<Q>(&self, query: Q) -> Answer<Q, K> {
        Answer { query, neighbors: self.members.keys().map(|rank| (rank.point.clone(), rank.distance)).collect() }
    }
}

impl<Q: Clone> Summary<Q> {
    /// The summary of a search's answer. `values` are those of its first neighbours, and the others have none.
    pub fn of<K: Key>(answer: &Answer<Q, K>, values: impl IntoIterator<Item = Values>) -> Self {
        let mut tally = Tally::new();
        for (place, values) in values.into_iter().enumerate() {
            tally.count(&Neighbor::new((), place, 0.0), &values, true);
        }
        let (found, distance) = (Some(answer.neighbors.len()), answer.neighbors.last().map(|farthest| farthest.1));
        Self { found, distance, ..tally.summary().with_key(answer.query.clone()) }
    }
}

pub(crate) struct Tallies<Q, K>(HashMap<Q, Tally<K>>);

impl<Q: Key, K: Key> Tallies<Q, K> {
    pub fn new() -> Self {
        Self(HashMap::default())
    }

    /// Shows `report` each query that has appeared, has gone or has a change, and whether it still stands.
    pub fn apply(&mut self, inputs: &mut Vec<Input<Q, K>>, mut report: impl FnMut(&Q, &mut Tally<K>, bool)) {
        let joins = |input: &Input<Q, K>| matches!(input, Input::Changed(.., 1..));
        inputs.sort_unstable_by(|a, b| (a.query(), joins(a)).cmp(&(b.query(), joins(b))));
        let mut inputs = inputs.drain(..).peekable();
        while let Some(query) = inputs.peek().map(|input| input.query().clone()) {
            let (mut has_news, mut stands) = (false, true);
            let tally = self.0.entry(query.clone()).or_insert_with(|| {
                has_news = true;
                Tally::new()
            });
            while let Some(input) = inputs.next_if(|input| *input.query() == query) {
                match input {
                    Input::Stands(_, still) => stands = still,
                    Input::Changed(pair, values, diff) => {
                        tally.change(pair.point, pair.distance, (diff > 0).then_some(values));
                        has_news = true;
                    }
                }
            }
            if has_news || !stands {
                report(&query, tally, stands);
            }
            if !stands {
                self.0.remove(&query);
            }
        }
    }
}
