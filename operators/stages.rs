//! A window over packed records, and the stages that follow its questions. [`Live`](super::Live) and the engine both
//! build on this, and add only their own ways in and out.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;

use super::Time;
use super::events::causes;
use super::ingest::Packed;
use super::questions::{Deferred, Questions};
use super::tracking::{AlertRows, SavedAlerts, TrackerInputs, track, widen, widened};
use super::window::{Deltas, WindowInputs, Windowed, hold_queries, window};
use crate::alerts::Rules;
use crate::answers::{Change, Mode};
use crate::batch::Saved;
use crate::plan::Settings;
use crate::window::Retention;
use crate::{Key, Limit};

pub(crate) struct Stages<'s, T: Time, K, G> {
    pub settings: Arc<Settings>,
    pub deltas: Deltas<'s, T, K, G>,
    pub saved: StreamVec<'s, T, Saved<T, K, G>>,
    /// Earlier records take effect at this time.
    pub start: T,
    /// Nothing is reported at this time or before.
    pub silent_until: Option<T>,
    pub snapshots: Option<StreamVec<'s, T, ()>>,
    /// The updates on their way into the window.
    updates: Packed<'s, T, K, G>,
    retention: Retention<T>,
}

/// Makes queries of the points, which needs `Q` to be `K`. Only code that knows this can make one.
#[derive(Clone)]
pub(crate) struct SelfQueries<T: Time, Q, K, G> {
    pub limit: Limit,
    pub as_point: fn(&Q) -> &K,
    deltas: AsQueries<T, Q, K, G>,
    join: Join<T, Q, K, G>,
}

type AsQueries<T, Q, K, G> = for<'s> fn(Deltas<'s, T, K, G>) -> Deltas<'s, T, Q, G>;
type Join<T, Q, K, G> = for<'s> fn(&mut Questions<'s, T, K, G>, Limit) -> Deferred<'s, T, Q, K>;

impl<T: Time, K: Key, G: Key> SelfQueries<T, K, K, G> {
    pub fn new(limit: Limit) -> Self {
        Self {
            limit,
            as_point: |key| key,
            deltas: |stream| stream,
            join: |questions, limit| questions.join_self(limit),
        }
    }
}

/// Where the standing queries of one question come from.
pub(crate) enum Standing<'s, T: Time, Q, K, G> {
    Queries(Deltas<'s, T, Q, G>),
    Points(SelfQueries<T, Q, K, G>),
}

impl<'s, T: Time, Q: Key, K: Key, G: Key> Standing<'s, T, Q, K, G> {
    /// Alerts follow the pairs within an exit `margin` too.
    pub fn ask(&self, questions: &mut Questions<'s, T, K, G>, margin: Option<f64>) -> Deferred<'s, T, Q, K> {
        match self {
            Self::Queries(queries) => {
                questions.ask(margin.into_iter().fold(queries.clone(), widened), Mode::Standing, None)
            }
            Self::Points(own) => (own.join)(questions, margin.into_iter().fold(own.limit, widen)),
        }
    }

    pub fn deltas(&self, stages: &Stages<'s, T, K, G>) -> Deltas<'s, T, Q, G> {
        match self {
            Self::Queries(queries) => queries.clone(),
            Self::Points(own) => (own.deltas)(stages.deltas.clone()),
        }
    }
}

impl<'s, T: Time, K: Key, G: Key> Stages<'s, T, K, G> {
    pub fn new(settings: &Arc<Settings>, inputs: WindowInputs<'s, T, K, G>, retention: Retention<T>) -> Self {
        let (settings, updates, snapshots) = (Arc::clone(settings), inputs.updates.clone(), inputs.snapshots.clone());
        let Windowed { deltas, saved } = window(inputs, retention.clone());
        Self { settings, deltas, saved, start: T::minimum(), silent_until: None, snapshots, updates, retention }
    }

    /// A new loop, with an index of its own.
    pub fn questions(&self) -> Questions<'s, T, K, G> {
        Questions::new(self.deltas.clone(), &self.settings, self.silent_until.clone())
    }

    /// Has each upsert search once. They come from before the window, since a point asks even if a count window drops it
    /// at the time that it arrives.
    pub fn search_self<Q: Key>(
        &self,
        questions: &mut Questions<'s, T, K, G>,
        own: &SelfQueries<T, Q, K, G>,
    ) -> Deferred<'s, T, Q, K> {
        let arrivals = hold_queries(self.updates.clone(), Mode::Once, self.retention.keyed, None).deltas;
        questions.ask((own.deltas)(arrivals), Mode::Once, Some((own.limit, own.as_point)))
    }

    /// From the `changes` of a question that was asked with the margin. `dwell` gives when an entry's dwell alert is due.
    pub fn alerts<Q: Key>(
        &self,
        standing: &Standing<'s, T, Q, K, G>,
        changes: StreamVec<'s, T, Change<T, Q, K>>,
        dwell: impl Fn(&T) -> Option<T> + 'static,
        restored: Option<SavedAlerts<'s, T, Q, K>>,
    ) -> (AlertRows<'s, T, Q, K>, SavedAlerts<'s, T, Q, K>) {
        let inputs = TrackerInputs {
            restored: (self.start.clone(), restored.unwrap_or_else(|| empty(changes.scope()))),
            changes,
            queries: standing.deltas(self),
            point_causes: causes(self.deltas.clone()),
            snapshots: self.snapshots.clone(),
            silent_until: self.silent_until.clone(),
        };
        let radius = if let Standing::Points(own) = standing { own.limit.radius() } else { None };
        track(inputs, Rules { dwell: Rc::new(dwell), until: self.retention.until.clone(), radius })
    }
}
