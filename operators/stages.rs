//! A window over packed records. [`Live`](super::Live) and the engine both build on this and on the stages that follow
//! it, and add only their own ways in and out.

use std::sync::Arc;

use timely::dataflow::StreamVec;

use super::Time;
use super::ingest::Packed;
use super::plumbing::{Addressed, Stateless, Timed};
use super::questions::{Deferred, Questions};
use super::window::{Deltas, WindowInputs, Windowed, hold_queries, window};
use crate::answers::Mode;
use crate::batch::Saved;
use crate::plan::Settings;
use crate::slots::NONE;
use crate::window::Retention;
use crate::{Key, Limit};

#[derive(Clone)]
pub(crate) struct Stages<'s, T: Time, K: 'static, G: 'static> {
    pub settings: Arc<Settings>,
    /// Without payloads.
    pub deltas: Deltas<'s, T, K, G>,
    /// With payloads.
    pub records: Deltas<'s, T, K, G>,
    pub saved: StreamVec<'s, T, Saved<T, K, G>>,
    /// Earlier records take effect at this time.
    pub start: T,
    /// Nothing is reported at this time or before.
    pub silent_until: Option<T>,
    pub snapshots: Option<Addressed<'s, T, ()>>,
    /// The updates on their way into the window.
    updates: Packed<'s, T, K, G>,
    pub(super) retention: Retention<T>,
}

/// Makes queries of the points, which needs `Q` to be `K`. Only code that knows this can make one.
#[derive(Clone)]
pub(crate) struct SelfQueries<T: Time, Q, K, G> {
    pub limit: Limit,
    pub as_point: fn(&Q) -> &K,
    pub(super) deltas: AsQueries<T, Q, K, G>,
    pub(super) join: Join<T, Q, K, G>,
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

impl<'s, T: Time, K: Key, G: Key> Stages<'s, T, K, G> {
    pub fn new(settings: &Arc<Settings>, inputs: WindowInputs<'s, T, K, G>, retention: Retention<T>) -> Self {
        let (settings, updates, snapshots) = (Arc::clone(settings), inputs.updates.clone(), inputs.snapshots.clone());
        let Windowed { deltas, records, saved } = window(inputs, retention.clone(), settings.anatomy());
        Self {
            settings,
            deltas,
            records,
            saved,
            start: T::minimum(),
            silent_until: None,
            snapshots,
            updates,
            retention,
        }
    }

    /// A new loop, with an index of its own.
    pub fn questions(&self) -> Questions<'s, T, K, G> {
        Questions::new(self.deltas.clone(), &self.settings)
    }

    /// Leaves out the rows that a resumed job starts with. The stages that keep state have seen them.
    pub fn without_restored<R: Timed<T>>(&self, rows: StreamVec<'s, T, R>) -> StreamVec<'s, T, R> {
        match self.silent_until.clone() {
            Some(silent) => rows.filter(move |row| *row.time() > silent),
            None => rows,
        }
    }

    /// Each upsert as a search. They come from before the window, since a point asks even if a count window drops it at
    /// the time that it arrives. Only the window knows a track's velocity.
    pub fn arrivals<Q: Key>(&self, own: &SelfQueries<T, Q, K, G>) -> Deltas<'s, T, Q, G> {
        let anatomy = self.settings.anatomy();
        (own.deltas)(match anatomy.tracks {
            None => hold_queries(self.updates.clone(), (Mode::Once, self.retention.keyed), anatomy, None).deltas,
            Some(_) => self.deltas.clone().map_in_place(|timed| {
                timed.delta.removed.clear();
                for batch in &mut timed.delta.added {
                    batch.entries.iter_mut().for_each(|entry| entry.continues = false);
                    batch.entries.iter_mut().filter(|entry| !entry.fresh).for_each(|entry| entry.slot = NONE);
                    batch.retain_slotted();
                }
            }),
        })
    }
}
