//! Puts each query that follows a point wherever that point is.
//!
//! A placed query's row has one more part: the key of the point that it follows, if any. Its owner leaves that point out.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::metric::{Anatomy, append_part, decode_part, split_row};
use crate::{Key, Limit};

/// A query's group, row and limit.
pub(crate) type Asked<G> = (G, Arc<[u64]>, Limit);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input<Q, K, G> {
    /// The point has this row, or is gone.
    Point(K, Option<Arc<[u64]>>),
    /// The query starts to follow the point, or stops.
    Follower(K, Q, Option<Asked<G>>),
    /// The query has a place of its own, or for now has none.
    Placed(Q, Option<Asked<G>>),
}

/// A change to a placed query. One that places it outranks one at the same time that does not.
type Placement<Q, G> = (Q, Option<(G, Vec<u64>, Limit)>);

/// The row without its last part, and the point that this names.
pub(crate) fn followed_in<K: Key>(row: &[u64]) -> (&[u64], Option<K>) {
    let (row, followed) = split_row(row);
    (row, decode_part(followed))
}

pub(crate) struct Followers<Q, K, G> {
    anatomy: Anatomy,
    points: HashMap<K, Arc<[u64]>>,
    followers: HashMap<K, BTreeMap<Q, Asked<G>>>,
}

impl<Q: Key, K: Key, G: Key> Followers<Q, K, G> {
    pub fn new(anatomy: Anatomy) -> Self {
        Self { anatomy, points: HashMap::default(), followers: HashMap::default() }
    }

    pub fn apply(&mut self, inputs: &mut Vec<Input<Q, K, G>>, emit: &mut dyn FnMut(Placement<Q, G>)) {
        let (mut moved, mut started) = (Vec::new(), Vec::new());
        for input in inputs.drain(..) {
            match input {
                Input::Point(point, row) => {
                    moved.extend(self.followers.contains_key(&point).then(|| point.clone()));
                    match row {
                        Some(row) => self.points.insert(point, row),
                        None => self.points.remove(&point),
                    };
                }
                Input::Follower(point, query, Some(asked)) => started.push((point, query, asked)),
                Input::Follower(point, query, None) => {
                    let others = self.followers.get_mut(&point).expect("it has started");
                    others.remove(&query);
                    if others.is_empty() {
                        self.followers.remove(&point);
                    }
                }
                Input::Placed(query, asked) => {
                    emit((query, asked.map(|(group, row, limit)| (group, Self::naming(row.to_vec(), None), limit))));
                }
            }
        }
        for point in &moved {
            self.followers
                .get(point)
                .into_iter()
                .flatten()
                .for_each(|(query, asked)| emit(self.place(point, query, asked)));
        }
        for (point, query, asked) in started {
            emit(self.place(&point, &query, &asked));
            self.followers.entry(point).or_default().insert(query, asked);
        }
    }

    fn place(&self, point: &K, query: &Q, (group, template, limit): &Asked<G>) -> Placement<Q, G> {
        let placed = self.points.get(point).map(|position| {
            let mut row = Vec::new();
            self.anatomy.append_moved(template, position, &mut row);
            (group.clone(), Self::naming(row, Some(point)), *limit)
        });
        (query.clone(), placed)
    }

    fn naming(mut row: Vec<u64>, followed: Option<&K>) -> Vec<u64> {
        append_part(&followed, 0, 0, &mut row);
        row
    }
}
