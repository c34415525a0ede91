//! What an engine reports, and the rows that wait until their moments are complete.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use crate::answers::Change;
use crate::batch::Saved;
use crate::operators::RowQueue;
use crate::{Alert, Answer, Cause, Event, Key, Neighbor, Rejected, SavedAlert};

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
    /// Under [`Reporting::Counts`]: a time, how many neighbours joined answers then, and how many left them.
    pub counts: Vec<(i128, u64, u64)>,
    /// The answers to one-shot searches, by query within a call and time.
    pub answers: Vec<(Answer<Q, K>, i128)>,
    /// What became of each point, if [`point_changes`](crate::EngineBuilder::point_changes) was asked for.
    pub points: Vec<(K, Cause, i128)>,
    /// The records that were not used, in the order in which they were sent.
    pub rejected: Vec<Rejected<Q, K>>,
    /// With the outputs before it, this one has all that happens before this time.
    pub complete_before: i128,
}

impl<Q, K> Default for Output<Q, K> {
    fn default() -> Self {
        let (changes, events, alerts, counts, answers, points, rejected) = Default::default();
        Self { changes, events, alerts, counts, answers, points, rejected, complete_before: i128::MIN }
    }
}

/// A batch on its way from a worker to the caller. Rows are in the order that [`Output`] has them in.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Rows<Q, K, G> {
    Changes(Vec<Change<Moment, Q, K>>),
    Events(Vec<(Event<Q, K>, Moment)>),
    Alerts(Vec<(Alert<Q, K>, Moment)>),
    Counts(Vec<([u64; 2], Moment)>),
    Answers(Vec<(Answer<Q, K>, Moment)>),
    Points(Vec<((K, Cause), Moment)>),
    Saved(Saved<Moment, K, G>),
    SavedAlerts(Vec<SavedAlert<Moment, Q, K>>),
}

#[inline]
fn in_order<Q: Ord, K: Ord, S: Ord + Copy>(
    a: (&Moment, &Neighbor<Q, K>, S),
    b: (&Moment, &Neighbor<Q, K>, S),
) -> Ordering {
    let by_rank = || a.1.distance.total_cmp(&b.1.distance).then_with(|| a.1.point.cmp(&b.1.point));
    (a.0, &a.1.query, a.2).cmp(&(b.0, &b.1.query, b.2)).then_with(by_rank)
}

impl<Q: Key, K: Key, G> Rows<Q, K, G> {
    /// Each worker sorts its own batches, which leaves the caller only to merge them.
    pub fn sorted(mut self) -> Self {
        match &mut self {
            Self::Changes(rows) => rows.sort_by(|a, b| in_order((&a.1, &a.0, a.2 > 0), (&b.1, &b.0, b.2 > 0))),
            Self::Events(rows) => {
                rows.sort_by(|a, b| in_order((&a.1, &a.0.neighbor, a.0.entered), (&b.1, &b.0.neighbor, b.0.entered)));
            }
            Self::Alerts(rows) => {
                rows.sort_by(|a, b| in_order((&a.1, &a.0.neighbor, a.0.kind), (&b.1, &b.0.neighbor, b.0.kind)));
            }
            Self::Answers(rows) => rows.sort_by(|a, b| (a.1, &a.0.query).cmp(&(b.1, &b.0.query))),
            Self::Points(rows) => rows.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0))),
            Self::Counts(rows) => {
                rows.sort_by_key(|&(_, moment)| moment);
                rows.dedup_by(|(counts, moment), (sums, first)| {
                    (0..2).filter(|_| moment == first).for_each(|sign| sums[sign] += counts[sign]);
                    moment == first
                });
            }
            Self::Saved(_) | Self::SavedAlerts(_) => {}
        }
        self
    }

    /// Whether only a few such batches may wait for the caller.
    pub fn is_large(&self) -> bool {
        let rows = match self {
            Self::Changes(rows) => rows.len(),
            Self::Events(rows) => rows.len(),
            Self::Alerts(rows) => rows.len(),
            Self::Answers(rows) => rows.iter().map(|(answer, _)| answer.neighbors.len()).sum(),
            Self::Counts(_) | Self::Points(_) | Self::SavedAlerts(_) => 0,
            Self::Saved(_) => usize::MAX,
        };
        rows > 4096
    }

    /// Counts the changes that join, and those that leave.
    pub fn counts_of(changes: &[Change<Moment, Q, K>]) -> Self {
        let count = |run: &[Change<Moment, Q, K>]| {
            let joined = run.iter().filter(|change| change.2 > 0).count() as u64;
            ([joined, run.len() as u64 - joined], run[0].1)
        };
        Self::Counts(changes.chunk_by(|a, b| a.1 == b.1).map(count).collect())
    }
}

