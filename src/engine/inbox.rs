//! The rows that have reached the caller's thread, until their moments are complete.

use timely::progress::Timestamp;

use super::adaptation::Vote;
use super::dataflow::Blueprint;
use super::moment::Moment;
use super::rows::{OfPairs, Rows};
use super::{Detail, Output};
use crate::answers::Change;
use crate::batch::Saved;
use crate::derived::tallies::Carried;
use crate::kernel::Pool;
use crate::operators::RowQueue;
use crate::{Alert, AlertKind, Answer, Cause, Event, Key, Neighbor, SavedAlert, Summary};

type Waiting<R> = RowQueue<Moment, (R, Moment)>;

pub(super) struct Inbox<Q, K, G> {
    changes: RowQueue<Moment, Change<Moment, Q, K>>,
    events: Waiting<Event<Q, K>>,
    alerts: Waiting<Alert<Q, K>>,
    counts: Waiting<[u64; 2]>,
    answers: Waiting<Answer<Q, K>>,
    points: Waiting<(K, Cause)>,
    summaries: Waiting<Summary<Q>>,
    /// This and `values` are there if the engine has such rows.
    moments: Option<Waiting<(Neighbor<Q, K>, i128)>>,
    values: Option<Waiting<(Neighbor<Q, K>, Carried)>>,
    pub holders: Vec<Neighbor<Q, K>>,
    pub saved: Vec<Saved<Moment, K, G>>,
    pub saved_alerts: Vec<Vec<SavedAlert<Moment, Q, K>>>,
    /// The place of the text whose `votes` the window adapts to.
    pub voted: Option<usize>,
    pub votes: Vec<Vote<Q>>,
    /// Rows are dropped, as the engine is being restored.
    pub silent: bool,
    /// Another process has restored the engine at this moment.
    pub restored_at: Option<Moment>,
    /// As many threads as there are workers here, to merge their rows.
    pool: Pool,
    /// All rows before this have been made ready.
    pub completed: Moment,
    /// Complete, and not yet handed out.
    pub ready: Output<Q, K>,
}

/// Something about each of some pairs, at complete moments.
struct ByPair<Q, K, V>(OfPairs<Q, K, V>);

impl<Q: Key, K: Key, V: 'static> ByPair<Q, K, V> {
    fn new(waiting: &mut Waiting<(Neighbor<Q, K>, V)>, frontier: Moment) -> Self {
        let mut rows = waiting.take(|moment| *moment < frontier);
        rows.sort_unstable_by(|a, b| (a.1, &a.0.0).cmp(&(b.1, &b.0.0)));
        Self(rows)
    }

    fn get(&self, pair: &Neighbor<Q, K>, at: Moment) -> Option<&V> {
        let place = self.0.binary_search_by(|((other, _), moment)| (*moment, other).cmp(&(at, pair)));
        place.ok().map(|place| &self.0[place].0.1)
    }
}

