//! The standing queries of one question, from their window to their owners.

use std::sync::Arc;

use foldhash::HashMap;

use super::Time;
use super::plumbing::{Stateless, in_time_order};
use super::questions::{Deferred, Questions};
use super::revisions::revisions;
use super::stages::{SelfQueries, Stages};
use super::window::{Deltas, Windowed, hold_queries};
use crate::answers::Mode;
use crate::derived::followers::{Followers, Input};
use crate::metric::Anatomy;
use crate::packer::{Accepts, Packer};
use crate::routing::worker_of;
use crate::{Key, Limit};

/// What a query asks for besides its position and its limit.
pub(crate) struct Extras<K> {
    pub followed: Option<K>,
    pub margin: Option<f64>,
    pub dwell: Option<i128>,
}

impl<K> Extras<K> {
    pub fn following(followed: Option<K>) -> Self {
        Self { followed, margin: None, dwell: None }
    }
}

/// Finds the extras in a query's key and its whole row.
pub(crate) type ReadExtras<Q, K> = Arc<dyn Fn(&Q, &[u64]) -> Extras<K> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Standing<'s, T: Time, Q: 'static, K: 'static, G: 'static> {
    /// Present if the queries are the points.
    pub(super) own: Option<SelfQueries<T, Q, K, G>>,
    /// The queries as they were given, with their payloads.
    pub(super) given: Deltas<'s, T, Q, G>,
    /// The queries as the owners get them: with their margins, and with each follower where its point is.
    pub placed: Deltas<'s, T, Q, G>,
    pub(super) extras: Option<ReadExtras<Q, K>>,
    pub(super) has_followers: bool,
}

/// Alerts follow the pairs within the exit margin too. A query with a `k` has none.
fn widen(limit: Limit, margin: f64) -> Limit {
    Limit { radius: limit.radius.map(|radius| if limit.k.is_none() { radius + margin } else { radius }), ..limit }
}

impl<'s, T: Time, Q: Key, K: Key, G: Key> Standing<'s, T, Q, K, G> {
    pub fn of_points(stages: &Stages<'s, T, K, G>, mut own: SelfQueries<T, Q, K, G>, margin: Option<f64>) -> Self {
        let given = (own.deltas)(stages.deltas.clone());
        own.limit = widen(own.limit, margin.unwrap_or(0.0));
        Self { own: Some(own), placed: given.clone(), given, extras: None, has_followers: false }
    }

    /// `margin` is there if alerts will follow. It is added after the queries' window, so that snapshots and the alerts'
    /// tracker have the exact radii.
    pub fn of_queries(
        stages: &Stages<'s, T, K, G>,
        queries: &Windowed<'s, T, Q, G>,
        margin: Option<f64>,
        (extras, has_followers): (Option<ReadExtras<Q, K>>, bool),
    ) -> Self {
        let (given, anatomy) = (queries.records.clone(), stages.settings.anatomy());
        let placed = match (extras.clone(), margin) {
            (Some(extras), _) if has_followers => stages.place(given.clone(), extras, margin),
            (extras, Some(margin)) => given.clone().map_in_place(move |timed| {
                for batch in &mut timed.delta.added {
                    let rows = std::mem::take(&mut batch.rows);
                    for ((entry, limit), row) in batch.entries.iter().zip(&mut batch.limits).zip(rows.iter()) {
                        *limit = widen(
                            *limit,
                            extras.as_ref().and_then(|read| read(&entry.key, row).margin).unwrap_or(margin),
                        );
                        batch.rows.push(anatomy.without_payload(row));
                    }
                }
            }),
            (_, None) => queries.deltas.clone(),
        };
        Self { own: None, given, placed, extras, has_followers }
    }

    pub fn ask(&self, questions: &mut Questions<'s, T, K, G>) -> Deferred<'s, T, Q, K> {
        match &self.own {
            Some(own) => (own.join)(questions, own.limit),
            None => questions.ask(self.placed.clone(), Mode::Standing, None, self.has_followers),
        }
    }
}

impl<'s, T: Time, K: Key, G: Key> Stages<'s, T, K, G> {
    /// Each follower goes to the worker that has its point, and from there through a second window of queries.
    fn place<Q: Key>(
        &self,
        given: Deltas<'s, T, Q, G>,
        extras: ReadExtras<Q, K>,
        margin: Option<f64>,
    ) -> Deltas<'s, T, Q, G> {
        let (anatomy, workers, mut following) =
            (self.settings.anatomy(), given.scope().peers(), HashMap::<Q, K>::default());
        let queries = revisions(given, move |revision| {
            let query = || revision.key.clone();
            let stop = following.remove(revision.key).map(|point| Input::Follower(point, query(), None));
            let (followed, asked) = (revision.record.as_ref())
                .map(|record| {
                    let own = extras(revision.key, record.row());
                    let limit = record.limit().expect("a query has a limit");
                    let limit = margin.map_or(limit, |margin| widen(limit, own.margin.unwrap_or(margin)));
                    (own.followed, (record.group().clone(), anatomy.without_payload(record.row()).into(), limit))
                })
                .unzip();
            let Some(point) = followed.flatten() else {
                return stop.into_iter().chain([Input::Placed(query(), asked)]);
            };
            following.insert(query(), point.clone());
            stop.into_iter().chain([Input::Follower(point, query(), asked)])
        });
        let points = revisions(self.deltas.clone(), |revision| {
            Some(Input::Point(revision.key.clone(), revision.record.map(|record| record.kept_row())))
        });
        let worker = |input: &Input<Q, K, G>, workers| match input {
            Input::Point(point, _) | Input::Follower(point, ..) => worker_of(point, workers),
            Input::Placed(query, _) => worker_of(query, workers),
        };
        let mut followers = Followers::new(anatomy);
        let placements = in_time_order("Followers", vec![queries, points], worker, move |inputs, emit| {
            followers.apply(inputs, emit)
        });

        let mut packer = Packer::new(Accepts::Anything, 0, workers);
        let updates = placements.map_messages("Pack", move |_, placements| {
            for ((query, placed), time) in placements {
                let record = placed.as_ref().map(|(group, row, limit)| (group.clone(), &row[..], *limit));
                packer.push_row(&time, query, u64::from(record.is_some()), record);
            }
            packer.take()
        });
        hold_queries(updates, (Mode::Standing, true), Anatomy::default(), None).deltas
    }
}