/// Rows that have reached the caller's thread.
pub(super) struct Inbox<Q, K, G> {
    changes: RowQueue<Moment, Change<Moment, Q, K>>,
    events: RowQueue<Moment, (Event<Q, K>, Moment)>,
    alerts: RowQueue<Moment, (Alert<Q, K>, Moment)>,
    counts: RowQueue<Moment, ([u64; 2], Moment)>,
    answers: RowQueue<Moment, (Answer<Q, K>, Moment)>,
    points: RowQueue<Moment, ((K, Cause), Moment)>,
    pub saved: Vec<Saved<Moment, K, G>>,
    pub saved_alerts: Vec<Vec<SavedAlert<Moment, Q, K>>>,
    /// Rows are dropped, as the engine is being restored.
    pub silent: bool,
    /// Complete, and not yet handed out.
    pub ready: Output<Q, K>,
}

impl<Q: Key, K: Key, G> Inbox<Q, K, G> {
    pub fn new() -> Self {
        let (changes, events, counts) = (RowQueue::new(), RowQueue::new(), RowQueue::new());
        let (alerts, answers, points) = (RowQueue::new(), RowQueue::new(), RowQueue::new());
        let (saved, saved_alerts, ready) = Default::default();
        Self { changes, events, alerts, counts, answers, points, saved, saved_alerts, silent: false, ready }
    }

    pub fn receive(&mut self, rows: Rows<Q, K, G>) {
        match rows {
            _ if self.silent => {}
            Rows::Changes(rows) => self.changes.push(rows),
            Rows::Events(rows) => self.events.push(rows),
            Rows::Alerts(rows) => self.alerts.push(rows),
            Rows::Counts(rows) => self.counts.push(rows),
            Rows::Answers(rows) => self.answers.push(rows),
            Rows::Points(rows) => self.points.push(rows),
            Rows::Saved(saved) => self.saved.push(saved),
            Rows::SavedAlerts(saved) => self.saved_alerts.push(saved),
        }
    }

    /// Makes the rows before the frontier ready.
    pub fn complete(&mut self, frontier: Moment) {
        let (is_complete, ready) = (|moment: &Moment| *moment < frontier, &mut self.ready);
        let all: [Rows<Q, K, G>; 6] = [
            Rows::Changes(self.changes.take(is_complete)),
            Rows::Events(self.events.take(is_complete)),
            Rows::Alerts(self.alerts.take(is_complete)),
            Rows::Counts(self.counts.take(is_complete)),
            Rows::Answers(self.answers.take(is_complete)),
            Rows::Points(self.points.take(is_complete)),
        ];
        for rows in all {
            match rows.sorted() {
                Rows::Changes(rows) => {
                    ready.changes.extend(rows.into_iter().map(|(pair, at, diff)| (pair, at.time(), diff)))
                }
                Rows::Events(rows) => ready.events.extend(rows.into_iter().map(|(event, at)| (event, at.time()))),
                Rows::Alerts(rows) => ready.alerts.extend(rows.into_iter().map(|(alert, at)| (alert, at.time()))),
                Rows::Counts(rows) => {
                    ready.counts.extend(rows.into_iter().map(|([joined, left], at)| (at.time(), joined, left)))
                }
                Rows::Answers(rows) => ready.answers.extend(rows.into_iter().map(|(answer, at)| (answer, at.time()))),
                Rows::Points(rows) => {
                    ready.points.extend(rows.into_iter().map(|((key, cause), at)| (key, cause, at.time())))
                }
                Rows::Saved(_) | Rows::SavedAlerts(_) => {}
            }
        }
        ready.complete_before = frontier.time();
    }

    pub fn take(&mut self) -> Output<Q, K> {
        let next = Output { complete_before: self.ready.complete_before, ..Output::default() };
        std::mem::replace(&mut self.ready, next)
    }
}