impl<Q: Key, K: Key, G> Inbox<Q, K, G> {
    pub fn new(blueprint: &Blueprint<Q, K, G>, pool: Pool) -> Self {
        Self {
            changes: RowQueue::new(),
            events: RowQueue::new(),
            alerts: RowQueue::new(),
            counts: RowQueue::new(),
            answers: RowQueue::new(),
            points: RowQueue::new(),
            summaries: RowQueue::new(),
            moments: blueprint.settings.anatomy().tracks.map(|_| RowQueue::new()),
            values: blueprint.searches_give_values().then(RowQueue::new),
            holders: Vec::new(),
            saved: Vec::new(),
            saved_alerts: Vec::new(),
            voted: None,
            votes: Vec::new(),
            silent: false,
            restored_at: None,
            pool,
            completed: Moment::minimum(),
            ready: Output::default(),
        }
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
            Rows::Summaries(rows) => self.summaries.push(rows),
            Rows::ClosestAt(rows) => self.moments.as_mut().expect("the engine looks ahead").push(rows),
            Rows::Values(rows) => self.values.as_mut().expect("the engine has values").push(rows),
            Rows::Holders(pairs) => self.holders.extend(pairs),
            Rows::Saved(saved) => self.saved.extend(saved),
            Rows::SavedAlerts(saved) => self.saved_alerts.push(saved),
            Rows::Restored(moment) => self.restored_at = Some(moment),
        }
    }

    /// Makes the rows before the frontier ready.
    pub fn complete(&mut self, frontier: Moment) {
        if let Some(silent) = self.restored_at.filter(|at| (self.completed..frontier).contains(at)) {
            self.make_ready(silent.next());
            self.ready = Output { rejected: std::mem::take(&mut self.ready.rejected), ..Output::default() };
        }
        self.make_ready(frontier);
    }

    fn make_ready(&mut self, frontier: Moment) {
        self.completed = frontier;
        let is_complete = |moment: &Moment| *moment < frontier;
        let all: [Rows<Q, K, G>; 7] = [
            Rows::Changes(self.pool.concat(self.changes.take_lists(is_complete))),
            Rows::Events(self.pool.concat(self.events.take_lists(is_complete))),
            Rows::Alerts(self.alerts.take(is_complete)),
            Rows::Counts(self.counts.take(is_complete)),
            Rows::Answers(self.answers.take(is_complete)),
            Rows::Points(self.points.take(is_complete)),
            Rows::Summaries(self.summaries.take(is_complete)),
        ];
        let moments = self.moments.as_mut().map(|waiting| ByPair::new(waiting, frontier));
        let values = self.values.as_mut().map(|waiting| ByPair::new(waiting, frontier));
        for rows in all.map(|rows| rows.sorted(&self.pool)) {
            if moments.is_some() || values.is_some() {
                self.add_details(&rows, moments.as_ref(), values.as_ref());
            }
            let ready = &mut self.ready;
            match rows {
                Rows::Changes(rows) => {
                    self.pool.extend(&mut ready.changes, rows, |(pair, at, diff)| (pair, at.time(), diff))
                }
                Rows::Events(rows) => self.pool.extend(&mut ready.events, rows, |(event, at)| (event, at.time())),
                Rows::Alerts(rows) => ready.alerts.extend(rows.into_iter().map(|(alert, at)| (alert, at.time()))),
                Rows::Counts(rows) => {
                    ready.counts.extend(rows.into_iter().map(|([joined, left], at)| (at.time(), joined, left)))
                }
                Rows::Answers(rows) => ready.answers.extend(rows.into_iter().map(|(answer, at)| (answer, at.time()))),
                Rows::Points(rows) => {
                    ready.points.extend(rows.into_iter().map(|((key, cause), at)| (key, cause, at.time())))
                }
                Rows::Summaries(rows) => {
                    ready.summaries.extend(rows.into_iter().map(|(summary, at)| (summary, at.time())))
                }
                _ => {}
            }
        }
        self.ready.complete_before = frontier.time();
    }

    fn add_details(
        &mut self,
        rows: &Rows<Q, K, G>,
        moments: Option<&ByPair<Q, K, i128>>,
        values: Option<&ByPair<Q, K, Carried>>,
    ) {
        let moment = |pair: &_, at, is_inside: bool| moments.map(|it| it.get(pair, at).copied().filter(|_| is_inside));
        let closest_at = &mut self.ready.closest_at;
        match rows {
            Rows::Changes(rows) => {
                closest_at.extend(rows.iter().filter_map(|(pair, at, diff)| moment(pair, *at, *diff > 0)))
            }
            Rows::Events(rows) => {
                closest_at.extend(rows.iter().filter_map(|(it, at)| moment(&it.neighbor, *at, it.entered)))
            }
            Rows::Alerts(rows) => closest_at.extend(rows.iter().filter_map(|(alert, at)| {
                moment(&alert.neighbor, *at, matches!(alert.kind, AlertKind::Enter | AlertKind::Dwell))
            })),
            Rows::Answers(rows) => {
                for (answer, at) in rows {
                    let detail = |(point, distance): &(K, f64)| {
                        let pair = Neighbor::new(answer.query.clone(), point.clone(), *distance);
                        let values = values.and_then(|values| values.get(&pair, *at)?.as_deref().cloned());
                        Detail { closest_at: moment(&pair, *at, true).flatten(), values: values.unwrap_or_default() }
                    };
                    let details: Vec<_> = answer.neighbors.iter().map(detail).collect();
                    if let Some(place) = self.voted {
                        let summary = Summary::of(answer, details.iter().map(|detail| detail.values.clone()));
                        self.votes.push((*at, answer.query.clone(), summary.values.text(place).map(Into::into)));
                    }
                    self.ready.details.push(details);
                }
            }
            _ => {}
        }
    }

    pub fn take(&mut self) -> Output<Q, K> {
        let next = Output { complete_before: self.ready.complete_before, ..Output::default() };
        std::mem::replace(&mut self.ready, next)
    }
}
