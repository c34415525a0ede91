//! What an engine reports.

use serde::{Deserialize, Serialize};

use crate::{Alert, Answer, Cause, Event, Neighbor, Rejected, Summary, Values};

/// What an [`Engine`](crate::Engine) reports of its standing queries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reporting {
    /// Every change to an answer.
    #[default]
    Changes,
    /// Entries and exits, with their causes.
    Events,
    /// How many changes each time has.
    Counts,
    /// Nothing, so that queries cost nothing until their [`answer`](crate::Engine::answer) is read.
    Nothing,
    /// Each answer's count, and the means and votes of its points' [`values`](crate::EngineBuilder::values).
    Summaries,
}

/// What has happened at some complete times. Each list is in order of time, and the same on any number of workers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output<Q, K> {
    /// As [`Answers::changes`](crate::Answers::changes), net for each call and time. Within those they go by query,
    /// then departures before arrivals, then rank, so they can be applied one by one.
    pub changes: Vec<(Neighbor<Q, K>, i128, isize)>,
    /// Under [`Reporting::Events`], in the same order.
    pub events: Vec<(Event<Q, K>, i128)>,
    /// If [`alerts`](crate::EngineBuilder::alerts) were asked for: by query, then kind, then rank.
    pub alerts: Vec<(Alert<Q, K>, i128)>,
    /// Under [`Ahead`](crate::Ahead), for each of the changes, events or alerts: the first moment of its distance, unless
    /// the pair leaves or only crosses.
    pub closest_at: Vec<Option<i128>>,
    /// Under [`Reporting::Summaries`], by query within a call and time.
    pub summaries: Vec<(Summary<Q>, i128)>,
    /// Under [`Reporting::Counts`]: a time, how many neighbours joined answers then, and how many left them.
    pub counts: Vec<(i128, u64, u64)>,
    /// The answers to one-shot searches, by query within a call and time.
    pub answers: Vec<(Answer<Q, K>, i128)>,
    /// Under [`Ahead`](crate::Ahead), or with [`values`](crate::EngineBuilder::values): for each of those answers, one
    /// for each of its neighbours.
    pub details: Vec<Vec<Detail>>,
    /// What became of each point, if [`point_changes`](crate::EngineBuilder::point_changes) was asked for.
    pub points: Vec<(K, Cause, i128)>,
    /// The records that were not used, in the order in which they were sent.
    pub rejected: Vec<Rejected<Q, K>>,
    /// With the outputs before it, this one has all that happens before this time.
    pub complete_before: i128,
}

impl<Q, K> Default for Output<Q, K> {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            events: Vec::new(),
            alerts: Vec::new(),
            closest_at: Vec::new(),
            summaries: Vec::new(),
            counts: Vec::new(),
            answers: Vec::new(),
            details: Vec::new(),
            points: Vec::new(),
            rejected: Vec::new(),
            complete_before: i128::MIN,
        }
    }
}

/// What a search tells of a neighbour besides its distance.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Detail {
    /// Under [`Ahead`](crate::Ahead), the first moment of that distance.
    pub closest_at: Option<i128>,
    /// The point's [values](crate::EngineBuilder::values).
    pub values: Values,
}

impl<Q: Ord, K> Output<Q, K> {
    /// The details of the answer in this place, if there are any.
    pub fn details_of(&self, answer: usize) -> &[Detail] {
        self.details.get(answer).map_or(&[], Vec::as_slice)
    }

    /// Keeps some of one answer's neighbours. `keep` sees each once, nearest first.
    pub(crate) fn retain_in(&mut self, answer: usize, mut keep: impl FnMut(&K) -> bool) {
        let neighbors = &mut self.answers[answer].0.neighbors;
        let kept: Vec<_> = neighbors.iter().map(|(point, _)| keep(point)).collect();
        let (mut of_neighbors, mut of_details) = (kept.iter(), kept.iter());
        neighbors.retain(|_| of_neighbors.next() == Some(&true));
        self.details
            .get_mut(answer)
            .into_iter()
            .for_each(|details| details.retain(|_| of_details.next() == Some(&true)));
    }

    /// For answers that are all of one time.
    pub(super) fn add_empty(&mut self, answers: Vec<Answer<Q, K>>, time: i128) {
        if answers.is_empty() {
            return;
        }
        let details = std::mem::take(&mut self.details).into_iter().chain(std::iter::repeat(Vec::new()));
        let answers = self.answers.drain(..).chain(answers.into_iter().map(|answer| (answer, time)));
        let mut all: Vec<_> = answers.zip(details).collect();
        all.sort_by(|a, b| a.0.0.query.cmp(&b.0.0.query));
        (self.answers, self.details) = all.into_iter().unzip();
    }
}
